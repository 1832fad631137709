"""Device scorer: computes state costs on demand, one genone at a time, from the blob's tables."""

import numpy as np

from dmhmm.decoder.compiler import (
    F32,
    I16,
    I32,
    U8,
    U16,
    PointerSlot,
    Record,
    allocate_stack,
    cast_pointer,
    get_pointer_bytes,
    get_vector_bytes,
    keep_in_register,
    keep_pointer_in_register,
    kernel,
    load_pointer,
    size_of,
    store_pointer,
)
from dmhmm.decoder.scoring import log_add
from dmhmm.decoder.sections import Subvector, get_section, get_section_size, get_setting
from dmhmm.formats.blob.front_end import MAX_SUBVECTORS
from dmhmm.formats.blob.layout import COMPONENT_GROUP_SIZE, MAX_COMPONENTS, Section, Setting

#: Sentinel for a state not yet scored in this frame.
UNSCORED = -(1 << 15)
_TWO_UNSCORED = 0x80008000
_EVEN_BYTES = 0x00FF00FF
_POPCOUNTS = np.bitwise_count(np.arange(1 << COMPONENT_GROUP_SIZE, dtype=np.uint8))
#: Subvectors that `_add_runs` adds between two tests of their count.
_RUN = 8
_GroupSums = tuple[int, int, int, int]


class Scorer(Record):
    """Per-frame scoring state, followed by one column pointer per subvector and the scores."""

    subvectors: int
    states: int
    components: int
    index_bytes: int
    #: Bit offset of this frame's mixture lists, or -1 if the blob has none.
    lists_start: int
    #: Whether genones have one component, pool indices one byte, and there are no mixture lists.
    is_simple: int
    scores: PointerSlot
    index: PointerSlot
    genones: PointerSlot
    weights: PointerSlot
    blob: PointerSlot


@kernel
def _count_subvectors(blob: U8) -> int:
    return get_section_size(blob, Section.SUBVECTORS) // size_of(Subvector)


@kernel
def _count_score_pairs(blob: U8) -> int:
    return (get_setting(blob, Setting.STATES) + 1) >> 1


@kernel(inline=True)
def _get_column_slot(columns: PointerSlot, index: int) -> PointerSlot:
    """Return slot `index`. Firmware has no checked mode, so its slots are only a pointer apart."""
    stride = size_of(PointerSlot) if get_vector_bytes() else get_pointer_bytes()
    return cast_pointer(cast_pointer(columns, U8) + index * stride, PointerSlot)


@kernel(inline=True)
def _load_column(columns: PointerSlot, index: int) -> U8:
    return load_pointer(_get_column_slot(columns, index), U8)


@kernel
def get_scorer_size(blob: U8) -> int:
    column_bytes = _count_subvectors(blob) * size_of(PointerSlot)
    return size_of(Scorer) + column_bytes + 4 * _count_score_pairs(blob)


@kernel
def init_scorer(scorer: Scorer, blob: U8) -> None:
    scorer.subvectors, scorer.states = _count_subvectors(blob), get_setting(blob, Setting.STATES)
    scorer.components = get_setting(blob, Setting.COMPONENTS)
    scorer.index_bytes, scorer.lists_start = get_setting(blob, Setting.INDEX_BYTES), -1
    has_lists = get_section_size(blob, Section.MIXTURE_LISTS) != 0
    scorer.is_simple = scorer.components == 1 and scorer.index_bytes == 1 and not has_lists
    store_pointer(scorer.index, get_section(blob, Section.POOL_INDEX))
    store_pointer(scorer.genones, get_section(blob, Section.GENONES))
    store_pointer(scorer.weights, get_section(blob, Section.WEIGHTS))
    store_pointer(scorer.blob, blob)
    store_pointer(scorer.scores, cast_pointer(scorer + 1, PointerSlot) + scorer.subvectors)


@kernel(stage="scoring")
def begin_frame(scorer: Scorer, leaves: U8) -> None:
    """Select each table's column by redirecting `leaves`, and mark all states UNSCORED."""
    blob, columns = load_pointer(scorer.blob, U8), cast_pointer(scorer + 1, PointerSlot)
    shape = cast_pointer(get_section(blob, Section.SUBVECTORS), Subvector)
    redirects, table = get_section(blob, Section.REDIRECTS), get_section(blob, Section.TABLES)
    if get_section_size(blob, Section.MIXTURE_LISTS):
        components = get_setting(blob, Setting.GENONES) * scorer.components
        scorer.lists_start = redirects[leaves[0]] * components
    for subvector in range(scorer.subvectors):
        rows, leaf_count, column_count = shape.rows, shape.leaves, shape.columns
        start = redirects[leaves[subvector]] * rows
        store_pointer(_get_column_slot(columns, subvector), table[start : start + rows])
        redirects += leaf_count
        table += column_count * rows
        shape += 1
    _clear_scores(load_pointer(scorer.scores, I32), _count_score_pairs(blob))


@kernel(inline=True, unroll=8)
def _clear_scores(pairs: I32, count: int) -> None:
    for pair in range(count):
        pairs[pair] = _TWO_UNSCORED


@kernel(inline=True)
def get_state_cost(scorer: Scorer, scores: I16 | F32, state: int) -> float:
    """Return the cost of `state`. `scores` is either fully computed or `scorer.scores`."""
    score = scores[state]
    return _score_state(scorer, state) if score == UNSCORED else score


@kernel(stage="scoring")
def _score_state(scorer: Scorer, state: int) -> int:
    """Compute, store and return the cost of `state`."""
    if not scorer.is_simple:
        return _score_genone(scorer, state)
    columns, count = cast_pointer(scorer + 1, PointerSlot), scorer.subvectors
    rows = load_pointer(scorer.index, U8) + load_pointer(scorer.genones, U16)[state] * count
    score, excess = load_pointer(scorer.weights, U8)[state], count % _RUN
    if excess:
        score += _sum_component(columns, rows, excess, 1)
        columns, rows = _get_column_slot(columns, excess), rows + excess
    score = _add_runs(score, columns, rows, count)
    load_pointer(scorer.scores, I16)[state] = score
    return score


@kernel(inline=True, unroll=MAX_SUBVECTORS)
def _add_runs(total: int, columns: PointerSlot, rows: U8, count: int) -> int:
    """Add the costs of `count` subvectors, rounded down to whole runs, in straight-line code."""
    for end in range(_RUN, MAX_SUBVECTORS + 1, _RUN):
        if count < end:
            break
        for _ in range(_RUN // 4):  # one instruction loads four pointers
            a, b = _load_column(columns, 0), _load_column(columns, 1)
            c, d = _load_column(columns, 2), _load_column(columns, 3)
            columns = keep_pointer_in_register(_get_column_slot(columns, 4))
            total = keep_in_register(total + a[rows[0]])
            total = keep_in_register(total + b[rows[1]])
            total = keep_in_register(total + c[rows[2]])
            total = keep_in_register(total + d[rows[3]])
            rows += 4
        if end == 32:  # the limit of a Thumb-1 byte load's offset
            rows = keep_pointer_in_register(rows)
    return total


@kernel(inline=False)
def _score_genone(scorer: Scorer, requested: int) -> int:
    """Compute the costs of all states that share the genone of `requested`, and return its own."""
    scores, genones = load_pointer(scorer.scores, I16), load_pointer(scorer.genones, U16)
    state, genone, components = requested, genones[requested], scorer.components
    sums = allocate_stack(U16, MAX_COMPONENTS)
    if components == 1:
        sums[0] = _sum_single_component(scorer, genone)
    elif scorer.lists_start < 0:
        _sum_components(scorer, genone * components, components, sums)
    else:
        _sum_listed(scorer, genone * components, sums)
    while state > 0 and genones[state - 1] == genone:
        state -= 1
    while state < scorer.states and genones[state] == genone:
        weights, score = load_pointer(scorer.weights, U8) + state * components, log_add.NO_COMPONENT
        if components == 1:
            score = min(score, sums[0] + weights[0])
        for k in range(1, components, 2):
            score = _log_add(score, sums[k - 1] + weights[k - 1])
            score = _log_add(score, sums[k] + weights[k])
        scores[state] = score
        state += 1
    return scores[requested]


@kernel(inline=True)
def _log_add(score: int, cost: int) -> int:
    gap = cost - score
    if gap >= log_add.NEGLIGIBLE_GAP:
        return score
    if gap <= -log_add.NEGLIGIBLE_GAP:
        return cost
    return min(score, cost) - log_add.get_log_add_correction(abs(gap))


@kernel(inline=True)
def _sum_components(scorer: Scorer, first: int, count: int, sums: U16) -> None:
    """Write `count` component costs from `first`, both multiples of GROUP. Each is <= 40 * 255."""
    if scorer.index_bytes == 1:
        _sum_tied(scorer, _get_row_indices(scorer, first, U8), count, sums)
    elif scorer.index_bytes == 2:
        _sum_tied(scorer, _get_row_indices(scorer, first, U16), count, sums)
    else:
        _sum_untied(scorer, first, count, sums)


@kernel(inline=True)
def _get_row_indices(scorer: Scorer, group_start: int, kind: type[U8 | U16]) -> U8 | U16:
    return load_pointer(scorer.index, kind) + group_start * scorer.subvectors


@kernel(inline=False)
def _sum_tied(scorer: Scorer, rows: U8 | U16, count: int, sums: U16) -> None:
    """Sum GROUP components per pass, so that each column address is loaded once per group."""
    for k in range(0, count, COMPONENT_GROUP_SIZE):
        columns, group = cast_pointer(scorer + 1, PointerSlot), (0, 0, 0, 0)
        for _ in range(scorer.subvectors >> 2):
            group = _add_column(group, columns, rows, 0)
            group = _add_column(group, columns, rows, 1)
            group = _add_column(group, columns, rows, 2)
            group = _add_column(group, columns, rows, 3)
            columns = _get_column_slot(columns, 4)
            rows += 4 * COMPONENT_GROUP_SIZE
        for _ in range(scorer.subvectors & 3):
            group = _add_column(group, columns, rows, 0)
            columns = _get_column_slot(columns, 1)
            rows += COMPONENT_GROUP_SIZE
        output = sums + k
        output[0], output[1], output[2], output[3] = group


@kernel(inline=True)
def _add_column(group: _GroupSums, columns: PointerSlot, rows: U8 | U16, index: int) -> _GroupSums:
    a, b, c, d = group
    costs, rows = _load_column(columns, index), rows + index * COMPONENT_GROUP_SIZE
    return a + costs[rows[0]], b + costs[rows[1]], c + costs[rows[2]], d + costs[rows[3]]


@kernel(inline=False)
def _sum_untied(scorer: Scorer, first: int, count: int, sums: U16) -> None:
    """Sum contiguous costs: one 32-bit load reads four, and one addition accumulates two."""
    for k in range(0, count, COMPONENT_GROUP_SIZE):
        even = odd = 0
        for subvector in range(scorer.subvectors):
            column = _load_column(cast_pointer(scorer + 1, PointerSlot), subvector)
            costs = cast_pointer(column + (first + k), I32)[0]
            even += costs & _EVEN_BYTES
            odd += costs >> 8 & _EVEN_BYTES
        output = sums + k
        output[0], output[1] = even & 0xFFFF, odd & 0xFFFF
        output[2], output[3] = even >> 16, odd >> 16


@kernel(inline=False)
def _sum_listed(scorer: Scorer, first: int, sums: U16) -> None:
    """Write a genone's component costs, with log_add.UNLISTED for those not in the mixture list."""
    lists = get_section(load_pointer(scorer.blob, U8), Section.MIXTURE_LISTS)
    columns = cast_pointer(scorer + 1, PointerSlot)
    for start in range(first, first + scorer.components, COMPONENT_GROUP_SIZE):
        bit = scorer.lists_start + start
        listed = lists[bit >> 3] >> (bit & 7) & ((1 << COMPONENT_GROUP_SIZE) - 1)
        sum_as_group = _POPCOUNTS[listed] > 2 or (listed != 0 and scorer.index_bytes != 1)
        if sum_as_group:
            _sum_components(scorer, start, COMPONENT_GROUP_SIZE, sums)
        for k in range(COMPONENT_GROUP_SIZE if listed + 1 < 1 << COMPONENT_GROUP_SIZE else 0):
            if not listed >> k & 1:
                sums[k] = log_add.UNLISTED
            elif not sum_as_group:
                rows = _get_row_indices(scorer, start, U8) + k
                sums[k] = _sum_component(columns, rows, scorer.subvectors, COMPONENT_GROUP_SIZE)
        sums += COMPONENT_GROUP_SIZE


@kernel(inline=True)
def _sum_single_component(scorer: Scorer, genone: int) -> int:
    """Return the component cost of a single-component `genone`."""
    if scorer.lists_start >= 0:
        lists = get_section(load_pointer(scorer.blob, U8), Section.MIXTURE_LISTS)
        bit = scorer.lists_start + genone
        if not lists[bit >> 3] >> (bit & 7) & 1:
            return log_add.UNLISTED
    columns, count = cast_pointer(scorer + 1, PointerSlot), scorer.subvectors
    if scorer.index_bytes == 1:
        return _sum_component(columns, _get_row_indices(scorer, genone, U8), count, 1)
    if scorer.index_bytes == 2:
        return _sum_component(columns, _get_row_indices(scorer, genone, U16), count, 1)
    total = 0
    for subvector in range(count):
        total += _load_column(columns, subvector)[genone]
    return total


@kernel(inline=True)
def _sum_component(columns: PointerSlot, rows: U8 | U16, count: int, stride: int) -> int:
    total = 0
    for subvector in range(count):
        total += _load_column(columns, subvector)[rows[subvector * stride]]
    return total
