"""Shortlists: the components of each genone to score in each cell of one codebook.

A list holds the components with the highest posteriors given the cell, until they sum to `coverage`
for every state of the genone.
"""

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.model import DiscreteMixtures, Gaussians, Table


def mixture_lists(
    discrete: DiscreteMixtures, genones: NDArray[np.int32], *, coverage: float = 0.99
) -> NDArray[np.bool_]:
    """Return whether to score each (column of subvector 0, genone, component)."""
    return _build_shortlists(discrete.tables[0], discrete.log_weights, genones, coverage)


def gaussian_shortlists(
    gaussians: Gaussians, genones: NDArray[np.int32], codebook: Codebook, *, coverage: float = 0.99
) -> NDArray[np.bool_]:
    """Return whether to score each (leaf of `codebook`, genone, Gaussian)."""
    from dmhmm.trainer.compress.discretization import discretize_gaussians  # imports Numba

    (table,) = discretize_gaussians(gaussians, [codebook])
    return _build_shortlists(table, gaussians.log_weights, genones, coverage)


def _build_shortlists(
    table: Table, log_weights: NDArray[np.float32], genones: NDArray[np.int32], coverage: float
) -> NDArray[np.bool_]:
    if not 0 < coverage <= 1:
        raise ValueError(f"coverage must be above 0 and at most 1, got {coverage}")
    from scipy.special import softmax  # a default export does not import SciPy

    by_component = table.log_probs[table.rows].reshape(
        -1, log_weights.shape[1], table.log_probs.shape[1]
    )
    log_probs = by_component.transpose(0, 2, 1).astype(np.float64)  # (genone, region, component)
    posteriors = softmax(log_probs[genones] + log_weights[:, None], axis=-1)
    order = np.argsort(posteriors, axis=-1, kind="stable")
    tail_mass = np.take_along_axis(posteriors, order, axis=-1).cumsum(axis=-1)
    tail_mass[..., -1] = np.inf  # always keep the best component
    selected = np.empty(posteriors.shape, np.bool_)
    np.put_along_axis(selected, order, tail_mass >= 1 - coverage, axis=-1)
    lists = np.zeros(log_probs.shape, np.bool_)
    np.logical_or.at(lists, genones, selected)
    return np.ascontiguousarray(lists.transpose(1, 0, 2))
