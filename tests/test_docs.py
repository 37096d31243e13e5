"""The Python of the README, the manual and the docstrings does what they say. Links work."""

import ast
import inspect
import re
import shlex
import shutil
import textwrap
import types

import keras
import pytest
import support
import tensorflow as tf
import tiny_models
from documented_results import DOCSTRINGS
from documented_results import PAGES as PAGE_CHECKS

import keras_unidrop as ud
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.recipe.presets import Preset
from keras_unidrop.storage.saved_model import verification

PAGES = [
    *(support.ROOT / name for name in ("README.md", "saved_models/README.md", "CHANGELOG.md")),
    *sorted(support.ROOT.glob("docs/*.md")),
    *(support.ROOT / "experiments" / name for name in ("README.md", "ablations.md")),
]
MODULES = (
    ud,
    ud.layers,
    ud.data,
    ud.models,
    ud.training,
    ud.callbacks,
    ud.runs,
    ud.analysis,
    ud.patching,
)
HUB_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SIZE = {**support.SMALL, "normalize_first": True}
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}


def blocks(text, language):
    return [textwrap.dedent(code) for code in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


def python_of(thing):
    return blocks(inspect.getdoc(thing) or "", "python")


def shortened(code):
    code = re.sub(r"epochs=[12]0\b", "epochs=2", code.replace("minutes=20", "steps=2"))
    code = code.replace('folder="comparison"', 'folder="comparison", rates={"a": {"token": 0}}')
    return code.replace("=encoder)", "=encoder, steps=2)")


def run(code, names):
    """Returns the code's variables, and as `shown` the values of its bare expressions."""
    shown = []
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Expr):
            shown.append(eval(ast.unparse(statement), names))
        else:
            exec(ast.unparse(statement), names)
    return types.SimpleNamespace(**names, shown=shown)


@pytest.fixture
def workplace(tmp_path, monkeypatch, eager, request):
    """A folder with the files that the docs name. Their models are shrunk."""
    monkeypatch.chdir(tmp_path)
    support.write_pairs(tmp_path, support.PAIRS * 2)
    rows = [("text", "label"), *support.REVIEWS * 2]
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_text("".join(f"{text},{label}\n" for text, label in rows))
    if "recipe.md" not in request.node.name and "auto_rates" not in request.node.name:
        monkeypatch.setattr(Preset, "architecture", lambda _: dict(SIZE))  # `auto` goes by size.
    monkeypatch.setattr(verification, "check_answers", lambda *_: None)  # It starts a process.
    return tmp_path


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p.read_text("utf-8"), "python")], ids=lambda p: p.name
)
def test_a_pages_python_does_what_it_says(page, run_folder, workplace):
    code = blocks(page.read_text("utf-8"), "python")
    if 'ud.load("run")' in code[0]:
        shutil.copytree(run_folder, workplace / "run")
    encoder = str(tiny_models.bert(workplace / "bert"))
    code = shortened("\n".join(code).replace(HUB_MODEL, encoder))
    code = code.replace("google-t5/t5-small", str(tiny_models.family("t5", workplace)[0]))
    PAGE_CHECKS[page.name](run(code, {}))


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if python_of(thing)])
def test_a_docstrings_example_does_what_it_says(name, workplace, tokenizer):
    names = {"ud": ud, "keras": keras, "tf": tf, "tokenizer": tokenizer}
    (code,) = python_of(PUBLIC[name])
    if re.search(r"\bmodel\b", code) and "model =" not in code:
        names["model"] = support.small_model(tokenizer.vocabulary_size)
        names["model"].compile()
        names["train"] = names["valid"] = ud.data.translation_dataset(support.pairs(), tokenizer)
    assert DOCSTRINGS[name](run(shortened(code), names))


def test_the_shipped_model_answers_as_the_readme_says():
    line = r'echo "(.*)" \| keras-unidrop translate (saved_models/\w+) +# (.*)'
    ((text, model, answer),) = re.findall(line, PAGES[0].read_text("utf-8"))
    printed = support.command("translate", support.ROOT / model, stdin=text.encode())[1]
    assert printed == f"{answer}\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text("utf-8")
    prose = re.sub(r"```.*?```", "", text, flags=re.S)
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    for line in "".join(blocks(text, "sh")).replace("\\\n", " ").splitlines():
        if found := re.search(r"keras-unidrop ([^<>|#]*)", line):
            words = shlex.split(re.sub(r"[][]", "", found[1]))
            assert build_parser().parse_args(words).command == words[0]
