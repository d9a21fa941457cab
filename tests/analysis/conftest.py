import functools

import pytest
from helpers import TINY

import lmresearch

NETWORK = "model=lstm", *TINY, "trainer.max_steps=60"
SETTINGS = {
    "word": ("model.order=3",),
    "char": ("tokenizer=char", "model.order=4"),
    "bpe": ("tokenizer=bpe", "tokenizer.vocab_size=280", "model.order=3"),
    "phrases": ("tokenizer=bpe", "tokenizer.across_spaces=true", "tokenizer.vocab_size=300"),
    "mle": ("smoothing=mle", "model.order=5"),
    "lstm": ("tokenizer=bpe", "tokenizer.vocab_size=280", *NETWORK),
    "word-lstm": NETWORK,
}


@pytest.fixture(scope="session")
def run_of(text_file, tmp_path_factory):
    """By a name in `SETTINGS`. Each is trained once."""
    job = ["data=text", f"data.path={text_file}", f"output_dir={tmp_path_factory.mktemp('runs')}"]
    return functools.cache(lambda name: lmresearch.train([*job, *SETTINGS[name]]))
