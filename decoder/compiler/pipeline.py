"""Lowers a typed kernel to LLVM IR for the host, with the C calling convention."""

import itertools
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from llvmlite import ir

from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.decoder.compiler.inference import TypedBlock, TypedFunction, locate_errors
from dmhmm.decoder.compiler.operations import Plan
from dmhmm.decoder.compiler.value_types import VOID, ValueType
from dmhmm.decoder.compiler.values import (
    ADDRESS,
    BIT,
    Emitter,
    Value,
    flatten_value,
    get_layout,
    unflatten_value,
)

_serial_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    """A kernel specialized for one set of argument types, as the LLVM function `name`."""

    name: str
    function_type: ir.FunctionType
    return_type: ValueType
    #: IR text, by name, of the function and of all functions and globals that it needs.
    definitions: dict[str, str]


@cache
def specialize_kernel(
    kernel: KernelDefinition, argument_types: tuple[ValueType, ...], check: bool
) -> CompiledKernel:
    """Compile `kernel` for `argument_types`, with run-time checks if `check` is set."""
    parameter_count = kernel.function.__code__.co_argcount
    if len(argument_types) != parameter_count:
        name = kernel.function.__name__
        raise TypeError(f"{name} takes {parameter_count} arguments, got {len(argument_types)}")
    typed = TypedFunction(kernel, argument_types, partial(_plan_call, check))
    layout = tuple(get_layout(kind, check) for kind in argument_types)
    results = flatten_value(get_layout(typed.return_type, check))
    result = ir.LiteralStructType(results) if len(results) > 1 else (*results, ir.VoidType())[0]
    module = ir.Module()
    module.callee_definitions = {}
    name = f"{kernel.function.__name__}.{next(_serial_numbers)}"
    function = ir.Function(module, ir.FunctionType(result, flatten_value(layout)), name)
    _set_attributes(function, kernel, check)
    _FunctionLowering(function, typed, check).lower_body(
        unflatten_value(layout, iter(function.args))
    )
    definitions = module.callee_definitions
    definitions |= {
        key: str(item) for key, item in module.globals.items() if key not in definitions
    }
    return CompiledKernel(name, function.function_type, typed.return_type, definitions)


class _FunctionLowering:
    """Emits the body of `function` from the blocks of `typed`."""

    def __init__(self, function: ir.Function, typed: TypedFunction, check: bool) -> None:
        self.typed, self.builder = typed, ir.IRBuilder(function.append_basic_block())
        self.emitter = Emitter(self.builder, check)
        self.values: dict[str, Value] = {}
        self.first_blocks = {label: function.append_basic_block() for label in typed.blocks}
        #: Checks split a block, so its terminator may be in another LLVM block than its phis.
        self.last_blocks: dict[int, ir.Block] = {}

    def lower_body(self, arguments: tuple[Value, ...]) -> None:
        self.values |= {name: arguments[index] for name, index in self.typed.parameters.items()}
        self.builder.branch(next(iter(self.first_blocks.values())))
        for label, block in self.typed.blocks.items():
            self.builder.position_at_end(self.first_blocks[label])
            self._lower_block(block)
            self.last_blocks[label] = self.builder.block
        for label, block in self.typed.blocks.items():
            for successor in block.successors:
                self.builder.position_before(self.last_blocks[label].terminator)
                self._add_incoming_values(label, self.typed.blocks[successor])

    def _lower_block(self, block: TypedBlock) -> None:
        builder, emitter, values = self.builder, self.emitter, self.values
        for name in block.phis:
            layout = get_layout(self.typed.types.get(name, VOID), emitter.check)
            values[name] = unflatten_value(layout, map(builder.phi, flatten_value(layout)))
        for target, emit, operands, location in block.steps:
            if emitter.check:
                emitter.location = f"{Path(location.filename).name}:{location.line}"
            with locate_errors(location):
                value = emit(emitter, *(values[name] for name in operands))
            if target:
                values[target] = () if value is None else value
        successors = [self.first_blocks[label] for label in block.successors]
        if len(successors) == 2:
            builder.cbranch(values[block.terminator.cond.name], *successors)
        elif successors:
            builder.branch(successors[0])
        else:
            self._lower_return(values[block.terminator.value.name])

    def _lower_return(self, value: Value) -> None:
        layout = flatten_value(get_layout(self.typed.return_type, self.emitter.check))
        leaves = list(map(self.emitter.convert_scalar, flatten_value(value), layout))
        if len(leaves) <= 1:
            self.builder.ret(leaves[0]) if leaves else self.builder.ret_void()
            return
        result = ir.LiteralStructType(layout)(ir.Undefined)
        for index, leaf in enumerate(leaves):
            result = self.builder.insert_value(result, leaf, index)
        self.builder.ret(result)

    def _add_incoming_values(self, predecessor: int, block: TypedBlock) -> None:
        for name, incoming in block.phis.items():
            phis, source = flatten_value(self.values[name]), incoming.get(predecessor) or ""
            is_defined = source in self.values
            leaves = flatten_value(self.values[source]) if is_defined else [None] * len(phis)
            for phi, leaf in zip(phis, leaves, strict=True):
                value = self.emitter.convert_scalar(leaf, phi.type) if leaf else phi.type(None)
                phi.add_incoming(value, self.last_blocks[predecessor])


def _plan_call(check: bool, kernel: KernelDefinition, *arguments: ValueType) -> Plan:
    callee = specialize_kernel(kernel, arguments, check)

    def emit(e: Emitter, *values: Value) -> Value:
        module = e.builder.module
        if callee.name not in module.globals:
            ir.Function(module, callee.function_type, callee.name)
            module.callee_definitions |= callee.definitions
        result = e.builder.call(module.globals[callee.name], flatten_value(values))
        if check:
            e.propagate_error()
        leaves = [result]
        if isinstance(result.type, ir.LiteralStructType):
            leaves = [e.builder.extract_value(result, index) for index in range(len(result.type))]
        return unflatten_value(get_layout(callee.return_type, check), iter(leaves))

    return callee.return_type, emit


def _set_attributes(function: ir.Function, kernel: KernelDefinition, check: bool) -> None:
    function.linkage = "internal"
    function.attributes.add("nounwind")
    if function.return_value.type == BIT:
        function.return_value.add_attribute("zeroext")
    if kernel.stage or kernel.inline is not None:
        function.attributes.add("noinline" if kernel.stage or not kernel.inline else "alwaysinline")
    if kernel.disjoint and not check:
        for argument in function.args:
            if argument.type == ADDRESS:
                argument.add_attribute("noalias")
