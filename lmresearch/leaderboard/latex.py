"""Boards as LaTeX tables, which need only the package booktabs and the standard fonts."""

import re
import string
import unicodedata

from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.columns import Cell, Column, caption, columns, flag_legend
from lmresearch.leaderboard.labels import short_labels
from lmresearch.leaderboard.selection import Row

# A float cannot break, and what runs off its page is lost. So a long board is several tables.
LINES_ON_A_PAGE, LINE_CHARACTERS = 36, 18
LONGEST_TEXT = 120  # characters as printed
LONG_WORD = re.compile(r"(\S{19})(?=\S{4})")
BREAK = "\u200b"  # where a line may break
SHOWN = "valid", "test", "evaluated", "pairs", "perplexity", "parameters", "flops"
SYMBOLS = {
    **{mark: "\\" + mark for mark in "#$%&_{}"},
    "`": "{`}",  # or it would join a ! or ? before it
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "{''}",
    "’": "{'}",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\ldots{}",
    "×": r"$\times$",
    BREAK: r"\allowbreak{}",
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip("ßæÆøØłŁ", ["ss", "ae", "AE", "o", "O", "l", "L"], strict=True)
    },
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
NUMBER_SYMBOLS = {"-": "$-$", "+": "$+$", "±": r"$\pm$", "≈": r"$\approx$", "%": r"\%"}


def latex(leaderboard: Leaderboard) -> str:
    tables = [*_tables(board) for board in leaderboard.boards]
    if not tables:
        return f"% {escaped(leaderboard.why_empty)}\n"
    # LaTeX can hold back only so many floats.
    between = "\\clearpage\n" if len(tables) > 2 else "\n"
    return "% Needs \\usepackage{booktabs}\n" + between.join(tables)


def _tables(board: Board) -> list[str]:
    gap = "test_difference" if board.split == "valid" else "difference"
    shown = [column for column in columns(board) if column.name in (*SHOWN, gap)]
    letters = dict(zip(dict(flag_legend(board)), string.ascii_lowercase, strict=False))
    labels = dict(zip(map(id, board.whole), short_labels(board.whole), strict=True))
    # The names get the width that the figures leave.
    name_width = max(0.2, 0.79 - 0.085 * len(shown))
    head = [
        r"\begin{table*}[tbp]",  # as wide as the page, also in a paper of two columns
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_caption(board, labels[id(board.reference)])}}}\smallskip",
        rf"\begin{{tabular}}{{@{{}}rp{{{name_width:.2f}\linewidth}}{'r' * len(shown)}@{{}}}}",
        r"\toprule",
        " & ".join(["", "Model", *map(_heading, shown)]) + r" \\",
        r"\midrule",
    ]
    notes = [rf"\textsuperscript{{{letters[m]}}}{escaped(text)}." for m, text in flag_legend(board)]
    notes += [escaped(text, longest=None) for text in board.notes]
    pages: list[list[str]] = [[]]
    height = 0.0
    for row in board.rows:
        label = labels[id(row)]
        lines = max(2, len(_printed(label)) / LINE_CHARACTERS)
        if (height := height + lines) > LINES_ON_A_PAGE:
            pages, height = [*pages, []], lines
        pages[-1].append(_line(row, label, shown, letters))
    foot = [r"\bottomrule", r"\end{tabular}"]
    if notes:
        foot += [r"\par\smallskip\parbox{\linewidth}{\scriptsize", *notes, "}"]
    return ["\n".join([*head, *page, *foot, "\\end{table*}\n"]) for page in pages]


def _caption(board: Board, reference: str) -> str:
    text = f"{escaped(board.title)}. {escaped(caption(board), longest=500)}"
    if len(board.rows) > 1 or board.rows[0] is not board.reference:
        text += (
            rf" Differences are from row {board.reference['rank']} ({escaped(reference)}), with"
            r" 95\% intervals; $\approx$ marks one that includes 0."
        )
    if seeds := sorted({row["seeds"] for row in board.rows} - {1}):
        counts = " or ".join(map(str, seeds))
        text += rf" $\pm$ is the standard deviation over {counts} seeds."
    return text


def _heading(column: Column) -> str:
    words = {"parameters": "Params", "perplexity": f"{column.split} PPL"}
    heading = words.get(column.name, column.heading).replace("evaluated", "").strip() or "Bits/byte"
    return heading[0].upper() + heading[1:]


def _line(row: Row, label: str, shown: list[Column], letters: dict[str, str]) -> str:
    marks = ",".join(letters[flag] for flag in row["flags"])
    name = r"\raggedright " + escaped(label) + rf"\textsuperscript{{{marks}}}" * bool(marks)
    return " & ".join([str(row["rank"]), name, *(_figure(c.cell(row)) for c in shown)]) + r" \\"


def _figure(cell: Cell) -> str:
    """With its spread or interval below it."""
    symbols = str.maketrans(NUMBER_SYMBOLS)
    main, detail = cell.main.translate(symbols), cell.detail.translate(symbols)
    main = main.removesuffix("*").replace("inf", r"$\infty$")  # a letter stands for the star
    if not detail:
        return main
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{main}\\{{\tiny {detail}}}\end{{tabular}}"


def escaped(text: str, longest: int | None = LONGEST_TEXT) -> str:
    breakable = LONG_WORD.sub(rf"\1{BREAK}", _printed(text, longest))
    spelled = "".join(_command(character) or "" for character in breakable)
    return re.sub("-(?=-)", "-{}", spelled)  # two hyphens would be a dash


def _printed(text: str, longest: int | None = LONGEST_TEXT) -> str:
    """A character that LaTeX's standard fonts lack is written as its code point."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = "".join(c if _command(c) else f"[U+{ord(c):04X}]" for c in text)
    return text[: longest - 1] + "…" if longest and len(text) > longest else text


def _command(character: str) -> str | None:
    if character in SYMBOLS or " " <= character <= "~":
        return SYMBOLS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter in string.ascii_letters and len(accents) == 1 and accents[0] in ACCENTS:
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    return None
