"""Translates the body of one kernel to C statements."""

import ast
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from dmhmm.decoder.compiler import Record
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
from dmhmm.tools.firmware.c_source.expressions import ExpressionTranslator, Program
from dmhmm.tools.firmware.c_source.layout import Statement, declare_variable
from dmhmm.tools.firmware.c_source.values import (
    Expression,
    Level,
    TranslationError,
    derive,
    find_identifiers,
    make_integer,
    widen_boolean,
)

_JUMPS = ("return", "break", "continue")


class FunctionTranslator(ExpressionTranslator):
    """The C parameters, result type and body of `kernel` for `argument_types`."""

    def __init__(
        self, program: Program, kernel: KernelDefinition, argument_types: tuple[ValueType, ...]
    ) -> None:
        super().__init__(program, kernel)
        self._unroll = kernel.unroll
        self._store_counts = Counter(_find_names(self.definition.body, ast.Store))
        self._result_types: list[ValueType] = []
        self._comment_line = self.definition.lineno
        self.parameters: dict[str, ValueType] = {}
        for parameter, kind in zip(self.definition.args.args, argument_types, strict=True):
            name = "" if isinstance(kind, Static) else self.reserve_name(parameter.arg, True)
            kind = widen_boolean(kind) if self._store_counts[parameter.arg] else kind
            self.bindings[parameter.arg] = Expression(name, kind)
            self.parameters |= {name: kind} if name else {}
        has_docstring = ast.get_docstring(self.definition) is not None
        self.body = self._translate_block(self.definition.body[has_docstring:])
        self.result_type = reduce(unify_types, self._result_types or [VOID])
        self._add_declarations()

    def _add_declarations(self) -> None:
        for name, kind in self.variables.items():
            zero = "{0}" if isinstance(kind, Aggregate) else "0"
            declare_variable(self.body, name, self.symbols.format_declaration(kind, name), zero)
        used = set[str]().union(*(statement.used_names for statement in self.body))
        unused = [f"(void){name}" for name in self.parameters if name not in used]
        self.body[:0] = map(Statement, self.stack_arrays + unused)

    def _translate_block(self, nodes: list[ast.stmt]) -> list[Statement]:
        """Translate `nodes` up to the first jump; a constant condition can make the rest dead."""
        block: list[Statement] = []
        for node in nodes:
            comments = self._take_comments(node)
            try:
                statements = self._translate_statement(node)
            except TypeError as error:
                if not hasattr(error, "__notes__"):
                    error.add_note(f"at {self.function.__code__.co_filename}:{node.lineno}")
                raise
            if statements:
                statements[0].comments[:0] = comments
            block += statements
            if _ends_in_jump(block):
                break
        return block

    def _take_comments(self, node: ast.stmt) -> list[str]:
        """Return the comments between the previous statement and the end of `node`'s header."""
        last = node.lineno if hasattr(node, "body") else node.end_lineno or node.lineno
        lines, self._comment_line = range(self._comment_line + 1, last + 1), last
        return [self.source.comments[line] for line in lines if line in self.source.comments]

    def _translate_statement(self, node: ast.stmt) -> list[Statement]:
        match node:
            case ast.Assign(targets, value):
                return self._translate_assignment(targets, self.translate(value))
            case ast.AnnAssign(target, _, ast.expr() as value):
                return self._translate_assignment([target], self.translate(value))
            case ast.AugAssign():
                return self._translate_update(node)
            case ast.If():
                return self._translate_if(node)
            case ast.While(test, body, []):
                condition = self.translate_condition(test).inline_setup()
                return [Statement(f"while ({condition.text})", body=self._translate_block(body))]
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                return self._translate_range_loop(name, self.translate_operands(*bounds), body)
            case ast.Return(value):
                return self._translate_return(value)
            case ast.Expr(value):
                return _discard_value(self.translate(value))
            case ast.Break() | ast.Continue():
                return [Statement(type(node).__name__.lower())]
            case ast.Pass() | ast.AnnAssign():
                return []
        raise TranslationError(f"statement {type(node).__name__} is not supported")

    def _translate_return(self, node: ast.expr | None) -> list[Statement]:
        value = None if node is None else self.translate(node)
        if value is None or value.kind == VOID:
            return [*(_discard_value(value) if value else ()), Statement("return")]
        self._result_types.append(value.kind)
        return [*_emit_setup(value), Statement(f"return {value.text}")]

    def _translate_if(self, node: ast.If) -> list[Statement]:
        condition = self.translate_condition(node.test)
        if condition.constant is not None:
            if not condition.constant:
                self._comment_line = node.body[-1].end_lineno or node.lineno
            block = self._translate_block(node.body if condition.constant else node.orelse)
            self._comment_line = node.end_lineno or node.lineno
            return block
        initial = dict(self.bindings)
        body = self._translate_block(node.body)
        after_body, self.bindings = self.bindings, self.bindings | initial
        alternative = self._translate_block(node.orelse)
        if _ends_in_jump(alternative):
            self.bindings |= after_body
        statements = [*_emit_setup(condition), Statement(f"if ({condition.text})", body=body)]
        is_chain = len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)
        if is_chain and _is_if_chain(alternative):
            alternative[0].text = f"else {alternative[0].text}"
            return statements + alternative
        return [*statements, Statement("else", body=alternative)] if alternative else statements

    def _translate_range_loop(
        self, name: str, bounds: list[Expression], body: list[ast.stmt]
    ) -> list[Statement]:
        """Translate a loop over `range(*bounds)`, whose bounds Python evaluates only once."""
        bounds = [make_integer(0), *bounds] if len(bounds) == 1 else bounds
        start, stop, step = (*bounds, make_integer(1))[:3]
        setup = [statement for bound in bounds for statement in _emit_setup(bound)]
        assigned = {name, *_find_names(body, ast.Store)}
        modified = {self.bindings[item].text for item in assigned if item in self.bindings}
        is_private = name == "_" or self._is_private_to_loops(name)
        label = "repeat" if name == "_" else name if is_private else f"next_{name}"
        counter = self.reserve_name(label, is_private and name != "_")
        initializers, limits = [f"int32_t {counter} = {start.text}"], []
        for suffix, bound in (("stop", stop), ("step", step)):
            if bound.reads_memory or modified & find_identifiers(bound.text):
                copy = self.reserve_name(f"{counter}_{suffix}")
                initializers.append(f"{copy} = {bound.text}")
                limits.append(copy)
            else:
                limits.append(bound.enclose(Level.SUM))
        upward, downward = f"{counter} < {limits[0]}", f"{counter} > {limits[0]}"
        if step.constant is None:
            condition = f"{limits[1]} > 0 ? {upward} : {downward}"
        else:
            condition = upward if step.constant > 0 else downward
        advance = {"1": "++", "-1": "--"}.get(limits[1], f" += {limits[1]}")
        if is_private:
            self.bindings[name], block = Expression(counter, int), []
        else:
            block = self._assign_variable(name, Expression(counter, int))
        header = f"for ({', '.join(initializers)}; {condition}; {counter}{advance})"
        loop = Statement(header, body=block + self._translate_block(body))
        if self._unroll > 1 and step.constant is not None and not self.program.vector_bytes:
            loop.pragma = f"UNROLL({self._unroll})"
        if is_private:
            self.bindings.pop(name, None)
        self._taken_names -= {counter, *(item.partition(" ")[0] for item in initializers[1:])}
        return [*setup, loop]

    def _is_private_to_loops(self, name: str) -> bool:
        """Return whether variable `name` is only a loop counter, read only inside its loops."""
        loops = [
            node
            for node in ast.walk(self.definition)
            if isinstance(node, ast.For) and getattr(node.target, "id", None) == name
        ]
        bodies = [statement for loop in loops for statement in loop.body]
        return (
            name not in [parameter.arg for parameter in self.definition.args.args]
            and self._store_counts[name] == len(loops)
            and name not in _find_names(bodies, ast.Store)
            and _find_names(bodies, ast.Load).count(name)
            == _find_names(self.definition.body, ast.Load).count(name)
        )

    def _translate_assignment(self, targets: list[ast.expr], value: Expression) -> list[Statement]:
        """Assign `value` to each of `targets`, from left to right."""
        if len(targets) == 1:
            return self._assign_target(targets[0], value)
        if isinstance(targets[0], ast.Name) and targets[0].id != "_" and value.constant is None:
            first = self._assign_variable(targets[0].id, value)
            return first + self._translate_assignment(targets[1:], self.bindings[targets[0].id])
        if value.constant is None:
            value = self.store_temporary(value, "shared")
        copy = Expression(value.text, value.kind, value.level, constant=value.constant)
        assignments = [item for target in targets for item in self._assign_target(target, copy)]
        return _emit_setup(value) + assignments

    def _assign_target(self, target: ast.expr, value: Expression) -> list[Statement]:
        if isinstance(target, ast.Name):
            return self._assign_variable(target.id, value)
        if isinstance(target, ast.Tuple):
            return self._unpack_tuple(target.elts, value)
        parts = self.sequence_operands([value, *self._translate_address(target)])
        setup = [statement for part in parts for statement in _emit_setup(part)]
        return [*setup, self._store_value(target, parts[1:], parts[0])]

    def _assign_variable(self, name: str, value: Expression) -> list[Statement]:
        if name == "_":
            return _discard_value(value) if value.writes_memory else []
        if isinstance(value.kind, Static):
            if self._store_counts[name] > 1:
                raise TranslationError(f"compile-time variable {name!r} is assigned twice")
            self.bindings[name] = Expression("", value.kind)
            return _discard_value(value)
        is_single = self._store_counts[name] == 1 and name not in self.bindings
        kind = value.kind if is_single else widen_boolean(value.kind)
        if name not in self.bindings or self.bindings[name].kind != kind:
            variable = self.reserve_name(name, True)
            self.bindings[name], self.variables[variable] = Expression(variable, kind), kind
        if value.text == self.bindings[name].text:
            return _emit_setup(value)
        return [*_emit_setup(value), Statement(value.text, self.bindings[name].text)]

    def _unpack_tuple(self, targets: list[ast.expr], value: Expression) -> list[Statement]:
        """Assign the members of `value`, all of which Python evaluates before the first store."""
        if not isinstance(value.kind, Aggregate) or len(value.kind.members) != len(targets):
            raise TranslationError(f"cannot unpack {value.kind} into {len(targets)} targets")
        names, items = value.kind.names, list(value.items or ())
        setup: list[Statement] = []
        if not items:
            value = self.store_temporary(value, "unpacked")
            setup, value = _emit_setup(value), Expression(value.text, value.kind)
            items = [self.access_member(value, name) for name in names]
        assigned: set[str] = set()
        is_memory_stored = needs_temporaries = False
        for target, item in zip(targets, items, strict=True):
            variables = {self.bindings[name].text for name in assigned if name in self.bindings}
            texts = " ".join([item.text, *(text for _, text in item.setup)])
            needs_temporaries |= bool(variables & find_identifiers(texts))
            needs_temporaries |= is_memory_stored and item.reads_memory
            assigned.update(_find_names([target], ast.Store))
            is_memory_stored |= not isinstance(target, ast.Name)
        for index, item in enumerate(items):
            if needs_temporaries and item.constant is None and not isinstance(item.kind, Static):
                label = getattr(targets[index], "id", "value").lstrip("_")
                stored = self.store_temporary(item, f"new_{label}")
                setup += _emit_setup(stored)
                items[index] = Expression(stored.text, stored.kind)
        pairs = zip(targets, items, strict=True)
        return setup + [statement for pair in pairs for statement in self._assign_target(*pair)]

    def _translate_update(self, node: ast.AugAssign) -> list[Statement]:
        """Translate `target op= value`. Python reads the target before it evaluates `value`."""
        value = self.translate(node.value)
        symbol = operators.INFIX_OPERATORS.get(type(node.op), [None])[0]
        if isinstance(node.target, ast.Name):
            variable = self.translate(node.target)
            result = operators.apply_binary(node.op, variable, value)
            if symbol is None:
                return self._assign_variable(node.target.id, result)
            return [*_emit_setup(value), Statement(value.text, variable.text, f"{symbol}=")]
        address = self._translate_address(node.target)
        if any(part.writes_memory for part in (*address, value)):
            address = [
                self.store_temporary(item) if item.reads_memory else item for item in address
            ]
        setup = [statement for part in address for statement in _emit_setup(part)]
        address = [replace(part, setup=(), writes_memory=False) for part in address]
        current, narrow_type = self._access_target(node.target, address)
        if symbol and not narrow_type and not value.writes_memory:
            self.writes_memory = True
            return [
                *setup,
                *_emit_setup(value),
                Statement(f"{current.text} {symbol}= {value.text}"),
            ]
        result = operators.apply_binary(node.op, *self.sequence_operands([current, value]))
        return [*setup, *_emit_setup(result), self._store_value(node.target, address, result)]

    def _translate_address(self, target: ast.expr) -> list[Expression]:
        """Return the pointer and index of a subscript, or the pointer of an attribute."""
        if isinstance(target, ast.Subscript):
            return [self.translate(target.value), self.translate(target.slice)]
        if isinstance(target, ast.Attribute):
            return [self.translate(target.value)]
        raise TranslationError(f"cannot assign to {type(target).__name__}")

    def _access_target(self, target: ast.expr, address: list[Expression]) -> tuple[Expression, str]:
        """Return the lvalue at `address`, and its C type if that is narrower than int32."""
        kind = address[0].kind
        if isinstance(target, ast.Attribute):
            lvalue = self.access_member(address[0], target.attr)
            if is_pointer(kind) and issubclass(kind, Record):
                kind = kind.fields[target.attr].kind
        else:
            lvalue = operators.index_pointer(*address)
        if lvalue.kind is not int or not is_pointer(kind):
            raise TranslationError(f"cannot assign to {ast.unparse(target)}")
        return lvalue, self.symbols.get_element_name(kind) if kind.dtype.itemsize < 4 else ""

    def _store_value(
        self, target: ast.expr, address: list[Expression], value: Expression
    ) -> Statement:
        operators.require_integers(value)
        self.writes_memory = True
        lvalue, narrow_type = self._access_target(target, address)
        if narrow_type and not (value.constant is not None and 0 <= value.constant < 128):
            text = f"({narrow_type}){value.enclose(Level.UNARY)}"
            value = derive(text, int, Level.UNARY, value)
        return Statement(f"{lvalue.text} = {value.text}")


def _emit_setup(value: Expression) -> list[Statement]:
    return [Statement(text, name) for name, text in value.setup]


def _discard_value(value: Expression) -> list[Statement]:
    if not value.text:
        return []
    text = value.text if value.kind == VOID else f"(void){value.enclose(Level.UNARY)}"
    return [*_emit_setup(value), Statement(text)]


def _ends_in_jump(block: list[Statement]) -> bool:
    return bool(block) and block[-1].text.split(" ")[0] in _JUMPS


def _is_if_chain(block: list[Statement]) -> bool:
    keywords = [statement.text.split(" ")[0] for statement in block]
    return keywords[:1] == ["if"] and set(keywords[1:]) <= {"else"}


def _find_names(nodes: Iterable[ast.AST], context: type) -> list[str]:
    """Return each occurrence of a variable in `nodes` whose context is `context`."""
    return [
        child.id
        for node in nodes
        for child in ast.walk(node)
        if isinstance(child, ast.Name) and isinstance(child.ctx, context)
    ]
