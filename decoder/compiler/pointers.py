"""Pointer and record types for kernel annotations. They are never instantiated."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, get_args, get_origin
from typing import get_type_hints as annotations_of

import numpy as np


class Pointer:
    """A typed pointer. `p[a:b]` is `p + a`, with its bounds narrowed in checked mode."""

    dtype: ClassVar[np.dtype]

    if TYPE_CHECKING:

        def __getitem__(self, index: int | slice) -> Any: ...
        def __setitem__(self, index: int, value: float) -> None: ...
        def __add__(self, elements: int) -> Self: ...
        def __sub__(self, elements: int) -> Self: ...


class I8(Pointer):
    dtype = np.dtype(np.int8)


class U8(Pointer):
    dtype = np.dtype(np.uint8)


class I16(Pointer):
    dtype = np.dtype(np.int16)


class U16(Pointer):
    dtype = np.dtype(np.uint16)


class I32(Pointer):
    dtype = np.dtype(np.int32)


class F32(Pointer):
    dtype = np.dtype(np.float32)


#: Pointer type for each array dtype. uint32 is reinterpreted as int32.
POINTER_TYPES: dict[np.dtype, type[Pointer]] = {
    **{kind.dtype: kind for kind in (I8, U8, I16, U16, I32, F32)},
    np.dtype(np.uint32): I32,
    np.dtype(np.bool_): U8,
}


class Field(NamedTuple):
    """A record member, read as a pointer if it has a `length` and as a scalar otherwise."""

    kind: type[Pointer]
    length: int | None


class Record(Pointer):
    """A pointer to C structs, with the same layout on every target.

    A field is an `int`, a `float`, a narrow number such as `Annotated[int, U16]`, an array such
    as `Annotated[I16, 64]`, or another record.
    """

    fields: ClassVar[dict[str, Field]]

    def __init_subclass__(cls) -> None:
        hints = annotations_of(cls, include_extras=True)
        cls.fields = {
            name: _parse_field(annotation)
            for name, annotation in hints.items()
            if get_origin(annotation) is not ClassVar
        }
        members = [
            (name, kind.dtype, () if length is None else (length,))
            for name, (kind, length) in cls.fields.items()
        ]
        cls.dtype = np.dtype(members, align=True)


def _parse_field(annotation: Any) -> Field:
    if get_origin(annotation) is Annotated:
        base, detail = get_args(annotation)
        return Field(detail, None) if base is int else Field(base, detail)
    if annotation in (int, float):
        return Field(I32 if annotation is int else F32, None)
    return Field(annotation, 1)


class PointerSlot(Record):
    """Storage for a pointer and its checked-mode bounds, the same size on every target."""

    words: Annotated[I32, 6]
