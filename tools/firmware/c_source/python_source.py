"""Reads the syntax trees and comments of the modules that define kernels."""

import ast
import inspect
import io
import re
import sys
import tokenize
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

_TOOL_DIRECTIVE = re.compile(r"#\s*(noqa|type:|fmt:|ruff:|pragma)")


class ModuleSource:
    """The syntax tree of `module`, and its comments by line number."""

    def __init__(self, module: ModuleType) -> None:
        text = inspect.getsource(module)
        self.module, self.tree, self.lines = module, ast.parse(text), text.splitlines()
        self.comments = {
            token.start[0]: token.string.lstrip("#: ")
            for token in tokenize.generate_tokens(io.StringIO(text).readline)
            if token.type == tokenize.COMMENT and not _TOOL_DIRECTIVE.match(token.string)
        }
        self._functions = {
            min([node.lineno, *(item.lineno for item in node.decorator_list)]): node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.FunctionDef)
        }

    def get_function(self, function: Callable[..., Any]) -> ast.FunctionDef:
        return self._functions[function.__code__.co_firstlineno]

    def find_doc_comment(self, name: str, class_name: str | None = None) -> str:
        """Return the `#:` comment above the definition of global or class attribute `name`."""
        body = self.tree.body
        if class_name:
            classes = [node for node in body if isinstance(node, ast.ClassDef)]
            body = [item for node in classes if node.name == class_name for item in node.body]
        for node in body:
            if isinstance(node, ast.ImportFrom) and name in [item.name for item in node.names]:
                return find_doc_comment(sys.modules.get(node.module or ""), name)
            if isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if getattr(target, "id", None) == name:
                    first = node.lineno
                    while first > 1 and self.lines[first - 2].lstrip().startswith("#:"):
                        first -= 1
                    return " ".join(self.comments[line] for line in range(first, node.lineno))
        return ""


@cache
def read_module(name: str) -> ModuleSource:
    return ModuleSource(sys.modules[name])


def find_doc_comment(owner: Any, name: str) -> str:
    """Return the doc comment of attribute `name` of module or class `owner`, or ""."""
    if isinstance(owner, ModuleType):
        has_source = getattr(owner, "__file__", "").endswith(".py")
        return read_module(owner.__name__).find_doc_comment(name) if has_source else ""
    for base in getattr(owner, "__mro__", ()):
        if name in vars(base) or name in inspect.get_annotations(base):
            return read_module(base.__module__).find_doc_comment(name, base.__name__)
    return ""
