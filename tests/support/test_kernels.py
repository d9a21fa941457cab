import subprocess
import sys

HEAD = "from lmresearch.support.kernels import kernel\n"


def test_a_cached_kernel_follows_an_edit_to_the_one_it_calls(tmp_path):
    caller = "from callee import value\n@kernel\ndef twice(): return 2 * value()\nprint(twice())"
    (tmp_path / "caller.py").write_text(HEAD + caller)
    for value in 1, 20:
        (tmp_path / "callee.py").write_text(f"{HEAD}@kernel\ndef value(): return {value}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "caller.py"])) == 2 * value


def test_a_cached_kernel_follows_an_edit_to_a_number_that_it_imports(tmp_path):
    program = "from numbers_of_mine import UNIT\n@kernel\ndef unit(): return UNIT\nprint(unit())"
    (tmp_path / "main.py").write_text(HEAD + program)
    for value in 1, 20:
        (tmp_path / "numbers_of_mine.py").write_text(f"UNIT = {value}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "main.py"])) == value


def test_a_cached_kernel_loads_without_the_compiler_and_a_new_signature_still_compiles(tmp_path):
    program = """
import sys
import numpy as np
@kernel
def doubled(x): return np.append(x, x)
print(doubled(np.arange(2)), "numba.np.random.legacy" in sys.modules, end=" ")
if sys.argv[1:]: print(doubled(np.ones(1)))
"""
    (tmp_path / "main.py").write_text(HEAD + program)
    command = [sys.executable, tmp_path / "main.py"]
    assert subprocess.check_output(command, text=True) == "[0 1 0 1] True "
    assert subprocess.check_output([*command, "more"], text=True) == "[0 1 0 1] False [1. 1.]\n"
