"""Shrink the mixtures to a byte budget with minimum information loss, from stored counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.layout import COMPONENT_GROUP_SIZE
from dmhmm.trainer.compress.cluster import (
    Counts,
    Hierarchy,
    build_hierarchies,
    cluster_sets,
    refine_kmeans,
    renumber_labels,
    sum_by_label,
)
from dmhmm.trainer.compress.components import merge_components
from dmhmm.trainer.compress.tables import (
    compute_component_occupancy,
    compute_row_counts,
    remove_unused_rows,
    tie_columns,
    tie_rows,
)
from dmhmm.trainer.model import DiscreteMixtures, Table

#: The maximum row count for each pool index width in bytes.
_MAX_ROWS_BY_INDEX_WIDTH = {1: 256, 2: 65_535}

#: Candidate pool sizes: six per octave.
_POOL_SIZES = np.unique(np.round(2 ** (np.arange(96) / 6)).astype(int))


class _SizeCandidates(NamedTuple):
    """The candidate shapes of one table, and the loss of each in nats."""

    row_merges: Hierarchy
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    losses: NDArray[np.float64]


def count_mixture_bytes(discrete: DiscreteMixtures) -> int:
    """Return the bytes of the tables, pool indices and weights in a blob."""
    components = len(discrete.tables[0].rows)
    pooled = any(len(table.log_probs) < components for table in discrete.tables)
    max_rows = max(len(table.log_probs) for table in discrete.tables)
    width = 0 if not pooled else 1 if max_rows <= _MAX_ROWS_BY_INDEX_WIDTH[1] else 2
    return _count_fixed_bytes(discrete, width) + sum(t.log_probs.size for t in discrete.tables)


def smallest_bytes(discrete: DiscreteMixtures) -> int:
    """Return the minimum `max_bytes` that `shrink` accepts."""
    return _count_min_bytes(discrete, _list_component_counts(discrete)[-1])


def shrink(
    discrete: DiscreteMixtures, genones: NDArray[np.int32], *, max_bytes: int
) -> DiscreteMixtures:
    """Fit `max_bytes` by pooling rows and merging leaves and components, with minimum loss."""
    discrete = replace(discrete, tables=tuple(map(remove_unused_rows, discrete.tables)))
    if count_mixture_bytes(discrete) <= max_bytes:
        return discrete
    if max_bytes < smallest_bytes(discrete):
        raise ValueError(f"max_bytes {max_bytes} is below the minimum, {smallest_bytes(discrete)}")
    best, min_loss = discrete, np.inf
    for components in _list_component_counts(discrete):
        if _count_min_bytes(discrete, components) > max_bytes:
            continue
        merged, loss = merge_components(discrete, genones, components=components)
        if loss >= min_loss:
            break
        shrunk, table_loss = _shrink_tables(merged, genones, max_bytes)
        if loss + table_loss >= min_loss:
            break
        best, min_loss = shrunk, loss + table_loss
    return best


def _list_component_counts(discrete: DiscreteMixtures) -> list[int]:
    """Return the candidate component counts per genone, in descending order."""
    max_count = discrete.log_weights.shape[1]
    return [max_count, *reversed(range(COMPONENT_GROUP_SIZE, max_count, COMPONENT_GROUP_SIZE))]


def _count_fixed_bytes(discrete: DiscreteMixtures, index_width: int) -> int:
    indices = len(discrete.tables) * len(discrete.tables[0].rows)
    return discrete.log_weights.size + indices * index_width


def _count_min_bytes(discrete: DiscreteMixtures, components: int) -> int:
    """Return the size in bytes with `components` per genone and one entry per table."""
    component_bytes = _count_fixed_bytes(discrete, 1) // discrete.log_weights.shape[1]
    return component_bytes * components + len(discrete.tables)


def _shrink_tables(
    discrete: DiscreteMixtures, genones: NDArray[np.int32], max_bytes: int
) -> tuple[DiscreteMixtures, float]:
    """Try each pool index width, including 0. Return the best mixtures and their loss in nats."""
    frames = compute_component_occupancy(discrete, genones)
    counts = [compute_row_counts(table, frames) for table in discrete.tables]
    candidates = _list_size_candidates(counts, max_bytes)
    row_ranges = {width: (1, max_count) for width, max_count in _MAX_ROWS_BY_INDEX_WIDTH.items()}
    if all(len(table) == frames.size for table in counts):
        row_ranges[0] = (frames.size, frames.size)
    loss, sizes = min(
        _allocate_bytes(candidates, max_bytes - _count_fixed_bytes(discrete, width), *rows)
        for width, rows in row_ranges.items()
    )
    tables = [
        _pool_table(table, frames, candidate.row_merges, rows)
        for table, candidate, (rows, _) in zip(discrete.tables, candidates, sizes, strict=True)
    ]
    column_counts = [compute_row_counts(table, frames).T for table in tables]
    labels = cluster_sets(column_counts, [size[1] for size in sizes], None, [None] * len(tables))
    return replace(discrete, tables=tuple(map(tie_columns, tables, labels))), loss


def _list_size_candidates(tables: list[Counts], max_bytes: int) -> list[_SizeCandidates]:
    """Compute, for each table, the loss of each combination of pool size and column count."""
    row_merges = build_hierarchies(tables)
    pool_sizes = [
        np.append(_POOL_SIZES[min(len(t), max_bytes) > _POOL_SIZES], len(t)) for t in tables
    ]
    pooled_tables = [
        sum_by_label(merges.get_labels(size), counts).T
        for counts, merges, sizes in zip(tables, row_merges, pool_sizes, strict=True)
        for size in sizes
    ]
    column_merges, candidates = iter(build_hierarchies(pooled_tables)), []
    for counts, merges, sizes in zip(tables, row_merges, pool_sizes, strict=True):
        row_losses, width = _accumulate_losses(merges), counts.shape[1]
        losses = [row_losses[size - 1] + _accumulate_losses(next(column_merges)) for size in sizes]
        columns = np.tile(np.arange(1, width + 1), len(sizes))
        candidates.append(
            _SizeCandidates(merges, sizes.repeat(width), columns, np.concatenate(losses))
        )
    return candidates


def _accumulate_losses(merges: Hierarchy) -> NDArray[np.float64]:
    """Return the loss in nats with 1, 2, 3... clusters."""
    return np.append(np.cumsum(merges.costs)[::-1], 0.0)


def _allocate_bytes(
    candidates: list[_SizeCandidates], max_bytes: int, min_rows: int, max_rows: int
) -> tuple[float, list[tuple[int, int]]]:
    """Return the loss, and each table's (rows, columns), for `max_bytes` of tables.

    Starts from the smallest tables and greedily applies the growth that gains most nats per byte.
    """
    table_indices = np.arange(len(candidates)).repeat([len(table.rows) for table in candidates])
    rows = np.concatenate([table.rows for table in candidates])
    allowed = (min_rows <= rows) & (rows <= max_rows)
    table_indices, rows = table_indices[allowed], rows[allowed]
    columns = np.concatenate([table.columns for table in candidates])[allowed]
    losses = np.concatenate([table.losses for table in candidates])[allowed]
    size = rows * columns
    selected = np.unique(table_indices, return_index=True)[1]
    if size[selected].sum() > max_bytes:
        return np.inf, []
    while True:
        extra = size - size[selected][table_indices]
        gains = (losses[selected][table_indices] - losses) / np.maximum(extra, 0.5)
        gains[extra > max_bytes - size[selected].sum()] = 0
        best = gains.argmax()
        if gains[best] <= 0:
            return losses[selected].sum(), list(zip(rows[selected], columns[selected], strict=True))
        selected[table_indices[best]] = best


def _pool_table(
    table: Table, frames: NDArray[np.float64], row_merges: Hierarchy, rows: int
) -> Table:
    if rows >= len(table.log_probs):
        return table
    labels = refine_kmeans(compute_row_counts(table, frames), row_merges.get_labels(rows))
    return tie_rows(table, frames, renumber_labels(labels))
