"""The runs under some folders, as one table for each held-out text."""

from collections import defaultdict
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lmresearch.runs.result import RESULT, read_result
from lmresearch.support.console import printable


def show(folders: list[Path]) -> None:
    boards = defaultdict(list)
    for file in sorted(file for folder in folders for file in folder.rglob(RESULT)):
        if (result := read_result(file.parent))["status"] == "finished":
            boards[result["valid"]["text_sha256"], result["test"]["text_sha256"]].append(result)
    for results in boards.values():
        table = Table("rank", "name", "valid bits/byte", "test bits/byte", "parameters", box=None)
        results.sort(key=lambda result: result["valid"]["bits_per_byte"] or float("inf"))
        for rank, result in enumerate(results, 1):
            scores = (result[s]["bits_per_byte"] or float("inf") for s in ("valid", "test"))
            cells = *(f"{score:.4f}" for score in scores), f"{result['parameters']:,}"
            table.add_row(str(rank), Text(printable(result["name"])), *cells)
        Console().print(table)
