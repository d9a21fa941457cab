"""A Hugging Face model's files, on the hub or in a folder. None of them is run as code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import transformers
lazy from huggingface_hub import errors, hf_hub_download

from lmresearch.support.errors import UserError

NEEDS_EXTRA = 'Hugging Face models need an extra. In the checkout: pip install ".[pretrained]"'
CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"


@contextmanager
def using_transformers(action: str) -> Iterator[None]:
    """Silence its warnings and bars, and make any failure a short error: "Cannot `action`"."""
    try:
        logging = transformers.logging
    except ImportError:
        raise UserError(NEEDS_EXTRA) from None
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = " ".join(str(error).strip().partition("\n")[0].split())[:300]
        raise UserError(f"Cannot {action}: {reason or type(error).__name__}") from error
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def config_of(architecture: str) -> Any:
    """The text of a `config.json` as a config of one of the library's own causal models."""
    with using_transformers("read the model's config.json"):
        values = json.loads(architecture, object_hook=_without_code)
        kind = values.get("model_type")
        configs: Any = transformers.CONFIG_MAPPING
        is_known = kind in configs  # its `get` finds nothing
        known: Any = configs[kind] if is_known else None
        is_causal = known in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if not is_causal or values.get("is_encoder_decoder"):
            raise UserError(
                f"A model of type {kind} is none of the causal language models that transformers "
                f"{transformers.__version__} defines. A model's own code is never loaded."
            )
        if values.get("quantization_config"):
            raise UserError("This model is quantized. Name one with floating-point weights.")
        return known.from_dict(values)


def _without_code(values: dict[str, Any]) -> Any:
    """Drop the keys through which a config can name a module or a kernel on the hub."""
    if [*values] == ["__float__"]:  # as transformers writes infinity
        return float(values["__float__"])
    return {
        key: value
        for key, value in values.items()
        if not (
            key.startswith("_")
            or "implementation" in key
            or "kernel_config" in key
            or key == "auto_map"
        )
    }


@dataclass
class ModelFiles:
    """`name` is a folder's full path, or a model on the hub with `revision` as its version."""

    name: str
    revision: str | None = None

    @cached_property
    def is_local(self) -> bool:
        return Path(self.name).is_absolute()

    def _find(self, file: str, revision: str | None) -> Path | None:
        if self.is_local:
            if not Path(self.name).is_dir():
                raise UserError(
                    f"The model's folder {self.name} does not exist. If it has moved, put it or a "
                    "link to it there."
                )
            return path if (path := Path(self.name, file)).is_file() else None
        try:
            with suppress(errors.EntryNotFoundError):
                return Path(hf_hub_download(self.name, file, revision=revision))
        except ImportError:
            raise UserError(NEEDS_EXTRA) from None
        except Exception as error:
            raise UserError(
                f"model.name={self.name} is neither a folder nor a model that the Hugging Face "
                f"hub gives, at the revision {revision or 'main'} ({type(error).__name__})."
            ) from error
        return None

    @cached_property
    def _config_file(self) -> Path:
        if found := self._find(CONFIG, self.revision):
            return found
        if self.is_local:
            raise UserError(f"{self.name} has no {CONFIG}. To start from a run, use init_from=RUN")
        raise UserError(
            f"Cannot get {CONFIG} of {self.name} at the revision {self.revision or 'main'}. Check "
            "both names, and that the Hugging Face hub can be reached."
        )

    @property
    def commit(self) -> str | None:
        """That the revision stands for. The hub's cache names its folders so."""
        return None if self.is_local else self._config_file.parent.name

    def architecture(self) -> str:
        return self._config_file.read_text("utf-8-sig", "replace")

    def config(self) -> Any:
        return config_of(self.architecture())

    def tokenizer(self) -> Any:
        settings = {"config": self.config(), "revision": self.commit, "trust_remote_code": False}
        with using_transformers(f"load the tokenizer of {self.name}"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **settings)
        # For want of files, the library makes a tokenizer with nothing but its markers.
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise UserError(f"{self.name} has no tokenizer that the tokenizers library can run.")
        return tokenizer

    @cached_property
    def weights(self) -> list[Path]:
        if whole := self._find(WEIGHTS, self.commit):
            return [whole]
        if not (index := self._find(INDEX, self.commit)):
            raise UserError(
                f"Cannot find {WEIGHTS} in {self.name}. Weights in a pickle, such as "
                "pytorch_model.bin, can run code, so they are never loaded."
            )
        with using_transformers(f"read {index}"):
            names = sorted({*json.loads(index.read_bytes())["weight_map"].values()})
        shards = [*filter(None, (self._find(Path(name).name, self.commit) for name in names))]
        if len(shards) < len(names):
            raise UserError(f"Cannot find all the files that {index} lists.")
        return shards

    @cached_property
    def weights_sha256(self) -> str:
        """Of the files of weights, end to end."""
        total = hashlib.sha256()
        for path in self.weights:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: total)
        return total.hexdigest()
