"""Type inference on the SSA form that Numba builds from a kernel's bytecode.

Numba's own typing and lowering are not used: they have 64-bit arithmetic, reference counting and
exceptions, and they take several times as long.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce
from typing import Any, NamedTuple

from numba.core import bytecode, interpreter, ir, ssa
from numba.core.errors import TypingError
from numba.core.ir_utils import build_definitions

from dmhmm.decoder.compiler import operations
from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.decoder.compiler.operations import RULES, TARGET_PROPERTIES, Plan
from dmhmm.decoder.compiler.value_types import VOID, Aggregate, Static, ValueType, unify_types

Rule = Callable[..., Plan]
_ITERATION_RULES: dict[str, Rule] = {
    "cast": operations.plan_copy,
    "getiter": RULES[iter],
    "iternext": RULES[next],
    "pair_first": partial(operations.plan_member, 0),
    "pair_second": partial(operations.plan_member, 1),
}


class Step(NamedTuple):
    """A typed statement: `target` (if any) is `emit` applied to the variables `operands`."""

    target: str | None
    emit: Callable[..., Any]
    operands: list[str]
    location: ir.Loc


class TypedBlock(NamedTuple):
    """A basic block. With two `successors`, the terminator's condition selects one."""

    #: For each phi, its incoming variable by predecessor; None where it is undefined.
    phis: dict[str, dict[int, str | None]]
    steps: list[Step]
    #: An `ir.Branch`, `ir.Jump` or `ir.Return`.
    terminator: Any
    successors: list[int]


class TypedFunction:
    """The reachable blocks of `kernel` for `argument_types`, and the type of each variable.

    `plan_call` is the rule for calling another kernel, which is its first argument.
    """

    def __init__(
        self, kernel: KernelDefinition, argument_types: tuple[ValueType, ...], plan_call: Rule
    ) -> None:
        self._argument_types, self._plan_call = argument_types, plan_call
        self.types: dict[str, ValueType] = {}
        #: The variable that receives each argument.
        self.parameters: dict[str, int] = {}
        #: In reverse postorder, so that a definition precedes its uses except in phis.
        self.blocks: dict[int, TypedBlock] = {}
        #: Variables that depend only on the target. Their branches are resolved here.
        self._known_values: dict[str, int] = {}
        blocks = _build_ssa_blocks(kernel)
        errors = self._type_blocks(blocks)
        while not all(self._phis_are_stable(block) for block in self.blocks.values()):
            errors = self._type_blocks(blocks)
        if errors:
            raise errors[0]
        self.return_type = self._unify_results()

    def _type_blocks(self, blocks: dict[int, ir.Block]) -> list[TypingError]:
        """Type the reachable `blocks` once. Return the errors, which wider types may resolve."""
        self.blocks, reachable, errors = {}, {next(iter(blocks))}, []
        for label, block in blocks.items():
            if label in reachable:
                try:
                    self.blocks[label] = self._type_block(block)
                    reachable.update(self.blocks[label].successors)
                except TypingError as error:
                    errors.append(error)
        return errors

    def _type_block(self, block: ir.Block) -> TypedBlock:
        phis, steps = {}, []
        for statement in block.body[:-1]:
            value = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(value, ir.Arg):
                self.parameters[statement.target.name] = value.index
                self.types[statement.target.name] = self._argument_types[value.index]
            elif isinstance(value, ir.Expr) and value.op == "phi":
                names = [getattr(item, "name", None) for item in value.incoming_values]
                phis[statement.target.name] = dict(zip(value.incoming_blocks, names, strict=True))
                with locate_errors(statement.loc):
                    if kind := self._unify_variables(names):
                        self.types[statement.target.name] = kind
            else:
                with locate_errors(statement.loc):
                    steps.append(self._type_statement(statement))
        terminator = block.terminator
        successors = list(dict.fromkeys(terminator.get_targets()))
        if isinstance(terminator, ir.Branch) and terminator.cond.name in self._known_values:
            is_taken = self._known_values[terminator.cond.name]
            successors = [terminator.truebr if is_taken else terminator.falsebr]
        elif not isinstance(terminator, ir.Branch | ir.Jump | ir.Return):
            raise TypingError(f"a kernel cannot execute `{terminator}`", terminator.loc)
        return TypedBlock(phis, steps, terminator, successors)

    def _type_statement(self, statement: Any) -> Step:
        target = statement.target.name if isinstance(statement, ir.Assign) else None
        if target:
            rule, operands = self._find_rule(statement.value, target)
        elif isinstance(statement, ir.SetItem):
            rule = RULES[operator.setitem]
            operands = [statement.target, statement.index, statement.value]
        elif isinstance(statement, ir.SetAttr):
            rule = partial(operations.plan_attribute, statement.attr)
            operands = [statement.target, statement.value]
        else:
            raise TypeError(f"a kernel cannot execute `{statement}`")
        names = [operand.name for operand in operands]
        if not all(name in self.types for name in names):
            raise TypeError("a variable is read before its first assignment")
        plan = rule(*(self.types[name] for name in names))
        if plan is None:
            kinds = ", ".join(str(self.types[name]) for name in names)
            raise TypeError(f"`{statement}` is not defined for the types ({kinds})")
        if target:
            self.types[target] = plan[0]
        return Step(target, plan[1], names, statement.loc)

    def _find_rule(self, value: Any, target: str) -> tuple[Rule, list[ir.Var]]:
        """Return the rule and the operands of the right-hand side `value`."""
        if isinstance(value, ir.Var):
            return operations.plan_copy, [value]
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            return partial(operations.plan_constant, value.value), []
        match value.op:
            case "call":
                return self._find_call_rule(value, target)
            case "getattr":
                return partial(operations.plan_attribute, value.attr), [value.value]
            case "binop" | "inplace_binop":
                function = value.fn if value.op == "binop" else value.immutable_fn
                return _get_rule(function), [value.lhs, value.rhs]
            case "unary":
                return _get_rule(value.fn), [value.value]
            case "getitem":
                return RULES[operator.getitem], [value.value, value.index]
            case "build_tuple":
                return partial(operations.plan_tuple, None), value.items
            case "exhaust_iter":
                return partial(_plan_unpacking, value.count), [value.value]
            case "static_getitem":
                return partial(operations.plan_member, value.index), [value.value]
            case "null" | "undef":
                return partial(operations.plan_constant, None), []
            case name if name in _ITERATION_RULES:
                return _ITERATION_RULES[name], [value.value]
        raise TypeError(f"a kernel cannot evaluate `{value}`")

    def _find_call_rule(self, call: ir.Expr, target: str) -> tuple[Rule, list[ir.Var]]:
        kind, arguments = self.types[call.func.name], list(call.args)
        if not isinstance(kind, Static) or call.vararg:
            raise TypeError(f"a kernel cannot make the call `{call}`")
        callee = kind.value
        if call.kws:
            arguments = list(inspect.signature(callee).bind(*arguments, **dict(call.kws)).args)
        if callee in TARGET_PROPERTIES:
            self._known_values[target] = callee()
        elif callee is bool and arguments[0].name in self._known_values:
            self._known_values[target] = self._known_values[arguments[0].name]
        if isinstance(callee, KernelDefinition):
            return partial(self._plan_call, callee), arguments
        if hasattr(callee, "_fields"):
            return partial(operations.plan_tuple, callee), arguments
        return _get_rule(callee), arguments

    def _unify_variables(self, names: Any) -> ValueType | None:
        """Unify the types of those of `names` that are typed so far. Return None if none is."""
        kinds = [self.types[name] for name in names if name in self.types]
        return reduce(unify_types, kinds) if kinds else None

    def _phis_are_stable(self, block: TypedBlock) -> bool:
        """Return whether no back edge of `block` widens the type of one of its phis."""
        with locate_errors(block.terminator.loc):
            return all(
                self._unify_variables(incoming.values()) == self.types.get(name)
                for name, incoming in block.phis.items()
            )

    def _unify_results(self) -> ValueType:
        returns = [block.terminator for block in self.blocks.values() if not block.successors]
        if not returns:
            return VOID
        with locate_errors(returns[-1].loc):
            return self._unify_variables(statement.value.name for statement in returns) or VOID


@contextmanager
def locate_errors(location: ir.Loc) -> Iterator[None]:
    """Convert a TypeError within the context to an error that shows the source at `location`."""
    try:
        yield
    except TypeError as error:
        raise TypingError(str(error), location) from None


def _get_rule(callee: Any) -> Rule:
    if callee not in RULES:
        raise TypeError(f"a kernel cannot call {callee!r}")
    return RULES[callee]


def _plan_unpacking(count: int, operand: ValueType) -> Plan:
    is_valid = isinstance(operand, Aggregate) and len(operand.members) == count
    return operations.plan_copy(operand) if is_valid else None


@cache
def _build_ssa_blocks(kernel: KernelDefinition) -> dict[int, ir.Block]:
    """Return the basic blocks of `kernel` in SSA form and in reverse postorder."""
    identity = bytecode.FunctionIdentity.from_function(kernel.function)
    function = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    function._definitions = build_definitions(function.blocks)
    blocks = ssa.reconstruct_ssa(function).blocks
    visited, postorder = set(), []

    def visit_block(label: int) -> None:
        if label not in visited:
            visited.add(label)
            for successor in reversed(blocks[label].terminator.get_targets()):
                visit_block(successor)
            postorder.append(label)

    visit_block(min(blocks))
    return {label: blocks[label] for label in reversed(postorder)}
