"""Reading runs of earlier formats. Opening one changes none of its files."""

from lmresearch.runs.result import Result
from lmresearch.support.files import LARGE_FILE_BYTES


def migrated_result(result: Result) -> Result:
    """Add the settings that a network was trained with before they had names."""
    if isinstance(settings := result.get("settings"), dict) and "optimizer" in settings:
        settings.setdefault("head", "exact")
        if "model.init_range" in settings:  # which a pretrained body lacks
            settings.setdefault("model.embedding_scale", 1.0)
        if settings["optimizer"] in ("muon", "adamw", "sgd"):
            settings.setdefault("optimizer.sparse", False)
    return result


def holds_size_for_checksum(format_version: int, name: str, size: int) -> bool:
    return format_version == 1 and name.endswith(".npy") and size > LARGE_FILE_BYTES
