import functools
import io
import os
import pickle
import re
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import prose
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from hypothesis import settings
from omegaconf import OmegaConf
from omegaconf.grammar_parser import parse

import lmresearch
from lmresearch.config import compose as composing
from lmresearch.support.job import GROUPS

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


@functools.cache
def pickled_config(choices, compose=composing._composed):
    return pickle.dumps(compose([*choices], None))


@pytest.fixture(autouse=True, scope="module")
def shipped_configs_merged_once(request):
    """Merging the same options is half of a tiny job. The tests of configs always merge them."""
    compose = composing._composed

    def with_values(overrides, config_dir):
        choices = tuple(o for o in overrides if o.partition("=")[0] in (*GROUPS, "experiment"))
        values = [o for o in overrides if o not in choices]
        if config_dir or not all(re.match(r"\+\+|output_dir=|seed=", o) for o in values):
            return compose(overrides, config_dir)
        config = pickle.loads(pickled_config(choices))
        with composing.own_hydra(None):
            parsed = OverridesParser.create().parse_overrides(values)
            ConfigLoaderImpl.validate_sweep_overrides_legal(parsed, RunMode.RUN, from_shell=False)
            ConfigLoaderImpl._apply_overrides_to_config(parsed, config)
        config.hydra.overrides.task = overrides
        return config

    is_about_configs = request.path.parent.name in ("config", "cli")
    with patch.object(composing, "_composed", compose if is_about_configs else with_values):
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
