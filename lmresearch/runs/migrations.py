"""Reading runs of earlier formats. Opening one changes none of its files."""

from lmresearch.runs.result import Result
from lmresearch.support.files import LARGE_FILE_BYTES


def migrated_result(result: Result) -> Result:
    """Add the settings that a network was trained with before they had names."""
    if isinstance(settings := result.get("settings"), dict) and "optimizer" in settings:
        implied = {"head": "exact", "model.embedding_scale": 1.0}
        if settings.get("optimizer") in ("muon", "adamw", "sgd"):
            implied["optimizer.sparse"] = False
        settings |= implied | settings
    return result


def holds_size_for_checksum(format_version: int, name: str, size: int) -> bool:
    return format_version == 1 and name.endswith(".npy") and size > LARGE_FILE_BYTES
