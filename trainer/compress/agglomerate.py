"""Exact agglomerative clustering by entropy increase, of many item sets at once.

Export runs this, so it uses NumPy and needs no JIT compilation. All sets of a batch take each merge
step together, which amortizes the overhead of NumPy's calls.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: Added to each count, so that x ln x needs no special case at 0.
_EPSILON = 1e-290


def agglomerate_clusters(items: Floats) -> tuple[NDArray[np.int64], Floats]:
    """Merge the lowest-cost pair in each set of (set, item, outcome) counts until one is left.

    Returns a member of both sides of each merge as (set, merge, 2), and the (set, merge) costs.
    Active clusters occupy the first slots. Each caches its nearest neighbor among the clusters that
    existed when it last searched, so the minimum over the caches is the global minimum.
    """
    set_count, size, _ = items.shape
    sets = np.arange(set_count)
    # The last outcome is the total. (item, set, outcome) keeps the active slots contiguous.
    counts = np.concatenate([items, items.sum(axis=2, keepdims=True)], axis=2) + _EPSILON
    counts = np.ascontiguousarray(counts.swapaxes(0, 1))
    sums, terms = np.empty_like(counts), np.empty_like(counts)

    def compute_entropies(added: Floats | float, count: int) -> Floats:
        """Return n H of each of the first `count` slots plus `added`, as (set, slot)."""
        merged = np.add(counts[:count], added, out=sums[:count])
        logs = np.log(merged, out=terms[:count])
        logs[..., -1] *= -1
        return -np.einsum("isk,isk->is", merged, logs).T  # unlike BLAS, independent of threads

    entropies = compute_entropies(0.0, size)
    costs = np.full((set_count, size, size), np.inf)
    for slot in range(1, size):
        row = compute_entropies(counts[slot], slot) - entropies[:, :slot] - entropies[:, slot, None]
        costs[:, slot, :slot] = costs[:, :slot, slot] = row
    neighbors, bounds = costs.argmin(axis=2), costs.min(axis=2)
    members = np.tile(np.arange(size), (set_count, 1))
    pairs = np.empty((set_count, size - 1, 2), np.int64)
    merge_costs = np.empty((set_count, size - 1))

    for step, last in enumerate(range(size - 1, 0, -1)):
        best = bounds[:, : last + 1].argmin(axis=1)
        other = neighbors[sets, best]
        kept, freed = np.minimum(best, other), np.maximum(best, other)
        pairs[:, step, 0], pairs[:, step, 1] = members[sets, kept], members[sets, freed]
        merge_costs[:, step] = bounds[sets, best]
        entropies[sets, kept] += entropies[sets, freed] + merge_costs[:, step]
        counts[kept, sets] += counts[freed, sets]

        counts[freed, sets] = counts[last]
        for array in (members, entropies, neighbors, bounds, costs):
            array[sets, freed] = array[:, last]
        costs[sets, :last, freed] = costs[:, :last, last]
        active = neighbors[:, :last]
        is_stale = (active == kept[:, None]) | (active == freed[:, None])
        is_stale[sets, kept] = True
        np.copyto(active, freed[:, None], where=active == last)

        row = compute_entropies(counts[kept, sets], last) - entropies[:, :last]
        row -= entropies[sets, kept, None]
        row[sets, kept] = np.inf
        costs[sets, kept, :last] = costs[sets, :last, kept] = row
        stale = np.nonzero(is_stale)
        stale_rows = costs[stale[0], stale[1], :last]
        neighbors[stale], bounds[stale] = stale_rows.argmin(axis=1), stale_rows.min(axis=1)
    return pairs, np.maximum(merge_costs, 0.0)
