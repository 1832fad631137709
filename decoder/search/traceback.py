"""Word-level traceback: a tree of `WordEnd` records in a fixed-size, garbage-collected pool."""

from dmhmm.decoder.compiler import U16, kernel, load_pointer, shift_right_logical
from dmhmm.decoder.search import state
from dmhmm.decoder.search.confidence import MAX_MARGIN, WordSegment
from dmhmm.decoder.search.state import FINAL_SLOT, RECORD_MASK, AnyToken, SearchState, WordEnd
from dmhmm.decoder.search.token_lists import copy_token, prune_tokens
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, NO_LABEL, PAUSE_LABEL

#: Number of newest records that remain revisable when stable words are emitted.
_UNSTABLE_RECORDS = 16


@kernel(inline=True)
def get_label(trace: int) -> int:
    return shift_right_logical(trace, 16)


@kernel
def clamp_margin(margin: int) -> int:
    return max(min(margin, MAX_MARGIN), -MAX_MARGIN)


@kernel
def add_record(search: SearchState, trace: int, cost: int) -> int:
    """Append a record for the current label of `trace` and return its index. Merges pauses."""
    records, index = load_pointer(search.records, WordEnd), search.record_count
    label, previous, path_margin = get_label(trace), trace & RECORD_MASK, search.path_margin - cost
    if label == PAUSE_LABEL and records[previous].label == PAUSE_LABEL:
        previous = records[previous].previous
    start_margin = records[previous].path_margin
    if label == PAUSE_LABEL and records[previous].label == NO_LABEL:
        start_margin = search.smoothed_margin
    record = records + index
    record.previous, record.label, record.end = previous, label, search.frame
    record.path_margin, record.margin = path_margin, clamp_margin(path_margin - start_margin)
    search.record_count = index + 1
    return index


@kernel(inline=False)
def free_records(search: SearchState, tokens: AnyToken) -> None:
    """Collect unreachable records. If under 1/8 is then free, halve the tokens and repeat."""
    active, queue = search.active, search.queue
    _compact_records(search, tokens, 0)
    if search.record_count > search.record_limit - (search.record_limit >> 3):
        prune_tokens(search, tokens, active, (active.end - active.start + 1) >> 1)
        prune_tokens(search, tokens, queue, (queue.end - queue.start + 1) >> 1)
        _compact_records(search, tokens, 0)


@kernel
def find_last_word(search: SearchState, trace: int) -> int:
    """Return the newest non-pause record of `trace` (or of a record index), or 0 if none."""
    record = load_pointer(search.records, WordEnd) + (trace & RECORD_MASK)
    return record.previous if record.label == PAUSE_LABEL else trace & RECORD_MASK


@kernel
def have_same_words(search: SearchState, trace_a: int, trace_b: int) -> bool:
    """Return whether two traces have the same completed words, ignoring times and pauses."""
    records = load_pointer(search.records, WordEnd)
    word_a, word_b = find_last_word(search, trace_a), find_last_word(search, trace_b)
    while word_a != word_b:
        if word_a == 0 or word_b == 0 or records[word_a].label != records[word_b].label:
            return False
        word_a = find_last_word(search, records[word_a].previous)
        word_b = find_last_word(search, records[word_b].previous)
    return True


@kernel
def get_history_length(search: SearchState, record: int) -> int:
    records, length = load_pointer(search.records, WordEnd), 0
    while record:
        record = records[record].previous
        length += 1
    return length


@kernel
def find_stable_record(search: SearchState, trace: int) -> int:
    """Return the last word record of `trace` to emit, or 0 if under MAX_HISTORY_LENGTH records."""
    records, record = load_pointer(search.records, WordEnd), trace & RECORD_MASK
    if get_history_length(search, record) < state.MAX_HISTORY_LENGTH:
        return 0
    for _ in range(_UNSTABLE_RECORDS):
        record = records[record].previous
    return record if records[record].label >= FIRST_WORD_LABEL else records[record].previous


@kernel(inline=False)
def commit_stable_words(search: SearchState, tokens: AnyToken, root: int) -> None:
    """Between frames, make record `root` record 0, and prune tokens not descended from it."""
    records, marks = load_pointer(search.records, WordEnd), load_pointer(search.marks, U16)
    frames, path_margin = records[root].end, records[root].path_margin
    for index in range(search.record_count):
        record = records + index
        marks[index] = index == root or (index > root and marks[record.previous] != 0)
        if marks[index]:
            record.end -= frames
            record.path_margin -= path_margin
    search.cost_offset = 0
    search.frame -= frames
    search.path_margin -= path_margin
    search.smoothed_margin -= path_margin

    first = search.first_survivor
    end, best = first, search.best_slot
    for slot in range(first, first + search.survivor_count):
        token = tokens + slot
        if slot == best:
            search.best_slot = end
        if marks[token.trace & RECORD_MASK]:
            copy_token(token, tokens + end)
            end += 1
    search.survivor_count = end - first
    final = tokens + FINAL_SLOT
    if not marks[final.trace & RECORD_MASK]:
        final.node, final.cost, final.trace = 0, state.INFINITE_COST, root
    search.active.end, search.queue.end = search.active.start, search.queue.start
    _compact_records(search, tokens, root)


@kernel(inline=False)
def shift_frames(search: SearchState, frames: int) -> None:
    """Move the time origin `frames` later, so that a search with no endpoint can run for ever."""
    records = load_pointer(search.records, WordEnd)
    for index in range(search.record_count):
        records[index].end = max(records[index].end - frames, 0)
    search.frame -= frames


@kernel(inline=False)
def _compact_records(search: SearchState, tokens: AnyToken, root: int) -> None:
    """Move the reachable records, which all descend from `root`, to the start of the pool."""
    records, marks = load_pointer(search.records, WordEnd), load_pointer(search.marks, U16)
    active, queue = search.active, search.queue
    used, first = search.record_count, search.first_survivor
    for index in range(used):
        marks[index] = 0
    _mark_records(marks, tokens, FINAL_SLOT, FINAL_SLOT + 1)
    _mark_records(marks, tokens, active.start, active.end)
    _mark_records(marks, tokens, queue.start, queue.end)
    _mark_records(marks, tokens, first, first + search.survivor_count)
    for age in range(1, used - root):
        index = used - age
        marks[records[index].previous] |= marks[index]

    marks[root], records[root].previous = 1, root
    kept = 0
    for index in range(root, used):
        source, target, in_use = records + index, records + kept, marks[index]
        marks[index] = kept
        target.label, target.end, target.margin = source.label, source.end, source.margin
        target.path_margin, target.previous = source.path_margin, marks[source.previous]
        kept += in_use
    search.record_count = kept
    _renumber_traces(marks, tokens, FINAL_SLOT, FINAL_SLOT + 1)
    _renumber_traces(marks, tokens, active.start, active.end)
    _renumber_traces(marks, tokens, queue.start, queue.end)
    _renumber_traces(marks, tokens, first, first + search.survivor_count)


@kernel(inline=False)
def _mark_records(marks: U16, tokens: AnyToken, start: int, end: int) -> None:
    for slot in range(start, end):
        marks[tokens[slot].trace & RECORD_MASK] = 1


@kernel(inline=False)
def _renumber_traces(new_indices: U16, tokens: AnyToken, start: int, end: int) -> None:
    for slot in range(start, end):
        trace = tokens[slot].trace
        tokens[slot].trace = trace & ~RECORD_MASK | new_indices[trace & RECORD_MASK]


@kernel
def contains_speech(search: SearchState, trace: int) -> bool:
    """Return whether `trace` has a completed word or is currently outside a pause."""
    word = load_pointer(search.records, WordEnd) + find_last_word(search, trace)
    return word.label != NO_LABEL or get_label(trace) != PAUSE_LABEL


@kernel(inline=False)
def count_segments(search: SearchState, trace: int) -> int:
    """Return the number of words and pauses in `trace`, up to its last completed word."""
    return get_history_length(search, find_last_word(search, trace))


@kernel
def trace_segments(search: SearchState, trace: int, cost: int, segments: WordSegment) -> int:
    """Write the words and pauses of `trace` to `segments`, oldest first. Return their count."""
    records, index = load_pointer(search.records, WordEnd), trace & RECORD_MASK
    count = get_history_length(search, index)
    last = segments + count
    last.label, last.start, last.end = get_label(trace), records[index].end, search.frame
    last.margin = clamp_margin(search.path_margin - cost - records[index].path_margin)
    for age in range(count):
        record, segment = records + index, last - 1 - age
        index = record.previous
        segment.label, segment.margin = record.label, record.margin
        segment.start, segment.end = records[index].end, record.end
    return count + (last.label != NO_LABEL and last.start < last.end)
