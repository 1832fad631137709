"""File-scope C declarations: constants, tables and struct types, with unique names."""

import re
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dmhmm.decoder.compiler import F32, PointerSlot, Record
from dmhmm.decoder.compiler.pointers import POINTER_TYPES, Pointer
from dmhmm.decoder.compiler.value_types import (
    VOID,
    Aggregate,
    Static,
    ValueType,
)
from dmhmm.tools.firmware.c_source.layout import INDENT, LINE_WIDTH, format_comment
from dmhmm.tools.firmware.c_source.python_source import find_doc_comment
from dmhmm.tools.firmware.c_source.values import (
    Expression,
    Level,
    TranslationError,
    find_identifiers,
    make_integer,
)

PRELUDE = (Path(__file__).parent / "data" / "prelude.h").read_text("utf-8")
_KEYWORDS = """asm auto bool case char const default do double enum extern false float goto inline
    int linux long register restrict short signed sizeof static struct switch true typedef typeof
    union unix unsigned void volatile"""
#: Keywords, and the macros and functions that the prelude defines.
_RESERVED_NAMES = {
    *_KEYWORDS.split(),
    *re.findall(r"(?m)^(?:#\s*define |INLINE [\w ]+? \*?)(\w+)", PRELUDE),
}
_SCALAR_NAMES: dict[ValueType, str] = {int: "int32_t", bool: "bool", VOID: "void"}
_HEADER_MACRO = re.compile(r"(U?INT\w*|SIZE|PTRDIFF|WCHAR|WINT)_(MIN|MAX)|NULL|DMHMM_\w+")


def make_identifier(name: str) -> str:
    """Return Python `name` as an identifier that neither C nor the prelude reserves."""
    name = name.lstrip("_")
    return f"{name}_" if name in _RESERVED_NAMES or _HEADER_MACRO.fullmatch(name) else name


class SymbolTable:
    """Collects the declarations that the translated functions refer to."""

    def __init__(self) -> None:
        self.constants: list[str] = []
        self.tables: list[str] = []
        #: The definition of each struct, after those of its members.
        self.types: dict[str, list[str]] = {}
        self._names: dict[object, str] = {}

    def declare_constant(self, owner: Any, name: str, value: int) -> Expression:
        """Return a macro for attribute `name` of module or class `owner`."""
        label = name if isinstance(owner, ModuleType) else _qualify_name(owner, name)
        key, literal = (label.lstrip("_"), value), make_integer(value, "MASK" in name)
        if key not in self._names:
            self.constants += format_comment(find_doc_comment(owner, name))
            macro = self._reserve_name(key, label.upper(), _qualify_name(owner, name))
            self.constants.append(f"#define {macro} {literal.enclose(Level.PRIMARY)}")
        return Expression(self._names[key], int, constant=literal.constant)

    def declare_table(self, owner: Any, name: str, table: np.ndarray) -> Expression:
        """Return a pointer to a constant array with the elements of `table`, aligned to 4."""
        kind = POINTER_TYPES[table.dtype]
        key, element = (kind, table.tobytes()), self.get_element_name(kind)
        if key not in self._names:
            values = [make_integer(item).text for item in table.view(kind.dtype).ravel().tolist()]
            array = self._reserve_name(key, name.upper(), _qualify_name(owner, name))
            members = f"{element} items[{len(values)}]; int32_t alignment;"
            self.tables += [
                *format_comment(find_doc_comment(owner, name)),
                f"static const union {{ {members} }} {array} = {{{{",
                *textwrap.wrap(
                    ", ".join(values), LINE_WIDTH, initial_indent=INDENT, subsequent_indent=INDENT
                ),
                "}};",
                "",
            ]
        return Expression(f"({element} *){self._names[key]}.items", kind, Level.UNARY)

    def format_declaration(self, kind: ValueType, name: str) -> str:
        """Return the declaration of `name` with type `kind`."""
        if kind in _SCALAR_NAMES:
            return f"{_SCALAR_NAMES[kind]} {name}"
        if isinstance(kind, Static):
            raise TranslationError(f"{name}: {kind.value!r} has no run-time representation")
        if isinstance(kind, Aggregate):
            return f"{self.get_aggregate_name(kind)} {name}"
        return f"{self.get_element_name(kind)} *{name}"

    def get_element_name(self, kind: type[Pointer]) -> str:
        """Return the C type that `kind` points to, defining it on first use."""
        if kind in (float, F32):
            raise TranslationError("firmware kernels cannot use floats")
        if not issubclass(kind, Record) or kind is PointerSlot:
            return kind.__name__
        if kind not in self._names:
            members = []
            for member, (element, length) in kind.fields.items():
                size = "" if length is None or is_embedded(element, length) else f"[{length}]"
                members += format_comment(find_doc_comment(kind, member), INDENT)
                declarator = f"{self.get_element_name(element)} {make_identifier(member)}{size}"
                members.append(f"{INDENT}{declarator};")
            name = self._reserve_name(kind, kind.__name__)
            check = f"STATIC_ASSERT({name}_size, sizeof({name}) == {kind.dtype.itemsize});"
            self.types[name] = format_comment(vars(kind).get("__doc__"))
            self.types[name] += ["typedef struct MAY_ALIAS {", *members, f"}} {name};", check, ""]
        return self._names[kind]

    def get_aggregate_name(self, kind: Aggregate) -> str:
        """Return the name of the struct for tuple type `kind`, defining it on first use."""
        if kind not in self._names:
            members = [
                f"{INDENT}{self.format_declaration(member, make_identifier(name))};"
                for name, member in zip(kind.names, kind.members, strict=True)
            ]
            label = kind.kind.__name__ if kind.kind else f"Tuple{len(members)}"
            is_documented = kind.kind and not kind.kind.__doc__.startswith(f"{label}(")
            name = self._reserve_name(kind, label)
            self.types[name] = format_comment(kind.kind.__doc__ if is_documented else None)
            self.types[name] += ["typedef struct {", *members, f"}} {name};", ""]
        return self._names[kind]

    def format_types(self, code: list[str]) -> list[str]:
        """Return the definitions of the structs that `code` needs, directly or as members."""
        needed, lines = find_identifiers("\n".join(code)), list[str]()
        for name, definition in reversed(self.types.items()):
            if name in needed:
                needed |= find_identifiers("\n".join(definition))
                lines[:0] = definition
        return lines

    def _reserve_name(self, key: object, *candidates: str) -> str:
        names = map(make_identifier, candidates)
        return self._names.setdefault(key, choose_name(set(self._names.values()), *names))


def choose_name(taken: set[str], *candidates: str) -> str:
    """Return the first of `candidates` that is not `taken`, or else the last with a number."""
    numbered = (f"{candidates[-1]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (*candidates, *numbered) if name not in taken)


def is_embedded(element: type[Pointer], length: int | None) -> bool:
    """Return whether a record field is a nested struct rather than an array or a number."""
    return length == 1 and issubclass(element, Record)


def _qualify_name(owner: Any, name: str) -> str:
    prefix = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", owner.__name__.rpartition(".")[2])
    return f"{prefix}_{name.lstrip('_')}".upper()
