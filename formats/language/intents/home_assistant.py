"""The schema of Home Assistant's sentence files."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from hassil.util import is_template
from msgspec import Meta, Struct, field

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.intents.document import YamlDocument
from dmhmm.formats.language.intents.templates import (
    ListValue,
    SentenceBlock,
    SlotList,
    Template,
    TemplateSet,
    Unsupported,
)
from dmhmm.formats.language.ranges import NumberRange
from dmhmm.formats.text import normalize_word

_TENTHS = {None: (), "halves": (5,), "tenths": tuple(range(1, 10))}


class _Value(Struct, forbid_unknown_fields=True):
    text: str | int = field(name="in")
    out: Any = None
    context: dict[str, Any] | None = None
    metadata: Any = None


class _Range(Struct, forbid_unknown_fields=True):
    first: int = field(name="from")
    last: int = field(name="to")
    step: int = 1
    fractions: Literal["halves", "tenths"] | None = None
    multiplier: Annotated[float, Meta(gt=-1e9, lt=1e9)] = 1.0
    type: Literal["number", "percentage", "temperature"] = "number"
    digits: bool = True
    words: bool = True
    words_language: str | None = None


class _List(Struct, forbid_unknown_fields=True):
    values: list[str | int | _Value] | None = None
    range: _Range | None = None
    wildcard: bool = False


class _Scope(Struct, kw_only=True):
    expansion_rules: dict[str, str] = {}
    lists: dict[str, Any] = {}


class _Block(_Scope, forbid_unknown_fields=True):
    sentences: list[str]
    slots: dict[str, Any] = {}
    requires_context: dict[str, Any] = {}
    excludes_context: dict[str, Any] = {}
    required_keywords: list[str] = []
    # These do not affect hassil's matching.
    response: Any = None
    metadata: Any = None
    settings: Any = None
    example: Any = None
    inferred_domain: Any = None
    name_domains: Any = None


class _Intent(Struct):
    data: list[_Block]


class _Settings(Struct):
    ignore_whitespace: bool = False


class _File(_Scope):
    intents: dict[str, Any]
    language: str = "en"
    skip_words: list[str] = []
    settings: _Settings = field(default_factory=_Settings)


def parse_home_assistant(document: YamlDocument) -> TemplateSet:
    file = document.convert(document.load(typed=True), _File, "the top level")
    if file.settings.ignore_whitespace:
        raise InputError(
            f"{document.locate('ignore_whitespace')}: ignore_whitespace is not supported; "
            "separate the words with spaces and remove it"
        )
    rules, lists = _parse_scope(file, document)
    blocks = []
    for name, intent in file.intents.items():
        for block in document.convert(intent, _Intent, name).data:
            local_rules, local_lists = _parse_scope(block, document)
            blocks.append(
                SentenceBlock(
                    intent=name,
                    sentences=[Template(text, text) for text in block.sentences],
                    rules=rules | local_rules,
                    lists=lists | local_lists,
                    fixed_slots=block.slots,
                    requires_context=block.requires_context,
                    excludes_context=block.excludes_context,
                    required_keywords=frozenset(map(normalize_word, block.required_keywords)),
                )
            )
    return TemplateSet(blocks, file.skip_words, file.language)


def _parse_scope(
    scope: _Scope, document: YamlDocument
) -> tuple[dict[str, Template], dict[str, SlotList]]:
    rules = {name: Template(text, text) for name, text in scope.expansion_rules.items()}
    lists = {name: document.convert(data, _List, name) for name, data in scope.lists.items()}
    return rules, {name: _parse_list(entry) for name, entry in lists.items()}


def _parse_list(entry: _List) -> SlotList:
    if entry.values is not None:
        return [_parse_value(value) for value in entry.values]
    if numbers := entry.range:
        tenths, multiplier = _TENTHS[numbers.fractions], Decimal(repr(numbers.multiplier))
        return NumberRange(numbers.first, numbers.last, numbers.step, False, tenths, multiplier)
    if entry.wildcard:
        return Unsupported("is a wildcard, which is not supported; list its `values`")
    return Unsupported("has neither `values` nor `range`")


def _parse_value(value: str | int | _Value) -> ListValue:
    if not isinstance(value, _Value):
        value = _Value(value, None if is_template(str(value)) else value)
    source = str(value.text)
    if is_template(source):
        return ListValue(Template(source, source), value.out, value.context or {})
    output = source if value.out is None else value.out
    return ListValue(Template(re.sub(r"[;\\]", " ", source), source), output, value.context or {})
