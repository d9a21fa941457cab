import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from helpers import options, prose

from lmresearch import UserError
from lmresearch.config.compose import compose
from lmresearch.corpus import Download, Pydocs, Source
from lmresearch.corpus.named import Remote

TEXT = prose(100).encode()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """`remote(name)` describes a file on a local server."""
    monkeypatch.setenv("LMRESEARCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "plain.txt").write_bytes(TEXT)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("inner/text", TEXT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()

    def remote(name, member=None, sha256=None):
        sha256 = sha256 or hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return Download(folder="tiny", files={"input": Remote(url, sha256, member)})

    yield remote
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("where", [("plain.txt",), ("packed.zip", "inner/text")])
def test_downloads_once_and_notices_later_damage(served, tmp_path, where):
    source = served(*where)
    assert b"".join(part.data for part in source.load().texts.values()) == TEXT
    (tmp_path / where[0]).unlink()
    assert len(source.load().train) > 0.8 * len(TEXT)
    (tmp_path / "data/tiny/input.txt").write_bytes(TEXT[:-50])
    with pytest.raises(UserError, match="checksum"):
        source.load()


@pytest.mark.parametrize(("name", "message"), [("plain.txt", "checksum"), ("gone", "HTTPError")])
def test_a_bad_download_is_not_kept(served, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        served(name, sha256="0" * 64).load()
    assert not list((tmp_path / "data/tiny").glob("[!.]*"))


@pytest.mark.parametrize("name", options("data"))
def test_every_data_config_builds(name):
    assert compose([f"data={name}"])["data"].build(Source).context == "stream"


def test_pydocs_has_no_repeated_passage():
    text = b"".join(part.data for part in Pydocs().load().texts.values())
    passages = text.split(b"\n\n")
    assert len(text) > 200_000 and len(set(passages)) == len(passages)


def test_shakespeare_holds_out_its_last_tenth(corpus):
    size = (corpus("shakespeare") / "input.txt").stat().st_size
    train = compose(["data=shakespeare"])["data"].build(Source).load().train
    assert abs(len(train) - 0.9 * size) < 64
