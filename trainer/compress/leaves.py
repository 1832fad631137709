"""Leaf clustering: leaves with similar posteriors are redirected to one table column."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.cluster import Counts
from dmhmm.trainer.compress.tables import (
    ClusteringReport,
    cluster_subvectors,
    compute_component_occupancy,
    compute_row_counts,
    get_probabilities,
    tie_columns,
)
from dmhmm.trainer.model import DiscreteMixtures, Table

Method = Literal["leaves", "leaves2"]


def merge_leaves(
    discrete: DiscreteMixtures,
    genones: NDArray[np.int32],
    *,
    method: Method = "leaves",
    ratio: float | None = None,
    info_lost: float | None = None,
) -> tuple[DiscreteMixtures, ClusteringReport]:
    """Merge the fraction `ratio` of the columns, or until the loss would exceed `info_lost`.

    Method "leaves" clusters by component posterior, and "leaves2" by genone posterior.
    """
    frames = compute_component_occupancy(discrete, genones)
    counts = [compute_leaf_counts(table, frames, method) for table in discrete.tables]
    labels, report = cluster_subvectors(counts, ratio=ratio, info_lost=info_lost)
    return replace(discrete, tables=tuple(map(tie_columns, discrete.tables, labels))), report


def compute_leaf_counts(table: Table, frames: NDArray[np.float64], method: Method) -> Counts:
    """Return each column's counts over the components, or over the genones."""
    if method == "leaves":  # components that share a row are indistinguishable to every leaf
        return compute_row_counts(table, frames).T
    if method == "leaves2":
        return np.einsum(
            "gk,gkc->cg", frames, get_probabilities(table)[table.rows.reshape(frames.shape)]
        )
    raise ValueError(f"method must be leaves or leaves2, got {method!r}")
