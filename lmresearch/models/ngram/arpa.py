"""`model=arpa`: a count model that was made elsewhere, and the vocabulary that comes with it."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lmresearch.corpus import Text
from lmresearch.corpus.tidying import tidied
from lmresearch.models.estimator import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.ngram.arpa_reader import ArpaFile
from lmresearch.models.ngram.arpa_writer import COMMENT, END, START, UNKNOWN, escaped, token_names
from lmresearch.models.ngram.model import NGramModel
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Tokenizer, Word

ESCAPE = re.compile(rb"<0x([0-9A-F]{2})>")
TOKENIZERS = {f"lmresearch.tokenizers.{name}": name.lower() for name in ("Word", "Char", "BPE")}


@dataclass
class Arpa(Estimator):
    """A word tokenizer adopts the file's vocabulary. Any other must arrive at it by itself."""

    unhashed_settings = ("model.path",)

    path: str | None = None
    encoding: str = "utf-8"

    @cached_property
    def file(self) -> ArpaFile:
        if not self.path or not Path(self.path).is_file():
            raise UserError(
                f"model=arpa needs a file that exists: model.path={self.path or 'FILE'}"
            )
        return ArpaFile(Path(self.path), self.encoding)

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        model = self.read(data.tokenizer, is_stored=bool(self.job.tokenizer_run))
        model.save(folder)
        # The file does not say what it was trained on, nor for how long.
        return Fitted(model, dict.fromkeys(["train_seconds", "train_tokens"]))

    def load(self, run: StoredRun) -> NGramModel:
        return NGramModel.load(run.folder)

    def read(self, tokenizer: Tokenizer, is_stored: bool = False) -> NGramModel:
        has_adopted = isinstance(tokenizer, Word) and not is_stored
        names = [END, UNKNOWN, *self._words] if has_adopted else None
        ids = {name: i for i, name in enumerate(names or token_names(tokenizer))}
        if odd := (ids.keys() ^ {*self.file.names}) - {START, UNKNOWN}:
            raise self.file.error(
                f"its vocabulary is not this tokenizer's: only one has {min(odd)!r}. "
                "Use the tokenizer and the training text that it was built with"
            )
        return self.file.read(ids, tokenizer.vocab_size, tokenizer.eos)

    @property
    def _words(self) -> list[bytes]:
        return [name for name in self.file.names if name not in (START, END, UNKNOWN)]

    def fit_tokenizer(self, tokenizer: Tokenizer, text: Text) -> None:
        if not isinstance(tokenizer, Word):
            tokenizer.fit(text)
            return
        # Each word is spelled as the text would have it, unless another word is spelled so.
        words, taken = [], {*self.file.names, b""}
        for name in self._words:
            word = _unescaped(name)
            if self.job["data"].settings.get("tidy") and not word.isascii():
                word = tidied(word.decode()).encode()
            words.append(name if word in taken else word)
            taken.add(word)
        tokenizer.use_words(Strings.of(words))

    def fingerprint(self) -> dict[str, Any]:
        with self.file.path.open("rb") as file:
            return {"file": hashlib.file_digest(file, "sha256").hexdigest()}

    @classmethod
    def resolve(cls, job: Job) -> Job:
        """An export names its tokenizer. What the command line says of it comes first."""
        with suppress(UserError, ValueError, TypeError, KeyError):  # `fit` reports a bad file
            first_line = cls.of(job).file.header.string.partition(b"\n")[0]
            target, settings = json.loads(first_line.partition(COMMENT)[2])
            chosen = job["tokenizer"]
            is_free = "tokenizer" not in job.overridden or chosen.target == target
            if is_free and not job.tokenizer_run:
                typed = {
                    k: v for k, v in chosen.settings.items() if f"tokenizer.{k}" in job.overridden
                }
                named = replace(chosen, name=TOKENIZERS[target], target=target, settings=settings)
                return job.with_components(named.changed(**typed).checked())
        return job

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        keys = ["data.context"]
        if issubclass(job["tokenizer"].find_class(), Word):
            keys += ["tokenizer.vocab_size", "tokenizer.min_count", "tokenizer.fit_bytes"]
        return super().unused_settings(job) | dict.fromkeys(keys, "model=arpa")


def _unescaped(name: bytes) -> bytes:
    """Undo an export's escapes. In another tool's file, `<0x41>` is a word as it stands."""
    word = ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), name)
    if word == name:
        return name
    is_word = word.decode(errors="ignore").encode() == word and not re.search(rb"[\s\0]", word)
    return word if is_word and escaped(word) == name else name
