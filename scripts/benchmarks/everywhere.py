"""Every command and its Python twin, on odd texts of two sizes, with the worst gaps ranked."""

import argparse
import os
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

from harness import header, row, timed

import lmresearch
from lmresearch.leaderboard import rank

NETWORKS = "ffnn", "dan", "rnn", "gru", "lstm", "transformer", "mamba2", "deltanet", "hybrid"
MODELS = {
    "ngram": ["model=ngram"],
    "caches": ["model=mixture", "model.parts=['model=ngram']", "model.cache=true"],
    **{name: [f"model={name}", "trainer.max_steps=10"] for name in NETWORKS},
}
TOKENIZERS = "word", "char", "bpe"
WORDS = "tokenizer.split=whitespace", "tokenizer.min_count=1", "tokenizer.vocab_size=200000"


def odd_texts(prose: str) -> dict[str, str]:
    library = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    code = (f.read_text("utf-8", "ignore") for f in library if "site-packages" not in f.parts)
    words = prose.split()
    return {
        "many words": "\n".join(  # a fifth of the words gain one of 26 endings
            " ".join(w + chr(97 + (i + j) % 26) * (j % 5 == 0) for j, w in enumerate(line.split()))
            for i, line in enumerate(prose.split("\n"))
        ),
        "Devanagari": prose.translate({97 + i: 0x915 + i for i in range(26)}),
        "source code": "".join(code).replace("\0", ""),
        "short lines": "\n".join(words),
        "one line": " ".join(words),
    }


def write_splits(text: str, size: int, folder: Path) -> str:
    """Returns a line to ask about."""
    data, held = text.encode(), size // 200
    parts = {"valid": data[:held], "test": data[held : 2 * held], "train": data[2 * held : size]}
    folder.mkdir()
    for name, part in parts.items():
        (folder / f"{name}.txt").write_text(part.decode(errors="ignore"))
    return " ".join([word for word in text[:2000].split() if word.isalpha()][:12])


def commands(job: list[str], folder: Path, line: str):
    """Each one's arguments, and the same in Python. `run` is the folder that `train` made."""
    test, gap = folder / "test.txt", line.replace(" ", " ___ ", 1)
    lines, load = test.read_text().split("\n"), lmresearch.load
    yield "train", job, lambda _: lmresearch.train(job)
    yield "evaluate", [test], lambda run: load(run).evaluate(test)
    yield "score", [test], lambda run: load(run).score(lines)
    yield "sample", [], lambda run: load(run).sample()
    yield "complete", [line], lambda run: load(run).complete(line)
    yield "cloze", [gap], lambda run: load(run).cloze(gap)
    yield "correct", [line], lambda run: load(run).correct(line)
    yield "tokenize", [test], lambda run: load(run).tokenize(lines)
    kind, output = "arpa" if "model=ngram" in job else "tokenizer", folder.parent / "exported"
    yield "export", ["--format", kind, "--output", output], lambda r: load(r).export(kind, output)
    yield "leaderboard", [], lambda run: rank([run])


def measure(settings: list[str], folder: Path, line: str, via: str) -> dict[str, tuple]:
    """Each command's seconds and, from the command line, gigabytes. The cache starts empty."""
    found, run = {}, None
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LMRESEARCH_CACHE"] = f"{scratch}/cache"
        job = ["data=text", f"data.path={folder}", *settings, f"output_dir={scratch}/runs"]
        for name, arguments, twin in commands(job, folder, line):
            if via == "python":
                began = time.perf_counter()
                twin(run)
                found[name] = time.perf_counter() - began, 0
            else:
                program = sys.executable, "-m", "lmresearch", name, *filter(None, [run])
                found[name] = timed([*program, *arguments])[:2]
            # A mixture finishes after its parts.
            run = max(Path(scratch).glob("runs/*/result.json"), key=os.path.getmtime).parent
    return found


def worst(title: str, ratios: dict[tuple, float]) -> None:
    header(title, "Ratio")
    for key in sorted(ratios, key=ratios.get, reverse=True)[:6]:
        row(", ".join(map(str, key)), f"{ratios[key]:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="English, of 10 MB or more")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--via", nargs="+", choices=["python", "cli"], default=["cli", "python"])
    parser.add_argument("--megabytes", type=int, default=10, help="also run at a tenth of it")
    parser.add_argument("--all", action="store_true", help="give every text to every model")
    options = parser.parse_args()
    sizes = options.megabytes * 10**5, options.megabytes * 10**6
    texts, seconds, memory = odd_texts(options.text.read_text()[: sizes[1]]), {}, {}
    pairs = enumerate(product(options.models, TOKENIZERS))
    cases = [
        (model, tokenizer, text)
        for (i, (model, tokenizer)), (j, text) in product(pairs, enumerate(texts))
        if options.all or (i + 2) % len(texts) == j
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folders = {(t, size): Path(scratch, f"{t}-{size}") for t in texts for size in sizes}
        lines = {key: write_splits(texts[key[0]], key[1], path) for key, path in folders.items()}
        names = [name for name, *_ in commands([], folders["one line", sizes[0]], "")]
        header("Model", "Tokenizer", "Text", "MB", "Via", *names, "Peak GB")
        for (model, tokenizer, text), via, size in product(cases, options.via, sizes):
            settings = [*MODELS[model], f"tokenizer={tokenizer}"]
            settings += WORDS * ((text, tokenizer) == ("many words", "word"))
            found = measure(settings, folders[text, size], lines[text, size], via)
            case = model, tokenizer, text, size // 10**6, via
            seconds |= {(*case, name): taken for name, (taken, _) in found.items()}
            memory[case] = max(peak for _, peak in found.values())
            cells = (f"{taken:.2f}" for taken, _ in found.values())
            row(*case, *cells, f"{memory[case]:.2f}" * (via == "cli"))

    def slowest(model: str, megabytes: int, via: str, name: str) -> float:
        wanted = model, megabytes, via, name
        return max(taken for key, taken in seconds.items() if (key[0], *key[3:]) == wanted)

    header(f"Slowest, {' / '.join(options.via)}", "MB", *names, "Peak GB")
    for model, megabytes in product(options.models, [size // 10**6 for size in sizes]):
        cells = (
            " / ".join(f"{slowest(model, megabytes, via, name):.1f}" for via in options.via)
            for name in names
        )
        peak = max(gb for key, gb in memory.items() if (key[0], key[3]) == (model, megabytes))
        row(model, megabytes, *cells, f"{peak:.2f}")

    def growth(figures: dict[tuple, float]) -> dict[tuple, float]:
        large = (key for key in figures if key[3] == options.megabytes and figures[key])
        small = {key: figures.get((*key[:3], sizes[0] // 10**6, *key[4:])) for key in large}
        return {key: figures[key] / figure for key, figure in small.items() if figure}

    alike = defaultdict(list)
    for key, taken in seconds.items():
        alike[key[0] in NETWORKS, *key[3:]].append(taken)
    usual = {k: t / median(alike[k[0] in NETWORKS, *k[3:]]) for k, t in seconds.items() if t > 1}
    worst("Time beside the median of its command and family", usual)
    worst("Time at ten times the text", growth(seconds))
    worst("Memory at ten times the text", growth(memory))
