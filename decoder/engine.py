"""Decoder entry points, shared by `Recognizer` and the firmware's C interface.

All state is in one 4-byte-aligned arena, which `init_arena` binds to a blob. A result is valid
until the next call that feeds samples, computes a partial result, finishes or resets the stream.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from dmhmm.decoder.compiler import (
    I16,
    I32,
    U8,
    PointerSlot,
    Record,
    allocate_stack,
    cast_pointer,
    get_vector_bytes,
    kernel,
    link_together,
    load_pointer,
    size_of,
    store_pointer,
)
from dmhmm.decoder.frontend import stream as frontend
from dmhmm.decoder.frontend.section import FrontEndHeader
from dmhmm.decoder.intents import IntentState, get_intent_state_size, init_intent_state
from dmhmm.decoder.scoring.dense import score_all_states
from dmhmm.decoder.scoring.pooled import Scorer, begin_frame, get_scorer_size, init_scorer
from dmhmm.decoder.search import endpointing, frame_history, spotting, utterance
from dmhmm.decoder.search.background import get_phone_loop_size
from dmhmm.decoder.search.classifier import Classifier, get_classifier_size, get_confidence_header
from dmhmm.decoder.search.confidence import WordSegment
from dmhmm.decoder.search.state import SearchState, Token, get_search_size, init_search
from dmhmm.decoder.search.utterance import StreamState
from dmhmm.decoder.sections import (
    WakeHeader,
    get_section,
    get_section_size,
    get_setting,
    get_wake_entries,
)
from dmhmm.decoder.validate import is_within_limits, validate
from dmhmm.formats.blob.front_end import MAX_SUBVECTORS
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.blob.layout import SETTING_COUNT, Section, Setting
from dmhmm.formats.blob.status import StatusCode

#: Frames searched per input frame while the search lags behind the front end.
_MAX_FRAMES_PER_INPUT = 2
_MAX_INACTIVE_FRAMES = 1 << 16
_EMPTY_TEXT: Any = np.zeros(1, np.uint8)


class ListeningState(IntEnum):
    """What the search is doing."""

    #: The input is below the noise gate, and nothing is searched.
    IDLE = 0
    #: Only the wake words are searched.
    WAITING = 1
    DECODING = 2


class Engine(Record):
    """Arena header."""

    stream: StreamState
    #: Byte offset of the result's `WordSegment` array in the arena.
    words_offset: int
    #: Those of the `IntentState` and of the `Classifier`.
    intents_offset: int
    classifier_offset: int
    has_dense_tables: int
    tables: PointerSlot
    workspace: PointerSlot
    front_end: PointerSlot


class _ArenaLayout(NamedTuple):
    """Byte offset of each region of the arena."""

    front_end: int
    scorer: int
    phone_loop: int
    classifier: int
    intents: int
    search: int
    end: int


@kernel
def _compute_arena_layout(blob: U8) -> _ArenaLayout:
    scorer = size_of(Engine) + frontend.get_state_size(get_section(blob, Section.FRONT_END))
    phone_loop = scorer + get_scorer_size(blob)
    classifier = phone_loop + get_phone_loop_size(blob)
    intents = classifier + get_classifier_size(blob)
    table_size = get_section_size(blob, Section.INTENTS)
    search = intents + get_intent_state_size(_get_intent_table(blob), table_size)
    end = search + get_search_size(blob)
    return _ArenaLayout(size_of(Engine), scorer, phone_loop, classifier, intents, search, end)


@kernel
def _get_intent_table(blob: U8) -> U8:
    return get_section(blob, Section.INTENTS) if get_section_size(blob, Section.INTENTS) else blob


@kernel(inline=False)
def get_arena_size(blob: U8) -> int:
    """Return the arena size in bytes for a validated `blob`."""
    return _compute_arena_layout(blob).end


@kernel
def init_arena(arena: U8, arena_bytes: int, blob: U8, blob_bytes: int) -> int:
    """Validate `blob`, which must outlive `arena`, and initialize `arena`. Return a status code."""
    status = validate(blob, blob_bytes)
    if status:
        return status
    layout = _compute_arena_layout(blob)
    if arena_bytes < layout.end:
        return StatusCode.ARENA
    engine = cast_pointer(arena, Engine)
    scorer, search = arena[layout.scorer : layout.phone_loop], arena[layout.search : layout.end]
    stream = engine.stream
    engine.has_dense_tables, stream.searched_frames, stream.survivor_total = 0, 0, 0
    engine.words_offset = layout.search + size_of(SearchState) + size_of(Token)
    store_pointer(engine.front_end, arena[layout.front_end : layout.scorer])
    store_pointer(stream.blob, blob)
    store_pointer(stream.scorer, scorer)
    store_pointer(stream.phone_loop, arena[layout.phone_loop : layout.classifier])
    store_pointer(stream.classifier, arena[layout.classifier : layout.intents])
    store_pointer(stream.intents, arena[layout.intents : layout.search])
    engine.intents_offset, engine.classifier_offset = layout.intents, layout.classifier
    store_pointer(stream.search, search)
    init_scorer(cast_pointer(scorer, Scorer), blob)
    init_search(cast_pointer(search, SearchState), search, blob)
    first_survivor = cast_pointer(search, SearchState).first_survivor
    store_pointer(stream.segments, _get_tokens(stream)[1:first_survivor])
    table_size = get_section_size(blob, Section.INTENTS)
    init_intent_state(get_intent_state(arena), _get_intent_table(blob), table_size)
    stream.has_classifier, stream.reports_candidates = layout.intents > layout.classifier, 0
    if stream.has_classifier:
        scale = load_pointer(stream.classifier, Classifier).scale
        scale.scale_q8 = get_confidence_header(blob).deficit_scale_q8
        scale.states_per_phone = get_setting(blob, Setting.GARBAGE_POSITIONS)
        scale.silence_states = get_setting(blob, Setting.SILENCE_STATES)
    reset_stream(arena)
    return StatusCode.OK


@kernel
def get_intent_state(arena: U8) -> IntentState:
    """Return the result's intent and slot values, and the set of enabled intents."""
    return load_pointer(cast_pointer(arena, StreamState).intents, IntentState)


@kernel
def set_dense_tables(arena: U8, tables: U8, workspace: I16) -> None:
    """Score with the `tables` and `workspace` of a `DenseScorer` (host only, identical results)."""
    engine = cast_pointer(arena, Engine)
    engine.has_dense_tables = 1
    store_pointer(engine.tables, tables)
    store_pointer(engine.workspace, workspace)


@kernel
def set_setting(arena: U8, index: int, value: int) -> int:
    """Set an adjustable `Setting` and return a status code. MAX_ACTIVE cannot exceed the blob's."""
    stream = cast_pointer(arena, StreamState)
    is_adjustable = 0 <= index < Setting.CLOSED or Setting.SYMBOLS < index < SETTING_COUNT
    if not (is_adjustable and is_within_limits(index, value)):
        return StatusCode.SETTING
    if index == Setting.MAX_ACTIVE and value > get_setting(load_pointer(stream.blob, U8), index):
        return StatusCode.ARENA
    load_pointer(stream.search, SearchState).settings[index] = value
    return StatusCode.OK


@kernel
def reset_stream(arena: U8) -> None:
    """Start a new stream at frame 0, keeping the adjusted settings."""
    utterance.clear_result(cast_pointer(arena, StreamState))
    _start_stream(cast_pointer(arena, Engine))


@kernel
def feed_samples(arena: U8, samples: I16, count: int) -> int:
    """Consume up to `count` samples, stopping when a result is ready. Return the count consumed."""
    engine = cast_pointer(arena, Engine)
    stream = engine.stream
    memory, front_end = load_pointer(engine.front_end, U8), _get_front_end_section(engine)
    utterance.clear_result(stream)
    consumed = 0
    while consumed < count and not stream.result.ready:
        pushed = frontend.push_samples(front_end, memory, samples + consumed, count - consumed)
        if stream.has_classifier:
            history = load_pointer(stream.classifier, Classifier).history
            hop = cast_pointer(front_end, FrontEndHeader).hop
            frame_history.measure_levels(history, samples + consumed, pushed, hop)
        consumed += pushed
        if _enqueue_frame(engine, False):
            for _ in range(_MAX_FRAMES_PER_INPUT):
                if _search_next_frame(engine):
                    in_pause = stream.silence_frames > 0
                    is_resuming = in_pause and frontend.is_within_hangover(front_end, memory)
                    endpointing.check_endpoint(
                        stream, _get_tokens(stream), _get_scores(stream), is_resuming
                    )
    return consumed


@kernel
def finish_stream(arena: U8) -> None:
    """Finalize the current utterance, if any, and start a new stream."""
    engine = cast_pointer(arena, Engine)
    stream = engine.stream
    utterance.clear_result(stream)
    while _search_next_frame(engine) or (not stream.result.ready and _enqueue_frame(engine, True)):
        pass
    endpointing.finish_search(stream, _get_tokens(stream), _get_scores(stream))
    _start_stream(engine)


@kernel
def compute_partial_result(arena: U8) -> None:
    """Write the best hypothesis of the current utterance, if any, as the result."""
    stream = cast_pointer(arena, StreamState)
    utterance.clear_result(stream)
    if stream.in_utterance and load_pointer(stream.search, SearchState).is_spotting:
        spotting.write_partial_result(stream, _get_tokens(stream))
    elif stream.in_utterance:
        utterance.write_partial_result(stream, _get_tokens(stream))


@kernel
def read_word(arena: U8, index: int, output: I32) -> bool:
    """Write word `index` to `output` as (label, start, end). Return False if out of range."""
    if index < 0 or index >= cast_pointer(arena, StreamState).result.word_count:
        return False
    word = load_pointer(cast_pointer(arena, StreamState).segments, WordSegment) + index
    output[0], output[1], output[2] = word.label, word.start, word.end
    return True


@kernel
def get_symbol_text(arena: U8, label: int) -> U8:
    """Return the NUL-terminated word and slot names of `label`, followed by one more NUL."""
    blob = load_pointer(cast_pointer(arena, StreamState).blob, U8)
    start = cast_pointer(get_section(blob, Section.SYMBOL_INDEX), I32)[label - FIRST_WORD_LABEL]
    return get_section(blob, Section.SYMBOLS) + start


@kernel
def get_wake_word(arena: U8) -> int:
    """Return the index of the result's wake word, or -1 if the result is not a wake word."""
    return cast_pointer(arena, StreamState).result.wake_word


@kernel
def get_wake_word_count(arena: U8) -> int:
    blob = load_pointer(cast_pointer(arena, StreamState).blob, U8)
    if not get_section_size(blob, Section.WAKE_WORDS):
        return 0
    return cast_pointer(get_section(blob, Section.WAKE_WORDS), WakeHeader).count


@kernel
def get_wake_word_text(arena: U8, index: int) -> U8:
    """Return the NUL-terminated text of wake word `index`, which is empty if out of range."""
    if index < 0 or index >= get_wake_word_count(arena):
        return _EMPTY_TEXT
    blob = load_pointer(cast_pointer(arena, StreamState).blob, U8)
    return get_section(blob, Section.WAKE_WORDS) + get_wake_entries(blob)[index].text_offset


@kernel
def get_listening_state(arena: U8) -> int:
    """Return the `ListeningState`."""
    stream = cast_pointer(arena, StreamState)
    if not stream.in_utterance:
        return ListeningState.IDLE
    is_waiting = stream.has_classifier and spotting.is_waiting(stream, _get_tokens(stream))
    return ListeningState.WAITING if is_waiting else ListeningState.DECODING


@kernel
def _get_front_end_section(engine: Engine) -> U8:
    return get_section(load_pointer(engine.stream.blob, U8), Section.FRONT_END)


@kernel
def _get_tokens(stream: StreamState) -> Token:
    return load_pointer(load_pointer(stream.search, SearchState).tokens, Token)


@kernel
def _get_scores(stream: StreamState) -> I16:
    return load_pointer(load_pointer(stream.scorer, Scorer).scores, I16)


@kernel(inline=False)
def _start_stream(engine: Engine) -> None:
    stream = engine.stream
    stream.in_utterance = stream.frame_index = stream.pending_frames = stream.has_activity = 0
    stream.inactive_frames, stream.onset_timer = _MAX_INACTIVE_FRAMES, 1
    if stream.has_classifier:
        header = cast_pointer(_get_front_end_section(engine), FrontEndHeader)
        history = load_pointer(stream.classifier, Classifier).history
        # Each level covers the `hop` samples at the centre of its frame's window.
        frame_history.reset_history(history, (header.window.length + 1 + header.hop) >> 1)
    frontend.reset_front_end(_get_front_end_section(engine), load_pointer(engine.front_end, U8))


@kernel(inline=False)
def _enqueue_frame(engine: Engine, flushing: bool) -> bool:
    """Advance the front end and return whether it added a pending frame."""
    stream = engine.stream
    memory, front_end = load_pointer(engine.front_end, U8), _get_front_end_section(engine)
    is_idle = not stream.in_utterance and utterance.is_spotting_enabled(stream)
    activity = frontend.advance_frame(front_end, memory, flushing, is_idle)
    if activity == frontend.NO_FRAME:
        return False
    stream.pending_frames += 1
    is_onset = _detect_signal_onset(stream, front_end, memory)
    is_active = activity == frontend.ACTIVE_FRAME
    stream.has_activity = is_active or (stream.has_activity != 0 and not is_onset)
    inactive_frames = min(stream.inactive_frames + 1, _MAX_INACTIVE_FRAMES)
    stream.inactive_frames = 0 if is_active or is_onset else inactive_frames
    if not stream.in_utterance and stream.pending_frames > utterance.MAX_LOOKBACK_FRAMES:
        utterance.skip_frames(stream, stream.pending_frames - utterance.MAX_LOOKBACK_FRAMES)
    return True


@kernel
def _detect_signal_onset(stream: StreamState, front_end: U8, memory: U8) -> bool:
    """Return whether the signal starts at this frame: at stream start or after digital silence.

    The noise floor is then unknown, so the signal may be low-level speech. Digital silence, and
    frames that overlap it, must not set the noise floor, or all later frames would be active. They
    are not searched either, because a model not trained on digital silence may match a word to it.
    """
    # Frames are emitted `context` frames after analysis, and two may overlap the silence.
    lag = max(cast_pointer(front_end, FrontEndHeader).context, 2)
    if not stream.in_utterance and not frontend.has_signal(memory):
        stream.onset_timer = lag + 2
    if stream.onset_timer == 0:
        return False
    stream.onset_timer -= 1
    if stream.onset_timer:
        if stream.onset_timer == lag - 1:  # the newest frame is the first without silence
            frontend.reset_splice_context(front_end, memory)
        frontend.reset_noise_floor(front_end, memory)
        utterance.skip_frames(stream, stream.pending_frames)
    return stream.onset_timer == 0


@kernel(inline=False)
def _search_next_frame(engine: Engine) -> bool:
    """Search the oldest pending frame. Return False if none is due or a result is ready."""
    stream = engine.stream
    if stream.result.ready or stream.pending_frames == 0:
        return False
    if not stream.in_utterance:
        if stream.inactive_frames >= stream.pending_frames:
            return False
        utterance.start_utterance(stream, _get_tokens(stream))
    scorer, leaves = load_pointer(stream.scorer, Scorer), allocate_stack(U8, MAX_SUBVECTORS)
    memory, front_end = load_pointer(engine.front_end, U8), _get_front_end_section(engine)
    frontend.compute_frame_leaves(front_end, memory, stream.pending_frames - 1, leaves)
    scores = load_pointer(scorer.scores, I16)
    if get_vector_bytes() and engine.has_dense_tables:
        tables, workspace = load_pointer(engine.tables, U8), load_pointer(engine.workspace, I16)
        score_all_states(tables, leaves, workspace, scores)
    else:
        begin_frame(scorer, leaves)
    endpointing.search_frame(stream, _get_tokens(stream), scores)
    return True


link_together(validate, get_arena_size, init_arena, set_dense_tables, set_setting, is_hot=False)
link_together(feed_samples, finish_stream, compute_partial_result, reset_stream)
