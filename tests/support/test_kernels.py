import subprocess
import sys

HEAD = "from lmresearch.support.kernels import kernel\n"


def test_a_cached_kernel_follows_an_edit_to_the_one_it_calls(tmp_path):
    caller = "from callee import value\n@kernel\ndef twice(): return 2 * value()\nprint(twice())"
    (tmp_path / "caller.py").write_text(HEAD + caller)
    for value in 1, 20:
        (tmp_path / "callee.py").write_text(f"{HEAD}@kernel\ndef value(): return {value}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "caller.py"])) == 2 * value
