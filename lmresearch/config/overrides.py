"""Overrides as people type them, made into overrides that Hydra reads as they were meant."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

from lmresearch.config.resolve import require_known, settings_named
from lmresearch.support.errors import UserError
from lmresearch.support.job import FOLDERS_OR_NAMES, GENERAL, GROUPS, PATHS

TOP_LEVEL = *GROUPS, *GENERAL, "experiment"
SWEPT_TEXT = {*PATHS, *FOLDERS_OR_NAMES, "init_from", "model.revision"}
SWEPT_TEXT |= {"data.field", "data.encoding", "model.encoding"}
TEXT = {*SWEPT_TEXT, "name", "author", "output_dir"}


def prepared(override: str, sweep: bool = False) -> str:
    """Quote free text, and let a key through even if only another option of its group has it."""
    key, equals, value = override.partition("=")
    group, dot, _ = key.partition(".")
    if not equals and not key.startswith("~"):
        raise UserError(f"{override} is not of the form KEY=VALUE, as in model=lstm.")
    if key.isidentifier():
        if key not in TOP_LEVEL and (meant := settings_named(key)):
            raise UserError(f"{key} is not a setting. Did you mean {' or '.join(meant)}?")
        require_known([key], TOP_LEVEL)
    if override == "experiment=null":
        return "~experiment"
    is_name = re.fullmatch(r"[A-Za-z_][\w./-]*", value) and value not in ("null", "true", "false")
    if key in (*GROUPS, "experiment") and not is_name and not re.fullmatch(r"[^[{]*[,(].*", value):
        raise UserError(f"{override} is not an option. Give one name or, with -m, several: a,b")
    if key.lstrip("+") in TEXT and value != "null" and not re.fullmatch(r"(['\"]).*\1", value):
        several = sweep and key in SWEPT_TEXT and not os.path.exists(os.path.expanduser(value))
        value = ",".join(map(_quoted, value.split(",") if several else [value]))
    elif key in ("tags", "metrics") and not re.search("['\"]", value):
        value = f"[{','.join(_quoted(tag.strip()) for tag in value.strip('[]').split(',') if tag)}]"
    return "++" * bool(dot and group in GROUPS) + key + equals + value


def escaped(text: str) -> str:
    """So that OmegaConf finds no interpolation in it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _quoted(text: str) -> str:
    return QuotedString(escaped(os.path.expanduser(text)), Quote.single).with_quotes()
