import ast
from pathlib import Path

import lmresearch

LAYERS = """support corpus tokenizers models evaluation training generation runs leaderboard
cli""".split()


def test_imports_point_one_way():
    package, wrong = Path(lmresearch.__file__).parent, []
    for rank, layer in enumerate(LAYERS):
        for file in (package / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                    top, _, rest = name.partition(".")
                    later = top == "lmresearch" and rest.partition(".")[0] in LAYERS[rank + 1 :]
                    if later or (top in ("hydra", "omegaconf") and rank < LAYERS.index("runs")):
                        wrong.append((file.name, name))
    assert not wrong
