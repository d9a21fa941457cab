"""A saved tokenizer may be damaged, or a stranger's. Kernels do not check their bounds."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from helpers import AWKWARD, vouch_for
from hypothesis import given, settings
from hypothesis import strategies as st

import lmresearch
from lmresearch import UserError

NUMBERS = st.sampled_from([-(2**62), -(2**31), -1, 0, 1, 10, 128, 255, 0xD800, 0x110000, 2**62])
CHANGES = st.one_of(
    st.tuples(st.floats(0, 0.999), NUMBERS).map(
        lambda at: (
            lambda a: np.where(
                np.arange(a.size).reshape(a.shape) == int(at[0] * a.size),
                np.array(at[1]).astype(a.dtype),
                a,
            )
        )
    ),
    st.sampled_from(["u1", "i2", "i4", "u8", "f4", "?"]).map(lambda kind: lambda a: a.astype(kind)),
    st.integers(-2, 3).map(lambda end: lambda a: a[:end]),
    st.sampled_from([np.flip, np.zeros_like, np.ravel, np.sum, lambda a: a[None], lambda a: None]),
)


@pytest.fixture(scope="module", params=["char", "word", "bpe", "bpe tokenizer.alphabet=char"])
def folders(request, text_file, tmp_path_factory):
    place = tmp_path_factory.mktemp("saved")
    job = f"tokenizer={request.param} data=text data.path={text_file} output_dir={place}".split()
    run = lmresearch.train([*job, "model.order=2"])
    return run.folder, shutil.copytree(run.folder, place / "changed")


@settings(max_examples=120)
@given(part=st.sampled_from(["tokenizer", "residual", "lexicon"]), change=CHANGES, pick=st.data())
def test_changed_arrays_are_refused_or_still_work(folders, part, change, pick):
    original, changed = (folder / f"{part}.safetensors" for folder in folders)
    arrays = safetensors.numpy.load_file(original)
    for name in pick.draw(st.sets(st.sampled_from(sorted(arrays)), min_size=1)) if arrays else ():
        arrays[name] = change(arrays[name])
    kept = {name: np.array(array, order="C") for name, array in arrays.items() if array is not None}
    safetensors.numpy.save_file(kept, changed)
    vouch_for(folders[1])
    try:
        run = lmresearch.load(folders[1])
        assert all(line["bits"] + line["residual_bits"] > 0 for line in run.score(AWKWARD))
        assert run.sample("é", 3).startswith("é") and run.lexicon.bits is not None
    except UserError as error:
        assert "damaged" in str(error)
    finally:
        shutil.copy(original, changed)
