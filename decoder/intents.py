"""Resolve a result's word labels to an intent, slot words and typed slot values.

The search graph has one label per word, whatever its slot or intent, so sentences that share words
share tokens. The transducer of `formats.blob.intents` interprets the words once per result.
"""

from typing import Annotated

from dmhmm.decoder.compiler import (
    I32,
    U8,
    U16,
    PointerSlot,
    Record,
    cast_pointer,
    kernel,
    load_pointer,
    size_of,
    store_pointer,
    wrapping_add,
)
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.blob.intents import (
    ARRAY_COUNT,
    FINAL_LABEL,
    FIRST_ARC_MASK,
    INTENT_SHIFT,
    MAX_INDEX,
    MAX_INTENTS,
    NO_INTENT,
    Array,
    Opcode,
    ValueKind,
)

#: The `extent` of `resolve_intent`: a sentence's last words, a revisable prefix, or stable words
#: that the next call continues from.
COMPLETE_SENTENCE, PARTIAL_SENTENCE, STABLE_WORDS = 0, 1, 2
#: Its return values. NO_MATCH is a sentence with no meaning, such as an out-of-range number.
RESOLVED, NO_MATCH, INTENT_DISABLED = 0, 1, 2

_NO_ARC = -1
#: `SlotValue.kind` is a `ValueKind`, with a flag for a listed value that more words turn into text.
KIND_MASK = 3
_SPOKEN_KIND = ValueKind.LISTED | KIND_MASK + 1


class IntentState(Record):
    """Followed by a `SlotValue` per slot, then by one bit per intent, set if it is disabled."""

    intent_count: int
    slot_count: int
    #: The latest result's intent, or NO_INTENT.
    intent: int
    #: The transducer's state after the stable words of the current sentence.
    start_state: int
    table: PointerSlot


class SlotValue(Record):
    kind: int
    value: int


class _Arc(Record):
    label: Annotated[int, U16]
    target: Annotated[int, U16]
    item_list: Annotated[int, U16]
    action_list: Annotated[int, U16]


class _Action(Record):
    label: Annotated[int, U16]
    first_operation: Annotated[int, U16]


class _Operation(Record):
    slot: Annotated[int, U16]
    opcode: Annotated[int, U16]
    operand: int


@kernel
def get_intent_state_size(table: U8, size: int) -> int:
    """Return the arena bytes, a multiple of 4, for a validated `table` of `size` bytes."""
    if size == 0:
        return size_of(IntentState)
    values_size = _count_words(table, Array.SCALES) * size_of(SlotValue)
    return (
        size_of(IntentState) + values_size + ((_get_words(table, Array.COUNTS)[0] + 31) >> 5 << 2)
    )


@kernel
def init_intent_state(state: IntentState, table: U8, size: int) -> None:
    """Initialize the `get_intent_state_size` bytes at `state`, with every intent enabled."""
    state.intent_count = _get_words(table, Array.COUNTS)[0] if size else 0
    state.slot_count = _count_words(table, Array.SCALES) if size else 0
    store_pointer(state.table, table)
    for index in range((state.intent_count + 7) >> 3):
        _get_disabled_bits(state)[index] = 0
    start_sentence(state)
    clear_intent(state)


@kernel(inline=True)
def start_sentence(state: IntentState) -> None:
    """Discard the stable words of the previous sentence."""
    state.start_state = 0


@kernel(inline=False)
def clear_intent(state: IntentState) -> None:
    """Give the result no intent and no values."""
    state.intent = NO_INTENT
    values = _get_values(state)
    for slot in range(state.slot_count):
        values[slot].kind, values[slot].value = ValueKind.ABSENT, 0


@kernel(inline=False)
def resolve_intent(state: IntentState, labels: I32, stride: int, count: int, extent: int) -> int:
    """Set the intent and values of the `count` words at `labels[0]`, `labels[stride]`, and so on.

    Replaces each label with that of the same word in its slots. On NO_MATCH they are unchanged.
    """
    clear_intent(state)
    if state.intent_count == 0 or count == 0:
        return RESOLVED
    table = load_pointer(state.table, U8)
    if _count_words(table, Array.STATES) == 1:
        state.intent = 0
        return RESOLVED if is_intent_enabled(state, 0) else INTENT_DISABLED
    last_state = state.start_state
    for index in range(count):
        arc = _find_arc(table, last_state, labels[index * stride])
        if arc == _NO_ARC:
            return NO_MATCH
        last_state = _get_arcs(table)[arc].target
    final_arc = _NO_ARC if extent == STABLE_WORDS else _find_arc(table, last_state, FINAL_LABEL)
    if extent == COMPLETE_SENTENCE and final_arc == _NO_ARC:
        return NO_MATCH
    _apply_actions(state, labels, stride, count, final_arc)
    state.intent = (_get_words(table, Array.STATES)[last_state] >> INTENT_SHIFT) - 1
    if extent != PARTIAL_SENTENCE:
        state.start_state = last_state if extent == STABLE_WORDS else 0
    is_enabled = state.intent == NO_INTENT or is_intent_enabled(state, state.intent)
    return RESOLVED if is_enabled else INTENT_DISABLED


@kernel
def get_slot_value(state: IntentState, slot: int, value: I32) -> int:
    """Return the `ValueKind` of `slot`. Write `value[0]` only for a number or a listed value."""
    if slot < 0 or slot >= state.slot_count:
        return ValueKind.ABSENT
    entry = _get_values(state) + slot
    if entry.kind != ValueKind.ABSENT and entry.kind != ValueKind.TEXT:
        value[0] = entry.value
    return entry.kind & KIND_MASK


@kernel
def is_intent_enabled(state: IntentState, intent: int) -> bool:
    if intent < 0 or intent >= state.intent_count:
        return False
    return _get_disabled_bits(state)[intent >> 3] >> (intent & 7) & 1 == 0


@kernel
def set_intent_enabled(state: IntentState, intent: int, enabled: int) -> bool:
    """Enable or disable `intent`, or all intents if it is -1. Return False if out of range."""
    if intent < -1 or intent >= state.intent_count:
        return False
    bits = _get_disabled_bits(state)
    for index in range(max(intent, 0), state.intent_count if intent < 0 else intent + 1):
        mask = 1 << (index & 7)
        bits[index >> 3] = bits[index >> 3] & ~mask if enabled else bits[index >> 3] | mask
    return True


@kernel
def count_listed_values(state: IntentState) -> int:
    if state.intent_count == 0:
        return 0
    name_count = _count_words(load_pointer(state.table, U8), Array.NAME_STARTS) - 1
    return name_count - state.intent_count - state.slot_count


@kernel
def get_intent_name(state: IntentState, intent: int) -> U8:
    """Return the NUL-terminated name of `intent`, in [0, `intent_count`)."""
    table = load_pointer(state.table, U8)
    return _get_array(table, Array.NAMES) + _get_words(table, Array.NAME_STARTS)[intent]


@kernel
def get_slot_name(state: IntentState, slot: int) -> U8:
    """Return the NUL-terminated name of `slot`, in [0, `slot_count`)."""
    return get_intent_name(state, state.intent_count + slot)


@kernel
def get_value_name(state: IntentState, value: int) -> U8:
    """Return listed `value`, in [0, `count_listed_values`), as a NUL-terminated string or JSON."""
    return get_slot_name(state, state.slot_count + value)


@kernel(inline=True)
def _get_values(state: IntentState) -> SlotValue:
    return cast_pointer(state + 1, SlotValue)


@kernel(inline=True)
def _get_disabled_bits(state: IntentState) -> U8:
    return cast_pointer(_get_values(state) + state.slot_count, U8)


@kernel
def _get_array(table: U8, array: int) -> U8:
    offsets = cast_pointer(table, I32)
    return table[offsets[array] : offsets[array + 1]]


@kernel(inline=True)
def _get_words(table: U8, array: int) -> I32:
    return cast_pointer(_get_array(table, array), I32)


@kernel(inline=True)
def _get_arcs(table: U8) -> _Arc:
    return cast_pointer(_get_array(table, Array.ARCS), _Arc)


@kernel
def _count_words(table: U8, array: int) -> int:
    """Return the size of `array` in 32-bit words."""
    offsets = cast_pointer(table, I32)
    return (offsets[array + 1] - offsets[array]) >> 2


@kernel(inline=False)
def _find_arc(table: U8, source: int, label: int) -> int:
    """Return the index of the arc of state `source` that has `label`, or _NO_ARC."""
    states, arcs = _get_words(table, Array.STATES), _get_arcs(table)
    low, high = states[source] & FIRST_ARC_MASK, states[source + 1] & FIRST_ARC_MASK
    while low < high:
        middle = (low + high) >> 1
        if arcs[middle].label == label:
            return middle
        if arcs[middle].label < label:
            low = middle + 1
        else:
            high = middle
    return _NO_ARC


@kernel(inline=False)
def _get_list_entry(table: U8, starts_array: int, list_index: int, item: int) -> int:
    """Return entry `item` of a list. The last entry also stands for all later items."""
    starts = _get_words(table, starts_array)
    entries = cast_pointer(_get_array(table, starts_array + 1), U16)
    return entries[min(starts[list_index] + item, starts[list_index + 1] - 1)]


@kernel
def _apply_actions(
    state: IntentState, labels: I32, stride: int, count: int, final_arc: int
) -> None:
    """Select one parse and run its actions. With no `final_arc`, select the first item's."""
    table, source = load_pointer(state.table, U8), state.start_state
    arcs = _get_arcs(table)
    actions = cast_pointer(_get_array(table, Array.ACTIONS), _Action)
    for index in range(count):  # each label becomes an arc index
        labels[index * stride] = _find_arc(table, source, labels[index * stride])
        source = arcs[labels[index * stride]].target
    item = 0
    if final_arc != _NO_ARC:
        item = _get_list_entry(table, Array.ITEM_STARTS, arcs[final_arc].item_list, 0)
    for age in range(count):  # each arc index becomes `action << 16 | label`
        offset = (count - 1 - age) * stride
        arc = arcs + labels[offset]
        action = _get_list_entry(table, Array.ACTION_STARTS, arc.action_list, item)
        item = _get_list_entry(table, Array.ITEM_STARTS, arc.item_list, item)
        label = actions[action].label if actions[action].label else arc.label
        labels[offset] = action << 16 | label
    for index in range(count):
        _run_operations(state, labels[index * stride] >> 16 & MAX_INDEX)
        labels[index * stride] &= MAX_INDEX
    if final_arc != _NO_ARC:
        final_list = arcs[final_arc].action_list
        _run_operations(state, _get_list_entry(table, Array.ACTION_STARTS, final_list, 0))


@kernel(inline=False)
def _run_operations(state: IntentState, action: int) -> None:
    table = load_pointer(state.table, U8)
    actions = cast_pointer(_get_array(table, Array.ACTIONS), _Action)
    operations = cast_pointer(_get_array(table, Array.OPERATIONS), _Operation)
    for index in range(actions[action].first_operation, actions[action + 1].first_operation):
        operation = operations + index
        entry = _get_values(state) + operation.slot
        if operation.opcode == Opcode.ADD_NUMBER:
            entry.kind, entry.value = ValueKind.NUMBER, wrapping_add(entry.value, operation.operand)
        elif operation.opcode <= Opcode.SET_TEXT:
            entry.kind, entry.value = operation.opcode, operation.operand
        elif entry.kind == ValueKind.ABSENT and operation.opcode == Opcode.SET_SPOKEN:
            entry.kind, entry.value = _SPOKEN_KIND, operation.operand
        elif entry.kind == ValueKind.ABSENT or entry.kind == _SPOKEN_KIND:
            entry.kind = ValueKind.TEXT


@kernel(inline=False)
def is_intent_table_valid(section: U8, size: int, symbol_count: int) -> bool:
    """Check every index of an intents `section` of `size` bytes. An empty section is valid."""
    if size == 0:
        return True
    if size < 4 * (ARRAY_COUNT + 1):
        return False
    offsets = cast_pointer(section, I32)
    if offsets[0] != 4 * (ARRAY_COUNT + 1) or offsets[ARRAY_COUNT] != size:
        return False
    for array in range(ARRAY_COUNT):
        if offsets[array + 1] < offsets[array] or offsets[array + 1] & 3:
            return False
    label_count = symbol_count + FIRST_WORD_LABEL
    return (
        _are_names_valid(section)
        and _are_starts_valid(section, Array.ITEM_STARTS, 2)
        and _are_starts_valid(section, Array.ACTION_STARTS, 2)
        and _are_actions_valid(section, label_count)
        and _are_operations_valid(section)
        and _are_states_valid(section, label_count)
    )


@kernel(inline=False)
def _are_starts_valid(table: U8, array: int, entries_per_word: int) -> bool:
    """Check that the offsets in `array` delimit non-empty lists within the next array."""
    starts, count = _get_words(table, array), _count_words(table, array)
    if count == 0 or starts[0] != 0:
        return False
    for index in range(1, count):
        if starts[index] <= starts[index - 1]:
            return False
    return starts[count - 1] <= entries_per_word * _count_words(table, array + 1)


@kernel
def _are_names_valid(table: U8) -> bool:
    if _count_words(table, Array.COUNTS) != 2 or not _are_starts_valid(table, Array.NAME_STARTS, 4):
        return False
    counts, starts = _get_words(table, Array.COUNTS), _get_words(table, Array.NAME_STARTS)
    name_count = _count_words(table, Array.NAME_STARTS) - 1
    slot_count = _count_words(table, Array.SCALES)
    if not 1 <= counts[0] <= MAX_INTENTS or slot_count > MAX_INDEX:
        return False
    for slot in range(slot_count):
        if _get_words(table, Array.SCALES)[slot] < 1:
            return False
    for index in range(name_count):
        if _get_array(table, Array.NAMES)[starts[index + 1] - 1]:
            return False
    return 0 <= counts[1] <= name_count - counts[0] - slot_count


@kernel
def _are_actions_valid(table: U8, label_count: int) -> bool:
    actions = cast_pointer(_get_array(table, Array.ACTIONS), _Action)
    action_count = _count_words(table, Array.ACTIONS) - 1
    for index in range(action_count + 1):
        label = actions[index].label
        if 0 < label < FIRST_WORD_LABEL or label >= label_count:
            return False
        if actions[index].first_operation > _count_words(table, Array.OPERATIONS) >> 1:
            return False
    indices = cast_pointer(_get_array(table, Array.ACTION_INDICES), U16)
    max_index = -1
    for index in range(2 * _count_words(table, Array.ACTION_INDICES)):
        max_index = max(max_index, indices[index])
    return max_index < action_count


@kernel
def _are_operations_valid(table: U8) -> bool:
    operations = cast_pointer(_get_array(table, Array.OPERATIONS), _Operation)
    slot_count = _count_words(table, Array.SCALES)
    first_value = _get_words(table, Array.COUNTS)[0] + slot_count
    value_count = _count_words(table, Array.NAME_STARTS) - 1 - first_value
    for index in range(_count_words(table, Array.OPERATIONS) >> 1):
        opcode, operand = operations[index].opcode, operations[index].operand
        if operations[index].slot >= slot_count or opcode < 1 or opcode > Opcode.APPEND_TEXT:
            return False
        is_listed = opcode == Opcode.SET_LISTED or opcode == Opcode.SET_SPOKEN
        if is_listed and not 0 <= operand < value_count:
            return False
    return (_count_words(table, Array.OPERATIONS) | _count_words(table, Array.ARCS)) & 1 == 0


@kernel
def _are_states_valid(table: U8, label_count: int) -> bool:
    states, arcs = _get_words(table, Array.STATES), _get_arcs(table)
    state_count = _count_words(table, Array.STATES) - 1
    arc_count = _count_words(table, Array.ARCS) >> 1
    for index in range(state_count + 1):
        if not 0 <= states[index] >> INTENT_SHIFT <= _get_words(table, Array.COUNTS)[0]:
            return False
        if states[index] & FIRST_ARC_MASK > arc_count:
            return False
    for index in range(arc_count):
        arc = arcs + index
        if (
            arc.label >= label_count
            or arc.target >= state_count
            or arc.item_list >= _count_words(table, Array.ITEM_STARTS) - 1
            or arc.action_list >= _count_words(table, Array.ACTION_STARTS) - 1
        ):
            return False
    return state_count >= 0
