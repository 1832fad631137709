"""C translations of the kernels' operators, on operands that are already sequenced."""

import ast
import operator
from dataclasses import replace

from dmhmm.decoder.compiler import Record
from dmhmm.decoder.compiler.value_types import (
    is_pointer,
)
from dmhmm.tools.firmware.c_source.values import (
    Expression,
    Level,
    TranslationError,
    derive,
    make_boolean,
    make_integer,
)

#: Symbol, precedence, and the loosest left and right operands that need no parentheses. Operands
#: of bitwise operators always get them, as -Wparentheses requires.
INFIX_OPERATORS: dict[type, tuple[str, Level, Level, Level]] = {
    ast.Add: ("+", Level.SUM, Level.SUM, Level.PRODUCT),
    ast.Sub: ("-", Level.SUM, Level.SUM, Level.PRODUCT),
    ast.Mult: ("*", Level.PRODUCT, Level.PRODUCT, Level.UNARY),
    ast.RShift: (">>", Level.BITWISE, Level.UNARY, Level.UNARY),
    ast.BitAnd: ("&", Level.BITWISE, Level.UNARY, Level.UNARY),
    ast.BitOr: ("|", Level.BITWISE, Level.UNARY, Level.UNARY),
    ast.BitXor: ("^", Level.BITWISE, Level.UNARY, Level.UNARY),
}
#: Operators that the prelude computes on unsigned operands: (function, symbol for constants).
_UNSIGNED_OPERATORS: dict[type, tuple[str, str]] = {
    ast.LShift: ("shl32", "<<"),
    ast.FloorDiv: ("div32", "/"),
    ast.Mod: ("mod32", "%"),
}
_COMPARISONS = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_EVALUATORS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv},
    **{"%": operator.mod, "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_},
    **{"|": operator.or_, "^": operator.xor, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
}


def apply_binary(node: ast.operator, left: Expression, right: Expression) -> Expression:
    """Return `left` combined with `right`: integer arithmetic, or a pointer offset."""
    if is_pointer(left.kind) and isinstance(node, ast.Add | ast.Sub):
        text = f"{left.enclose(Level.SUM)} {INFIX_OPERATORS[type(node)][0]} "
        return derive(text + right.enclose(Level.PRODUCT), left.kind, Level.SUM, left, right)
    require_integers(left, right)
    if type(node) in _UNSIGNED_OPERATORS:
        return _apply_unsigned(*_UNSIGNED_OPERATORS[type(node)], left, right)
    if type(node) not in INFIX_OPERATORS:
        raise TranslationError(f"operator {type(node).__name__} is not supported")
    symbol, level, left_level, right_level = INFIX_OPERATORS[type(node)]
    constant = _fold_constants(symbol, left, right)
    if constant is not None and not -(1 << 31) <= constant < 1 << 31:
        return make_integer(constant)
    is_logical = symbol in "&|^" and left.kind is right.kind is bool
    if is_logical:  # the cast states that both operands are meant to be evaluated
        left = _cast_to_integer(left)
    text = f"{left.enclose(left_level)} {symbol} {right.enclose(right_level)}"
    kind = bool if is_logical else int
    return derive(text, kind, level, left, right, constant=constant)


def apply_unary(node: ast.unaryop, operand: Expression) -> Expression:
    require_integers(operand)
    if isinstance(node, ast.Not):
        if operand.constant is not None:
            return make_boolean(not operand.constant)
        condition = make_condition(operand)
        return derive(f"!{condition.enclose(Level.PRIMARY)}", bool, Level.UNARY, operand)
    if isinstance(node, ast.UAdd):
        raise TranslationError("operator UAdd is not supported")
    if operand.kind is bool:  # compilers warn of `~` on a boolean
        return apply_binary(ast.Sub(), make_integer(-isinstance(node, ast.Invert)), operand)
    symbol, evaluate = ("-", operator.neg) if isinstance(node, ast.USub) else ("~", operator.invert)
    if operand.constant == -(1 << 31) and symbol == "-":  # the literal 2**31, wrapped
        return make_integer(operand.constant)
    constant = None if operand.constant is None else evaluate(operand.constant)
    text = symbol + operand.enclose(Level.PRIMARY)
    return derive(text, int, Level.UNARY, operand, constant=constant)


def apply_comparison(node: ast.cmpop, left: Expression, right: Expression) -> Expression:
    require_integers(left, right)
    if type(node) not in _COMPARISONS:
        raise TranslationError(f"operator {type(node).__name__} is not supported")
    symbol = _COMPARISONS[type(node)]
    constant = _fold_constants(symbol, left, right)
    if constant is not None:
        return make_boolean(bool(constant))
    left_text = f"({left.text})" if left.text.startswith("!") else left.enclose(Level.SUM)
    text = f"{left_text} {symbol} {right.enclose(Level.SUM)}"
    return derive(text, bool, Level.COMPARISON, left, right)


def apply_logical(is_and: bool, left: Expression, right: Expression) -> Expression:
    """Return `left && right` or `left || right`, which is 0 or 1."""
    if left.constant is not None:
        return (
            make_truth_value(right) if bool(left.constant) == is_and else make_boolean(not is_and)
        )
    if right.constant is not None and bool(right.constant) == is_and:
        return make_truth_value(left)
    if right.constant is not None and not left.writes_memory:
        return make_boolean(not is_and)
    symbol, level = ("&&", Level.AND) if is_and else ("||", Level.OR)
    operands = make_condition(left), make_condition(right).inline_setup()
    texts = (item.enclose(level if item.level == level else Level.COMPARISON) for item in operands)
    return derive(f" {symbol} ".join(texts), bool, level, *operands)


def make_truth_value(value: Expression) -> Expression:
    """Return 1 if `value` is nonzero, else 0."""
    if value.kind is bool:
        return value
    return apply_comparison(ast.NotEq(), value, make_integer(0))


def make_condition(value: Expression) -> Expression:
    """Return `value` in a form that compilers accept as a condition without a warning."""
    require_integers(value)
    is_plain = value.level <= Level.UNARY and value.constant is None and not value.text.isupper()
    return value if is_plain else make_truth_value(value)


def index_pointer(pointer: Expression, index: Expression) -> Expression:
    """Return the element at `index`, or its address if it is a record."""
    require_integers(index)
    if not is_pointer(pointer.kind):
        raise TranslationError(f"cannot index a value of type {pointer.kind}")
    text = f"{pointer.enclose(Level.PRIMARY)}[{index.text}]"
    if issubclass(pointer.kind, Record):
        return derive(f"&{text}", pointer.kind, Level.UNARY, pointer, index, pointee=text)
    return derive(text, int, Level.PRIMARY, pointer, index, reads_memory=True)


def require_integers(*operands: Expression) -> None:
    for operand in operands:
        if operand.kind not in (int, bool):
            raise TranslationError(f"expected an integer, got {operand.kind}")


def _apply_unsigned(function: str, symbol: str, left: Expression, right: Expression) -> Expression:
    constant = _fold_constants(symbol, left, right)
    if constant is None:
        text = f"{function}({left.text}, {right.text})"
        return derive(text, int, Level.PRIMARY, left, right)
    if (left.constant or 0) < 0 or constant >= 1 << 31:
        return make_integer(constant % (1 << 32))
    text = f"{left.enclose(Level.UNARY)} {symbol} {right.enclose(Level.UNARY)}"
    return Expression(text, int, Level.BITWISE, constant=constant)


def _cast_to_integer(value: Expression) -> Expression:
    if value.kind is not bool:
        return value
    text = f"(int32_t){value.enclose(Level.UNARY)}"
    return replace(value, text=text, kind=int, level=Level.UNARY)


def _fold_constants(symbol: str, left: Expression, right: Expression) -> int | None:
    if left.constant is None or right.constant is None:
        return None
    return int(_EVALUATORS[symbol](left.constant, right.constant))
