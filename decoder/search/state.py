"""Search data structures and their memory layout.

One array holds all tokens: the final token, the active list, the non-emitting queue and the
survivors, in that order. Only the final token and the survivors persist between frames.
"""

from typing import Annotated, NamedTuple

from dmhmm.decoder.compiler import (
    I16,
    I32,
    U8,
    U16,
    PointerSlot,
    Record,
    count_leading_zeros,
    kernel,
    size_of,
    store_pointer,
)
from dmhmm.decoder.sections import get_section, get_section_size, get_setting
from dmhmm.formats.blob.layout import SETTING_COUNT, Section, Setting

#: Exceeds every token cost.
INFINITE_COST = 1 << 22
FINAL_SLOT = 0
#: A trace holds a record index in its low 16 bits and the current label in its high 16 bits.
RECORD_MASK = 0xFFFF
#: History length, in records, at which the best path's stable words are emitted.
MAX_HISTORY_LENGTH = 64
#: A token's `statistics` is twice the index of its `PathStatistics`, plus ENTERED_STATE if it left
#: its node in this frame. A path that starts in this frame has NEW_PATH instead.
ENTERED_STATE, NEW_PATH = 1, -1
NO_ENTRY = -1
#: The `flushing` modes: frames appended to the audio, and frames that only advance paths.
FLUSHING, COMPLETING = 1, 2


class Token(Record):
    """The best path to one node. `cost` is relative to the previous frame's best token."""

    node: int
    cost: int
    trace: int
    statistics: int


class FloatToken(Record):
    """A `Token` with a float32 cost, for the float reference."""

    node: int
    cost: float
    trace: int
    statistics: int


AnyToken = Token | FloatToken


class WordEnd(Record):
    """A traceback record: one completed word or pause of a path."""

    #: Index of the predecessor, always lower than this record's.
    previous: Annotated[int, U16]
    label: Annotated[int, U16]
    end: Annotated[int, U16]
    #: Phone-loop cost minus path cost, over this segment.
    margin: Annotated[int, I16]
    #: The same difference over the whole path.
    path_margin: int


class TokenList(Record):
    """Tokens in slots [start, end) of the region [first, limit), with a hash table by node."""

    first: int
    start: int
    end: int
    limit: int
    #: Tokens with a higher cost are pruned.
    cutoff: int
    mask: int
    heads: PointerSlot


class SearchState(Record):
    """Search state of one utterance. Frames and margins are relative to record 0."""

    settings: Annotated[I32, SETTING_COUNT]
    frame: int
    survivor_count: int
    survivor_limit: int
    first_survivor: int
    best_slot: int
    #: Upper bound on the survivors' costs.
    max_cost: int
    #: Within a frame: the minimum cost so far, and the beam above it.
    min_cost: int
    adaptive_beam: int
    #: Total subtracted from the token costs by renormalization.
    cost_offset: int
    #: Phone-loop cost minus the best token's cost, and its exponential moving average.
    path_margin: int
    smoothed_margin: int
    record_count: int
    record_limit: int
    last_node: int
    #: Set at the end of the audio: `frame` stops advancing and the final token is retained.
    flushing: int
    #: Whether this is the always-on search, in which the final token is retained.
    is_spotting: int
    #: The nodes at which the next frame starts new paths, or NO_ENTRY, and the cost of those paths.
    command_entry: int
    wake_entry: int
    entry_cost: int
    active: TokenList
    queue: TokenList
    graph: PointerSlot
    transitions: PointerSlot
    tokens: PointerSlot
    links: PointerSlot
    records: PointerSlot
    marks: PointerSlot


class SearchCapacities(NamedTuple):
    """Element count of each search array."""

    survivor_slots: int
    active: int
    queue: int
    records: int
    active_heads: int
    queue_heads: int


@kernel
def _count_buckets(count: int) -> int:
    """Return the hash table size for `count` tokens: the next power of two, at least 2."""
    return 1 << (32 - count_leading_zeros(max(count - 1, 1)))


@kernel
def get_survivor_capacity(blob: U8) -> int:
    max_active = get_setting(blob, Setting.MAX_ACTIVE)
    return max(min(max_active, get_setting(blob, Setting.EMITTING_NODES)), 16)


@kernel
def _compute_capacities(blob: U8) -> SearchCapacities:
    """Size each list for one token per node or for MAX_ACTIVE, whichever is smaller."""
    max_active, survivors = get_setting(blob, Setting.MAX_ACTIVE), get_survivor_capacity(blob)
    non_emitting = get_setting(blob, Setting.NON_EMITTING_NODES)
    queue = min((max_active >> 2) + 16, non_emitting + (non_emitting >> 2) + 4)
    records = MAX_HISTORY_LENGTH + 48 + (survivors >> 2)
    # Between frames the two lists hold the result, which can have one segment per record.
    active = max(survivors + (survivors >> 2) + 2, records + 1 - queue)
    cells = get_section_size(blob, Section.GRAPH) >> 2
    heads = _count_buckets(min(active, cells))
    return SearchCapacities(survivors, active, queue, records, heads, _count_buckets(queue))


@kernel
def _get_uint16_array_size(count: int) -> int:
    return (2 * count + 3) & -4


@kernel
def get_search_size(blob: U8) -> int:
    sizes = _compute_capacities(blob)
    list_slots = 1 + sizes.active + sizes.queue
    size = size_of(SearchState) + (list_slots + sizes.survivor_slots) * size_of(Token)
    size += sizes.records * size_of(WordEnd) + _get_uint16_array_size(sizes.records)
    return size + _get_uint16_array_size(list_slots) + 2 * (sizes.active_heads + sizes.queue_heads)


@kernel
def _reserve_bytes(reference: PointerSlot, free: U8, size: int) -> U8:
    store_pointer(reference, free[:size])
    return free + size


@kernel
def _init_list(tokens: TokenList, first: int, count: int, heads: int, free: U8) -> U8:
    tokens.first, tokens.limit, tokens.mask = first, first + count, heads - 1
    tokens.start, tokens.cutoff = first, INFINITE_COST
    for offset in range(2 * heads):
        free[offset] = 0
    return _reserve_bytes(tokens.heads, free, _get_uint16_array_size(heads))


@kernel
def init_search(search: SearchState, memory: U8, blob: U8) -> None:
    """Partition `memory`, `get_search_size` bytes that start with `search`, into the arrays."""
    sizes = _compute_capacities(blob)
    list_slots = 1 + sizes.active + sizes.queue
    free = memory + size_of(SearchState)
    free = _reserve_bytes(search.tokens, free, (list_slots + sizes.survivor_slots) * size_of(Token))
    free = _reserve_bytes(search.records, free, sizes.records * size_of(WordEnd))
    free = _reserve_bytes(search.links, free, _get_uint16_array_size(list_slots))
    free = _reserve_bytes(search.marks, free, _get_uint16_array_size(sizes.records))
    free = _init_list(search.active, 1, sizes.active, sizes.active_heads, free)
    _init_list(search.queue, 1 + sizes.active, sizes.queue, sizes.queue_heads, free)
    store_pointer(search.graph, get_section(blob, Section.GRAPH))
    store_pointer(search.transitions, get_section(blob, Section.TRANSITIONS))
    search.first_survivor, search.survivor_limit = list_slots, sizes.survivor_slots
    search.record_limit = sizes.records
    search.last_node = (get_section_size(blob, Section.GRAPH) >> 2) - 1
    stored_count = get_section_size(blob, Section.SETTINGS) >> 2
    for index in range(SETTING_COUNT):
        search.settings[index] = get_setting(blob, index) if index < stored_count else 0
