"""C statements: placement of their declarations, and formatting."""

import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dmhmm.tools.firmware.c_source.values import find_identifiers

LINE_WIDTH = 100
INDENT = "    "


@dataclass(eq=False)
class Statement:
    """`target operator text;`, or `text { body }`, or `text;`, after its `comments`."""

    text: str
    #: The local variable that is assigned, if any.
    target: str | None = None
    operator: str = "="
    body: list["Statement"] | None = None
    comments: list[str] = field(default_factory=list)
    #: A macro on the line before a loop.
    pragma: str = ""
    #: The declarator of `target`, if this statement declares it.
    declaration: str | None = None

    @cached_property
    def used_names(self) -> set[str]:
        return find_identifiers(self.text).union(*(item.used_names for item in self.body or ()))

    @cached_property
    def mentioned_names(self) -> set[str]:
        nested = (item.mentioned_names for item in self.body or ())
        return self.used_names.union([self.target or ""], *nested)


def declare_variable(body: list[Statement], name: str, declaration: str, zero: str) -> None:
    """Declare `name` in the narrowest scopes of `body`, or else first, initialized to `zero`."""
    sites = _find_declaration_sites(body, name)
    if sites is None:
        body.insert(0, Statement(zero, name))
        sites = [(body, body[0])]
    for block, statement in sites:
        statement.declaration = declaration
        if not any(name in item.used_names for item in block):
            block.insert(block.index(statement) + 1, Statement(f"(void){name}"))


def _find_declaration_sites(
    block: list[Statement], name: str
) -> list[tuple[list[Statement], Statement]] | None:
    """Return the assignments that start each scope of `name`, or None if a value outlives one."""
    users = [statement for statement in block if name in statement.mentioned_names]
    if users and (users[0].target, users[0].operator) == (name, "="):
        return None if name in users[0].used_names else [(block, users[0])]
    sites = []
    for statement in users:
        if statement.body is None or name in find_identifiers(statement.text):
            return None
        nested = _find_declaration_sites(statement.body, name)
        if nested is None:
            return None
        sites += nested
    return sites


def format_block(block: list[Statement], depth: int = 1) -> Iterator[str]:
    """Yield the unwrapped lines of `block`, indented `depth` times."""
    indent = INDENT * depth
    for index, statement in enumerate(block):
        is_alternative = statement.text.split(" ")[0] == "else"
        if not is_alternative:
            yield from format_comment(" ".join(statement.comments), indent)
        if statement.body is None:
            target = statement.declaration or statement.target
            yield f"{indent}{f'{target} {statement.operator} ' if target else ''}{statement.text};"
            continue
        if statement.pragma:
            yield indent + statement.pragma
        yield f"{indent}{'} ' * is_alternative}{statement.text} {{"
        if is_alternative:
            yield from format_comment(" ".join(statement.comments), indent + INDENT)
        yield from format_block(statement.body, depth + 1)
        if index + 1 == len(block) or block[index + 1].text.split(" ")[0] != "else":
            yield indent + "}"


def format_comment(text: str | None, indent: str = "") -> list[str]:
    """Return the lines of a block comment with the paragraphs of `text`; none if it is empty."""
    text = inspect.cleandoc(text or "").replace("*/", "* /").replace("/*", "/ *")
    lines: list[str] = []
    for paragraph in text.replace("??", "? ?").split("\n\n") if text else ():
        lines += ["", *textwrap.wrap(paragraph, LINE_WIDTH - len(indent) - len("/*  */"))]
    lines = [
        f"{indent}{' *' if index else '/*'} {line}".rstrip() for index, line in enumerate(lines[1:])
    ]
    return [*lines[:-1], f"{lines[-1]} */"] if lines else []


def wrap_line(line: str) -> Iterator[str]:
    """Break a long line of code at the least nested spaces after its first third."""
    indent = " " * (len(line) - len(line.lstrip())) + 2 * INDENT
    while len(line) > LINE_WIDTH and not line.startswith("#"):
        depth, candidates = 0, []
        for column, character in enumerate(line[: LINE_WIDTH + 1]):
            depth += (character in "([{") - (character in ")]}")
            if character == " " and column > max(LINE_WIDTH // 3, len(indent)):
                is_separator = line[column - 1] in ",;" or line[column + 1 :][:2] in ("&&", "||")
                is_operator = line[column + 1 : column + 2] in "+-*&|^?:<>"
                candidates.append((not is_separator, not is_operator, depth, -column))
        if not candidates:
            break
        column = -min(candidates)[-1]
        yield line[:column]
        line = indent + line[column + 1 :]
    yield line
