"""Run the search on externally computed state costs, such as those of float Gaussians."""

from dmhmm.decoder.compiler import F32, I16, U8, cast_pointer, kernel, load_pointer
from dmhmm.decoder.search import endpointing, utterance
from dmhmm.decoder.search.state import AnyToken, FloatToken, SearchState, Token
from dmhmm.decoder.search.utterance import StreamState
from dmhmm.decoder.sections import get_setting
from dmhmm.formats.blob.layout import Setting

#: Maximum magnitude of an external cost, in Q4 nats.
MAX_COST = (1 << 15) - 1


@kernel
def search_integers(arena: U8, scores: I16, frame_count: int) -> bool:
    """Search (frame_count + 1, states) `scores` up to the next result. Return True at the end.

    Every frame counts as active, and has the same level. The last row is scratch space.
    """
    stream = cast_pointer(arena, StreamState)
    tokens = load_pointer(load_pointer(stream.search, SearchState).tokens, Token)
    return _search_scores(stream, tokens, scores, frame_count)


@kernel
def search_floats(arena: U8, scores: F32, frame_count: int) -> bool:
    """Run `search_integers` with float32 scores and token costs."""
    stream = cast_pointer(arena, StreamState)
    tokens = load_pointer(load_pointer(stream.search, SearchState).tokens, FloatToken)
    return _search_scores(stream, tokens, scores, frame_count)


@kernel
def _search_scores(
    stream: StreamState, tokens: AnyToken, scores: I16 | F32, frame_count: int
) -> bool:
    state_count = get_setting(load_pointer(stream.blob, U8), Setting.STATES)
    utterance.clear_result(stream)
    scratch = scores + frame_count * state_count
    stream.inactive_frames, stream.has_activity = 0, 1
    while stream.frame_index < frame_count:
        if not stream.in_utterance:
            utterance.start_utterance(stream, tokens)
        stream.pending_frames = max(stream.pending_frames, 1)
        endpointing.search_frame(stream, tokens, scores + stream.frame_index * state_count)
        endpointing.check_endpoint(stream, tokens, scratch, False)
        if stream.result.ready:
            return False
    endpointing.finish_search(stream, tokens, scratch)
    return True
