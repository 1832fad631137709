"""A YAML file, with line numbers for error messages."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import read_text

_T = TypeVar("_T")


class YamlDocument:
    """Checks the syntax of the file at `path`, and that no mapping repeats a key."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, read_text(path)
        self._lines: dict[str, int] = {}
        root = self._parse(yaml.compose, yaml.SafeLoader)
        self._index_nodes(root)
        entries = root.value if isinstance(root, yaml.MappingNode) else []
        #: The top-level keys.
        self.keys = [key.value for key, _ in entries]

    def load(self, *, typed: bool) -> dict[Any, Any]:
        """Return the top-level mapping. Unless `typed`, `on`, `no` and `1` are all strings."""
        return self._parse(yaml.load, yaml.SafeLoader if typed else yaml.BaseLoader)

    def locate(self, scalar: object) -> str:
        """Return "path:line" of the first occurrence of `scalar`, or only the path."""
        line = self._lines.get(str(scalar))
        return f"{self.path}:{line}" if line else str(self.path)

    def convert(self, data: object, schema: type[_T], name: object) -> _T:
        """Validate `data`, the value of the key `name`, against `schema`."""
        try:
            return msgspec.convert(data, schema, strict=False)
        except msgspec.ValidationError as error:
            hint = (
                "; write the text in quotes"
                if re.search(r"str.*got `(bool|int|float)", str(error))
                else ""
            )
            raise InputError(f"{self.locate(name)}: {name}: {error}{hint}") from None

    def _parse(self, parse: Any, loader: Any) -> Any:
        try:
            return parse(self._text, loader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            raise InputError(
                f"{self.path}:{mark.line + 1 if mark else 1}: invalid YAML: {error.problem}; check "
                "the indentation, and put quotes around text that starts with [, {, @ or *"
            ) from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"{self.path}: invalid YAML: {error}") from None

    def _index_nodes(self, root: yaml.Node | None) -> None:
        errors, visited, pending = [], set(), [root]
        while pending:
            node = pending.pop()
            if id(node) in visited:  # an alias
                continue
            visited.add(id(node))
            if isinstance(node, yaml.ScalarNode):
                self._lines.setdefault(node.value, node.start_mark.line + 1)
            elif isinstance(node, yaml.SequenceNode):
                pending += node.value[::-1]
            elif isinstance(node, yaml.MappingNode):
                pending += [child for entry in node.value for child in entry][::-1]
                keys: dict[str, yaml.Node] = {}
                for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                    if (first := keys.setdefault(key.value, key)) is not key:
                        line, first_line = key.start_mark.line + 1, first.start_mark.line + 1
                        errors.append(
                            f"{self.path}:{line}: {key.value} is also on line {first_line}"
                        )
        raise_if_errors(f"{self.path}: keys must be unique; merge or rename them:", errors)
