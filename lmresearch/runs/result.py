"""Reading a run's `result.json`."""

import json
from pathlib import Path
from typing import Any

from lmresearch.support.errors import UserError

FORMAT_VERSION = 1
RESULT, CONFIG, BITS = "result.json", "config.yaml", "bits.safetensors"


def read_result(folder: Path) -> dict[str, Any]:
    try:
        result = json.loads((folder / RESULT).read_bytes())
        version, _ = int(result["format_version"]), result["status"]
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{folder} is not a run's folder: it has no {RESULT}.") from None
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"{folder / RESULT} is damaged ({error}).") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} has format version {version}. Upgrade lmresearch to open it.")
    return result
