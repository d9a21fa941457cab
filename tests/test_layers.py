"""The order of the packages, and where Hydra and undocumented operators may appear."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import lmresearch
from lmresearch.pipeline.source_code import parse

LAYERS = """support corpus tokenizers models evaluation training generation config runs pipeline
analysis leaderboard cli""".split()
PACKAGE = Path(lmresearch.__file__).parent
SOURCES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): text
    for layer in LAYERS
    for file in (PACKAGE / layer).rglob("*.py")
    for text in [file.read_text("utf-8")]
}
IMPORTS = {
    name: {f"{module}.{member}".strip(".") for _, module, member, _ in parse(source).imports}
    for name, source in SOURCES.items()
}


def our_modules(imports):
    names = [name.removeprefix("lmresearch.") for name in imports if name.startswith("lmresearch.")]
    return {name if name in SOURCES else name.rpartition(".")[0] for name in names}


def test_every_package_is_in_the_list():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == {*LAYERS}


def test_imports_point_one_way_with_no_cycles():
    graph = {name: our_modules(imports) for name, imports in IMPORTS.items()}
    rank = {name: LAYERS.index(name.partition(".")[0]) for name in SOURCES}
    assert not [(name, used) for name in graph for used in graph[name] if rank[used] > rank[name]]
    assert len([*TopologicalSorter(graph).static_order()]) == len(SOURCES)


def test_hydra_stays_in_config():
    users = {
        n for n, used in IMPORTS.items() if re.search(r"\b(hydra|omegaconf)\b", " ".join(used))
    }
    assert {name.partition(".")[0] for name in users} == {"config"}


def test_undocumented_operators_stay_in_fast():
    private = re.compile(r"torch(\.\w+)*\._[a-z]|torch\.(ops|lstm|gru|rnn_tanh)")
    users = {name.rpartition(".")[0] for name, source in SOURCES.items() if private.search(source)}
    assert users == {"models.neural.fast"}


def test_the_pipeline_knows_no_kind_of_model():
    kinds = "models.neural", "models.ngram", "training"
    for name in (name for name in SOURCES if name.startswith(("pipeline", "config"))):
        assert not [used for used in our_modules(IMPORTS[name]) if used.startswith(kinds)]
