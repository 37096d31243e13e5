import gzip
import json
import shutil
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import pytest
import support
from support import command

from keras_unidrop.cli.streams import arrivals


@pytest.mark.parametrize(
    "start", [[str(Path(sys.executable).parent / "keras-unidrop")], ["-m", "keras_unidrop"]]
)
def test_help_answers_without_loading_tensorflow(start):
    out, imports = support.finish(
        support.start_python("-X", "importtime", *start, "train", "--help")
    )
    assert "--minutes" in out
    assert "keras_unidrop.cli" in imports
    assert "tensorflow" not in imports and "numpy" not in imports


@pytest.mark.parametrize("model", ["run_folder", "export_folder"])
def test_each_line_gives_one_line(model, request):
    lines = ["hallo", "", "  ", "welt", "welt " * 5000, "a\rb\u2028c"]
    status, out, err = command(
        "translate", request.getfixturevalue(model), stdin="\n".join(lines).encode()
    )
    assert status == 0
    assert out.split("\n")[:4] == ["HELLO", "", "", "WORLD"]
    assert len(out.splitlines()) == 6
    assert not err and len(out.splitlines()[4]) > 100  # The long line is translated in parts.


def test_input_as_windows_saves_it(export_folder):
    text = unicodedata.normalize("NFD", "der hund schläft\r\nwelt\r\n")
    out = command("translate", export_folder, stdin=text.encode("utf-16"))[1]
    assert out == "THE DOG SLEEPS\nWORLD\n"
    status, _, err = command("translate", export_folder, stdin="welt\nschläft\n".encode("cp1252"))
    assert status == 1 and "standard input, line 2" in err and "--encoding" in err


def test_n_best(export_folder):
    rows = command("translate", export_folder, "--n-best", 2, stdin=b"welt\n\nhallo\n")[
        1
    ].splitlines()
    table = [row.split("\t") for row in rows]
    assert [row[0] for row in table] == ["1", "1", "2", "3", "3"]
    assert [table[i][2] for i in (0, 2, 3)] == ["WORLD", "", "HELLO"]


def test_it_answers_before_its_input_ends(export_folder):
    process = support.start_python(
        "-m", "keras_unidrop", "translate", export_folder, stdin=subprocess.PIPE
    )
    watchdog = threading.Timer(200, process.kill)
    watchdog.start()
    process.stdin.write("welt\n")
    process.stdin.flush()
    assert process.stdout.readline() == "WORLD\n"
    watchdog.cancel()
    assert support.finish(process) == ("", "")


def test_a_long_input_comes_in_bounded_batches():
    batches = list(arrivals(map(str, range(5000))))
    assert [line for batch in batches for line in batch] == list(map(str, range(5000)))
    assert max(map(len, batches)) <= 2048


def test_evaluate(export_folder, tmp_path):
    source, target = support.write_pairs(tmp_path)
    target.write_bytes(gzip.compress(target.read_bytes()))
    flags = "evaluate", export_folder, "--source", source, "--target"
    scores = json.loads(command(*flags, target, "--json")[1])
    assert (scores["bleu"], scores["chrf"]) == pytest.approx((100, 100))
    assert scores["signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a")
    short = support.write_pairs(tmp_path, support.PAIRS[:3], "short")[1]
    status, _, err = command(*flags, short)
    assert status == 1 and "has 16 lines" in err and "has 3 lines" in err


def test_evaluate_reads_a_table_as_the_run_read_its_own(run_folder, tmp_path):
    table, run = tmp_path / "test.tsv", shutil.copytree(run_folder, tmp_path / "run")
    table.write_text("".join(f"{en}\t7\t{de}\n" for de, en in support.PAIRS), "utf-8")
    (run / "config.yaml").write_text("data: {columns: [2, 0]}")
    flags = "evaluate", run, "--pairs", table, "--json"
    assert json.loads(command(*flags)[1])["bleu"] == pytest.approx(100)
    assert json.loads(command(*flags, "--columns", 2, 1)[1])["bleu"] == 0


def test_mistakes_are_explained(export_folder, tmp_path):
    for arguments, message in [
        (("evaluate", export_folder, "--source", "a"), "--source and --target together"),
        (("evaluate", export_folder, "--pairs", "a", "--tfds", "b"), "or else --tfds"),
        (("evaluate", export_folder, "--pairs", "a", "--split", "b"), "--split is for --tfds"),
        (("translate", tmp_path / "nowhere"), "does not exist"),
        (("translate", tmp_path), "neither a run folder"),
        (("translate", export_folder, "--beam-size", 0), "beam_size=0"),
        (("export", export_folder, "--out", tmp_path), "is an export"),
        (("train", "--pairs", "a", "--out", tmp_path, "--batch-tokens", 1), "batch_tokens=1"),
        (("demo", "--data-dir", tmp_path), "--dataset multi30k"),
        (("demo", "--dataset", "multi30k", "--data-dir", tmp_path, "--out", tmp_path), "train.de"),
    ]:
        status, out, err = command(*arguments, stdin=b"welt\n")
        assert status == 1 and message in err and "WORLD" not in out
