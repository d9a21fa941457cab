"""An existing Hugging Face tokenizer, applied to each line."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
lazy import tokenizers
lazy from huggingface_hub import hf_hub_download

from lmresearch.corpus import Block, Text
from lmresearch.support.errors import UserError
from lmresearch.support.hub import NEEDS_EXTRA
from lmresearch.support.strings import Strings
from lmresearch.tokenizers.base import Dropped, Encoding, Ids, Tokenizer
from lmresearch.tokenizers.huggingface import visible_bytes


class Pretrained(Tokenizer):
    """Its ids are unchanged. `<eos>` is its newline token or, failing that, one more id.

    Each line pays for a flag that says whether it decodes exactly. If not, as when the tokenizer
    folds case, the line also pays for turning each decoded word into the real one.
    """

    unhashed_settings = "tokenizer.name", "tokenizer.revision"

    def __init__(self, name: str) -> None:
        self.name = name

    def definition(self) -> bytes:
        """The content of `tokenizer.json`, from a file, a folder or the hub."""
        path = Path(self.name).expanduser()
        path = path / "tokenizer.json" if path.is_dir() else path
        try:
            if not path.exists():
                path = Path(hf_hub_download(self.name, "tokenizer.json"))
            return path.read_bytes()
        except ImportError:
            raise UserError(NEEDS_EXTRA) from None
        except Exception as error:
            raise UserError(
                f"tokenizer.name={self.name} is neither a tokenizer.json nor a model on the "
                f"Hugging Face hub that has one ({type(error).__name__})."
            ) from error

    def fingerprint(self) -> str:
        return hashlib.sha256(self.definition()).hexdigest()

    def fit(self, text: Text) -> None:
        self.restore({"json": np.frombuffer(self.definition(), np.uint8)})

    def state(self) -> dict[str, np.ndarray]:
        return {"json": self._json}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        try:
            read_tokenizer: Any = tokenizers.Tokenizer.from_str
        except ImportError:
            raise UserError(NEEDS_EXTRA) from None
        self._json = state["json"]
        try:
            spec: dict[str, Any] = self.huggingface() | {"truncation": None, "padding": None}
            self._inner = read_tokenizer(json.dumps(spec))
            if tokenizers.__version__.startswith("0."):  # which transformers requires
                self._inner.encode_special_tokens = True
                self._encode = self._inner.encode_batch_fast
            else:
                self._inner = self._inner.compile()
                self._encode = partial(self._inner.encode_batch, encode_special_tokens=True)
        except Exception as error:
            raise UserError(f"{self.name} is not a tokenizer.json: {error}") from error
        size = max(self._inner.get_vocab().values()) + 1
        names = [self._inner.id_to_token(i) or "" for i in range(size)]
        self._choose_tokens(_spellings(names, spec))
        unknown = spec["model"].get("unk_token")
        self.unk = self._inner.token_to_id(unknown) if unknown else spec["model"].get("unk_id")

    def _encode_batch(self, texts: list[str]) -> list[list[int]]:
        """No marker is added, and one that a text spells is ordinary text."""
        return [each.ids for each in self._encode(texts, add_special_tokens=False)]

    def _choose_tokens(self, spellings: list[bytes]) -> None:
        """Set `tokens` and `eos`."""
        (newline,) = self._encode_batch(["\n"])
        is_own = len(newline) == 1 and self._line(newline) == "\n"
        self.eos = newline[0] if is_own else len(spellings)
        self.tokens = Strings.of([*spellings[: self.eos], b"\n", *spellings[self.eos + 1 :]])

    def analyse(self, block: Block) -> Encoding:
        lines = block.data.tobytes().decode().split("\n")
        ids, read = [], []
        for number, (line, own) in enumerate(zip(lines, self._encode_batch(lines), strict=True), 1):
            if tokens := own + [self.eos] * (number < len(lines)):
                ids += tokens
                read.append((len(ids) - 1, self._line(own), line))
        return Encoding(np.array(ids, np.int32), dropped_from(read))

    def decode(self, ids: Ids) -> str:
        runs = groupby(np.asarray(ids).tolist(), key=lambda token: token == self.eos)
        return "".join("\n" * len([*run]) if ends else self._line([*run]) for ends, run in runs)

    def _line(self, ids: list[int]) -> str:
        return self._inner.decode(ids, skip_special_tokens=False)

    def huggingface(self) -> dict[str, Any]:
        return json.loads(self._json.tobytes())


def dropped_from(lines: Iterable[tuple[int, str, str]]) -> dict[str, Dropped]:
    """Given, for each line, its last token's position, what its ids decode to, and its text."""
    ends, flags, edits, positions, contexts = [], [], [], [], []
    for end, decoded, line in lines:
        ends.append(end)
        flags.append(b"" if decoded == line else b"!")
        if decoded != line:
            for piece, meant in _aligned(pieces(decoded), pieces(line)):
                edits.append(b"" if piece == meant else b"=" + meant.encode())
                contexts.append(zlib.crc32(piece.encode()) >> 2)
                positions.append(end)
    return {
        "line": Dropped(np.array(ends, np.int64), Strings.of(flags)),
        "edit": Dropped(np.array(positions, np.int64), Strings.of(edits), np.array(contexts)),
    }


def _spellings(names: list[str], spec: dict[str, Any]) -> list[bytes]:
    """The bytes that each token adds to a text, by the common ways of naming tokens."""
    if suffix := spec["model"].get("end_of_word_suffix"):
        names = [name.replace(suffix, " ") for name in names]
    if "ByteLevel" in json.dumps(spec.get("decoder")):
        hidden = {shown: byte for byte, shown in visible_bytes().items()}
        return [name.translate(hidden).encode("latin-1", "replace") for name in names]
    if prefix := spec["model"].get("continuing_subword_prefix"):
        return [(n[len(prefix) :] if n.startswith(prefix) else f" {n}").encode() for n in names]
    if not spec.get("decoder"):  # the library then puts a space between each two tokens
        return [f" {name}".encode() for name in names]
    return [
        bytes.fromhex(name[3:5])
        if re.fullmatch("<0x[0-9A-F]{2}>", name)
        else name.replace("▁", " ").encode()
        for name in names
    ]


def pieces(line: str) -> list[str]:
    """Words and marks with the blanks before them, then whatever ends the line."""
    found = re.findall(r"\s*(?:\w+|\S)", line.rstrip())
    return [*found, line[sum(map(len, found)) :]]


def _aligned(decoded: list[str], real: list[str]) -> Iterator[tuple[str, str]]:
    """Each decoded piece with the text that it stands for. Together those are the real line."""
    if len(decoded) != len(real):
        ours, theirs = ([piece.strip().casefold() for piece in side] for side in (decoded, real))
        shares = [""] * len(decoded)
        for _, start, end, real_start, real_end in SequenceMatcher(
            None, ours, theirs
        ).get_opcodes():
            for i, piece in enumerate(real[real_start:real_end]):
                shares[min(start + i, max(start, end - 1), len(decoded) - 1)] += piece
        real = shares
    return zip(decoded, real, strict=True)
