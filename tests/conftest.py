import functools
import io
import os
import pickle
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import prose
from hypothesis import settings
from omegaconf import OmegaConf
from omegaconf.grammar_parser import parse

import lmresearch

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

CORPORA = Path(os.environ.get("LMRESEARCH_DATA") or Path(__file__).parents[2] / "shared/data")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    os.environ["LMRESEARCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["LMRESEARCH_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session", autouse=True)
def configs_parsed_once():
    """Parsing the same YAML and interpolations is a fifth of a tiny job, and there are many."""
    load = OmegaConf.load
    pickled = functools.cache(lambda text: pickle.dumps(load(io.StringIO(text))))

    def load_again(file):
        return pickle.loads(pickled(file.read())) if hasattr(file, "read") else load(file)

    with (
        patch.object(OmegaConf, "load", load_again),
        patch("omegaconf.base.parse", functools.cache(parse)),
    ):
        yield


@pytest.fixture
def corpus(monkeypatch):
    """The folder of a real corpus, or a skip."""

    def find(name):
        if not (CORPORA / name).is_dir():
            pytest.skip(f"needs {name} under LMRESEARCH_DATA")
        monkeypatch.setenv("LMRESEARCH_DATA", str(CORPORA.resolve()))
        return CORPORA / name

    return find


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "prose.txt"
    path.write_text(prose(600), "utf-8")
    return path


@pytest.fixture
def job(text_file, tmp_path):
    """The overrides for a run on a small text, in this test's folder."""
    return ["data=text", f"data.path={text_file}", f"output_dir={tmp_path / 'runs'}"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """`mine(group, name, class name, source)` writes a module and its config."""
    monkeypatch.chdir(tmp_path)

    def write(group, name, kind, source, folder="mine"):
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / f"{name}.py").write_text(source)
        defaults = "defaults: [_neural, _self_]\n" * (group == "model")
        (tmp_path / folder / group / f"{name}.yaml").write_text(
            f"{defaults}_target_: {name}.{kind}"
        )
        return "--config-dir", folder, f"{group}={name}"

    return write


@pytest.fixture
def train(job):
    return lambda *overrides: lmresearch.train([*job, *overrides])
