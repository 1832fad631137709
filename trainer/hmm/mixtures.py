"""Gaussians and tables in one log-linear form, so that one set of kernels trains both.

A component's log-likelihood is linear in a few terms of the frame: 1, x and x² for a Gaussian, and
one indicator per subvector for tables. The sums of those terms are the sufficient statistics.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dmhmm.trainer.hmm.simd import SIMD_WIDTH
from dmhmm.trainer.model import DiscreteMixtures, Gaussians


class Terms(NamedTuple):
    """The non-zero terms as (frame, n) arrays. An array of one row applies to every frame."""

    indices: NDArray[np.int32]
    values: NDArray[np.float32]


class Mixtures(NamedTuple):
    """Log-linear mixtures. K is padded with zero-weight components to a multiple of SIMD_WIDTH."""

    coefficients: NDArray[np.float32]  # (G, terms, K)
    weights: NDArray[np.float32]  # (S, K), not logs
    genones: NDArray[np.int32]  # (S,)


def make_dense_terms(values: NDArray[np.float32]) -> Terms:
    """Return (T, n) values as terms 0 to n - 1."""
    indices = np.arange(values.shape[1], dtype=np.int32)[None]
    return Terms(indices, np.ascontiguousarray(values, np.float32))


def compute_gaussian_terms(features: NDArray[np.float32]) -> Terms:
    """Return 1, x and x² of each frame."""
    return make_dense_terms(np.hstack([np.ones_like(features[:, :1]), features, features**2]))


def get_column_offsets(discrete: DiscreteMixtures) -> NDArray[np.int64]:
    """Return the term index of each table's first column, followed by the term count."""
    return np.cumsum([0, *(table.log_probs.shape[1] for table in discrete.tables)])


def compute_table_terms(discrete: DiscreteMixtures, leaves: NDArray[np.uint8]) -> Terms:
    """Return the term index of the column that each of the (frame, subvector) `leaves` maps to."""
    indices, offsets = np.empty(leaves.shape, np.int32), get_column_offsets(discrete)
    for i, table in enumerate(discrete.tables):
        indices[:, i] = (table.columns + offsets[i])[leaves[:, i]]
    return Terms(indices, np.ones((1, leaves.shape[1]), np.float32))


def build_gaussian_mixtures(gaussians: Gaussians, genones: NDArray[np.int32]) -> Mixtures:
    """Expand each Gaussian's log-density into coefficients of 1, x and x²."""
    means, variances = gaussians.means.astype(float), gaussians.variances.astype(float)
    constant = -0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(2, keepdims=True)
    terms = np.concatenate([constant, means / variances, -0.5 / variances], axis=2)
    coefficients = _pad_components(terms.transpose(0, 2, 1), "edge")
    return Mixtures(coefficients, _get_mixture_weights(gaussians), genones)


def build_table_mixtures(discrete: DiscreteMixtures, genones: NDArray[np.int32]) -> Mixtures:
    """Untie the tables, so that each component has its own copy of its rows."""
    weights = _get_mixture_weights(discrete)
    components = discrete.log_weights.shape[1]
    offsets = get_column_offsets(discrete)
    shape = (len(discrete.tables[0].rows) // components, offsets[-1], weights.shape[1])
    coefficients = np.empty(shape, np.float32)
    for table, offset in zip(discrete.tables, offsets, strict=False):
        _expand_rows(table.log_probs, table.rows.reshape(-1, components), offset, coefficients)
    return Mixtures(coefficients, weights, genones)


def sum_by_table_row(
    discrete: DiscreteMixtures, sums: NDArray[np.floating]
) -> list[NDArray[np.float32]]:
    """Reduce (G, terms, K) `sums` over tied components, to one (row, column) array per table."""
    components, offsets = discrete.log_weights.shape[1], get_column_offsets(discrete)
    totals = [np.zeros_like(table.log_probs) for table in discrete.tables]
    for table, offset, total in zip(discrete.tables, offsets, totals, strict=False):
        _gather_rows(sums, table.rows.reshape(-1, components), offset, total)
    return totals


def _get_mixture_weights(source: Gaussians | DiscreteMixtures) -> NDArray[np.float32]:
    return _pad_components(np.exp(source.log_weights), "constant")


def _pad_components(array: NDArray[np.floating], mode: str) -> NDArray[np.float32]:
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % SIMD_WIDTH)]
    return np.ascontiguousarray(np.pad(array, widths, mode), np.float32)  # type: ignore[call-overload]


@njit(cache=True, nogil=True)
def _expand_rows(
    log_probs: NDArray[np.float32], rows: NDArray[np.int32], offset: int, out: NDArray[np.float32]
) -> None:
    for genone in range(rows.shape[0]):
        for k in range(out.shape[2]):
            row = np.uint32(rows[genone, min(k, rows.shape[1] - 1)])
            for column in range(log_probs.shape[1]):
                out[genone, np.uint32(offset + column), k] = log_probs[row, column]


@njit(cache=True, nogil=True)
def _gather_rows(
    sums: NDArray[np.floating], rows: NDArray[np.int32], offset: int, out: NDArray[np.float32]
) -> None:
    for genone in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            row = np.uint32(rows[genone, k])
            for column in range(out.shape[1]):
                out[row, column] += sums[genone, np.uint32(offset + column), k]
