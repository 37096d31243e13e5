"""The Hub's answers, from a stand-in on loopback."""

import functools
import hashlib
import http.server
import threading
import types

import huggingface_hub
import pytest
from huggingface_hub import constants

from keras_unidrop.errors import InputError
from keras_unidrop.utils import hub

FILES = {"main": {"config.json": b"{}", "vocab.txt": b"new"}, "v1": {"vocab.txt": b"old"}}
FAULTS = {"gated": (403, "GatedRepo"), "missing": (404, "RepoNotFound"), "busy": (429, "")}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, model, _, revision, name = self.path.split("/")
        content = FILES.get(revision, {}).get(name)
        lacks = "EntryNotFound" if revision in FILES else "RevisionNotFound"
        status, code = FAULTS.get(model, (200, "") if content else (404, lacks))
        content = content if status == 200 else b""
        self.send_response(status)
        if model != "mirrored":
            self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", hashlib.sha1(revision.encode()).hexdigest())
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        download = functools.partial(huggingface_hub.hf_hub_download, endpoint=address)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits and retries.
        yield
        server.shutdown()


def test_a_revision_can_be_pinned():
    assert hub.find_file("org/model", "vocab.txt").read_bytes() == b"new"
    assert hub.find_file("org/model@v1", "vocab.txt").read_bytes() == b"old"
    assert hub.find_file("org/model", "tokenizer.json") is None


def test_a_mirrors_plain_404_is_a_missing_file():
    assert hub.find_file("org/mirrored", "tokenizer.json") is None
    assert hub.find_file("org/mirrored", "vocab.txt").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("org/gated", "it is gated"),
        ("org/missing", "no such model"),
        ("org/busy", "limiting requests"),
        ("org/model@v9", "no such branch"),
    ],
)
def test_each_refusal_has_its_own_message(name, message):
    with pytest.raises(InputError, match=message):
        hub.find_file(name, "config.json")


def test_offline_a_cached_model_has_the_files_that_were_fetched(monkeypatch):
    for name in FILES["main"]:
        hub.find_file("org/model", name)
    offline = functools.partial(huggingface_hub.hf_hub_download, local_files_only=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert hub.find_file("org/model", "tokenizer.json") is None
    assert hub.find_file("org/model", "vocab.txt").read_bytes() == b"new"
    with pytest.raises(InputError, match="could not be fetched"):
        hub.find_file("org/other", "config.json")


def test_pickled_weights_are_refused_with_the_revision_that_has_them_converted(monkeypatch):
    threads = [
        types.SimpleNamespace(num=7, author="someone", is_pull_request=True),
        types.SimpleNamespace(num=4, author="SFconvertbot", is_pull_request=True),
    ]
    monkeypatch.setattr(huggingface_hub, "get_repo_discussions", lambda *_, **__: iter(threads))
    with pytest.raises(InputError, match=r"can run code.*org/model@refs/pr/4\."):
        hub.weights_files("org/model")
    del threads[1]
    with pytest.raises(InputError, match="org/model@refs/pr/NUMBER"):
        hub.weights_files("org/model")


def test_a_mistyped_path_is_not_taken_for_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert hub.is_model("org/model") and hub.is_model("org/model@refs/pr/4")
    assert not any(map(hub.is_model, ["run", "runs", "runs/typo", "./org/model", "/org/model"]))
