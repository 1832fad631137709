"""Turn Gaussians into distributions over the leaves of each codebook."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, softmax

from dmhmm.trainer.compress.tables import compute_log_probs
from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.model import Gaussians, Table

Rule = Literal["mass", "centroid"]
Floats = NDArray[np.float64]

#: Lines of integration, by the dimensions of the subvector.
_LINES = {1: 1, 2: 512, 3: 2584, 4: 8192}
#: Steps of a lattice that fills the one, two or three dimensions across the lines evenly.
_LATTICE_STEPS = {2: (1,), 3: (1, 1597), 4: (1, 2431, 3739)}
#: The number of points along the lines at which each Gaussian's CDF is evaluated.
_KNOTS = 384
_BATCH_GAUSSIANS = 256


def discretize_gaussians(
    gaussians: Gaussians, codebooks: Sequence[Codebook], *, rule: Rule = "mass"
) -> tuple[Table, ...]:
    """Build a table per codebook from each cell's probability "mass" or "centroid" density."""
    if rule not in ("mass", "centroid"):
        raise ValueError(f"rule must be mass or centroid, got {rule!r}")
    tables = []
    for codebook in codebooks:
        means, variances = (
            values[..., codebook.dims].reshape(-1, len(codebook.dims)).astype(np.float64)
            for values in (gaussians.means, gaussians.variances)
        )
        if rule == "mass":
            probs = _integrate_cells(codebook, means, variances)
        else:
            probs = softmax(_compute_log_densities(codebook.centroids, means, variances), axis=0)
        rows = np.arange(len(means), dtype=np.int32)
        columns = np.arange(len(probs)).astype(np.uint8)
        tables.append(Table(compute_log_probs(np.ascontiguousarray(probs.T)), rows, columns))
    return tuple(tables)


def _compute_log_densities(points: NDArray, means: Floats, variances: Floats) -> Floats:
    """Return (point, Gaussian) log-densities, up to a constant per Gaussian."""
    terms = np.hstack([points, points**2]).astype(np.float64)
    return terms @ np.hstack([means / variances, -0.5 / variances]).T


def _integrate_cells(codebook: Codebook, means: Floats, variances: Floats) -> Floats:
    """Integrate each Gaussian over each cell, giving (leaf, Gaussian) up to a factor per Gaussian.

    A cell is convex, so a line along the first dimension crosses it in one interval, whose mass
    is a difference of cumulative distributions. The lines pass through a lattice in the other
    dimensions. Lines and knots follow a logistic distribution, to cover the tails.
    """
    dims = means.shape[1]
    center = means.mean(axis=0)
    scale = 0.8 * np.sqrt(means.var(axis=0) + variances.mean(axis=0))
    lines = _LINES[dims]
    lattice = (np.outer(np.arange(lines), _LATTICE_STEPS.get(dims, ())) % lines + 0.5) / lines
    points = center[1:] + scale[1:] * logit(lattice)
    log_spacing = -np.log(lattice * (1 - lattice)).sum(axis=1, keepdims=True)

    bounds = _intersect_cells(codebook, points)
    line, leaf = np.nonzero(bounds[0] < bounds[1])
    ends = bounds[:, line, leaf]
    if dims > 1:
        quantiles = np.round(expit((ends - center[0]) / scale[0]) * _KNOTS) / _KNOTS
        ends = center[0] + scale[0] * logit(quantiles)
    knots, knot_of = np.unique(ends, return_inverse=True)
    intervals = np.column_stack([line, leaf, *knot_of.reshape(2, -1)])

    masses = []
    for first in range(0, len(means), _BATCH_GAUSSIANS):
        mean, variance = (part[first : first + _BATCH_GAUSSIANS] for part in (means, variances))
        log_weights = _compute_log_densities(points, mean[:, 1:], variance[:, 1:]) + log_spacing
        weights = np.exp(np.maximum(log_weights - log_weights.max(axis=0), -60), dtype=np.float32)
        cumulative = ndtr((knots[:, None] - mean[:, 0]) / np.sqrt(variance[:, 0]))
        masses.append(_accumulate_intervals(intervals, weights, cumulative, bounds.shape[2]))
    return np.hstack(masses)


def _intersect_cells(codebook: Codebook, points: Floats) -> Floats:
    """Return (2, line, leaf): where a line enters and leaves a cell; out of order if it misses."""
    low, high = np.full((len(points), 1), -np.inf), np.full((len(points), 1), np.inf)
    while (nodes := low.shape[1]) < len(codebook.centroids):
        level = slice(nodes - 1, 2 * nodes - 1)
        normals = codebook.normals[level].astype(np.float64)
        slope = np.where(normals[:, 0] == 0, 1e-30, normals[:, 0])
        cut = (codebook.offsets[level] - points @ normals[:, 1:].T) / slope
        above = np.stack([slope < 0, slope > 0], axis=-1)  # whether each child lies past the cut
        low, high, cut = low[..., None], high[..., None], cut[..., None]
        low = np.where(above, np.maximum(low, cut), low).reshape(len(points), -1)
        high = np.where(above, high, np.minimum(high, cut)).reshape(len(points), -1)
    return np.stack([low, high])


@njit(cache=True, nogil=True)
def _accumulate_intervals(
    intervals: NDArray[np.intp], weights: NDArray[np.float32], cumulative: Floats, leaves: int
) -> Floats:
    masses = np.zeros((leaves, weights.shape[1]))
    for line, leaf, low, high in intervals:
        mass, weight, start, end = masses[leaf], weights[line], cumulative[low], cumulative[high]
        for gaussian in range(len(mass)):
            mass[gaussian] += weight[gaussian] * (end[gaussian] - start[gaussian])
    return masses
