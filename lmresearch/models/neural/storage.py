"""Files of tensors, each with a checksum, which safetensors itself lacks."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from zlib_ng.zlib_ng import crc32

from lmresearch.support.files import LAYOUT_VERSION, atomic


def save_tensors(path: Path, tensors: dict[str, Tensor], notes: str = "") -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"format_version": str(LAYOUT_VERSION), "notes": notes, "crc32": _crc(plain, notes)}
    with atomic(path, sync=True) as draft:
        draft.touch()
        mode = draft.stat().st_mode  # safetensors would make the file private
        try:
            safetensors.torch.save_file(plain, draft, metadata)
        except safetensors.SafetensorError as error:  # as when the disk is full
            raise OSError(f"Cannot write {path}: {error}") from error
        draft.chmod(mode)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors and the notes. Raises a ValueError if the file is damaged."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors, metadata = {k: file.get_tensor(k) for k in [*file.keys()]}, file.metadata()
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error
    notes = (metadata or {}).get("notes", "")
    if (metadata or {}).get("crc32") != _crc(tensors, notes):
        raise ValueError(f"{path.name} has changed")
    return tensors, notes


def _crc(tensors: dict[str, Tensor], notes: str) -> str:
    crc = crc32(notes.encode())
    for name in sorted(tensors):
        crc = crc32(name.encode(), crc)
        crc = crc32(tensors[name].flatten().view(torch.uint8).numpy().data, crc)
    return str(crc)
