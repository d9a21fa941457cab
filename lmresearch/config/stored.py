"""Reading a run's `config.yaml`, of any format. It needs no Hydra."""

from pathlib import Path
from typing import Any

lazy import yaml

CONFIG = "config.yaml"


def read_config(folder: Path) -> dict[str, Any]:
    config = yaml.load((folder / CONFIG).read_bytes(), yaml.CSafeLoader)
    # Format 1 has no `head` group: every network has the exact head.
    if "optimizer" in config["choices"] and "head" not in config["choices"]:
        config["choices"]["head"] = "exact"
        config["head"] = {"_target_": "lmresearch.models.neural.Head"}
    return config
