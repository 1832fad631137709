"""Endpoint detection, as specified under "Endpointing" in docs/decoder.md."""

from dmhmm.decoder.compiler import F32, I16, U8, kernel, load_pointer
from dmhmm.decoder.search import spotting, traceback, utterance
from dmhmm.decoder.search.confidence import WordSegment
from dmhmm.decoder.search.state import FINAL_SLOT, AnyToken, SearchState, WordEnd
from dmhmm.decoder.search.utterance import CLOCK_MASK, StreamState
from dmhmm.decoder.sections import get_setting
from dmhmm.formats.blob.layout import Setting

#: An utterance with no word ends after this many frames, even if the frames are active.
NO_SPEECH_TIMEOUT_FRAMES = 1024
#: Endpoint extension for a sentence with a continuation, because noise masks word boundaries.
_MIN_EXTENSION_FRAMES = 3
#: The same extension if the front end already detects speech.
_MAX_EXTENSION_FRAMES = 14


@kernel(inline=True)
def search_frame(stream: StreamState, tokens: AnyToken, scores: I16 | F32) -> None:
    """Advance the current utterance's search by the oldest pending frame."""
    if load_pointer(stream.search, SearchState).is_spotting:
        spotting.search_frame(stream, tokens, scores)
    else:
        utterance.search_frame(stream, tokens, scores)


@kernel(inline=False)
def check_endpoint(
    stream: StreamState, tokens: AnyToken, scratch: I16 | F32, is_resuming: bool
) -> None:
    """Write a result at an endpoint, or emit the stable words of a long history.

    `is_resuming` extends the endpoint of a sentence that has a continuation. `scratch` has room for
    a frame's scores.
    """
    if not stream.in_utterance:
        return
    if load_pointer(stream.search, SearchState).is_spotting:
        spotting.check_candidate(stream, tokens)
    elif stream.silence_frames and _is_endpoint(stream, tokens, is_resuming):
        utterance.finalize_utterance(stream, tokens, scratch)
        _rewind_into_silence(stream)
    else:
        utterance.emit_stable_words(stream, tokens)


@kernel
def finish_search(stream: StreamState, tokens: AnyToken, scratch: I16 | F32) -> None:
    """Write the result of the current utterance, if any, at the end of the audio."""
    if not stream.in_utterance:
        return
    if load_pointer(stream.search, SearchState).is_spotting:
        spotting.flush_spotting(stream, tokens, scratch)
    else:
        utterance.flush_utterance(stream, tokens, scratch)


@kernel
def _is_endpoint(stream: StreamState, tokens: AnyToken, is_resuming: bool) -> bool:
    search = load_pointer(stream.search, SearchState)
    trace, final = tokens[search.best_slot].trace, tokens + FINAL_SLOT
    last_word = load_pointer(search.records, WordEnd) + traceback.find_last_word(search, trace)
    pause, endpoint = search.frame - last_word.end, search.settings[Setting.ENDPOINT_FRAMES]
    if pause < endpoint:
        return False
    # The pause predates its path becoming the best: count at most twice the time since then.
    silence = min(pause, 2 * stream.silence_frames)
    if not traceback.contains_speech(search, trace):
        is_idle = stream.inactive_frames >= stream.pending_frames + utterance.MAX_LOOKBACK_FRAMES
        return (is_idle or search.frame >= NO_SPEECH_TIMEOUT_FRAMES) and silence >= endpoint
    if not get_setting(load_pointer(stream.blob, U8), Setting.CLOSED):
        return silence >= endpoint
    if silence >= max(search.settings[Setting.GIVE_UP_FRAMES], endpoint):
        return True
    if final.node == 0 or not traceback.have_same_words(search, final.trace, trace):
        return False
    extension = _MAX_EXTENSION_FRAMES if is_resuming else _MIN_EXTENSION_FRAMES
    return silence >= endpoint + extension or not _has_continuation(stream, tokens)


@kernel(inline=False)
def _has_continuation(stream: StreamState, tokens: AnyToken) -> bool:
    """Return whether any non-silence token has the same completed words as the best token."""
    search = load_pointer(stream.search, SearchState)
    best_trace = tokens[search.best_slot].trace
    for slot in range(search.first_survivor, search.first_survivor + search.survivor_count):
        is_speech = not utterance.is_silence_node(stream, tokens[slot].node)
        if is_speech and traceback.have_same_words(search, tokens[slot].trace, best_trace):
            return True
    return False


@kernel
def _rewind_into_silence(stream: StreamState) -> None:
    """Rewind into the trailing silence, at most to the end of the result's last word."""
    frames = min(stream.silence_frames >> 1, utterance.MAX_LOOKBACK_FRAMES - stream.pending_frames)
    if stream.result.word_count:
        last = load_pointer(stream.segments, WordSegment) + (stream.result.word_count - 1)
        frames = min(frames, (stream.frame_index - last.end) & CLOCK_MASK)
    utterance.skip_frames(stream, -max(frames, 0))
