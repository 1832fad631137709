"""Parse one JSGF file into a syntax tree for each rule."""

import json
import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from dmhmm.formats.errors import InputError
from dmhmm.formats.files import read_text
from dmhmm.formats.language.acceptor import Assignment
from dmhmm.formats.language.builder import make_assignment
from dmhmm.formats.language.ranges import NumberRange
from dmhmm.formats.text import split_words


class Reference(NamedTuple):
    """The name of a rule, without its angle brackets."""

    name: str
    line: int


class Concatenation(NamedTuple):
    """A sequence of expansions. The empty sequence is <NULL>."""

    parts: "tuple[Expansion, ...]"


class Alternation(NamedTuple):
    """Alternatives, each with its cost -ln(p). The empty set is <VOID>."""

    branches: "tuple[tuple[Expansion, float], ...]"


class Repeat(NamedTuple):
    """One or more repetitions of `body`."""

    body: "Expansion"


class Tagged(NamedTuple):
    """The words of `body` fill `slot`, whose value they are unless there is an `assignment`."""

    body: "Expansion"
    slot: str
    assignment: Assignment | None = None


Expansion = str | NumberRange | Reference | Concatenation | Alternation | Repeat | Tagged

_Branch = tuple[Token | None, Expansion]  # (weight, body)

NULL, VOID = Concatenation(()), Alternation(())
_BUILT_IN: dict[str, Expansion] = {"<NULL>": NULL, "<VOID>": VOID}
#: The cost of each branch of an optional group, and of repeating or exiting a loop.
BINARY_CHOICE_COST = math.log(2)
#: 0..100, -20..40, 0..100,5 with a step, and 1st..31st for ordinals.
_RANGE = re.compile(r"(-?\d{1,12})(?:st|nd|rd|th)?\.\.(-?\d{1,12})(st|nd|rd|th)?(?:,(\d{1,12}))?")
#: One `slot=value` of a tag. An unquoted value ends at a semicolon, or at a comma before the next.
_ASSIGNMENT = re.compile(
    r"""\s*([^=;,"']+?)\s*=\s*("[^"]*"|'[^']*'|[^=;]+?)\s*(?:;|,(?=[^=;,]+=)|$)"""
)
_JSON_LITERAL = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    line: int
    public: bool
    body: Expansion


class Grammar(NamedTuple):
    name: str
    imports: list[Reference]
    rules: list[Rule]


class _InvalidTokenError(Exception):
    """Its arguments are the line number and the message."""


def parse_grammar(path: Path) -> Grammar:
    """Parse a file. A grammar that does not declare its name takes the file's."""
    try:
        children: list[Any] = _load_parser().parse(read_text(path)).children
    except _InvalidTokenError as error:
        raise InputError(f"{path}:{error.args[0]}: {error.args[1]}") from None
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise InputError(f"{path}:{max(error.line, 1)}: {_describe_syntax_error(error)}") from None
    name, *statements = children
    return Grammar(
        str(name or path.stem),
        [statement for statement in statements if isinstance(statement, Reference)],
        [statement for statement in statements if isinstance(statement, Rule)],
    )


@cache
def _load_parser() -> Lark:
    return Lark.open("jsgf.lark", rel_to=__file__, parser="lalr", transformer=_ExpansionBuilder())


def _describe_syntax_error(error: UnexpectedCharacters | UnexpectedToken) -> str:
    if isinstance(error, UnexpectedCharacters):
        found, expected = error.char, error.allowed
    else:
        found, expected = str(error.token), error.accepts or error.expected
    if found in ('"', "{", "<", "/"):
        hint = "close it, or put it in double quotes if it is part of a word"
    elif "RPAR" in expected or "RSQB" in expected:
        hint = f"close the bracket before it with '{')' if 'RPAR' in expected else ']'}'"
    elif found in (")", "]") and "SEMICOLON" in expected:
        hint = "it closes no bracket"
    elif "SEMICOLON" in expected:
        hint = "end the statement before it with ';'"
    elif "WORD" in expected:
        hint = "a word, a <rule> or a group must come first; <NULL> stands for nothing"
    else:
        hint = "write '#JSGF V1.0;', 'grammar NAME;' and then rules like 'public <a> = yes | no;'"
    token_text = f"'{found.splitlines()[0][:40]}'" if found else "end of the file"
    return f"unexpected {token_text}; {hint}"


def _concatenate_parts(parts: list[Expansion]) -> Expansion:
    non_null = [part for part in parts if part is not NULL]
    if len(non_null) == 1:
        return non_null[0]
    return Concatenation(tuple(non_null)) if non_null else NULL


def _unescape_token(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1])


def _attach_assignment(body: Expansion, assignment: Assignment) -> Expansion:
    """Tag `body`. An optional group that is omitted assigns nothing."""
    if isinstance(body, Alternation) and any(branch is NULL for branch, _ in body.branches):
        return Alternation(
            tuple(
                (branch if branch is NULL else Tagged(branch, assignment.slot, assignment), cost)
                for branch, cost in body.branches
            )
        )
    return Tagged(body, assignment.slot, assignment)


def _parse_value(text: str) -> Any:
    """Return a tag's value as a number, a boolean or a string without its quotes."""
    if _JSON_LITERAL.fullmatch(text):
        return json.loads(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def _parse_weight(token: Token) -> float:
    try:
        weight = float(token[1:-1].strip().rstrip("fFdD"))  # Java's suffixes
    except ValueError:
        weight = math.nan
    if not 0 <= weight < 1e300:
        raise _InvalidTokenError(
            token.line, f"{token} is not a weight; write a number from 0 up, such as /2.5/"
        )
    return weight


@v_args(inline=True)
class _ExpansionBuilder(Transformer):
    """Lark callbacks, one for each alias in jsgf.lark."""

    def build_import(self, name: Token) -> Reference:
        return Reference(name[1:-1], name.line or 0)

    def build_rule(self, public: Token | None, name: Token, body: Expansion) -> Rule:
        return Rule(name[1:-1], name.line or 0, public is not None, body)

    def build_alternation(self, *branches: _Branch) -> Expansion:
        tokens = [token for token, _ in branches if token]
        weights = [_parse_weight(token) for token in tokens] or [1.0] * len(branches)
        if len(weights) < len(branches):
            raise _InvalidTokenError(
                tokens[0].line, "give every alternative here a weight, or none"
            )
        if not any(weights):
            raise _InvalidTokenError(tokens[0].line, "all these weights are 0; raise one of them")
        if len(branches) == 1:
            return branches[0][1]
        total = math.log(sum(weights))
        pairs = zip(branches, weights, strict=True)
        return Alternation(tuple((body, total - math.log(w)) for (_, body), w in pairs if w))

    def build_branch(self, weight: Token | None, *parts: Expansion) -> _Branch:
        return weight, _concatenate_parts(list(parts))

    def build_words(self, token: str) -> Expansion:
        if isinstance(token, Token) and (match := _RANGE.fullmatch(token)):
            numbers = NumberRange(int(match[1]), int(match[2]), int(match[4] or 1), bool(match[3]))
            try:
                numbers.check_limits()
            except InputError as error:
                raise _InvalidTokenError(token.line, error) from None
            return numbers
        return _concatenate_parts(list(split_words(token) or str(token).split()))

    def build_quoted_words(self, token: Token) -> Expansion:
        return self.build_words(_unescape_token(token))

    def build_reference(self, name: Token) -> Expansion:
        return _BUILT_IN.get(str(name), self.build_import(name))

    def build_optional(self, body: Expansion) -> Expansion:
        return Alternation(((body, BINARY_CHOICE_COST), (NULL, BINARY_CHOICE_COST)))

    def build_star(self, body: Expansion) -> Expansion:
        return self.build_optional(Repeat(body))

    def build_plus(self, body: Expansion) -> Expansion:
        return Repeat(body)

    def build_tagged(self, body: Expansion, tag: Token) -> Expansion:
        text = " ".join(_unescape_token(tag).split())
        if "=" not in text:
            assignment = make_assignment(text, "") if body is NULL else None
            return Tagged(body, text, assignment) if text else body
        if _ASSIGNMENT.sub("", text):
            raise _InvalidTokenError(
                tag.line, f"{{{text}}} is not a tag; write {{slot}} or {{slot=value; slot=value}}"
            )
        for slot, value in _ASSIGNMENT.findall(text):
            body = _attach_assignment(body, make_assignment(slot, _parse_value(value)))
        return body
