"""Utterance state: frame-by-frame search, finalization and conversion of a path to a result."""

from dmhmm.decoder import intents
from dmhmm.decoder.compiler import (
    F32,
    I16,
    I32,
    U8,
    PointerSlot,
    Record,
    cast_pointer,
    kernel,
    load_pointer,
    size_of,
)
from dmhmm.decoder.intents import COMPLETE_SENTENCE, PARTIAL_SENTENCE, STABLE_WORDS, IntentState
from dmhmm.decoder.scoring.pooled import Scorer
from dmhmm.decoder.search import frame_history, path_statistics, traceback
from dmhmm.decoder.search.background import PhoneLoop, advance_phone_loop, reset_phone_loop
from dmhmm.decoder.search.classifier import (
    Classifier,
    compute_context_features,
    compute_logit,
    compute_path_features,
    convert_to_confidence,
    get_confidence_header,
    get_statistics_pool,
)
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE, WordSegment, compute_confidence
from dmhmm.decoder.search.frame_history import record_evidence
from dmhmm.decoder.search.path_statistics import PathStatistics
from dmhmm.decoder.search.state import (
    COMPLETING,
    ENTERED_STATE,
    FINAL_SLOT,
    FLUSHING,
    INFINITE_COST,
    NEW_PATH,
    AnyToken,
    SearchState,
    WordEnd,
)
from dmhmm.decoder.search.token_lists import set_token
from dmhmm.decoder.search.viterbi import process_frame, reset_search
from dmhmm.decoder.sections import get_section_size, get_setting, get_wake_entries
from dmhmm.formats.blob.graph import DECOY_OFFSET, FIRST_WORD_LABEL, STATE_MASK
from dmhmm.formats.blob.layout import Section, Setting

#: Frame indices wrap at 2**30: after 124 days at 100 frames per second.
CLOCK_MASK = (1 << 30) - 1
#: Maximum rewind of the search. Must be below the front end's BUFFERED_FRAMES.
MAX_LOOKBACK_FRAMES = 24
#: Maximum frames without an endpoint or a stable-word result. Bounds path margins by 2**30.
MAX_SEGMENT_FRAMES = 8192
#: Frames appended at the end of the audio, and their cost in non-silence states.
FLUSH_FRAMES = 4
FLUSH_COST_Q4 = 10 * 16
#: A final token whose words differ from the best token's is incomplete beyond this cost.
FINAL_BEAM_Q4 = 24 * 16
#: The same beam if the best path is longer: trailing noise often matches a short word.
INSERTION_FINAL_BEAM_Q4 = 48 * 16
_SMOOTHING_SHIFT = 5
#: The deficit of an appended frame in a speech state, which is not known to be wrong.
_FLUSH_DEFICIT_Q4 = 2 * 16
_MAX_COMPLETION_STATES = 1024
#: A frame is speech if the best speech state beats silence by this margin.
_SPEECH_MARGIN_Q4 = 2 * 16
#: The speech penalty is 0 this many dB below the peak, and is whole 8 dB above that.
_PENALTY_RANGE = 20
#: Further below, it becomes a bonus of up to half its size.
_MIN_PENALTY_WEIGHT_Q6 = -32
_STABLE_WORD_INTERVAL = 16
#: The index of a `WordSegment`'s label, in 32-bit words.
_LABEL_WORD = 2


class ResultSummary(Record):
    """The latest result. Its words are the first `word_count` entries of `StreamState.segments`."""

    ready: int
    word_count: int
    confidence: int
    rejected: int
    #: Path cost in Q4 nats, for comparing builds.
    cost: int
    #: Index of the detected wake word, or -1.
    wake_word: int


class StreamState(Record):
    """Per-stream state, at offset 0 of the arena."""

    result: ResultSummary
    #: Frames searched, and the sum of their survivor counts. Both wrap at CLOCK_MASK.
    searched_frames: int
    survivor_total: int
    in_utterance: int
    #: Index of the next frame to search, and the number of frames that await the search.
    frame_index: int
    pending_frames: int
    #: Input frames since the last active frame.
    inactive_frames: int
    #: Whether any frame was active since the signal onset, and the frames left until the onset.
    has_activity: int
    onset_timer: int
    #: Consecutive frames for which the best token has been in a silence state. In the always-on
    #: search, consecutive frames that are not speech.
    silence_frames: int
    has_classifier: int
    #: Consecutive speech frames, and the frames to come that must not count as speech.
    speech_frames: int
    masked_frames: int
    #: The peak level of recent speech, in eighths of a dB. It decays by one in each frame.
    peak_level_q3: int
    #: Frames left in which a command may start after the wake word.
    awake_frames: int
    #: Whether the always-on search has given a result since it started, and whether there has
    #: been speech since the last one, with the best confidence of its rejected candidates.
    has_result: int
    has_unreported_speech: int
    rejected_confidence: int
    #: Set by training, to receive each rejected candidate as a result.
    reports_candidates: int
    blob: PointerSlot
    search: PointerSlot
    scorer: PointerSlot
    phone_loop: PointerSlot
    segments: PointerSlot
    classifier: PointerSlot
    intents: PointerSlot


@kernel
def start_utterance(stream: StreamState, tokens: AnyToken) -> None:
    """Reset the search and the phone loop, to start an utterance at the next pending frame."""
    search = load_pointer(stream.search, SearchState)
    stream.in_utterance, stream.silence_frames, stream.speech_frames = 1, 0, 0
    stream.has_result = stream.has_unreported_speech = stream.rejected_confidence = 0
    stream.awake_frames = stream.masked_frames = stream.peak_level_q3 = 0
    reset_search(search, tokens)
    search.is_spotting = is_spotting_enabled(stream)
    reset_phone_loop(load_pointer(stream.blob, U8), load_pointer(stream.phone_loop, PhoneLoop))
    intents.start_sentence(load_pointer(stream.intents, IntentState))


@kernel(inline=False)
def is_spotting_enabled(stream: StreamState) -> bool:
    """Return whether to use the always-on search, which needs a classifier to reject with."""
    rejects = load_pointer(stream.search, SearchState).settings[Setting.MIN_CONFIDENCE] > 0
    has_wake_words = get_section_size(load_pointer(stream.blob, U8), Section.WAKE_WORDS) > 0
    return stream.has_classifier != 0 and (rejects or has_wake_words)


@kernel
def skip_frames(stream: StreamState, count: int) -> None:
    stream.frame_index = (stream.frame_index + count) & CLOCK_MASK
    stream.pending_frames -= count


@kernel(inline=False)
def advance_search(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> tuple[int, int]:
    """Search the oldest pending frame. Return the best token's and the phone loop's added cost."""
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    scorer, loop = load_pointer(stream.scorer, Scorer), load_pointer(stream.phone_loop, PhoneLoop)
    best, background = process_frame(search, tokens, scorer, scores), 0
    search.frame += 1
    search.cost_offset = max(min(search.cost_offset + best, 1 << 30), -(1 << 30))
    if get_setting(blob, Setting.GARBAGE_PHONES):
        penalty = search.settings[Setting.GARBAGE_PENALTY_Q4]
        speech_penalty = _update_speech_penalty(stream) if stream.has_classifier else 0
        background = advance_phone_loop(blob, loop, penalty, speech_penalty, scorer, scores)
    if stream.has_classifier:
        _record_frame(stream, loop)
        _update_paths(stream, tokens, scores, min(loop.silence_score, loop.speech_score))
    skip_frames(stream, 1)
    stream.searched_frames = (stream.searched_frames + 1) & CLOCK_MASK
    stream.survivor_total = (stream.survivor_total + search.survivor_count) & CLOCK_MASK
    return best, background


@kernel(inline=False)
def _update_speech_penalty(stream: StreamState) -> int:
    """Track the peak level of speech, and return the frame's penalty, which falls below the peak.

    A path thus gains no lead from a quieter talker, and does not extend a command with that speech.
    """
    history = load_pointer(stream.classifier, Classifier).history
    level_q3 = frame_history.find_syllable_level(history, stream.frame_index) << 3
    stream.peak_level_q3 = max(stream.peak_level_q3 - 1, level_q3 if stream.speech_frames else 0)
    weight_q6 = level_q3 - stream.peak_level_q3 + (_PENALTY_RANGE << 3)
    weight_q6 = max(min(weight_q6, 64), _MIN_PENALTY_WEIGHT_Q6)
    return get_confidence_header(load_pointer(stream.blob, U8)).speech_penalty_q4 * weight_q6 >> 6


@kernel(inline=False)
def _record_frame(stream: StreamState, loop: PhoneLoop) -> None:
    classifier = load_pointer(stream.classifier, Classifier)
    scale_q8, best = classifier.scale.scale_q8, min(loop.silence_score, loop.speech_score)
    margin = (loop.silence_score - loop.speech_score) * scale_q8 >> 8
    excess = max(loop.entry_score_sum - best * loop.entry_count, 0) // max(loop.entry_count, 1)
    # A model that was not trained on digital silence may score it as speech indefinitely.
    level = frame_history.get_level(classifier.history, stream.frame_index)
    has_signal = level != frame_history.DIGITAL_SILENCE_LEVEL
    is_speech = margin >= _SPEECH_MARGIN_Q4 and stream.masked_frames == 0 and has_signal
    stream.masked_frames = max(stream.masked_frames - 1, 0)
    stream.speech_frames = min(stream.speech_frames + 1, 1 << 16) if is_speech else 0
    contrast = excess * scale_q8 >> 8
    record_evidence(classifier.history, stream.frame_index, margin, contrast, is_speech)


@kernel(inline=False)
def _update_paths(stream: StreamState, tokens: AnyToken, scores: I16 | F32, reference: int) -> None:
    """Update the statistics of the survivors, and save those of a new final token."""
    search, final = load_pointer(stream.search, SearchState), tokens + FINAL_SLOT
    classifier = load_pointer(stream.classifier, Classifier)
    pool = get_statistics_pool(classifier)
    if final.node and final.statistics & ENTERED_STATE:
        if final.statistics == NEW_PATH:
            path_statistics.clear_statistics(pool + search.survivor_limit)
        else:
            source = pool + (final.statistics >> 1)
            path_statistics.copy_statistics(source, pool + search.survivor_limit)
        final.statistics = search.survivor_limit << 1
    classifier.scale.reference_cost = reference
    path_statistics.assign_statistics(search, tokens, pool)
    path_statistics.update_statistics(search, tokens, pool, scores, classifier.scale)


@kernel(inline=False)
def search_frame(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Advance the utterance search by the oldest pending frame."""
    search = load_pointer(stream.search, SearchState)
    best, background = advance_search(stream, tokens, scores)
    if get_setting(load_pointer(stream.blob, U8), Setting.GARBAGE_PHONES):
        search.path_margin += background - best
        search.smoothed_margin += (search.path_margin - search.smoothed_margin) >> _SMOOTHING_SHIFT
    if search.survivor_count == 0:
        stream.in_utterance = 0
        return
    is_silence = is_silence_node(stream, tokens[search.best_slot].node)
    stream.silence_frames = stream.silence_frames + 1 if is_silence else 0
    if search.frame >= MAX_SEGMENT_FRAMES:
        finalize_utterance(stream, tokens, scores)


@kernel(inline=False)
def start_flush(stream: StreamState, scores: I16 | F32, silence_cost: int, mode: int) -> None:
    """Enter the `flushing` `mode`, and overwrite `scores` with those of an appended frame."""
    blob = load_pointer(stream.blob, U8)
    silence_states = get_setting(blob, Setting.SILENCE_STATES)
    for state in range(get_setting(blob, Setting.STATES)):
        scores[state] = silence_cost if state < silence_states else FLUSH_COST_Q4
    load_pointer(stream.search, SearchState).flushing = mode


@kernel(inline=False)
def flush_frame(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> int:
    """Search one appended frame, and return the best token's added cost."""
    search = load_pointer(stream.search, SearchState)
    best = process_frame(search, tokens, load_pointer(stream.scorer, Scorer), scores)
    search.cost_offset += best
    search.path_margin -= best
    if stream.has_classifier:
        _update_paths(stream, tokens, scores, FLUSH_COST_Q4 - _FLUSH_DEFICIT_Q4)
    return best


@kernel(inline=False)
def flush_utterance(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Finalize the current utterance at the end of the audio. Overwrites `scores`."""
    search = load_pointer(stream.search, SearchState)
    if search.survivor_count == 0:
        return
    if traceback.contains_speech(search, tokens[search.best_slot].trace):
        start_flush(stream, scores, 0, FLUSHING)
        tokens[FINAL_SLOT].node, tokens[FINAL_SLOT].cost = 0, INFINITE_COST
        for _ in range(FLUSH_FRAMES + 1):  # each call finds the previous frame's final token
            flush_frame(stream, tokens, scores)
    finalize_utterance(stream, tokens, scores)


@kernel
def write_partial_result(stream: StreamState, tokens: AnyToken) -> None:
    """Write the best token's words as the result, without ending the utterance."""
    search = load_pointer(stream.search, SearchState)
    if search.survivor_count:
        best = tokens + search.best_slot
        write_result(stream, best.trace, best, PARTIAL_SENTENCE)


@kernel(inline=False)
def emit_stable_words(stream: StreamState, tokens: AnyToken) -> None:
    """Write the older words of the best path as a result, if its history is long."""
    search = load_pointer(stream.search, SearchState)
    if search.frame % _STABLE_WORD_INTERVAL or search.survivor_count == 0:
        return
    root = traceback.find_stable_record(search, tokens[search.best_slot].trace)
    if root:
        write_result(stream, root, tokens + search.best_slot, STABLE_WORDS)
        traceback.commit_stable_words(search, tokens, root)


@kernel(inline=False)
def clear_result(stream: StreamState) -> None:
    result = stream.result
    result.ready = result.word_count = result.confidence = result.rejected = result.cost = 0
    result.wake_word = -1
    intents.clear_intent(load_pointer(stream.intents, IntentState))


@kernel(inline=True)
def is_silence_node(stream: StreamState, node: int) -> bool:
    state = load_pointer(load_pointer(stream.search, SearchState).graph, I32)[node] & STATE_MASK
    return state < get_setting(load_pointer(stream.blob, U8), Setting.SILENCE_STATES)


@kernel(inline=False)
def finalize_utterance(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """End the utterance with the best final token's path, or else the best token's.

    Overwrites `scores` if rejection is off and the sentence must be completed.
    """
    search, result = load_pointer(stream.search, SearchState), stream.result
    stream.in_utterance = 0
    final = tokens + FINAL_SLOT
    best = tokens + search.best_slot if search.survivor_count else final
    rejects = search.settings[Setting.MIN_CONFIDENCE] > 0
    if not traceback.contains_speech(search, best.trace):
        result.ready, result.rejected = rejects and stream.has_activity != 0, rejects
        result.cost = search.cost_offset
        return
    best_length = traceback.count_segments(search, best.trace)
    final_length = traceback.count_segments(search, final.trace)
    final_beam = INSERTION_FINAL_BEAM_Q4 if best_length > final_length else FINAL_BEAM_Q4
    has_same_words = final.node != 0 and traceback.have_same_words(search, final.trace, best.trace)
    is_complete = has_same_words or (final.node != 0 and final.cost <= final_beam)
    closed = get_setting(load_pointer(stream.blob, U8), Setting.CLOSED) != 0
    if closed and not rejects and search.survivor_count and (final.node == 0 or final_length == 0):
        _complete_sentence(stream, tokens, scores)
        best, is_complete = tokens + search.best_slot if search.survivor_count else final, False
    selected = final if is_complete or (closed and final.node != 0) else best
    extent = COMPLETE_SENTENCE if final.node else PARTIAL_SENTENCE
    write_result(stream, selected.trace, selected, extent)
    if closed and not is_complete:
        result.confidence, result.rejected = 0, rejects or result.rejected != 0


@kernel(inline=False)
def _complete_sentence(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Find the final token of the cheapest completion, at FLUSH_COST_Q4 for each added state."""
    search, final = load_pointer(stream.search, SearchState), tokens + FINAL_SLOT
    start_flush(stream, scores, 2 * FLUSH_COST_Q4, COMPLETING)
    set_token(final, 0, INFINITE_COST, 0, 0)
    for _ in range(_MAX_COMPLETION_STATES):
        if search.survivor_count == 0 or final.cost <= 0:
            break
        flush_frame(stream, tokens, scores)


@kernel(inline=False)
def write_result(stream: StreamState, trace: int, token: AnyToken, extent: int) -> None:
    """Write the words, cost, confidence and intent of `trace`, including its unfinished word.

    `trace` is that of `token`, or a prefix of it if `extent` is STABLE_WORDS.
    """
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    segments, result = load_pointer(stream.segments, WordSegment), stream.result
    intent_state = load_pointer(stream.intents, IntentState)
    cost = 0 if extent == STABLE_WORDS else int(token.cost)
    count = traceback.trace_segments(search, trace, cost, segments)
    origin, word_count, confidence = stream.frame_index - search.frame, 0, MAX_CONFIDENCE
    if get_setting(blob, Setting.GARBAGE_PHONES) and not stream.has_classifier:
        confidence = compute_confidence(segments, count)
    oldest = stream.frame_index - frame_history.MAX_AGE
    if search.is_spotting:
        start = search.frame - _get_statistics(stream, token).duration
        if start >= 0:  # the path does not continue stable words
            segments.start = min(start, segments.end)
            intents.start_sentence(intent_state)
    if load_pointer(search.records, WordEnd).label and segments.start == 0:
        oldest = max(oldest, origin)  # the speech before is the sentence's own stable words
    has_decoy = False
    for index in range(count):
        segment, word = segments + index, segments + word_count
        if segment.label >= FIRST_WORD_LABEL + get_setting(blob, Setting.SYMBOLS):
            segment.label, has_decoy = segment.label - DECOY_OFFSET, True
        if segment.label >= FIRST_WORD_LABEL:
            word.label, word.start, word.end = (
                segment.label,
                origin + segment.start,
                origin + segment.end,
            )
            word_count += 1
    if stream.has_classifier and word_count:
        state = load_pointer(stream.classifier, Classifier)
        now = segments[word_count - 1].end if extent == STABLE_WORDS else stream.frame_index
        compute_path_features(state, _get_statistics(stream, token))
        compute_context_features(state, segments, word_count, oldest, now)
        confidence = _classify_features(blob, state.features, result.wake_word)
    status = _finish_words(segments, word_count, intent_state, extent, result.wake_word < 0)
    result.ready, result.word_count, result.cost = 1, word_count, search.cost_offset + cost
    is_command = word_count != 0 and status != intents.NO_MATCH and not has_decoy
    result.confidence = confidence if is_command else 0
    is_low = result.wake_word < 0 and result.confidence < search.settings[Setting.MIN_CONFIDENCE]
    result.rejected = is_low or status == intents.INTENT_DISABLED


@kernel(inline=True)
def _get_statistics(stream: StreamState, token: AnyToken) -> PathStatistics:
    pool = get_statistics_pool(load_pointer(stream.classifier, Classifier))
    return pool + (token.statistics >> 1)


@kernel(inline=False)
def _classify_features(blob: U8, features: I16, wake_word: int) -> int:
    """Return the trained confidence of a command, or of `wake_word` if that is not -1."""
    logit = compute_logit(blob, features, wake_word >= 0)
    if wake_word >= 0:
        logit += get_wake_entries(blob)[wake_word].offset_q8
    return convert_to_confidence(logit)


@kernel(inline=False)
def _finish_words(
    words: WordSegment, count: int, state: IntentState, extent: int, is_command: bool
) -> int:
    """Wrap the words' times, and resolve a command's intent. Return `resolve_intent`'s status."""
    for index in range(count):
        words[index].start &= CLOCK_MASK
        words[index].end &= CLOCK_MASK
        words[index].margin = 0  # the label and the margin form the int32 that is rewritten
    labels, stride = cast_pointer(words, I32) + _LABEL_WORD, size_of(WordSegment) >> 2
    return intents.resolve_intent(state, labels, stride, count if is_command else 0, extent)
