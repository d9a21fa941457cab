"""The names in a run's folder, and reading its `result.json`."""

import json
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from safetensors import SafetensorError

from lmresearch.support.errors import UserError
from lmresearch.support.files import FORMAT_VERSION, checksum

RESULT, CONFIG, BITS = "result.json", "config.yaml", "bits.safetensors"
TOKENIZER, RESIDUAL = "tokenizer.safetensors", "residual.safetensors"
LEXICON = "lexicon.safetensors"
FITTED = TOKENIZER, RESIDUAL, LEXICON  # what a run copies from the token cache
MODEL = "model.safetensors", "ngram/"
CHECKED = CONFIG, BITS, *FITTED, *MODEL
DAMAGE = OSError, EOFError, ValueError, LookupError, TypeError, SafetensorError  # in reading them

Size = Annotated[int, Meta(ge=0, le=2**62)]


class Metrics(Struct):
    tokens: Annotated[int, Meta(ge=1, le=2**62)]
    bytes: Annotated[int, Meta(ge=1, le=2**62)]
    bits_per_token: float | None
    perplexity: float | None
    bits_per_byte: float | None
    unknown_rate: float
    train_overlap: float
    text_sha256: str


class Finished(Struct):
    """The fields of a finished run's result that the leaderboard relies on."""

    class Identity(Struct):
        run: str
        group: str
        settings: str
        code: str

    class Text(Struct):
        sha256: str

    class Protocol(Struct):
        context_tokens: Size | None

    class Environment(Struct):
        device_name: str
        threads: int

    name: str
    author: str | None
    tags: list[str]
    data: str
    tokenizer: str
    model: str
    seed: int
    parameters: Size
    train_tokens: Size | None
    train_seconds: float | None
    tokenizer_sha256: str
    settings: dict[str, Any]
    valid: Metrics
    test: Metrics
    identity: Identity
    train_text: Text
    protocol: Protocol
    environment: Environment
    steps: Annotated[int, Meta(ge=1)] | None = None


def checksums(folder: Path) -> dict[str, int]:
    """Of the files that a finished run's numbers come from. A checkpoint holds its own."""
    names = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*.*"))
    return {name: checksum(folder / name) for name in names if name.startswith(CHECKED)}


def require_unchanged(folder: Path, result: dict[str, Any], *names: str) -> None:
    """Check the files whose names start with one of `names`. Raises a ValueError or an OSError."""
    for name, expected in dict(result.get("checksums", {})).items():
        if name.startswith(names) and ".." not in name and checksum(folder / name) != expected:
            raise ValueError(f"{name} has changed")


def is_finished(folder: Path) -> bool:
    """And none of its files has been damaged since."""
    try:
        result = read_result(folder)
        require_unchanged(folder, result, *CHECKED)
    except (UserError, *DAMAGE):
        return False
    return result["status"] == "finished"


def read_result(folder: Path) -> dict[str, Any]:
    try:
        result = json.loads((folder / RESULT).read_bytes())
        version, result["status"] = int(result["format_version"]), str(result["status"])
    except FileNotFoundError, NotADirectoryError:
        raise UserError(f"{folder} is not a run's folder: it has no {RESULT}.") from None
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"{folder / RESULT} is damaged ({error}).") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} has format version {version}. Upgrade lmresearch to open it.")
    return result
