"""Translates a Picovoice Rhino context into sentence templates."""

import re
from string import ascii_lowercase

from msgspec import Struct

from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.language.intents.document import YamlDocument
from dmhmm.formats.language.intents.templates import (
    ListValue,
    SentenceBlock,
    SlotList,
    Template,
    TemplateSet,
)
from dmhmm.formats.language.ranges import NumberRange
from dmhmm.formats.numbers import spell_number

#: Rhino's (optional) and [choice] are the reverse of hassil's.
_OPERATORS = {"(": " [", ")": "] ", "[": " (", "]": ") ", ",": "|"}
_TOKEN = re.compile(r"\$(?P<type>[\w.-]+):(?P<slot>[\w-]+)|@(?P<macro>[\w-]+)|[()\[\],]")
_INVALID_CHARACTER = re.compile(r"[$@{}<>|;\\]")
_PERCENT = "pv.Percent"


class _Context(Struct, forbid_unknown_fields=True):
    expressions: dict[str, list[str]]
    # An empty key is read as "".
    slots: dict[str, list[str]] | str = ""
    macros: dict[str, list[str]] | str = ""


def parse_rhino_context(document: YamlDocument) -> TemplateSet:
    context = document.convert(document.load(typed=False)["context"], _Context, "context")
    errors = []

    def translate_expression(source: str) -> Template:
        if invalid := _INVALID_CHARACTER.search(_TOKEN.sub(" ", source)):
            errors.append(f"{document.locate(source)}: unexpected {invalid[0]} in '{source}'")
        return Template(_TOKEN.sub(_translate_token, source), source)

    lists = _build_built_in_lists()
    for name, phrases in (context.slots if isinstance(context.slots, dict) else {}).items():
        lists[name] = [ListValue(translate_expression(phrase), phrase) for phrase in phrases]
    rules = {}
    for name, phrases in (context.macros if isinstance(context.macros, dict) else {}).items():
        alternatives = "|".join(translate_expression(phrase).text for phrase in phrases)
        rules[name] = Template(f"({alternatives})", name)
    blocks = [
        SentenceBlock(intent, list(map(translate_expression, expressions)), rules, lists)
        for intent, expressions in context.expressions.items()
    ]
    raise_if_errors(
        f"{document.path}: expected words, (optional, words), [a, choice], $type:slot or @macro:",
        errors,
    )
    return TemplateSet(blocks)


def _translate_token(token: re.Match[str]) -> str:
    if token["type"]:
        unit = "percent " if token["type"] == _PERCENT else ""
        return f" {{{token['type']}:{token['slot']}}} {unit}"
    return f" <{token['macro']}> " if token["macro"] else _OPERATORS[token[0]]


def _build_built_in_lists() -> dict[str, SlotList]:
    letters = [ListValue(Template(letter, letter), letter) for letter in ascii_lowercase]
    names = [spell_number(digit)[0][0] for digit in range(10)]
    digits = [ListValue(Template(name, name), str(digit)) for digit, name in enumerate(names)]
    return {
        "pv.Alphabetic": letters,
        "pv.Alphanumeric": letters + digits,
        _PERCENT: NumberRange(0, 100),
        "pv.SingleDigitInteger": NumberRange(0, 9),
        "pv.SingleDigitOrdinal": NumberRange(1, 9, ordinal=True),
        "pv.TwoDigitInteger": NumberRange(0, 99),
        "pv.TwoDigitOrdinal": NumberRange(1, 99, ordinal=True),
    }
