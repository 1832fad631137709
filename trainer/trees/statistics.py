"""Tree-building statistics: diagonal Gaussian moments for each context-dependent state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: Variance floor as a fraction of the global variance.
VARIANCE_FLOOR = 0.01


@dataclass(frozen=True)
class ContextStats:
    """Zeroth-, first- and second-order statistics of each context seen in training."""

    contexts: NDArray[np.int32]  # (n, 4)
    counts: NDArray[np.floating]  # (n, positions)
    sums: NDArray[np.floating]  # (n, positions, D)
    squares: NDArray[np.floating]  # (n, positions, D)
    phones: int

    def stack_moments(self) -> Floats:
        """Return (n, positions, 1 + 2 D): count, sums and squares, which pool by adding."""
        parts = [self.counts[..., None], self.sums, self.squares]
        return np.concatenate(parts, axis=-1, dtype=np.float64)


def compute_mean_and_variance(moments: Floats) -> tuple[Floats, Floats]:
    """Return the (..., D) mean and variance of (..., 1 + 2 D) `moments`."""
    dims = moments.shape[-1] // 2
    averages = moments[..., 1:] / np.maximum(moments[..., :1], 1e-10)
    mean = averages[..., :dims]
    return mean, averages[..., dims:] - mean**2


def compute_variance_floor(moments: Floats) -> Floats:
    """Return the (D,) variance floor for (n, positions, 1 + 2 D) `moments`."""
    _, variance = compute_mean_and_variance(moments.sum(axis=(0, 1)))
    return np.maximum(VARIANCE_FLOOR * variance, 1e-10)


def compute_log_likelihood(moments: Floats, floor: Floats) -> Floats:
    """Return each row's log-likelihood under its own Gaussian, with variances at least `floor`."""
    _, variance = compute_mean_and_variance(moments)
    floored = np.maximum(variance, floor)
    return -0.5 * moments[..., 0] * (np.log(2 * np.pi * floored) + variance / floored).sum(axis=-1)
