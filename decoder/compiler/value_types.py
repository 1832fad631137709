"""The types of kernel values.

A type is `int`, `float`, `bool`, a `Pointer` subclass, a `Static` or an `Aggregate`.
"""

from typing import Any, NamedTuple, TypeGuard

from dmhmm.decoder.compiler.pointers import Pointer

#: In promotion order.
SCALAR_TYPES = (bool, int, float)


class Static(NamedTuple):
    """The type of a compile-time `value`, such as a class or a module. It has no storage."""

    value: Any


class Aggregate(NamedTuple):
    """The type of a tuple, or of the named tuple class `kind`."""

    kind: Any
    members: tuple[Any, ...]

    @property
    def names(self) -> tuple[str, ...]:
        default = tuple(f"item{index}" for index in range(len(self.members)))
        return getattr(self.kind, "_fields", default)


ValueType = type | Static | Aggregate
VOID = Static(None)


def is_pointer(kind: ValueType) -> TypeGuard[type[Pointer]]:
    return isinstance(kind, type) and issubclass(kind, Pointer)


def unify_types(first: ValueType, second: ValueType) -> ValueType:
    """Return the type that holds values of both `first` and `second`, or raise TypeError."""
    if first == second:
        return first
    if first in SCALAR_TYPES and second in SCALAR_TYPES:
        return max(first, second, key=SCALAR_TYPES.index)
    if (
        isinstance(first, Aggregate)
        and isinstance(second, Aggregate)
        and (first.kind, len(first.members)) == (second.kind, len(second.members))
    ):
        return Aggregate(first.kind, tuple(map(unify_types, first.members, second.members)))
    raise TypeError(f"incompatible types {first} and {second}")
