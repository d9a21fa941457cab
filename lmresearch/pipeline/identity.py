"""Hashes that decide whether two runs are the same."""

from typing import Any

from lmresearch.corpus import Corpus
from lmresearch.evaluation import HeldOut
from lmresearch.evaluation.overlap import Passages
from lmresearch.models import Estimator
from lmresearch.models.estimator import estimator_of
from lmresearch.pipeline.source_code import code_hash
from lmresearch.runs.result import Identity, Parent
from lmresearch.support.files import digest
from lmresearch.support.machine import parallel_map
from lmresearch.tokenizers import Tokenizer
from lmresearch.tokenizers.lexicon import Lexicon

# The other `data` settings only say where the text is and how to read it, and the text is hashed.
HASHED_DATA_SETTINGS = "data.context", "data.tidy", "data.markers", "data.pads_lines"


def classes_of(estimator: Estimator) -> list[type]:
    """From which all the code that computes a result is reached."""
    own = [component.find_class() for component in estimator.job.components.values()]
    of_parts = [*classes_of(estimator_of(job)) for job in estimator.part_jobs]
    return [HeldOut, Lexicon, Passages, type(estimator), *own, *of_parts]


def hashed_settings(estimator: Estimator) -> dict[str, Any]:
    """Those that can change the result, apart from the seed."""
    job = estimator.job
    settings = job.flat_settings() | {"target_parameters": job.target_parameters}
    settings |= {group: part.target for group, part in job.components.items() if group != "data"}
    of_tokenizer = getattr(job["tokenizer"].find_class(), "unhashed_settings", ())
    return {
        key: value
        for key, value in settings.items()
        if key not in {*job.unused, *estimator.unhashed_settings, *of_tokenizer}
        and (key in HASHED_DATA_SETTINGS or not key.startswith("data."))
    }


def identify(
    estimator: Estimator,
    corpus: Corpus,
    tokenizer: Tokenizer,
    fingerprint: str,
    parent: Parent | None,
) -> Identity:
    """`fingerprint` is the tokenizer's."""
    texts = [*parallel_map(lambda text: text.sha256, corpus.texts.values())]
    hashed = hashed_settings(estimator) | estimator.fingerprint()
    for i, part in enumerate(map(estimator_of, estimator.part_jobs)):
        hashed[f"part-{i}"] = hashed_settings(part) | part.fingerprint() | {"seed": part.job.seed}
    if (hashed.get("tokenizer.fit_bytes") or 0) >= len(corpus.train):  # the sample is all of it
        hashed["tokenizer.fit_bytes"] = None
    if "tokenizer.vocab_size" in hashed:  # all ceilings above the vocabulary's size are alike
        hashed["tokenizer.vocab_size"] = tokenizer.vocab_size
    settings = [texts, fingerprint, hashed]
    code = code_hash(classes_of(estimator))
    seed = estimator.job.seed if estimator.is_seeded else None
    origin = parent and [parent["identity"], parent["step"]]
    return {
        "run": digest([settings, origin, seed, code]),
        "group": digest([settings, parent and parent.get("group", origin), code]),
        "settings": digest([settings, origin, seed]),
        "code": code,
        "texts": digest(texts),
    }
