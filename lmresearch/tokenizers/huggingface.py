"""Our tokenizers in the `tokenizer.json` format of Hugging Face `tokenizers`."""

from typing import Any

import numpy as np

from lmresearch.support.errors import UserError
from lmresearch.support.strings import Strings

BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def word_level(tokens: Strings, pattern: str) -> dict[str, Any]:
    vocabulary = _numbered([token.decode() for token in tokens.tolist()])
    return _file({"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"}, _split(pattern))


def bpe(tokens: Strings, merges: np.ndarray, pattern: str, alphabet: str) -> dict[str, Any]:
    splitter, decoder = _split(pattern), BYTE_LEVEL
    if alphabet == "byte":
        visible = visible_bytes()
        names = [token.decode("latin-1").translate(visible) for token in tokens.tolist()]
        splitter = {"type": "Sequence", "pretokenizers": [splitter, BYTE_LEVEL]}
    else:
        names = [
            f"<0x{i:02X}>" if 128 <= i < 256 else token.decode()
            for i, token in enumerate(tokens.tolist())
        ]
        decoder = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
    model = {
        "type": "BPE",
        "vocab": _numbered(names),
        "merges": [[names[left], names[right]] for left, right in merges.tolist()],
        "byte_fallback": alphabet == "char",
    }
    return _file(model, splitter) | {"decoder": decoder}


def _file(model: dict[str, Any], splitter: dict[str, Any]) -> dict[str, Any]:
    unused = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"])
    return {
        "version": "1.0",
        "added_tokens": [],
        **unused,
        "pre_tokenizer": splitter,
        "model": model,
    }


def _split(pattern: str) -> dict[str, Any]:
    """Keep the matches, and drop what lies between them."""
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}


def _numbered(names: list[str]) -> dict[str, int]:
    vocabulary = {name: i for i, name in enumerate(names)}
    if len(vocabulary) < len(names):
        raise UserError("A token spells the name of a byte, which tokenizer.json cannot express.")
    return vocabulary


def visible_bytes() -> dict[int, int]:
    """The format writes each blank or unprintable byte as a character from U+0100 on."""
    hidden = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    return {byte: 256 + i for i, byte in enumerate(hidden)}
