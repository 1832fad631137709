"""C expressions with their kernel types, precedence and side effects."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any

from dmhmm.decoder.compiler.value_types import Static, ValueType


class TranslationError(TypeError):
    """A kernel uses a construct that has no C translation."""


class Level(IntEnum):
    """Operator precedence, tightest first."""

    PRIMARY = auto()
    UNARY = auto()
    PRODUCT = auto()
    SUM = auto()
    COMPARISON = auto()
    BITWISE = auto()
    AND = auto()
    OR = auto()
    CONDITIONAL = auto()


@dataclass(frozen=True)
class Expression:
    """C `text`, to be evaluated after the assignments in `setup`."""

    text: str
    kind: ValueType
    level: Level = Level.PRIMARY
    #: (temporary, value) pairs that fix an evaluation order which C leaves unspecified.
    setup: tuple[tuple[str, str], ...] = ()
    reads_memory: bool = False
    writes_memory: bool = False
    #: The value of an integer constant expression.
    constant: int | None = None
    #: The lvalue `x` of a pointer `&x`.
    pointee: str | None = None
    #: The members of a tuple display.
    items: tuple["Expression", ...] | None = None

    def enclose(self, max_level: Level) -> str:
        """Return the text, in parentheses if it binds less tightly than `max_level`."""
        return self.text if self.level <= max_level else f"({self.text})"

    def inline_setup(self) -> "Expression":
        """Move `setup` into a comma expression, for conditional or repeated evaluation."""
        if not self.setup:
            return self
        steps = "".join(f"{name} = {value}, " for name, value in self.setup)
        return derive(f"({steps}{self.text})", self.kind, Level.PRIMARY, replace(self, setup=()))


def derive(
    text: str, kind: ValueType, level: Level, *operands: Expression, **fields: Any
) -> Expression:
    """Return an expression with the setup and side effects of `operands`."""
    effects: dict[str, Any] = {
        "setup": tuple(step for operand in operands for step in operand.setup),
        "reads_memory": any(operand.reads_memory for operand in operands),
        "writes_memory": any(operand.writes_memory for operand in operands),
    }
    return Expression(text, kind, level, **effects | fields)


def make_integer(value: int, is_hexadecimal: bool = False) -> Expression:
    """Return the literal for `value`. From 2**31 to 2**32 - 1, it wraps to a negative int32."""
    if not -(1 << 31) <= value < 1 << 32:
        raise TranslationError(f"constant {value} does not fit in 32 bits")
    if value == -(1 << 31):
        return Expression("INT32_MIN", int, constant=value)
    if value >= 1 << 31:
        text = f"(int32_t)0x{value:X}u"
        return Expression(text, int, Level.UNARY, constant=value - (1 << 32))
    text = f"0x{value:X}" if is_hexadecimal and value >= 0 else str(value)
    return Expression(text, int, Level.UNARY if value < 0 else Level.PRIMARY, constant=value)


def make_boolean(value: bool) -> Expression:
    return Expression(str(value).lower(), bool, constant=int(value))


def make_static(value: Any) -> Expression:
    return Expression("", Static(value))


def widen_boolean(kind: ValueType) -> ValueType:
    return int if kind is bool else kind


def find_identifiers(text: str) -> set[str]:
    """Return the identifiers in C `text`, except for member names."""
    return set(re.findall(r"(?<![\w.])(?<!->)[A-Za-z_]\w*", text))
