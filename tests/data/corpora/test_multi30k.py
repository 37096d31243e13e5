import hashlib
import http.server
import threading

import pytest

from keras_unidrop.data.corpora import multi30k
from keras_unidrop.data.corpora.multi30k import fetch_multi30k
from keras_unidrop.errors import InputError

STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.requests.append(name)
        self.send_response(200 if name in self.server.files else 404)
        self.end_headers()
        self.wfile.write(self.server.files.get(name, b""))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stands in for the real host, on loopback, in every test here."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.files = {name: f"text of {name}".encode() for name in multi30k._SHA256}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in server.files.items()}
        monkeypatch.setattr(multi30k, "_SHA256", digests)
        monkeypatch.setattr(multi30k, "_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_files_are_downloaded_once(server, tmp_path):
    cache = tmp_path / "keras_unidrop" / "multi30k"
    expected = {split: (cache / f"{s}.de.gz", cache / f"{s}.en.gz") for split, s in STEMS.items()}
    assert fetch_multi30k() == fetch_multi30k() == expected
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == server.files
    assert len(server.requests) == 6


def test_a_damaged_cached_file_is_fetched_again(server):
    path = fetch_multi30k()["valid"][1]
    path.write_bytes(b"cut")
    fetch_multi30k()
    assert path.read_bytes() == b"text of val.en.gz"
    assert server.requests[6:] == ["val.en.gz"]


@pytest.mark.parametrize(("files", "cause"), [({}, "404"), ({"train.de.gz": b"other"}, "hash")])
def test_a_failed_download_leaves_nothing(server, tmp_path, files, cause):
    server.files = files
    with pytest.raises(InputError, match=f"train.de.gz.*{cause}.*--data-dir"):
        fetch_multi30k()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_given_folder_is_used_without_downloading(server, tmp_path):
    files = {split: (tmp_path / f"{s}.de", tmp_path / f"{s}.en.gz") for split, s in STEMS.items()}
    for german, english in files.values():
        german.touch()
        english.touch()
    assert fetch_multi30k(str(tmp_path)) == files
    (tmp_path / "val.de").unlink()
    with pytest.raises(InputError, match=r"neither val\.de\.gz nor val\.de\."):
        fetch_multi30k(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        fetch_multi30k(tmp_path / "nothing")
    assert server.requests == []
