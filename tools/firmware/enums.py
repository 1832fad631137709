"""C enumerations of a blob's intents, slots and listed values."""

import json
import re
import unicodedata
from collections.abc import Iterable

from dmhmm.formats.blob import Blob
from dmhmm.formats.blob.intents import IntentNames, unpack_intent_names

#: C99 guarantees 63 significant characters in an internal identifier.
_MAX_STEM_LENGTH = 56
_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
#: Suffixes of the macros that the blob's header defines with the same prefix.
_RESERVED_SUFFIXES = (
    "BLOB_H",
    "BLOB_BYTES",
    "ARENA_BYTES",
    "SAMPLE_RATE",
    "FRAME_SAMPLES",
    "SELF_TEST_SAMPLES",
)


def format_enums(blob: Blob, prefix: str) -> str:
    """Return C declarations whose identifiers start with `prefix`, or "" if there is no intent."""
    return format_name_enums(unpack_intent_names(blob.search.intent_table), prefix)


def format_name_enums(names: IntentNames, prefix: str) -> str:
    """Return the enums of `names`. A colliding identifier gets the suffix _2, _3, and so on."""
    if not names.intents:
        return ""
    prefix = prefix.upper().rstrip("_")
    used = {f"{prefix}_{suffix}" for suffix in _RESERVED_SUFFIXES}

    def make_identifier(*parts: str) -> str:
        stem = identifier = "_".join([prefix, *map(_convert_name, parts)])[:_MAX_STEM_LENGTH]
        number = 1
        while identifier in used:
            number += 1
            identifier = f"{stem}_{number}"
        used.add(identifier)
        return identifier

    def format_members(group: str, members: Iterable[tuple[int, object]]) -> list[str]:
        texts = [(i, name if isinstance(name, str) else json.dumps(name)) for i, name in members]
        return [f"{make_identifier(group, text)} = {i}, /* {_quote(text)} */" for i, text in texts]

    intent_count = f"{make_identifier('num', 'intents')} = {len(names.intents)},"
    slot_count = f"{make_identifier('num', 'slots')} = {len(names.slots)},"
    enums = [("Results of dmhmm_get_intent.", format_members("intent", enumerate(names.intents)))]
    enums.append(("Slots of dmhmm_get_value.", format_members("slot", enumerate(names.slots))))
    enums.append(("The number of each.", [intent_count, slot_count]))
    for slot, scale, indices in zip(names.slots, names.scales, names.slot_values, strict=True):
        members = format_members(slot, [(index, names.values[index]) for index in indices])
        enums.append((f"Listed values of slot {_quote(slot)}.", members))
        if scale > 1:
            comment = f"Numbers of slot {_quote(slot)} are multiplied by this."
            enums.append((comment, [f"{make_identifier(slot, 'scale')} = {scale},"]))
    return "\n".join(
        f"/* {comment} */\nenum {{\n" + "".join(f"    {line}\n" for line in lines) + "};\n"
        for comment, lines in enums
        if lines
    )


def _convert_name(name: str) -> str:
    """Return `name` in upper snake case. A letter with no ASCII form becomes its code point."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    text = _CASE_BOUNDARY.sub("_", "".join(letters)).upper().replace("'", "")
    text = "".join(f"_U{ord(c):04X}_" if c.isalnum() and not c.isascii() else c for c in text)
    return "_".join(re.findall("[A-Z0-9]+", text)) or "EMPTY"


def _quote(text: str) -> str:
    """Return `text` as an ASCII string that cannot end a C comment or form a trigraph."""
    return re.sub(r"[*?]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text))
