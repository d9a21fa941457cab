import pytest
from helpers import HOSTILE, TINY

import lmresearch


@pytest.fixture(scope="session")
def runs(text_file, tmp_path_factory):
    """A folder of runs that make seven rows."""
    folder = tmp_path_factory.mktemp("board")
    rnn = "model=rnn", *TINY, "trainer.max_steps=20", "trainer.validate_every_steps=5"
    for settings in [
        ("model.order=1", "name==1+1", "tags=weak,small"),
        ("model.order=3", "author=lab"),
        ("tokenizer=char", f"name={HOSTILE}"),
        ("smoothing=mle",),
        ("model.order=3", "smoothing=add_k", "data.train_fraction=0.5"),
        *((*rnn, f"seed={seed}") for seed in range(3)),
        (*rnn, "model=gru", "trainer.validation_tokens=50"),
    ]:
        lmresearch.train(["data=text", f"data.path={text_file}", f"output_dir={folder}", *settings])
    return folder
