"""One frame of Viterbi token passing.

Transitions are appended as candidates after the active list and then merged into it. These loops
store unconditionally and count conditionally, to avoid branch mispredictions on the host.

Survivor costs are in [0, beam], below 2**14. A frame adds at most an arc (2**15), a transition,
a word penalty (2**13) and a score (2**15) before renormalization, so costs stay within 2**17.
"""

from typing import NamedTuple

from dmhmm.decoder.compiler import (
    F32,
    I16,
    I32,
    U8,
    U16,
    get_vector_bytes,
    keep_pointer_in_register,
    kernel,
    load_pointer,
)
from dmhmm.decoder.scoring.pooled import Scorer, get_state_cost
from dmhmm.decoder.search import token_lists
from dmhmm.decoder.search.state import (
    COMPLETING,
    ENTERED_STATE,
    FINAL_SLOT,
    FLUSHING,
    INFINITE_COST,
    NEW_PATH,
    NO_ENTRY,
    RECORD_MASK,
    AnyToken,
    SearchState,
    WordEnd,
)
from dmhmm.decoder.search.token_lists import set_token
from dmhmm.decoder.search.traceback import add_record, free_records, get_label
from dmhmm.formats.blob import graph as encoding
from dmhmm.formats.blob.graph import FALLTHROUGH_BIT, STATE_MASK, TARGET_MASK
from dmhmm.formats.blob.layout import Setting

#: Lower bound on a cost after negative word penalties, which zero-length words can accumulate.
_MIN_COST = -(1 << 13)


class _FrameContext(NamedTuple):
    """Inputs of `_add_candidate`, copied to registers so that token stores cannot alias them."""

    search: SearchState
    tokens: AnyToken
    scorer: Scorer
    scores: I16 | F32
    graph: I32
    weight: int
    max_cost: int
    cutoff: int
    limit: int


@kernel
def reset_search(search: SearchState, tokens: AnyToken) -> None:
    """Discard all paths, so that the next frame starts at node 0."""
    search.frame, search.survivor_count, search.record_count, search.flushing = 0, 0, 1, 0
    search.cost_offset, search.path_margin, search.smoothed_margin = 0, 0, 0
    search.max_cost = search.settings[Setting.BEAM_Q4]
    search.command_entry, search.wake_entry, search.entry_cost = 0, NO_ENTRY, 0
    set_token(tokens + FINAL_SLOT, 0, INFINITE_COST, 0, 0)
    root = load_pointer(search.records, WordEnd)
    root.previous, root.label, root.end, root.margin, root.path_margin = 0, 0, 0, 0, 0


@kernel(stage="search")
def process_frame(search: SearchState, tokens: AnyToken, scorer: Scorer, scores: I16 | F32) -> int:
    """Advance all tokens by one frame. Return the minimum cost, which is subtracted from them.

    The final token is the best sentence end before this frame. Its node is 0 if there is none.
    """
    beam, queue = search.settings[Setting.BEAM_Q4], search.queue
    search.adaptive_beam = min(search.max_cost + (beam >> 3) + 1, beam)  # recovers from pruning
    final = tokens + FINAL_SLOT
    if not (search.flushing or search.is_spotting):
        set_token(final, 0, INFINITE_COST, 0, 0)
    queue.start, queue.end = queue.first, queue.first
    _process_self_loops(search, tokens, scorer, scores)
    tail = _process_emitting(search, tokens, scorer, scores)
    tail = _process_non_emitting(search, tokens, scorer, scores, tail)
    token_lists.merge_candidates(search, tokens, tail)
    token_lists.clear_hash_table(tokens, queue)
    best = _select_survivors(search, tokens)
    if final.node:
        final.cost -= best
    return best


@kernel(inline=True)
def _make_frame_context(
    search: SearchState, tokens: AnyToken, scorer: Scorer, scores: I16 | F32
) -> _FrameContext:
    graph, weight = load_pointer(search.graph, I32), search.settings[Setting.LANGUAGE_WEIGHT_Q4]
    max_cost, cutoff, limit = search.max_cost, search.active.cutoff, search.active.limit
    return _FrameContext(search, tokens, scorer, scores, graph, weight, max_cost, cutoff, limit)


@kernel(inline=False)
def _process_self_loops(
    search: SearchState, tokens: AnyToken, scorer: Scorer, scores: I16 | F32
) -> None:
    """Initialize the active list with the self-loop transition of each survivor."""
    graph, transitions = load_pointer(search.graph, I32), load_pointer(search.transitions, U8)
    active = search.active
    heads, links = load_pointer(active.heads, U16), load_pointer(search.links, U16)
    survivor, mask, min_cost = tokens + search.first_survivor, active.mask, INFINITE_COST
    active.end = active.first + (0 if search.flushing == COMPLETING else search.survivor_count)
    for slot in range(active.first, active.end):
        node = survivor.node
        state = graph[node] & STATE_MASK
        cost = survivor.cost + transitions[2 * state] + get_state_cost(scorer, scores, state)
        set_token(tokens + slot, node, cost, survivor.trace, survivor.statistics)
        links[slot] = heads[node & mask]
        heads[node & mask] = slot
        min_cost = min(min_cost, int(cost))
        survivor += 1
    search.min_cost, active.cutoff = min_cost, min_cost + search.adaptive_beam


@kernel(inline=False)
def _process_emitting(
    search: SearchState, tokens: AnyToken, scorer: Scorer, scores: I16 | F32
) -> int:
    """Add the survivors' successors as candidates. Return the slot after the last candidate.

    Most nodes have one successor, so the first pass expands only the first arc or fall-through,
    and retains the survivors with more successors for the second pass.
    """
    frame, tail = _make_frame_context(search, tokens, scorer, scores), search.active.end
    transitions, token = load_pointer(search.transitions, U8), tokens + search.first_survivor
    retained_count = 0
    for _ in range(search.survivor_count):
        node, trace, statistics = token.node, token.trace, token.statistics | ENTERED_STATE
        cells = frame.graph + node
        cost = token.cost + transitions[2 * (cells[0] & STATE_MASK) + 1]
        retained = tokens + search.first_survivor + retained_count
        token = keep_pointer_in_register(token + 1)
        if get_vector_bytes():
            falls_through, is_arc = cells[0] >> FALLTHROUGH_BIT & 1, ~cells[1] >> 31  # -1 or 0
            set_token(retained, node, cost, trace, statistics)
            has_more = falls_through | (cells[1 - is_arc] >= 0)
            retained_count += (cost <= frame.max_cost) & is_arc & has_more
            has_successor = falls_through | is_arc
            node = cells[1] & TARGET_MASK if is_arc else node + 1
            cost += _get_arc_cost(frame, cells[1] & is_arc)
        elif cells[1] < 0:
            has_successor, node = cells[0] >> FALLTHROUGH_BIT & 1, node + 1
        else:
            if cost <= frame.max_cost and (cells[0] >> FALLTHROUGH_BIT & 1 or cells[2] >= 0):
                set_token(retained, node, cost, trace, statistics)
                retained_count += 1
            has_successor, node = 1, cells[1] & TARGET_MASK
            cost += _get_arc_cost(frame, cells[1])
        if has_successor:
            tail = _add_candidate(frame, tail, node, cost, trace, statistics)
    for index in range(retained_count):
        token = tokens + search.first_survivor + index
        tail = _expand_arcs(frame, tail, token.node, 2, token.cost, token.trace, token.statistics)
    search.survivor_count = 0
    for index in range(2):
        entry = search.wake_entry if index else search.command_entry
        if entry != NO_ENTRY:
            tail = _add_candidate(frame, tail, entry, search.entry_cost, 0, NEW_PATH)
    search.command_entry = NO_ENTRY
    return tail


@kernel(inline=False)
def _process_non_emitting(
    search: SearchState, tokens: AnyToken, scorer: Scorer, scores: I16 | F32, tail: int
) -> int:
    """Expand the queued tokens, creating word-end records and updating the final token.

    The queue grows during the loop, which terminates because non-emitting arcs lead forward.
    """
    frame, queue = _make_frame_context(search, tokens, scorer, scores), search.queue
    records, final = load_pointer(search.records, WordEnd), tokens + FINAL_SLOT
    while queue.start < queue.end:
        if search.record_count == search.record_limit:
            token_lists.merge_candidates(search, tokens, tail)
            free_records(search, tokens)
            tail = search.active.end
        token = tokens + queue.start
        queue.start += 1
        node, cost, trace = token.node, token.cost, token.trace
        node_type = frame.graph[node] & STATE_MASK
        if node_type == encoding.WORD_END and get_label(trace) != encoding.NO_LABEL:
            if get_label(trace) >= encoding.FIRST_WORD_LABEL:
                cost = max(cost + search.settings[Setting.WORD_PENALTY_Q4], _MIN_COST)
                if search.flushing == FLUSHING and records[trace & RECORD_MASK].end == search.frame:
                    continue  # the word would start after the end of the audio
            if cost > frame.max_cost or search.record_count == search.record_limit:
                continue
            trace = add_record(search, trace, int(cost))
        elif node_type == encoding.FINAL and cost < final.cost:
            if not (search.is_spotting or search.flushing == COMPLETING) or _is_candidate(
                search, token
            ):
                set_token(final, 1, cost, trace, token.statistics)
        elif node == search.last_node:
            continue
        tail = _expand_arcs(frame, tail, node, 1, cost, trace, token.statistics)
    return tail


@kernel(inline=False)
def _is_candidate(search: SearchState, token: AnyToken) -> bool:
    """Return whether `token` has just completed a word, and has consumed a frame."""
    if search.is_spotting and token.statistics == NEW_PATH:
        return False
    record = load_pointer(search.records, WordEnd) + (token.trace & RECORD_MASK)
    is_word = record.label >= encoding.FIRST_WORD_LABEL and token.trace & RECORD_MASK != 0
    return is_word and record.end == search.frame


@kernel(inline=True)
def _get_arc_cost(frame: _FrameContext, arc: int) -> int:
    return (arc >> encoding.COST_SHIFT) * frame.weight >> 4


@kernel(inline=True)
def _expand_arcs(
    frame: _FrameContext,
    tail: int,
    node: int,
    first_arc: int,
    cost: float,
    trace: int,
    statistics: int,
) -> int:
    """Add candidates for the arcs from cell `node + first_arc` on, then for the fall-through."""
    index = node + first_arc
    while frame.graph[index] >= 0:
        arc = frame.graph[index]
        arc_cost = _get_arc_cost(frame, arc)
        tail = _add_candidate(frame, tail, arc & TARGET_MASK, cost + arc_cost, trace, statistics)
        index += 1
    if frame.graph[node] >> FALLTHROUGH_BIT & 1:
        tail = _add_candidate(frame, tail, index, cost, trace, statistics)
    return tail


@kernel(inline=True)
def _add_candidate(
    frame: _FrameContext, tail: int, node: int, cost: float, trace: int, statistics: int
) -> int:
    """Score and append a candidate at `node`, or queue it if non-emitting. Return the new tail."""
    if not get_vector_bytes() and cost > frame.max_cost:  # skip on-demand scoring
        return tail
    cell = frame.graph[node]
    label = cell >> encoding.LABEL_SHIFT & encoding.LABEL_MASK
    trace = trace & RECORD_MASK | label << 16 if label else trace
    if cell & STATE_MASK >= encoding.MAX_STATES:
        if cost <= frame.max_cost:
            token_lists.enqueue_token(frame.search, frame.tokens, node, cost, trace, statistics)
        return tail
    total = cost + get_state_cost(frame.scorer, frame.scores, cell & STATE_MASK)
    if not get_vector_bytes() and total > frame.cutoff:
        return tail
    set_token(keep_pointer_in_register(frame.tokens + tail), node, total, trace, statistics)
    tail += (cost <= frame.max_cost) & (total <= frame.cutoff)
    if tail == frame.limit:
        return token_lists.merge_candidates(frame.search, frame.tokens, tail)
    return tail


@kernel(inline=False)
def _select_survivors(search: SearchState, tokens: AnyToken) -> int:
    """Keep the active tokens within the beam and MAX_ACTIVE. Return the minimum cost."""
    active, best = search.active, search.min_cost
    if best == INFINITE_COST:
        return 0
    token_lists.clear_hash_table(tokens, active)
    max_active = min(search.settings[Setting.MAX_ACTIVE], search.survivor_limit)
    if active.end - active.start > max_active:
        token_lists.apply_histogram_pruning(tokens, active, max_active)
    end, cutoff, best_slot = search.first_survivor, active.cutoff, 0
    token = tokens + active.start
    for _ in range(active.end - active.start):
        cost, survivor = token.cost, keep_pointer_in_register(tokens + end)
        set_token(survivor, token.node, cost - best, token.trace, token.statistics)
        best_slot = end if int(cost) == best else best_slot
        end += int(cost) <= cutoff
        token = keep_pointer_in_register(token + 1)
    search.survivor_count, search.best_slot = end - search.first_survivor, best_slot
    search.max_cost = cutoff - best
    return best
