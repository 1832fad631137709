"""Assembles the kernels that a set of entry points needs into one C translation unit."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from dmhmm.decoder.compiler import Kernel
from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.decoder.compiler.value_types import (
    Static,
    ValueType,
    is_pointer,
)
from dmhmm.tools.firmware.c_source.layout import INDENT, format_block, format_comment, wrap_line
from dmhmm.tools.firmware.c_source.statements import FunctionTranslator
from dmhmm.tools.firmware.c_source.symbols import PRELUDE, SymbolTable, choose_name, make_identifier
from dmhmm.tools.firmware.c_source.values import (
    Expression,
    Level,
    TranslationError,
    derive,
    widen_boolean,
)

_PROTOTYPE = re.compile(r"(?m)^(\w[\w ]*?[ *]+)(\w+)\(([^(){};]*)\);")


@dataclass(frozen=True)
class TranslationUnit:
    """C source `text`, and the kernel that each of its static functions was generated from."""

    text: str
    kernels: dict[str, KernelDefinition]


@dataclass(frozen=True)
class _Specialization:
    kernel: KernelDefinition
    argument_types: tuple[ValueType, ...]
    function: FunctionTranslator
    #: Stands for the C name, which depends on the other specializations of `kernel`.
    placeholder: str


def translate_kernels(
    entries: Mapping[str, Kernel], *, header: tuple[str, str] | None = None, vector_bytes: int = 0
) -> TranslationUnit:
    """Return C99 that exports each of `entries` under its key.

    `header` is the (file name, text) of a header to include, whose prototypes the exported
    functions follow. `vector_bytes` selects the kernels' SIMD variants; the others are omitted.
    """
    program = _Program(vector_bytes)
    prototypes = {match[2]: match for match in _PROTOTYPE.finditer(header[1])} if header else {}
    if header and (missing := [name for name in entries if name not in prototypes]):
        raise TranslationError(f"{header[0]} has no prototype for {', '.join(missing)}")
    wrappers = [
        line
        for name, entry in entries.items()
        for line in program.format_entry_point(name, entry, prototypes.get(name))
    ]
    declarations, definitions = program.format_functions()
    symbols, names = program.symbols, program.name_functions(set(entries))
    sections = {
        "Constants": [*symbols.constants, ""],
        "Types": symbols.format_types(definitions + wrappers),
        "Tables": symbols.tables,
        "Prototypes": [*declarations, "", *definitions],
        "Public interface": wrappers,
    }
    lines = [line for title, body in sections.items() for line in (*_format_banner(title), *body)]
    code = re.sub(r"@\d+@", lambda match: names[match[0]], "\n".join(lines))
    code = "\n".join(part for line in code.splitlines() for part in wrap_line(line))
    include = f'#include "{header[0]}"\n' if header else ""
    prelude = PRELUDE.replace("#include <stdbool.h>\n", f"{include}#include <stdbool.h>\n")
    kernels = {names[item.placeholder]: item.kernel for item in program.functions.values()}
    return TranslationUnit(f"{prelude}\n{code}", kernels)


class _Program:
    """Translates each kernel once for each set of argument types that it is called with."""

    def __init__(self, vector_bytes: int) -> None:
        self.symbols, self.vector_bytes = SymbolTable(), vector_bytes
        self.functions: dict[tuple[KernelDefinition, tuple[ValueType, ...]], _Specialization] = {}

    def call_kernel(self, kernel: KernelDefinition, arguments: list[Expression]) -> Expression:
        """Return a call of `kernel`, translating it on first use."""
        code, annotations = kernel.function.__code__, kernel.function.__annotations__
        if len(arguments) != code.co_argcount:
            name = kernel.function.__name__
            raise TranslationError(
                f"{name} takes {code.co_argcount} arguments, got {len(arguments)}"
            )
        kinds = tuple(
            argument.kind if annotations.get(name) is bool else widen_boolean(argument.kind)
            for name, argument in zip(code.co_varnames, arguments, strict=False)
        )
        if (kernel, kinds) not in self.functions:
            function = FunctionTranslator(self, kernel, kinds)
            placeholder = f"@{len(self.functions)}@"
            self.functions[kernel, kinds] = _Specialization(kernel, kinds, function, placeholder)
        callee = self.functions[kernel, kinds]
        texts = [argument.text for argument in arguments if not isinstance(argument.kind, Static)]
        return derive(
            f"{callee.placeholder}({', '.join(texts)})",
            callee.function.result_type,
            Level.PRIMARY,
            *arguments,
            reads_memory=True,
            writes_memory=callee.function.writes_memory
            or any(item.writes_memory for item in arguments),
        )

    def format_entry_point(
        self, name: str, entry: Kernel, prototype: re.Match[str] | None
    ) -> list[str]:
        """Return the exported function `name`, which converts its arguments and calls `entry`."""
        kinds = entry.parameter_types
        names = map(make_identifier, entry.signature.parameters)
        parameters = list(map(self.symbols.format_declaration, kinds, names))
        if prototype:
            parameters = [" ".join(item.split()) for item in prototype[3].split(",")]
            parameters = [item for item in parameters if item != "void"]
        arguments = []
        for parameter, kind in zip(parameters, kinds, strict=True):
            text = re.findall(r"\w+", parameter)[-1]
            if is_pointer(kind):
                text = f"CAST_POINTER({text}, {self.symbols.get_element_name(kind)})"
            arguments.append(Expression(text, kind))
        call = self.call_kernel(entry, arguments)
        result = prototype[1] if prototype else self.symbols.format_declaration(call.kind, "")
        cast = f"({result})(void *)" if is_pointer(call.kind) else ""
        statement = f"(void){call.text}" if result == "void " else f"return {cast}{call.text}"
        signature = f"{result}{name}({', '.join(parameters) or 'void'})"
        return [signature, "{", f"{INDENT}{statement};", "}", ""]

    def format_functions(self) -> tuple[list[str], list[str]]:
        """Return the lines of the prototypes and of the definitions, in their modules' order."""
        declarations, definitions = [], []
        ordered = sorted(self.functions.values(), key=_get_source_position)
        for module, group in groupby(ordered, key=lambda item: item.kernel.function.__module__):
            definitions += _format_banner(
                module.removeprefix("dmhmm."), sys.modules[module].__doc__
            )
            for item in group:
                signature = self._format_signature(item)
                declarations.append(f"{signature};")
                definitions += format_comment(item.kernel.function.__doc__)
                definitions += [signature, "{", *_format_body(item), "}", ""]
        return declarations, definitions

    def name_functions(self, taken: set[str]) -> dict[str, str]:
        """Return the C name for each placeholder: the kernel's, with the types that vary."""
        names = {}
        for item in self.functions.values():
            function = item.kernel.function
            variants = [kinds for kernel, kinds in self.functions if kernel is item.kernel]
            suffixes = [
                _describe_type(kind)
                for index, kind in enumerate(item.argument_types)
                if any(kinds[index] != kind for kinds in variants)
            ]
            name = make_identifier("_".join([function.__name__, *suffixes]))
            qualified = f"{function.__module__.rpartition('.')[2]}_{name}"
            names[item.placeholder] = choose_name(taken, name, qualified)
            taken.add(names[item.placeholder])
        return names

    def _format_signature(self, item: _Specialization) -> str:
        kernel, declare = item.kernel, self.symbols.format_declaration
        parameters = [
            declare(kind, f"restrict {name}" if kernel.disjoint and is_pointer(kind) else name)
            for name, kind in item.function.parameters.items()
        ]
        is_outlined = kernel.stage or kernel.inline is False
        storage = "NO_INLINE" if is_outlined else "INLINE" if kernel.inline else "static"
        declarator = f"{item.placeholder}({', '.join(parameters) or 'void'})"
        return f"{storage} {declare(item.function.result_type, declarator)}"


def _format_body(item: _Specialization) -> list[str]:
    """Return the lines of a function's statements, and of its Arm instruction if it has one."""
    lines = list(format_block(item.function.body))
    if item.kernel.arm_instruction is None:
        return lines
    inputs = ", ".join(f'"r"({name})' for name in item.function.parameters)
    assembly = f'__asm__("{item.kernel.arm_instruction}"\n{INDENT * 3}: "=r"(result) : {inputs});'
    native = [INDENT + line for line in ("int32_t result;", assembly, "return result;")]
    return ["#ifdef USE_ARM_DSP", *native, "#else", *lines, "#endif"]


def _get_source_position(item: _Specialization) -> tuple[str, int]:
    return item.kernel.function.__module__, item.kernel.function.__code__.co_firstlineno


def _describe_type(kind: ValueType) -> str:
    value = kind.value if isinstance(kind, Static) else kind
    return getattr(value, "__name__", "tuple").strip("_").lower()


def _format_banner(title: str, description: str | None = None) -> list[str]:
    return [f"/* ---- {title} ".ljust(97, "-") + " */", *format_comment(description), ""]
