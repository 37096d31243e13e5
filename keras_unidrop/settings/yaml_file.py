"""Reading a YAML file of settings, with errors that name the line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from keras_unidrop.errors import InputError

_LARGEST_YAML_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    """Safe YAML that reads 5e-4 as a number, and refuses aliases and a repeated key."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # Nested ones grow without bound when printed.
            raise InputError(f"line {self.line + 1}: aliases such as *name are not supported.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: `{key.value}` is set twice.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> Mapping[str, Any]:
    """Returns the file's keys and values. Errors leave naming the file to the caller."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_YAML_BYTES + 1)
        if len(content) > _LARGEST_YAML_BYTES:
            raise InputError("the file is over the limit of 1 MiB for settings.")
        values = yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("the file is not YAML in UTF-8.") from None
    if not isinstance(values or {}, Mapping):
        raise InputError("the file must hold keys and values, such as `preset: mini`.")
    return values or {}
