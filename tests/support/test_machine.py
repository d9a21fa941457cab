import pytest

from lmresearch.support.errors import is_out_of_memory
from lmresearch.support.machine import cgroup_limits, thread_count


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": "5", "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "5\n"}),
        ("3:cpu:/a\n2:memory:/job/step", {"memory/job/memory.limit_in_bytes": "5"}),
    ],
)
def test_a_memory_limit_is_found_on_any_ancestor(tmp_path, groups, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limits(tmp_path) == [5]


def test_torchruns_one_thread_does_not_hold_for_text(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert thread_count() == cores


def test_each_wording_of_too_little_memory_is_known():
    messages = [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "DefaultCPUAllocator: can't allocate memory",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.",
    ]
    assert all(is_out_of_memory(RuntimeError(message)) for message in messages)
    assert not is_out_of_memory(RuntimeError("an illegal memory access was encountered"))
