"""One text in each kind of file, and a text larger than the memory that we may use."""

import argparse
import csv
import json
import random
import string
import tempfile
from pathlib import Path

import pyarrow
from harness import header, middle, row, train
from pyarrow import parquet


def formats(options, scratch: Path) -> None:
    lines = options.text.read_text("utf-8").removesuffix("\n").split("\n")
    records = [{"id": i, "text": line} for i, line in enumerate(lines)]
    (scratch / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (scratch / "a.json").write_text(json.dumps(records, indent=1))
    parquet.write_table(pyarrow.Table.from_pylist(records), scratch / "a.parquet")
    for name, separator in ("a.csv", ","), ("a.tsv", "\t"):
        with open(scratch / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(lines)])

    files = [options.text, *sorted(scratch.iterdir())]
    rounds = [[train("data=text", f"data.path={file}") for file in files] for _ in range(3)]
    runs = [*map(middle, zip(*rounds, strict=True))]
    header("File", "Whole", "Against plain text", "Peak", "Test bits a byte")
    for file, run in zip(files, runs, strict=True):
        ratio, score = run.seconds / runs[0].seconds, run.result["test"]["bits_per_byte"]
        row(
            file.suffix,
            f"{run.seconds:.2f} s",
            f"{ratio:.2f}x",
            f"{run.peak_gb:.2f} GB",
            f"{score:.6f}",
        )


def huge(options, scratch: Path) -> None:
    """Each copy of the text has two letters exchanged, so that new words keep coming."""
    text, pick = options.text.read_bytes(), random.Random(0)
    with open(scratch / "text", "wb") as file:
        while file.tell() < options.gigabytes * 1e9:
            pair = bytes(pick.sample(string.ascii_lowercase.encode(), 2))
            file.write(text.translate(bytes.maketrans(pair, pair[::-1])))
    size = (scratch / "text").stat().st_size / 1e9
    header(f"{size:.1f} GB, then 50 steps", "Whole", "A gigabyte", "Peak")
    for job in options.jobs:
        run = train("data=text", f"data.path={scratch}/text", "trainer.max_steps=50", *job.split())
        row(
            f"`{job}`",
            f"{run.seconds:.1f} s",
            f"{run.seconds / size:.1f} s",
            f"{run.peak_gb:.2f} GB",
        )


JOBS = [
    "tokenizer=bpe tokenizer.vocab_size=1000 model=lstm model.width=64",
    "tokenizer=char model=lstm",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["formats", "huge"])
    parser.add_argument("--text", type=Path, required=True, help="a plain text of some 50 MB")
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--jobs", nargs="+", default=JOBS, help="each a string of overrides")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"formats": formats, "huge": huge}[options.part](options, Path(folder))
