"""The intents section: a deterministic transducer from word labels to an intent and slot values.

The section starts with `len(Array) + 1` int32 byte offsets, which delimit its arrays. Each state
stands for an ordered list of items, the parses that are possible after the words so far. A forward
pass finds each word's arc. A backward pass from the final arc selects one item, and so one action,
per word. See docs/intents.md.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmhmm.formats.errors import InputError

#: A state is `(intent + 1) << INTENT_SHIFT | first arc`.
INTENT_SHIFT = 17
FIRST_ARC_MASK = (1 << INTENT_SHIFT) - 1
MAX_INTENTS = (1 << 31 - INTENT_SHIFT) - 1
#: The limit on slots, states, lists, actions and operations, whose indices are 16 bits wide.
MAX_INDEX = 0xFFFF
#: The label of a final state's first arc, which is taken after the last word.
FINAL_LABEL = 0
NO_INTENT = -1


class Array(IntEnum):
    """The arrays of the section, in order. Each `*_STARTS` array ends with the total count."""

    #: int32: the number of intents, and of listed values that are strings rather than JSON.
    COUNTS = 0
    #: int32 per state, and one more. With no state, every sentence has intent 0.
    STATES = 1
    #: uint16 (label, target, item list, action list) per arc, sorted by label within a state.
    ARCS = 2
    #: int32 offsets of uint16 lists: the source state's item for each item of the target state.
    ITEM_STARTS = 3
    ITEMS = 4
    #: int32 offsets of uint16 lists: the action for each item of the target state.
    ACTION_STARTS = 5
    ACTION_INDICES = 6
    #: uint16 (output label or 0, first operation) per action, and one more.
    ACTIONS = 7
    #: (uint16 slot, uint16 `Opcode`, int32 operand) per operation.
    OPERATIONS = 8
    #: int32 per slot: the power of ten by which its numbers are multiplied.
    SCALES = 9
    #: int32 offsets of NUL-terminated UTF-8 strings: intents, slots, then listed values.
    NAME_STARTS = 10
    NAMES = 11


ARRAY_COUNT = len(Array)
OPERATION_DTYPE = np.dtype([("slot", "<u2"), ("opcode", "<u2"), ("operand", "<i4")])
_DTYPES: dict[Array, Any] = dict.fromkeys(Array, "<i4") | {
    **dict.fromkeys((Array.ARCS, Array.ITEMS, Array.ACTION_INDICES, Array.ACTIONS), "<u2"),
    Array.OPERATIONS: OPERATION_DTYPE,
    Array.NAMES: "u1",
}


class ValueKind(IntEnum):
    """The type of a slot's value in a result."""

    ABSENT = 0
    #: An integer, multiplied by the slot's scale.
    NUMBER = 1
    #: The index of a listed value.
    LISTED = 2
    #: The slot's spoken words.
    TEXT = 3


class Opcode(IntEnum):
    """An operation on one slot. The first three set the `ValueKind` of the same number."""

    SET_NUMBER = 1
    SET_LISTED = 2
    SET_TEXT = 3
    ADD_NUMBER = 4
    #: SET_LISTED of the spoken words if the slot has no value, and otherwise APPEND_TEXT.
    SET_SPOKEN = 5
    #: SET_TEXT, unless an opcode other than SET_SPOKEN has set a value.
    APPEND_TEXT = 6


@dataclass(frozen=True)
class IntentNames:
    """The names behind the indices that the decoder returns."""

    intents: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()
    #: The power of ten by which each slot's numbers are multiplied.
    scales: tuple[int, ...] = ()
    #: The listed values: strings first, then other JSON values.
    values: tuple[Any, ...] = ()
    #: For each slot, the indices of the listed values that it can take.
    slot_values: tuple[tuple[int, ...], ...] = ()


def pack_intent_table(names: IntentNames, arrays: Mapping[Array, ArrayLike]) -> bytes:
    """Serialize `names` and the transducer's `arrays`, from STATES to OPERATIONS."""
    string_count = sum(isinstance(value, str) for value in names.values)
    strings = [*names.intents, *names.slots, *names.values[:string_count]]
    strings += [json.dumps(value, ensure_ascii=False) for value in names.values[string_count:]]
    encoded = [string.encode() + b"\0" for string in strings]
    contents = {
        **arrays,
        Array.COUNTS: [len(names.intents), string_count],
        Array.SCALES: names.scales,
        Array.NAME_STARTS: compute_starts(encoded),
        Array.NAMES: np.frombuffer(b"".join(encoded), np.uint8),
    }
    parts = [np.asarray(contents[array], _DTYPES[array]).tobytes() for array in Array]
    parts = [part + bytes(-len(part) % 4) for part in parts]
    offsets = np.array(compute_starts(parts)) + 4 * (ARRAY_COUNT + 1)
    return offsets.astype("<i4").tobytes() + b"".join(parts)


def unpack_intent_names(table: bytes) -> IntentNames:
    """Return the names in a validated intents section, which may be empty."""
    if not table:
        return IntentNames()
    extents = pairwise(np.frombuffer(table, "<i4", ARRAY_COUNT + 1).tolist())
    arrays = {
        array: np.frombuffer(table[start:end], _DTYPES[array])
        for array, (start, end) in zip(Array, extents, strict=True)
    }
    intent_count, string_count = arrays[Array.COUNTS].tolist()
    text, scales = arrays[Array.NAMES].tobytes(), arrays[Array.SCALES].tolist()
    strings = [
        text[start : end - 1].decode(errors="replace")
        for start, end in pairwise(arrays[Array.NAME_STARTS].tolist())
    ]
    first_value = intent_count + len(scales)
    first_json = first_value + string_count
    slot_values: list[set[int]] = [set() for _ in scales]
    for slot, opcode, operand in arrays[Array.OPERATIONS].tolist():
        if opcode in (Opcode.SET_LISTED, Opcode.SET_SPOKEN):
            slot_values[slot].add(operand)
    return IntentNames(
        intents=tuple(strings[:intent_count]),
        slots=tuple(strings[intent_count:first_value]),
        scales=tuple(scales),
        values=(*strings[first_value:first_json], *map(_parse_json, strings[first_json:])),
        slot_values=tuple(tuple(sorted(indices)) for indices in slot_values),
    )


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError("A slot value in the blob is not JSON. Rerun `dmhmm export`.") from None


def compute_starts(lists: Sequence[Sequence[Any]]) -> list[int]:
    """Return the offset of each of `lists` in their concatenation, and the total length."""
    return list(accumulate(map(len, lists), initial=0))
