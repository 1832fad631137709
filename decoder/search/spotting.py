"""The always-on search: a sentence may start and end at any frame, against the background model.

A path's lead is the background model's cost minus its own. New paths start at lead 0 in every
frame. The final token holds the candidate: the completed sentence with the highest lead, which is
accepted or rejected once no better path continues it. See docs/decoder.md.
"""

from dmhmm.decoder import intents
from dmhmm.decoder.compiler import F32, I16, U8, cast_pointer, kernel, load_pointer
from dmhmm.decoder.search import frame_history, traceback, utterance
from dmhmm.decoder.search.classifier import (
    FRAMES_BEFORE,
    Classifier,
    get_confidence_header,
    get_statistics_pool,
)
from dmhmm.decoder.search.path_statistics import IN_PAUSE, MAX_DURATION, PathStatistics
from dmhmm.decoder.search.state import (
    FINAL_SLOT,
    FLUSHING,
    INFINITE_COST,
    NO_ENTRY,
    RECORD_MASK,
    AnyToken,
    SearchState,
    WordEnd,
)
from dmhmm.decoder.search.token_lists import copy_token, set_token
from dmhmm.decoder.search.utterance import StreamState
from dmhmm.decoder.search.viterbi import reset_search
from dmhmm.decoder.sections import WakeHeader, get_section, get_section_size, get_wake_entries
from dmhmm.formats.blob.layout import Section, Setting

#: Endpoint extension for a sentence with a continuation, and the same if speech may be resuming.
_MIN_EXTENSION_FRAMES, _MAX_EXTENSION_FRAMES = 4, 24
#: In dB below the candidate's peak: speech that is the same speaker's, and a sound that may be
#: the onset of such speech, if it is also _ONSET_RISE above the level _ONSET_FRAMES earlier.
_SPEAKER_RANGE, _ONSET_RANGE = 13, 36
_ONSET_RISE, _ONSET_FRAMES = 8, 6
#: A shorter path may be in the consonants before its own first vowel.
_MIN_BACKGROUND_FRAMES = 24
#: The same speaker's speech after a candidate costs it this many speech penalties for each frame.
_RUN_ON_PENALTIES = 2
#: It also delays the decision by this many frames, in which the next stressed word comes.
_RUN_ON_FRAMES = 18
#: A path must cost this much less than the candidate to postpone the decision.
_POSTPONEMENT_MARGIN_Q4 = 3 * 16
#: After a pause, a new sentence starts at most this far behind the best unfinished one.
_RESTART_COST_Q4 = 12 * 16
#: The same at a louder onset. It is positive, so that a sentence still beats its own suffix.
_ONSET_COST_Q4 = 2 * 16
#: The limit on the magnitude of the background model's and the candidate's relative costs.
_MAX_RELATIVE_COST = 1 << 20
_MIN_ENTRY_COST = -(1 << 13)
#: A path that stays in one phone for longer is matching a steady noise.
_MAX_PHONE_FRAMES = 100
#: Frames after a wake word's end that may still hold its last phone.
_WAKE_TAIL_FRAMES = 8
#: Consecutive speech frames that a rejected result reports.
_MIN_SPEECH_FRAMES = 3


@kernel(inline=False)
def search_frame(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Advance the always-on search by the oldest pending frame."""
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    is_open = _is_gate_open(stream)
    search.command_entry = 0 if is_open else NO_ENTRY
    search.wake_entry = _get_wake_header(blob).entry_node if _has_wake_words(blob) else NO_ENTRY
    best, background = utterance.advance_search(stream, tokens, scores)
    _advance_background(stream, tokens, background, best)
    candidate = _get_candidate_statistics(stream)
    if tokens[FINAL_SLOT].node:
        candidate.duration = min(candidate.duration + 1, MAX_DURATION)
        now = stream.frame_index
        if stream.speech_frames and _is_running_on(stream, tokens, now - 1, now, 1):
            tokens[FINAL_SLOT].cost += (
                _RUN_ON_PENALTIES * get_confidence_header(blob).speech_penalty_q4
            )
    _prune_paths(stream, tokens, MAX_DURATION, False)
    stream.awake_frames = max(stream.awake_frames - 1, 0)
    if stream.speech_frames >= _MIN_SPEECH_FRAMES and is_open:
        stream.has_unreported_speech = 1
    stream.silence_frames = 0 if stream.speech_frames else min(stream.silence_frames + 1, 1 << 16)
    if search.frame >= utterance.MAX_SEGMENT_FRAMES:
        traceback.shift_frames(search, utterance.MAX_SEGMENT_FRAMES >> 1)


@kernel(inline=False)
def check_candidate(stream: StreamState, tokens: AnyToken) -> None:
    """Decide the candidate if it is due, report unmatched speech, or stop in a long silence."""
    search = load_pointer(stream.search, SearchState)
    if tokens[FINAL_SLOT].node and _is_candidate_due(stream, tokens):
        _decide_candidate(stream, tokens)
        return
    if _has_leading_command(stream, tokens):
        utterance.emit_stable_words(stream, tokens)
        return
    is_pause = stream.silence_frames >= search.settings[Setting.ENDPOINT_FRAMES]
    if tokens[FINAL_SLOT].node or stream.awake_frames or not is_pause:
        return
    is_idle = stream.inactive_frames >= stream.pending_frames + utterance.MAX_LOOKBACK_FRAMES
    if is_idle or not utterance.is_spotting_enabled(stream):
        _end_utterance(stream)
    elif stream.has_unreported_speech:
        _write_rejection(stream)


@kernel(inline=False)
def flush_spotting(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Decide the candidate at the end of the audio. Overwrites `scores`."""
    search = load_pointer(stream.search, SearchState)
    search.command_entry = search.wake_entry = NO_ENTRY
    utterance.start_flush(stream, scores, 0, FLUSHING)
    for _ in range(utterance.FLUSH_FRAMES + 1):
        _advance_background(stream, tokens, 0, utterance.flush_frame(stream, tokens, scores))
    if tokens[FINAL_SLOT].node:
        _decide_candidate(stream, tokens)
    if not stream.result.ready:
        _end_utterance(stream)
    stream.in_utterance = 0


@kernel
def write_partial_result(stream: StreamState, tokens: AnyToken) -> None:
    """Write the words of the best path, if it is a command that leads the background model."""
    if _has_leading_command(stream, tokens):
        utterance.write_partial_result(stream, tokens)


@kernel
def is_waiting(stream: StreamState, tokens: AnyToken) -> bool:
    """Return whether only a wake word can be accepted."""
    return not _is_gate_open(stream) and not _has_leading_command(stream, tokens)


@kernel(inline=True)
def _has_wake_words(blob: U8) -> bool:
    return get_section_size(blob, Section.WAKE_WORDS) != 0


@kernel(inline=True)
def _get_wake_header(blob: U8) -> WakeHeader:
    return cast_pointer(get_section(blob, Section.WAKE_WORDS), WakeHeader)


@kernel
def _get_candidate_statistics(stream: StreamState) -> PathStatistics:
    pool = get_statistics_pool(load_pointer(stream.classifier, Classifier))
    return pool + load_pointer(stream.search, SearchState).survivor_limit


@kernel(inline=False)
def _is_gate_open(stream: StreamState) -> bool:
    """Return whether a command may start. With a timeout of 0, it needs no wake word."""
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    if not _has_wake_words(blob):
        return True
    is_ungated = search.settings[Setting.WAKE_TIMEOUT_FRAMES] == 0
    return _get_wake_header(blob).entry_node != 0 and (is_ungated or stream.awake_frames > 0)


@kernel(inline=False)
def _has_leading_command(stream: StreamState, tokens: AnyToken) -> bool:
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    if search.survivor_count == 0 or tokens[search.best_slot].cost >= search.entry_cost:
        return False
    node = tokens[search.best_slot].node
    return not _has_wake_words(blob) or node < _get_wake_header(blob).entry_node


@kernel(inline=False)
def _advance_background(stream: StreamState, tokens: AnyToken, cost: int, best: int) -> None:
    """Add a frame's background `cost` to the entry cost and the candidate's, and prune by lead."""
    search, final = load_pointer(stream.search, SearchState), tokens + FINAL_SLOT
    if final.node:
        final.cost = max(min(int(final.cost) + cost, _MAX_RELATIVE_COST), -_MAX_RELATIVE_COST)
    entry_cost = max(min(search.entry_cost + cost - best, _MAX_RELATIVE_COST), _MIN_ENTRY_COST)
    if stream.silence_frames >= search.settings[Setting.ENDPOINT_FRAMES]:
        entry_cost = min(entry_cost, _RESTART_COST_Q4)
    if entry_cost > _ONSET_COST_Q4 and _is_louder_onset(stream, tokens):
        entry_cost = _ONSET_COST_Q4
    search.entry_cost = entry_cost
    beam = get_confidence_header(load_pointer(stream.blob, U8)).entry_beam_q4
    search.max_cost = max(min(search.max_cost, entry_cost + beam), 0)


@kernel(inline=False)
def _is_louder_onset(stream: StreamState, tokens: AnyToken) -> bool:
    """Return whether a sound starts that is much louder than the speech of the best path.

    That path has matched a background talker, and its lead must not shut the command out.
    """
    search, classifier = (
        load_pointer(stream.search, SearchState),
        load_pointer(stream.classifier, Classifier),
    )
    if search.survivor_count == 0 or search.flushing:
        return False
    path = get_statistics_pool(classifier) + (tokens[search.best_slot].statistics >> 1)
    if path.duration < _MIN_BACKGROUND_FRAMES:
        return False
    history, now = classifier.history, stream.frame_index
    start = now - min(path.duration, 2 * frame_history.PEAK_FRAMES)
    level = frame_history.find_peak_level(
        history, now, now + frame_history.count_frames_ahead(history, now)
    )
    return level >= frame_history.find_peak_level(history, start, now - _ONSET_FRAMES) + _ONSET_RISE


@kernel(inline=False)
def _prune_paths(
    stream: StreamState, tokens: AnyToken, max_duration: int, prunes_candidate: bool
) -> None:
    """Drop paths that are stalled, outside the beam, or longer than `max_duration` frames.

    `prunes_candidate` also drops those in a pause after the candidate's words.
    """
    search = load_pointer(stream.search, SearchState)
    pool = get_statistics_pool(load_pointer(stream.classifier, Classifier))
    settings = search.settings
    max_pause = max(settings[Setting.GIVE_UP_FRAMES], settings[Setting.ENDPOINT_FRAMES])
    first = end = search.first_survivor
    min_cost = INFINITE_COST
    for slot in range(first, first + search.survivor_count):
        token = tokens + slot
        path, cost = pool + (token.statistics >> 1), int(token.cost)
        if cost > search.max_cost or path.duration > max_duration:
            continue
        if path.position != IN_PAUSE:
            if path.phone_frames > _MAX_PHONE_FRAMES:
                continue
        elif (
            path.phone_count == 0  # the background model stands for leading silence
            or path.phone_frames >= max_pause
            or (prunes_candidate and _has_candidate_words(search, tokens, slot))
        ):
            continue
        if cost < min_cost:
            min_cost, search.best_slot = cost, end
        if end != slot:
            copy_token(token, tokens + end)
        end += 1
    search.survivor_count = end - first
    if end == first:  # make the costs relative to the background model
        if tokens[FINAL_SLOT].node:
            tokens[FINAL_SLOT].cost -= search.entry_cost
        search.entry_cost, search.max_cost = 0, settings[Setting.BEAM_Q4]


@kernel
def _has_candidate_words(search: SearchState, tokens: AnyToken, slot: int) -> bool:
    return traceback.have_same_words(search, tokens[slot].trace, tokens[FINAL_SLOT].trace)


@kernel
def _get_candidate_word(search: SearchState, tokens: AnyToken) -> WordEnd:
    return load_pointer(search.records, WordEnd) + (tokens[FINAL_SLOT].trace & RECORD_MASK)


@kernel(inline=False)
def _find_wake_word(blob: U8, label: int) -> int:
    """Return the index of the wake word that ends with `label`, or -1."""
    for index in range(_get_wake_header(blob).count if _has_wake_words(blob) else 0):
        if get_wake_entries(blob)[index].label == label:
            return index
    return -1


@kernel(inline=False)
def _find_speaker_level(stream: StreamState, tokens: AnyToken) -> int:
    """Return the peak level of the candidate's last frames."""
    search = load_pointer(stream.search, SearchState)
    age = search.frame - _get_candidate_word(search, tokens).end
    length = min(_get_candidate_statistics(stream).duration - age, frame_history.PEAK_FRAMES)
    history, end = load_pointer(stream.classifier, Classifier).history, stream.frame_index - age
    return frame_history.find_peak_level(history, end - length, end)


@kernel(inline=False)
def _is_running_on(stream: StreamState, tokens: AnyToken, start: int, end: int, rank: int) -> bool:
    """Return whether the candidate is a command whose speaker has `rank` frames in [start, end)."""
    word = _get_candidate_word(load_pointer(stream.search, SearchState), tokens)
    if _find_wake_word(load_pointer(stream.blob, U8), word.label) >= 0:
        return False
    history = load_pointer(stream.classifier, Classifier).history
    peak = _find_speaker_level(stream, tokens)
    level = frame_history.find_speech_level(history, start, end, peak, rank)
    return level >= frame_history.LEVEL_RANGE - _SPEAKER_RANGE


@kernel
def _is_resuming(stream: StreamState, tokens: AnyToken) -> bool:
    """Return whether a recent or look-ahead frame may start more speech by the same speaker."""
    history, now = load_pointer(stream.classifier, Classifier).history, stream.frame_index
    peak = _find_speaker_level(stream, tokens)
    if peak == 0:  # external scores have no levels
        return stream.speech_frames > 0
    for frame in range(now - _ONSET_FRAMES, now + frame_history.count_frames_ahead(history, now)):
        level = frame_history.get_level(history, frame)
        rise = level - frame_history.get_level(history, frame - _ONSET_FRAMES)
        if level >= peak - _SPEAKER_RANGE or (level >= peak - _ONSET_RANGE and rise >= _ONSET_RISE):
            return True
    return False


@kernel(inline=False)
def _is_candidate_due(stream: StreamState, tokens: AnyToken) -> bool:
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    pool = get_statistics_pool(load_pointer(stream.classifier, Classifier))
    word = _get_candidate_word(search, tokens)
    age, delay = search.frame - word.end, search.settings[Setting.ENDPOINT_FRAMES]
    is_wake_word = _find_wake_word(blob, word.label) >= 0
    if is_wake_word:
        delay = _get_wake_header(blob).delay_frames
    if age < delay:
        return False
    end = stream.frame_index - age
    if age < delay + _RUN_ON_FRAMES and _is_running_on(
        stream, tokens, end, end + min(delay, 255), _MIN_SPEECH_FRAMES
    ):
        return False
    if not is_wake_word:
        delay += _MAX_EXTENSION_FRAMES if _is_resuming(stream, tokens) else _MIN_EXTENSION_FRAMES
    max_cost = tokens[FINAL_SLOT].cost - _POSTPONEMENT_MARGIN_Q4
    word_penalty = max(search.settings[Setting.WORD_PENALTY_Q4], 0)
    for slot in range(search.first_survivor, search.first_survivor + search.survivor_count):
        path, cost = pool + (tokens[slot].statistics >> 1), tokens[slot].cost
        if path.duration <= age:
            continue
        if path.position == IN_PAUSE:
            if cost < max_cost and not _has_candidate_words(search, tokens, slot):
                return False
        elif cost + word_penalty < max_cost or (
            age < delay and _has_candidate_words(search, tokens, slot)
        ):
            return False
    return True


@kernel(inline=False)
def _decide_candidate(stream: StreamState, tokens: AnyToken) -> None:
    """Write the candidate as the result if its confidence reaches the threshold, and remove it."""
    blob, search = load_pointer(stream.blob, U8), load_pointer(stream.search, SearchState)
    final, word, result = tokens + FINAL_SLOT, _get_candidate_word(search, tokens), stream.result
    age, wake_word = search.frame - word.end, _find_wake_word(blob, word.label)
    result.wake_word = wake_word
    utterance.write_result(stream, final.trace, final, intents.COMPLETE_SENTENCE)
    threshold = search.settings[Setting.MIN_CONFIDENCE if wake_word < 0 else Setting.WAKE_THRESHOLD]
    is_accepted = result.confidence >= max(threshold, 1)
    _prune_paths(stream, tokens, age if is_accepted else MAX_DURATION, True)
    set_token(final, 0, INFINITE_COST, 0, 0)
    if not is_accepted:
        if wake_word < 0:
            stream.rejected_confidence = max(stream.rejected_confidence, result.confidence)
        result.rejected = 1
        if not stream.reports_candidates:
            utterance.clear_result(stream)
        return
    search.cost_offset = stream.has_unreported_speech = stream.rejected_confidence = 0
    stream.has_result = 1
    if wake_word >= 0 and _get_wake_header(blob).entry_node:
        _open_gate(stream, tokens, age)
    elif stream.awake_frames and not result.rejected:
        stream.awake_frames = 0
        reset_search(search, tokens)


@kernel
def _open_gate(stream: StreamState, tokens: AnyToken, age: int) -> None:
    """Rewind to the end of a wake word `age` frames ago, and let commands start from there."""
    search = load_pointer(stream.search, SearchState)
    history = load_pointer(stream.classifier, Classifier).history
    frames = max(min(age, utterance.MAX_LOOKBACK_FRAMES - stream.pending_frames), 0)
    utterance.skip_frames(stream, -frames)
    frame_history.mask_speech(history, stream.frame_index, FRAMES_BEFORE)
    stream.masked_frames, stream.speech_frames, stream.silence_frames = _WAKE_TAIL_FRAMES, 0, 0
    stream.awake_frames = search.settings[Setting.WAKE_TIMEOUT_FRAMES]
    reset_search(search, tokens)


@kernel(inline=False)
def _write_rejection(stream: StreamState) -> None:
    """Report speech that gave no command, with the confidence of its best candidate."""
    search, result = load_pointer(stream.search, SearchState), stream.result
    utterance.clear_result(stream)
    result.ready, result.rejected, result.confidence = 1, 1, stream.rejected_confidence
    search.cost_offset = stream.has_unreported_speech = stream.rejected_confidence = 0
    stream.has_result = 1


@kernel(inline=False)
def _end_utterance(stream: StreamState) -> None:
    """Stop searching. A sound that gave no result is rejected, unless a wake word is awaited."""
    is_unreported = stream.has_activity and not stream.has_result and _is_gate_open(stream)
    if stream.has_unreported_speech or is_unreported:
        _write_rejection(stream)
    stream.in_utterance = 0
