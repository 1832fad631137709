"""Baum-Welch statistics, and the maximum-likelihood updates computed from them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.tables import compute_log_probs
from dmhmm.trainer.hmm.mixtures import sum_by_table_row
from dmhmm.trainer.model import DiscreteMixtures, Gaussians

_VARIANCE_FLOOR = 0.02
#: The weight in frames of the previous mean, which a Gaussian with no occupancy keeps.
_MEAN_PRIOR_FRAMES = 1e-3
#: The weight in frames of the genone's pooled mixture weights in each of its states'.
_WEIGHT_PRIOR_FRAMES = 2.0


@dataclass(frozen=True)
class BaumWelchStatistics:
    """The sufficient statistics of one Baum-Welch iteration."""

    sums: NDArray[np.float64]  # (G, terms, K)
    occupancy: NDArray[np.float64]  # (S, K)
    self_loop_counts: NDArray[np.float64]  # (S,)
    log_likelihood: float  # nats per frame


def update_self_loop_probs(statistics: BaumWelchStatistics) -> NDArray[np.float32]:
    """Return each state's smoothed self-loop probability, within [0.02, 0.98]."""
    probs = (statistics.self_loop_counts + 0.5) / (statistics.occupancy.sum(axis=1) + 1)
    return np.clip(probs, 0.02, 0.98).astype(np.float32)


def update_weights(
    occupancy: NDArray[np.float64], genones: NDArray[np.int32]
) -> NDArray[np.float32]:
    """Return (state, component) log weights, smoothed towards those of the whole genone."""
    shared = np.full((genones.max() + 1, occupancy.shape[1]), 1e-3)
    np.add.at(shared, genones, occupancy)
    shared /= shared.sum(axis=1, keepdims=True)
    return compute_log_probs(occupancy + _WEIGHT_PRIOR_FRAMES * shared[genones] + 1e-3)


def update_gaussians(
    previous: Gaussians,
    statistics: BaumWelchStatistics,
    genones: NDArray[np.int32],
    *,
    prior_frames: float,
    parent_frames: float = 0.0,
) -> Gaussians:
    """Re-estimate the Gaussians from the sums of 1, x and x² in `statistics`.

    Each is smoothed with `parent_frames` frames of its `previous` distribution, and its variance
    also with `prior_frames` frames of its genone's mean variance.
    """
    components = previous.means.shape[1]
    moments = statistics.sums.transpose(0, 2, 1)[:, :components]
    if parent_frames:
        centers = previous.means
        parent = [np.ones_like(centers[..., :1]), centers, centers**2 + previous.variances]
        moments = moments + parent_frames * np.concatenate(parent, axis=2)
    frames, (sums, squares) = moments[..., :1], np.split(moments[..., 1:], 2, axis=2)
    prior_mean = previous.means if previous.means.shape == sums.shape else 0.0
    means = (sums + _MEAN_PRIOR_FRAMES * prior_mean) / (frames + _MEAN_PRIOR_FRAMES)
    scatter = np.maximum(squares - 2 * means * sums + frames * means**2, 0)
    global_variance = scatter.sum(axis=(0, 1)) / frames.sum() + 1e-6
    genone_scatter, genone_frames = scatter.sum(1, keepdims=True), frames.sum(1, keepdims=True)
    genone_variance = (genone_scatter + 10 * global_variance) / (genone_frames + 10)
    prior, floor = prior_frames + _MEAN_PRIOR_FRAMES, _VARIANCE_FLOOR * global_variance
    variances = np.maximum((scatter + prior * genone_variance) / (frames + prior), floor)
    if previous.shared_dims:
        variances[..., -previous.shared_dims :] = global_variance[-previous.shared_dims :].mean()
    return replace(
        previous,
        means=means.astype(np.float32),
        variances=variances.astype(np.float32),
        log_weights=update_weights(statistics.occupancy[:, :components], genones),
    )


def update_tables(
    previous: DiscreteMixtures,
    statistics: BaumWelchStatistics,
    genones: NDArray[np.int32],
    *,
    delta: float,
    prior_frames: float,
) -> DiscreteMixtures:
    """Re-estimate tied rows, adding `delta` and `prior_frames` of the previous row to counts."""
    occupancy = statistics.occupancy[:, : previous.log_weights.shape[1]]
    tables = []
    for table, sums in zip(
        previous.tables, sum_by_table_row(previous, statistics.sums), strict=True
    ):
        counts = sums + delta + prior_frames * np.exp(table.log_probs)
        tables.append(replace(table, log_probs=compute_log_probs(counts)))
    weights, frames = update_weights(occupancy, genones), occupancy.astype(np.float32)
    return replace(previous, tables=tuple(tables), log_weights=weights, occupancy=frames)
