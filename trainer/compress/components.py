"""Merge mixture components, to reduce the size of the pool indices and weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.cluster import build_hierarchies, compute_entropies, sum_by_label
from dmhmm.trainer.compress.tables import (
    compute_component_occupancy,
    compute_log_probs,
    get_probabilities,
)
from dmhmm.trainer.model import DiscreteMixtures, Table


def merge_components(
    discrete: DiscreteMixtures, genones: NDArray[np.int32], *, components: int
) -> tuple[DiscreteMixtures, float]:
    """Merge each genone down to `components`; also return the log-likelihood loss in nats.

    An item is a component's concatenated counts over all subvectors, so merge costs sum over the
    subvectors. Weights are summed, and the resulting rows are untied.
    """
    frames = compute_component_occupancy(discrete, genones)
    if not 1 <= components <= frames.shape[1]:
        raise ValueError(f"components must be from 1 to {frames.shape[1]}, got {components}")
    if components == frames.shape[1]:
        return discrete, 0.0
    counts = np.hstack([get_probabilities(table)[table.rows] for table in discrete.tables])
    counts *= frames.reshape(-1, 1)
    merges = build_hierarchies(list(counts.reshape(*frames.shape, -1)))
    labels = np.array([genone.get_labels(components) for genone in merges])
    merged = sum_by_label((labels + components * np.arange(len(labels))[:, None]).ravel(), counts)

    ends = np.cumsum([table.log_probs.shape[1] for table in discrete.tables])
    rows = np.arange(len(merged), dtype=np.int32)
    tables = tuple(
        Table(compute_log_probs(part), rows, table.columns)
        for table, part in zip(discrete.tables, np.hsplit(merged, ends[:-1]), strict=True)
    )
    indices = np.arange(len(genones))[:, None], labels[genones]
    log_weights = np.full((len(genones), components), -np.inf, np.float32)
    np.logaddexp.at(log_weights, indices, discrete.log_weights)
    occupancy = np.zeros_like(log_weights)
    np.add.at(occupancy, indices, discrete.occupancy)
    loss = float(compute_entropies(merged).sum() - compute_entropies(counts).sum())
    return replace(discrete, tables=tables, log_weights=log_weights, occupancy=occupancy), loss
