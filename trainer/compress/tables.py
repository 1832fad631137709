"""Convert between tables and counts, and tie table rows or columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.cluster import (
    Counts,
    Labels,
    cluster_sets,
    compute_entropies,
    compute_information,
    normalize_rows,
    sum_by_label,
)
from dmhmm.trainer.model import DiscreteMixtures, Table

#: Probability floor, far below what 8 bits can store.
MIN_PROBABILITY = 1e-13
#: Pseudocount added to each component's occupancy, so that unseen components have a merge cost.
_PRIOR_FRAMES = 0.01


@dataclass(frozen=True)
class ClusteringReport:
    """The table sizes and entropy increase of a clustering, per subvector."""

    #: Rows, or columns, before and after.
    before: tuple[int, ...]
    after: tuple[int, ...]
    #: Nats per frame.
    entropy_increase: tuple[float, ...]

    @property
    def ratio(self) -> float:
        """The fraction of rows, or columns, removed."""
        return 1 - sum(self.after) / sum(self.before)

    @property
    def mean_entropy_increase(self) -> float:
        """Nats per frame, averaged over the subvectors."""
        return float(np.mean(self.entropy_increase))


def compute_component_occupancy(
    discrete: DiscreteMixtures, genones: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return the (genone, component) occupancy in frames."""
    components = discrete.occupancy.shape[1]
    frames = np.full((len(discrete.tables[0].rows) // components, components), _PRIOR_FRAMES)
    np.add.at(frames, genones, discrete.occupancy)
    return frames


def get_probabilities(table: Table) -> Counts:
    """Return a table's (row, column) probabilities."""
    return np.exp(table.log_probs.astype(np.float64))


def compute_log_probs(counts: Counts) -> NDArray[np.float32]:
    """Turn (row, column) counts into a table's log-probabilities."""
    return np.log(np.maximum(normalize_rows(counts), MIN_PROBABILITY)).astype(np.float32)


def remove_unused_rows(table: Table) -> Table:
    """Remove the rows that no component references."""
    used, rows = np.unique(table.rows, return_inverse=True)
    return Table(table.log_probs[used], rows.astype(np.int32), table.columns)


def compute_row_counts(table: Table, frames: NDArray[np.float64]) -> Counts:
    """Return a table's (row, column) counts, given the component occupancy `frames`."""
    row_frames = np.bincount(table.rows, frames.ravel(), len(table.log_probs))
    return get_probabilities(table) * row_frames[:, None]


def compute_mean_information(discrete: DiscreteMixtures, genones: NDArray[np.int32]) -> float:
    """Return the mutual information of leaf and component, in nats, averaged over subvectors."""
    frames = compute_component_occupancy(discrete, genones)
    nats = [compute_information(compute_row_counts(table, frames)) for table in discrete.tables]
    return float(np.mean(nats) / frames.sum())


def tie_rows(table: Table, frames: NDArray[np.float64], labels: Labels) -> Table:
    """Replace the rows of each label with their count-weighted mean."""
    tied = compute_log_probs(sum_by_label(labels, compute_row_counts(table, frames)))
    return Table(tied, labels[table.rows], table.columns)


def tie_columns(table: Table, labels: Labels) -> Table:
    """Replace the columns of each label with their sum, and redirect the leaves."""
    tied = compute_log_probs(sum_by_label(labels, get_probabilities(table).T).T)
    return Table(np.ascontiguousarray(tied), table.rows, labels[table.columns].astype(np.uint8))


def cluster_subvectors(
    counts: list[Counts],
    *,
    ratio: float | None,
    info_lost: float | None,
    size: int | None = None,
    groups: list[NDArray[np.integer]] | None = None,
) -> tuple[list[Labels], ClusteringReport]:
    """Cluster each subvector's `counts`, stopping by one of `ratio`, `info_lost` or `size`."""
    if sum(rule is not None for rule in (ratio, info_lost, size)) != 1:
        raise ValueError("give exactly one of ratio, info_lost and size")
    if ratio is not None and not 0 <= ratio <= 1:
        raise ValueError(f"ratio must be from 0 to 1, got {ratio}")
    sizes = [size if ratio is None else max(round((1 - ratio) * len(x)), 1) for x in counts]
    ungrouped = [None] * len(counts)
    labels = cluster_sets(counts, sizes, info_lost, groups or ungrouped)
    return labels, ClusteringReport(
        before=tuple(map(len, counts)),
        after=tuple(int(table_labels.max()) + 1 for table_labels in labels),
        entropy_increase=tuple(map(_compute_entropy_increase, counts, labels)),
    )


def _compute_entropy_increase(counts: Counts, labels: Labels) -> float:
    merged = compute_entropies(sum_by_label(labels, counts)).sum()
    return max(float((merged - compute_entropies(counts).sum()) / counts.sum()), 0.0)
