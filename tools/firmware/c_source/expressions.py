"""Translates the expressions of one kernel to C, preserving Python's evaluation order."""

import ast
import builtins
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from dmhmm.decoder.compiler import Record, intrinsics
from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.decoder.compiler.value_types import (
    VOID,
    Aggregate,
    Static,
    ValueType,
    is_pointer,
    unify_types,
)
from dmhmm.tools.firmware.c_source import operators
from dmhmm.tools.firmware.c_source.python_source import read_module
from dmhmm.tools.firmware.c_source.symbols import (
    SymbolTable,
    choose_name,
    is_embedded,
    make_identifier,
)
from dmhmm.tools.firmware.c_source.values import (
    Expression,
    Level,
    TranslationError,
    derive,
    make_boolean,
    make_integer,
    make_static,
    widen_boolean,
)

#: Target properties that the prelude determines when the C is compiled.
_TARGET_MACROS: dict[Callable[..., Any], str] = {
    intrinsics.has_dsp_instructions: "DMHMM_HAS_DSP",
    intrinsics.has_byte_swap_instruction: "DMHMM_HAS_BYTE_SWAP",
    intrinsics.get_multiply_cycles: "DMHMM_MULTIPLY_CYCLES",
    intrinsics.get_pointer_bytes: "POINTER_BYTES",
}


class Program(Protocol):
    """The translation unit that a function belongs to."""

    symbols: SymbolTable
    vector_bytes: int

    def call_kernel(self, kernel: KernelDefinition, arguments: list[Expression]) -> Expression: ...


class ExpressionTranslator:
    """Holds the variables of one specialization of `kernel`, and translates its expressions."""

    def __init__(self, program: Program, kernel: KernelDefinition) -> None:
        self.program, self.symbols, self.function = program, program.symbols, kernel.function
        self.source = read_module(kernel.function.__module__)
        self.definition = self.source.get_function(kernel.function)
        #: The current value of each Python variable.
        self.bindings: dict[str, Expression] = {}
        #: The C variables that need a declaration.
        self.variables: dict[str, ValueType] = {}
        self.stack_arrays: list[str] = []
        self.writes_memory = False
        calls = [node.func for node in ast.walk(self.definition) if isinstance(node, ast.Call)]
        self._taken_names = {ast.unparse(call).rpartition(".")[2].lstrip("_") for call in calls}
        code = kernel.function.__code__
        self._python_names = set(code.co_varnames)
        cells = (cell.cell_contents for cell in kernel.function.__closure__ or ())
        self._closure = dict(zip(code.co_freevars, cells, strict=True))

    def reserve_name(self, name: str, is_python_variable: bool = False) -> str:
        """Return an unused C identifier that resembles `name`."""
        taken = self._taken_names if is_python_variable else self._taken_names | self._python_names
        identifier = choose_name(taken, make_identifier(name))
        self._taken_names.add(identifier)
        return identifier

    def store_temporary(self, value: Expression, name: str = "temporary") -> Expression:
        """Return a new variable whose setup evaluates `value`."""
        temporary = self.reserve_name(name)
        self.variables[temporary] = value.kind
        setup = (*value.setup, (temporary, value.text))
        return derive(temporary, value.kind, Level.PRIMARY, value, setup=setup)

    def sequence_operands(self, operands: Sequence[Expression]) -> list[Expression]:
        """Store in temporaries the `operands` whose order relative to later ones is observable."""
        sequenced = []
        for index, operand in enumerate(operands):
            later = derive("", VOID, Level.PRIMARY, *operands[index + 1 :])
            conflicts = (operand.writes_memory and later.reads_memory) or (
                operand.reads_memory and later.writes_memory
            )
            sequenced.append(self.store_temporary(operand) if conflicts else operand)
        return sequenced

    def translate_operands(self, *nodes: ast.expr) -> list[Expression]:
        return self.sequence_operands([self.translate(node) for node in nodes])

    def translate(self, node: ast.expr) -> Expression:
        """Return the C expression for `node`."""
        match node:
            case ast.Constant(value):
                line = self.source.lines[node.lineno - 1]
                return self._translate_literal(value, line[node.col_offset :].startswith("0x"))
            case ast.Name(name):
                return self._translate_name(name)
            case ast.Attribute(base, name):
                return self.access_member(self.translate(base), name)
            case ast.Subscript(base, ast.Slice(lower, _, None)):
                if lower is None:
                    return self.translate(base)
                return operators.apply_binary(ast.Add(), *self.translate_operands(base, lower))
            case ast.Subscript(base, index):
                return operators.index_pointer(*self.translate_operands(base, index))
            case ast.BinOp(left, operator, right):
                return operators.apply_binary(operator, *self.translate_operands(left, right))
            case ast.UnaryOp(ast.Not(), operand):
                return operators.apply_unary(ast.Not(), self.translate_condition(operand))
            case ast.UnaryOp(operator, operand):
                return operators.apply_unary(operator, self.translate(operand))
            case ast.Compare():
                return self._translate_comparison(node)
            case ast.BoolOp(operator, operands):
                return self._translate_short_circuit(isinstance(operator, ast.And), operands)
            case ast.IfExp(test, body, alternative):
                condition = self.translate_condition(test)
                if condition.constant is not None:
                    return self.translate(body if condition.constant else alternative)
                return _select_value(condition, self.translate(body), self.translate(alternative))
            case ast.Tuple(items):
                return self._make_aggregate(None, self.translate_operands(*items))
            case ast.Call():
                return self._translate_call(node)
        raise TranslationError(f"expression {type(node).__name__} is not supported")

    def translate_condition(self, node: ast.expr) -> Expression:
        """Translate `node` where only its truth value matters."""
        if not isinstance(node, ast.BoolOp):
            return operators.make_condition(self.translate(node))
        is_and = isinstance(node.op, ast.And)
        condition = self.translate_condition(node.values[0])
        for operand in node.values[1:]:
            if condition.constant is None or bool(condition.constant) == is_and:
                right = self.translate_condition(operand)
                condition = operators.apply_logical(is_and, condition, right)
        return condition

    def access_member(self, base: Expression, name: str) -> Expression:
        """Return attribute `name` of a module, class, named tuple or record."""
        kind, member = base.kind, make_identifier(name)
        if isinstance(kind, Static):
            return self._translate_global(kind.value, name, getattr(kind.value, name))
        if isinstance(kind, Aggregate) and name in kind.names:
            text = f"{base.enclose(Level.PRIMARY)}.{member}"
            return derive(text, kind.members[kind.names.index(name)], Level.PRIMARY, base)
        if not (is_pointer(kind) and issubclass(kind, Record) and name in kind.fields):
            raise TranslationError(f"{kind} has no member {name!r}")
        element, length = kind.fields[name]
        self.symbols.get_element_name(kind)
        prefix = f"{base.pointee}." if base.pointee else f"{base.enclose(Level.PRIMARY)}->"
        text = prefix + member
        if length is None:
            return derive(text, int, Level.PRIMARY, base, reads_memory=True)
        if is_embedded(element, length):
            return derive(f"&{text}", element, Level.UNARY, base, pointee=text)
        return derive(text, element, Level.PRIMARY, base)

    def _translate_literal(self, value: Any, is_hexadecimal: bool = False) -> Expression:
        if isinstance(value, float | np.floating):
            raise TranslationError("firmware kernels cannot use floats")
        if isinstance(value, bool):
            return make_boolean(value)
        if isinstance(value, int | np.integer):
            return make_integer(int(value), is_hexadecimal)
        if isinstance(value, tuple):
            return self._make_aggregate(None, [self._translate_literal(item) for item in value])
        return make_static(value)

    def _translate_name(self, name: str) -> Expression:
        if name in self._python_names:
            if name not in self.bindings:
                raise TranslationError(f"variable {name!r} is read before its first assignment")
            return self.bindings[name]
        for scope in (self._closure, self.function.__globals__, vars(builtins)):
            if name in scope:
                return self._translate_global(self.source.module, name, scope[name])
        raise TranslationError(f"name {name!r} is not defined")

    def _translate_global(self, owner: Any, name: str, value: Any) -> Expression:
        if isinstance(value, np.ndarray):
            return self.symbols.declare_table(owner, name, value)
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            return self.symbols.declare_constant(owner, name, int(value))
        return self._translate_literal(value)

    def _translate_comparison(self, node: ast.Compare) -> Expression:
        operands = [self.translate(item) for item in (node.left, *node.comparators)]
        if len(operands) > 2 and any(item.writes_memory or item.setup for item in operands):
            operands[:-1] = map(self.store_temporary, operands[:-1])
        result = make_boolean(True)
        for index, operator in enumerate(node.ops):
            left = replace(operands[index], setup=()) if index else operands[index]
            pair = self.sequence_operands([left, operands[index + 1]])
            result = operators.apply_logical(
                True, result, operators.apply_comparison(operator, *pair)
            )
        return result

    def _translate_short_circuit(self, is_and: bool, nodes: list[ast.expr]) -> Expression:
        """Translate `and` or `or`, whose value is one of the operands and not only 0 or 1."""
        left = self.translate(nodes[0])
        for node in nodes[1:]:
            if left.constant is not None:
                left = self.translate(node) if bool(left.constant) == is_and else left
                continue
            right = self.translate(node)
            if right.kind is bool and (is_and or left.kind is bool):
                left = operators.apply_logical(is_and, left, right)
            elif is_and:
                left = _select_value(operators.make_condition(left), right, make_integer(0))
            else:
                left = self.store_temporary(left) if left.writes_memory else left
                left = _select_value(operators.make_condition(left), replace(left, setup=()), right)
        return left

    def _make_aggregate(self, named_tuple: Any, items: list[Expression]) -> Expression:
        kind = Aggregate(named_tuple, tuple(widen_boolean(item.kind) for item in items))
        name = self.symbols.get_aggregate_name(kind)
        text = f"({name}){{{', '.join(item.text for item in items)}}}"
        return derive(text, kind, Level.PRIMARY, *items, items=tuple(items))

    def _translate_call(self, node: ast.Call) -> Expression:
        callee = self.translate(node.func).kind
        if not isinstance(callee, Static):
            raise TranslationError(f"cannot call a value of type {callee}")
        function = callee.value
        arguments = self.translate_operands(*node.args, *(item.value for item in node.keywords))
        setup = tuple(step for argument in arguments for step in argument.setup)
        if node.keywords:
            names, count = [str(item.arg) for item in node.keywords], len(node.args)
            keywords = dict(zip(names, arguments[count:], strict=True))
            arguments = list(inspect.signature(function).bind(*arguments[:count], **keywords).args)
        if isinstance(function, KernelDefinition):
            call = self.program.call_kernel(function, arguments)
        elif hasattr(function, "_fields"):
            call = self._make_aggregate(function, arguments)
        elif getattr(function, "__module__", None) == intrinsics.__name__:
            call = self._call_intrinsic(function, *arguments)
        else:
            call = _call_builtin(function, *arguments)
        self.writes_memory |= call.writes_memory
        return replace(call, setup=setup, items=None) if node.keywords else call

    def _call_intrinsic(self, function: Callable[..., Any], *arguments: Expression) -> Expression:
        """Translate an intrinsic. Most are prelude functions of the same name."""
        if function is intrinsics.get_vector_bytes:
            return make_integer(self.program.vector_bytes)
        if function in _TARGET_MACROS:
            return Expression(_TARGET_MACROS[function], int)
        if function is intrinsics.size_of:
            kind = _get_pointer_type(arguments[0])
            text = f"SIZE_OF({self.symbols.get_element_name(kind)})"
            return Expression(text, int, constant=kind.dtype.itemsize)
        if function is intrinsics.allocate_stack:
            return self._allocate_stack(_get_pointer_type(arguments[0]), arguments[1])
        if function in (intrinsics.cast_pointer, intrinsics.load_pointer):
            pointer, kind = arguments[0], _get_pointer_type(arguments[1])
            is_load = function is intrinsics.load_pointer
            if pointer.kind is kind and not is_load:
                return pointer
            element = self.symbols.get_element_name(kind)
            text = f"{function.__name__.upper()}({pointer.text}, {element})"
            reads_memory = is_load or pointer.reads_memory
            return derive(text, kind, Level.PRIMARY, pointer, reads_memory=reads_memory)
        if function is intrinsics.keep_pointer_in_register:
            pointer = arguments[0]
            element = self.symbols.get_element_name(_get_pointer_type(pointer))
            text = f"KEEP_POINTER({pointer.text}, {element})"
            return derive(text, pointer.kind, Level.PRIMARY, pointer)
        result = function.__annotations__["return"] or VOID
        text = f"{function.__name__}({', '.join(argument.text for argument in arguments)})"
        call = derive(text, result, Level.PRIMARY, *arguments)
        if result == VOID:
            return replace(call, reads_memory=True, writes_memory=True)
        has_pointer = any(is_pointer(argument.kind) for argument in arguments)
        return replace(call, reads_memory=call.reads_memory or has_pointer)

    def _allocate_stack(self, kind: Any, length: Expression) -> Expression:
        if length.constant is None:
            raise TranslationError("allocate_stack needs a literal or global length")
        name, element = self.reserve_name("storage"), self.symbols.get_element_name(kind)
        members = f"{element} items[{length.text}]; int32_t alignment;"
        self.stack_arrays.append(f"union {{ {members} }} {name}")
        return Expression(f"{name}.items", kind)


def _call_builtin(function: Any, *arguments: Expression) -> Expression:
    operators.require_integers(*arguments)
    if function is bool:
        return operators.make_truth_value(arguments[0])
    if function is int:
        return arguments[0]

    def call_helper(*operands: Expression) -> Expression:
        text = f"{function.__name__}32({', '.join(operand.text for operand in operands)})"
        return derive(text, int, Level.PRIMARY, *operands)

    if function in (min, max):
        return reduce(call_helper, arguments)
    if function is abs:
        return call_helper(*arguments)
    raise TranslationError(f"firmware kernels cannot call {function!r}")


def _select_value(condition: Expression, first: Expression, second: Expression) -> Expression:
    first, second = first.inline_setup(), second.inline_setup()
    branches = f"{first.enclose(Level.OR)} : {second.enclose(Level.OR)}"
    text = f"{condition.enclose(Level.COMPARISON)} ? {branches}"
    kind = unify_types(first.kind, second.kind)
    return derive(text, kind, Level.CONDITIONAL, condition, first, second)


def _get_pointer_type(value: Expression) -> Any:
    return value.kind.value if isinstance(value.kind, Static) else value.kind
