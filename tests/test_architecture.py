"""The layout that docs/contributing.md describes."""

import ast
import collections
import graphlib

import pytest
import support

# Each may import only from itself and those before it.
ORDER = """
    version errors tokens utils dropout migration recipe settings layers patching data
    evaluation training callbacks models decoding storage inference runs analysis cli registration
    __main__ __init__
""".split()  # noqa: SIM905
PACKAGE = support.ROOT / "keras_unidrop"


def module_name(path, root):
    return ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")


def imported_names(path):
    """Yields all that a file imports: inside functions too, and through `import_module`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))


def import_graph(root):
    """Maps each module to those of the package that it imports."""
    paths = {module_name(path, root): path for path in root.rglob("*.py")}
    graph = collections.defaultdict(set)
    for module, path in paths.items():
        for name in imported_names(path):
            while name and name not in paths:
                name = name.rpartition(".")[0]
            graph[module] |= {name} - {"", module}
    return graph


def find_circle(root):
    try:
        graphlib.TopologicalSorter(import_graph(root)).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return None


def test_no_modules_import_each_other_in_a_circle():
    assert find_circle(PACKAGE) is None


@pytest.mark.parametrize(
    "closing",
    [
        "from shop import a",
        "def f():\n    from shop.a import thing",
        "def f():\n    importlib.import_module('shop.a')",
    ],
)
def test_a_circle_is_found_however_it_is_closed(tmp_path, closing):
    root = tmp_path / "shop"
    root.mkdir()
    for name, code in {"__init__": "", "a": "import shop.b", "b": closing}.items():
        (root / f"{name}.py").write_text(code)
    assert find_circle(root) == {"shop.a", "shop.b"}


def test_imports_point_one_way():
    def part(module):
        return [*module.split("."), "__init__"][1]

    for module, imported in import_graph(PACKAGE).items():
        own, used = part(module), set(map(part, imported))
        assert used <= set(ORDER[: ORDER.index(own) + 1]), module
        assert own != "data" or "layers" not in used, module
        assert own != "decoding" or "models" not in used, module


def test_the_tests_mirror_the_folders():
    assert all(path.with_name("__init__.py").exists() for path in PACKAGE.rglob("*.py"))
    tests = support.ROOT / "tests"
    folders = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert [str(folder) for folder in folders if not (PACKAGE / folder).is_dir()] == ["stored"]


def test_one_workaround_alone_imports_a_private_package_of_keras_or_tensorflow():
    private = ("keras.src", "tensorflow.python")
    found = [(path.name, name) for path in PACKAGE.rglob("*.py") for name in imported_names(path)]
    assert [pair for pair in found if pair[1].startswith(private)] == [
        ("keras_internals.py", "keras.src.backend")
    ]
