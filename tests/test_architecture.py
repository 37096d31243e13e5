import ast

import support

# Each may import only from those before it.
ORDER = [
    *("version", "errors", "tokens", "marks", "checks", "files", "config", "presets"),
    *("messages", "allocator", "hub"),
    *("layers", "data", "training", "callbacks", "models", "decoding", "export", "evaluation"),
    *("run_folder", "base_translator", "exported_ctranslate2", "translator"),
    *("base_classifier", "classifier", "exported", "loading"),
    *("runs", "analysis", "cli", "__main__", "__init__"),
]
PACKAGE = support.ROOT / "keras_unidrop"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name[1] for name in imports(path) if name[0] == "keras_unidrop"}
        assert used <= set(ORDER[: ORDER.index(own) + 1]), path
        assert own != "data" or "layers" not in used, path
        assert own != "decoding" or "models" not in used, path


def test_nothing_imports_the_private_packages_of_keras_or_tensorflow():
    private = (["keras", "src"], ["tensorflow", "python"])
    assert not [
        path for path in PACKAGE.rglob("*.py") for name in imports(path) if name[:2] in private
    ]
