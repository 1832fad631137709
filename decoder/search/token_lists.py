"""Token lists: hash lookup by node, recombination and histogram pruning."""

from dmhmm.decoder.compiler import (
    U16,
    allocate_stack,
    count_leading_zeros,
    get_vector_bytes,
    keep_pointer_in_register,
    kernel,
    load_pointer,
)
from dmhmm.decoder.search.state import INFINITE_COST, AnyToken, SearchState, TokenList

_BIN_BITS = 6
_BINS = (1 << _BIN_BITS) + 1


@kernel(inline=True)
def set_token(token: AnyToken, node: int, cost: float, trace: int, statistics: int) -> None:
    token.node, token.cost, token.trace, token.statistics = node, cost, trace, statistics


@kernel(inline=True)
def copy_token(source: AnyToken, target: AnyToken) -> None:
    set_token(target, source.node, source.cost, source.trace, source.statistics)


@kernel(inline=True)
def find_token(tokens: AnyToken, links: U16, slot: int, node: int) -> int:
    """Return the slot of the token for `node` in the hash chain that starts at `slot`, or 0."""
    if get_vector_bytes():
        while min(tokens[slot].node ^ node, slot):  # one branch, taken only on a collision
            slot = links[slot]
    else:
        while tokens[slot].node != node and slot:
            slot = links[slot]
    return slot


@kernel(inline=True)
def clear_hash_table(tokens: AnyToken, token_list: TokenList) -> None:
    """Clear the hash table of `token_list`, which must be empty between frames."""
    heads, mask = load_pointer(token_list.heads, U16), token_list.mask
    for slot in range(token_list.first, token_list.end):
        heads[tokens[slot].node & mask] = 0


@kernel(inline=False)
def enqueue_token(
    search: SearchState, tokens: AnyToken, node: int, cost: float, trace: int, statistics: int
) -> None:
    """Queue a token at non-emitting `node`, unless it had one of at most `cost` in this frame."""
    queue = search.queue
    heads, links = load_pointer(queue.heads, U16), load_pointer(search.links, U16)
    slot = find_token(tokens, links, heads[node & queue.mask], node)
    if slot and cost >= tokens[slot].cost:
        return
    if slot < queue.start:
        slot = queue.end
        queue.end = slot + 1
        links[slot], heads[node & queue.mask] = heads[node & queue.mask], slot
    set_token(tokens + slot, node, cost, trace, statistics)
    if queue.end == queue.limit:
        _free_slots(search, tokens, queue)


@kernel(inline=False)
def merge_candidates(search: SearchState, tokens: AnyToken, tail: int) -> int:
    """Recombine the candidates in slots [active.end, `tail`) into the active list.

    Return the new end of the list, pruned if necessary so that a free slot remains.
    """
    active = search.active
    heads, links = load_pointer(active.heads, U16), load_pointer(search.links, U16)
    end, mask, min_cost = active.end, active.mask, search.min_cost
    candidate = tokens + end
    for index in range(end, tail):
        node, cost = candidate.node, candidate.cost
        min_cost = min(min_cost, int(cost))
        slot = find_token(tokens, links, heads[node & mask], node)
        existing = tokens + slot
        if slot == 0:
            copy_token(candidate, tokens + end)
            links[end], heads[node & mask] = heads[node & mask], end
            end += 1
        elif get_vector_bytes():  # without a branch, which a desktop would mispredict
            winner = tokens + slot + int(cost < existing.cost) * (index - slot)
            existing.cost, existing.trace = min(existing.cost, cost), winner.trace
            existing.statistics = winner.statistics
        elif cost < existing.cost:
            existing.cost, existing.trace = cost, candidate.trace
            existing.statistics = candidate.statistics
        candidate = keep_pointer_in_register(candidate + 1)
    active.end, search.min_cost = end, min_cost
    active.cutoff = min(active.cutoff, min_cost + search.adaptive_beam)
    if active.limit - end <= (active.limit - active.first) >> 4:
        _free_slots(search, tokens, active)
    return active.end


@kernel(inline=False)
def _free_slots(search: SearchState, tokens: AnyToken, token_list: TokenList) -> None:
    capacity = token_list.limit - token_list.first
    prune_tokens(search, tokens, token_list, capacity - 1 - (capacity >> 3))


@kernel(inline=False)
def prune_tokens(
    search: SearchState, tokens: AnyToken, token_list: TokenList, max_count: int
) -> None:
    """Apply histogram pruning to `token_list` and rebuild its hash table."""
    clear_hash_table(tokens, token_list)
    apply_histogram_pruning(tokens, token_list, max_count)
    search.queue.cutoff = INFINITE_COST  # successors of the kept tokens may exceed the cutoff
    heads, links = load_pointer(token_list.heads, U16), load_pointer(search.links, U16)
    for slot in range(token_list.start, token_list.end):
        bucket = tokens[slot].node & token_list.mask
        links[slot] = heads[bucket]
        heads[bucket] = slot


@kernel(inline=False)
def apply_histogram_pruning(tokens: AnyToken, token_list: TokenList, max_count: int) -> None:
    """Keep at most `max_count` tokens, and lower the cutoff to the top of the last bin kept.

    Bin 0 holds only the minimum cost, and 64 bins follow. Within a bin, list order decides.
    """
    min_cost, max_cost = INFINITE_COST, -INFINITE_COST
    for slot in range(token_list.start, token_list.end):
        cost = int(tokens[slot].cost)
        min_cost, max_cost = min(min_cost, cost), max(max_cost, cost)
    max_cost = min(max_cost, token_list.cutoff)
    shift = max(32 - count_leading_zeros(max(max_cost - min_cost, 0)) - _BIN_BITS, 0)
    base = min_cost - (1 << shift) + 1
    counts = allocate_stack(U16, _BINS)
    for rank in range(_BINS):
        counts[rank] = 0
    for slot in range(token_list.start, token_list.end):
        cost = int(tokens[slot].cost)
        if cost <= max_cost:
            counts[(cost - base) >> shift] += 1
    last_bin = 0
    while last_bin < _BINS and counts[last_bin] <= max_count:
        max_count -= counts[last_bin]
        last_bin += 1
    threshold = min(base + (last_bin << shift), max_cost + 1)
    if last_bin < _BINS:
        max_cost = min(threshold + (1 << shift) - 1, max_cost)
        token_list.cutoff = max_cost

    end = token_list.first
    for slot in range(token_list.start, token_list.end):
        token = tokens + slot
        cost = int(token.cost)
        if cost >= threshold:
            if cost > max_cost or max_count == 0:
                continue
            max_count -= 1
        copy_token(token, tokens + end)
        end += 1
    token_list.start, token_list.end = token_list.first, end
