"""The C symbols that `data/dmhmm.h` declares, and argument-checking wrappers of the engine."""

from typing import Any

import numpy as np

from dmhmm.decoder import compiler, engine, intents
from dmhmm.decoder.compiler import I32, U8, Record, cast_pointer, is_aligned, kernel, load_pointer
from dmhmm.decoder.frontend.section import FrontEndHeader
from dmhmm.decoder.search.utterance import StreamState
from dmhmm.decoder.sections import get_section
from dmhmm.decoder.validate import validate
from dmhmm.formats.blob.intents import NO_INTENT, ValueKind
from dmhmm.formats.blob.layout import ALIGNMENT, Section, Setting
from dmhmm.formats.blob.status import StatusCode

#: Status code for a null or misaligned pointer, which only C callers can pass.
POINTER_ERROR = 64
_SPACE = ord(" ")
_EMPTY_STRING: Any = np.zeros(1, np.uint8)


class CResult(Record):
    """`dmhmm_result`."""

    word_count: int
    confidence: int
    rejected: int
    cost: int


@kernel
def _validate_blob(blob: U8, size: int) -> int:
    return validate(blob, size) if is_aligned(blob, ALIGNMENT) else POINTER_ERROR


@kernel
def _get_arena_size(blob: U8, size: int) -> int:
    return engine.get_arena_size(blob) if _validate_blob(blob, size) == StatusCode.OK else 0


@kernel
def _init_decoder(arena: U8, arena_bytes: int, blob: U8, blob_bytes: int) -> int:
    if is_aligned(arena, ALIGNMENT) and is_aligned(blob, ALIGNMENT):
        return engine.init_arena(arena, arena_bytes, blob, blob_bytes)
    return POINTER_ERROR


@kernel
def _get_front_end(stream: StreamState) -> FrontEndHeader:
    section = get_section(load_pointer(stream.blob, U8), Section.FRONT_END)
    return cast_pointer(section, FrontEndHeader)


@kernel
def _get_sample_rate(stream: StreamState) -> int:
    return _get_front_end(stream).sample_rate


@kernel
def _get_frame_samples(stream: StreamState) -> int:
    return _get_front_end(stream).hop


@kernel
def _compute_partial_result(arena: U8) -> None:
    engine.compute_partial_result(arena)
    cast_pointer(arena, StreamState).result.rejected = 0


@kernel
def _count_accepted_words(arena: U8) -> int:
    summary = cast_pointer(arena, StreamState).result
    return 0 if summary.rejected else summary.word_count


@kernel
def _get_result(arena: U8, result: CResult) -> int:
    summary = cast_pointer(arena, StreamState).result
    result.word_count, result.confidence = _count_accepted_words(arena), summary.confidence
    result.rejected, result.cost = summary.rejected, summary.cost
    return summary.ready


@kernel
def _get_word(arena: U8, index: int, word: I32) -> int:
    return int(index < _count_accepted_words(arena) and engine.read_word(arena, index, word))


@kernel(inline=False)
def _get_word_text(arena: U8, index: int) -> U8:
    word = compiler.allocate_stack(I32, 3)
    is_found = _get_word(arena, index, word)
    return engine.get_symbol_text(arena, word[0]) if is_found else _EMPTY_STRING


@kernel
def _get_word_slot(arena: U8, index: int, number: int) -> U8:
    if number < 0 or index < 0 or index >= _count_accepted_words(arena):
        return _EMPTY_STRING
    text = _skip_string(_get_word_text(arena, index))
    while number and text[0]:
        text, number = _skip_string(text), number - 1
    return text


@kernel
def _skip_string(text: U8) -> U8:
    while text[0]:
        text += 1
    return text + 1


@kernel
def _is_in_slot(word: U8, slot: U8) -> bool:
    name = _skip_string(word)
    while name[0]:
        index = 0
        while name[index] and name[index] == slot[index]:
            index += 1
        if name[index] == slot[index]:
            return True
        name = _skip_string(name)
    return False


@kernel(inline=False)
def _get_slot(arena: U8, slot: U8, buffer: U8, size: int) -> int:
    """Write the words of `slot` (all words if it is empty) to `buffer`, as `snprintf` would."""
    length = 0
    for index in range(_count_accepted_words(arena)):
        word = _get_word_text(arena, index)
        if slot[0] == 0 or _is_in_slot(word, slot):
            if length:
                length = _append_byte(_SPACE, buffer, size, length)
            while word[0]:
                length, word = _append_byte(word[0], buffer, size, length), word + 1
    if size > 0:
        buffer[min(length, size - 1)] = 0
    return length


@kernel
def _append_byte(byte: int, buffer: U8, size: int, length: int) -> int:
    if length < size:
        buffer[length] = byte
    return min(length + 1, 1 << 30)


@kernel
def _get_text(arena: U8, buffer: U8, size: int) -> int:
    return _get_slot(arena, _EMPTY_STRING, buffer, size)


@kernel
def _is_accepted_command(arena: U8) -> bool:
    """Return whether the intent state describes the current result."""
    return _count_accepted_words(arena) > 0 and engine.get_wake_word(arena) < 0


@kernel
def _get_intent(arena: U8) -> int:
    return engine.get_intent_state(arena).intent if _is_accepted_command(arena) else NO_INTENT


@kernel
def _get_value(arena: U8, slot: int, value: I32) -> int:
    if not _is_accepted_command(arena):
        return ValueKind.ABSENT
    return intents.get_slot_value(engine.get_intent_state(arena), slot, value)


@kernel
def _set_intent_enabled(arena: U8, intent: int, enabled: int) -> int:
    if intents.set_intent_enabled(engine.get_intent_state(arena), intent, enabled):
        return StatusCode.OK
    return StatusCode.SETTING


@kernel
def _is_intent_enabled(arena: U8, intent: int) -> int:
    return int(intents.is_intent_enabled(engine.get_intent_state(arena), intent))


@kernel
def _get_intent_name(arena: U8, intent: int) -> U8:
    state = engine.get_intent_state(arena)
    if intent < 0 or intent >= state.intent_count:
        return _EMPTY_STRING
    return intents.get_intent_name(state, intent)


@kernel
def _get_slot_name(arena: U8, slot: int) -> U8:
    state = engine.get_intent_state(arena)
    if slot < 0 or slot >= state.slot_count:
        return _EMPTY_STRING
    return intents.get_slot_name(state, slot)


@kernel
def _get_value_name(arena: U8, value: int) -> U8:
    state = engine.get_intent_state(arena)
    if value < 0 or value >= intents.count_listed_values(state):
        return _EMPTY_STRING
    return intents.get_value_name(state, value)


@kernel
def _get_token_count(stream: StreamState) -> int:
    return stream.survivor_total


C_FUNCTIONS = {
    "dmhmm_validate": _validate_blob,
    "dmhmm_arena_size": _get_arena_size,
    "dmhmm_init": _init_decoder,
    "dmhmm_sample_rate": _get_sample_rate,
    "dmhmm_frame_samples": _get_frame_samples,
    "dmhmm_set": engine.set_setting,
    "dmhmm_feed": engine.feed_samples,
    "dmhmm_partial": _compute_partial_result,
    "dmhmm_finish": engine.finish_stream,
    "dmhmm_reset": engine.reset_stream,
    "dmhmm_get_result": _get_result,
    "dmhmm_get_text": _get_text,
    "dmhmm_get_slot": _get_slot,
    "dmhmm_get_word": _get_word,
    "dmhmm_word_text": _get_word_text,
    "dmhmm_word_slot": _get_word_slot,
    "dmhmm_get_wake_word": engine.get_wake_word,
    "dmhmm_wake_word_text": engine.get_wake_word_text,
    "dmhmm_get_listening_state": engine.get_listening_state,
    "dmhmm_get_intent": _get_intent,
    "dmhmm_get_value": _get_value,
    "dmhmm_set_intent_enabled": _set_intent_enabled,
    "dmhmm_is_intent_enabled": _is_intent_enabled,
    "dmhmm_intent_name": _get_intent_name,
    "dmhmm_slot_name": _get_slot_name,
    "dmhmm_value_name": _get_value_name,
    "dmhmm_get_token_count": _get_token_count,
}
C_ERRORS = {
    "DMHMM_ERROR_NOT_A_BLOB": StatusCode.NOT_A_BLOB,
    "DMHMM_ERROR_VERSION": StatusCode.VERSION,
    "DMHMM_ERROR_TRUNCATED": StatusCode.TRUNCATED,
    "DMHMM_ERROR_CHECKSUM": StatusCode.CHECKSUM,
    "DMHMM_ERROR_SECTIONS": StatusCode.SECTIONS,
    "DMHMM_ERROR_SETTING": StatusCode.SETTING,
    "DMHMM_ERROR_FRONT_END": StatusCode.FRONT_END,
    "DMHMM_ERROR_TABLES": StatusCode.TABLES,
    "DMHMM_ERROR_REDIRECT": StatusCode.REDIRECT,
    "DMHMM_ERROR_POOL_INDEX": StatusCode.POOL_INDEX,
    "DMHMM_ERROR_STATES": StatusCode.STATES,
    "DMHMM_ERROR_GARBAGE": StatusCode.GARBAGE,
    "DMHMM_ERROR_GRAPH": StatusCode.GRAPH,
    "DMHMM_ERROR_GRAPH_CYCLE": StatusCode.GRAPH_CYCLE,
    "DMHMM_ERROR_SYMBOLS": StatusCode.SYMBOLS,
    "DMHMM_ERROR_ARENA": StatusCode.ARENA,
    "DMHMM_ERROR_CONFIDENCE": StatusCode.CONFIDENCE,
    "DMHMM_ERROR_WAKE_WORDS": StatusCode.WAKE_WORDS,
    "DMHMM_ERROR_INTENTS": StatusCode.INTENTS,
}
#: The code and description of each error that has no `StatusCode`.
C_ONLY_ERRORS = {
    "DMHMM_ERROR_POINTER": (POINTER_ERROR, "a pointer is null or not aligned to 4"),
    "DMHMM_ERROR_SELF_TEST": (POINTER_ERROR + 1, "the self-test's outcome differs from the host's"),
}
C_SETTINGS = {
    "DMHMM_LANGUAGE_WEIGHT_Q4": Setting.LANGUAGE_WEIGHT_Q4,
    "DMHMM_WORD_PENALTY_Q4": Setting.WORD_PENALTY_Q4,
    "DMHMM_BEAM_Q4": Setting.BEAM_Q4,
    "DMHMM_MAX_ACTIVE": Setting.MAX_ACTIVE,
    "DMHMM_GARBAGE_PENALTY_Q4": Setting.GARBAGE_PENALTY_Q4,
    "DMHMM_MIN_CONFIDENCE": Setting.MIN_CONFIDENCE,
    "DMHMM_ENDPOINT_FRAMES": Setting.ENDPOINT_FRAMES,
    "DMHMM_GIVE_UP_FRAMES": Setting.GIVE_UP_FRAMES,
    "DMHMM_WAKE_THRESHOLD": Setting.WAKE_THRESHOLD,
    "DMHMM_WAKE_TIMEOUT_FRAMES": Setting.WAKE_TIMEOUT_FRAMES,
}
