import zlib

import pytest

from lmresearch.support import files
from lmresearch.support.files import atomic


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_large_file_is_read_once_and_again_when_a_byte_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGE_FILE_BYTES", 10)
    reads, read, path = [], files._read_checksum, tmp_path / "array.npy"
    monkeypatch.setattr(files, "_read_checksum", lambda file: reads.append(file) or read(file))
    for content in b"a" * 99, b"b" + b"a" * 98:
        path.write_bytes(content)
        assert files.checksum(path) == files.checksum(path) == zlib.crc32(content)
    assert len(reads) == 2
