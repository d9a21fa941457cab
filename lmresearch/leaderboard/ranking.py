"""`lmresearch leaderboard`: which runs are ranked, and which of their rows are shown."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from lmresearch.leaderboard.boards import Board, Leaderboard, holds_run, make_board
from lmresearch.leaderboard.entries import (
    Entry,
    Unranked,
    collect,
    finished_entry,
    pairs_scorer,
    rescore,
)
from lmresearch.leaderboard.rows import pooled_pairs, seed_groups
from lmresearch.leaderboard.selection import Condition, column_names, ordered, require_key
from lmresearch.leaderboard.winners import winners
from lmresearch.support.errors import UserError
from lmresearch.support.lists import grouped, listed
from lmresearch.support.settings import checked_device
lazy from lmresearch.runs.run import Run


def rank(
    folders: Sequence[str | Path] = ("outputs",),
    baseline: str | Path | None = None,
    evaluate: str | None = None,
    where: Sequence[str] = (),
    sort: str | None = None,
    descending: bool = False,
    trust: Sequence[str] = (),
    field: str | None = None,
    encoding: str | None = None,
    *,
    best_per: Sequence[str] = (),
    trained_on: str | Path | None = None,
    pairs: Sequence[str | Path] = (),
    pool_seeds: bool = True,
    device: str = "auto",
) -> Leaderboard:
    """The arguments are those of `lmresearch leaderboard`. Without `pool_seeds`, a row is a run."""
    device = checked_device(device)

    def load_run(folder: Path) -> Run:
        return Run(folder, trust, device=device)

    reference = finished_entry(baseline, "The baseline") if baseline else None
    best_per, sort = column_names(best_per), sort or "rank"
    conditions = [*map(Condition.of, listed(where))]
    paths = [Path(folder).expanduser() for folder in listed(folders)]
    entries, unranked = collect([*paths, reference.folder] if reference else paths)
    found = [entry.folder for entry in entries]

    # Some options choose runs, before any are pooled or ranked.
    on_seeds = [condition for condition in conditions if condition.key == "seed"]
    entries = [e for e in entries if all(c.holds(dict(e.result)) for c in on_seeds)]
    if trained_on:
        entries = _trained_on(entries, finished_entry(trained_on, "--trained-on"), reference)
    if evaluate:
        entries = rescore(entries, evaluate, load_run, unranked, encoding, field)

    def texts(entry: Entry) -> Hashable:
        result = entry.result
        return evaluate or (result["valid"]["text_sha256"], result["test"]["text_sha256"])

    pool_seeds = pool_seeds and "seed" not in best_per
    boards = [
        make_board(seed_groups(mine) if pool_seeds else [[e] for e in mine], evaluate, reference)
        for mine in grouped(entries, texts)
    ]
    score_pairs = pairs_scorer(listed(pairs), load_run) if pairs else None

    def require(column: str) -> None:
        """Minimal pairs are slow to score, so only the rows that are left get them, when needed."""
        if score_pairs and _is_about_pairs(column):
            for board in boards:
                for row in board.rows:
                    score_pairs(board.seeds_of(row))
                    row["pairs"] = pooled_pairs(board.seeds_of(row))
        if any(board.rows for board in boards):
            require_key([*board.whole for board in boards], column)

    for condition in sorted(conditions, key=lambda condition: _is_about_pairs(condition.key)):
        require(condition.key)
        condition.require_comparable([*board.rows for board in boards])
        for board in boards:
            board.rows = [*filter(condition.holds, board.rows)]
    if best_per:
        for column in best_per:
            require(column)
        boards = [_of_winners(b, best_per, unranked, evaluate, reference) for b in boards if b.rows]
    for column in ["pairs", sort] if pairs else [sort]:
        require(column)

    filters = [f"--trained-on {Path(trained_on).name}"] if trained_on else []
    filters += [f"--where {text}" for text in listed(where)]
    for board in boards:
        board.rows = ordered(board.rows, sort, descending)
        board.filters, board.best_per = filters, best_per
    return Leaderboard([board for board in boards if board.rows], unranked, found, filters)


def _trained_on(entries: list[Entry], wanted: Entry, baseline: Entry | None) -> list[Entry]:
    if None in (texts := wanted.training_texts):
        raise UserError(
            f"--trained-on needs a run whose training text is known, and {wanted.folder} holds a "
            "model that was made elsewhere."
        )
    if baseline and baseline.training_texts != texts:
        raise UserError("The baseline was trained on other text than the run of --trained-on.")
    return [entry for entry in entries if entry.training_texts == texts]


def _of_winners(
    board: Board,
    columns: Sequence[str],
    unranked: Sequence[Unranked],
    evaluate: str | None,
    baseline: Entry | None,
) -> Board:
    """A new board, with its own ranks, intervals and flags. A baseline stays on it."""
    tried = [*board.whole, *(run.result for run in unranked if run.status == "diverged")]
    best = {row["runs"][0]: row for row in winners(board.rows, columns, tried)}
    groups = [g for key, g in board.groups.items() if key in best or holds_run(g, baseline)]
    board = make_board(groups, evaluate, baseline)
    for row in board.rows:
        row["swept"] = best.get(row["runs"][0], {}).get("swept", {})
    return board


def _is_about_pairs(column: str) -> bool:
    return column.partition(".")[0] == "pairs"
