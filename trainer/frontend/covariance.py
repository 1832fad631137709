"""Feature transforms for diagonal Gaussians: LDA, semi-tied and low-rank covariance.

Each matrix has one direction per row, so features become `features @ matrix.T`. The M Gaussians are
given by their `counts` (M,) and full `covariances` (M, D, D).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

Floats = NDArray[np.floating]

#: The fraction of the pooled variance added to each Gaussian, so that none is singular.
RIDGE = 1e-5


class CovarianceFit(NamedTuple):
    """A covariance model's log-likelihood per frame, and its parameter count excluding means."""

    log_likelihood: float
    parameters: int


class LowRankModel(NamedTuple):
    """An orthonormal rotation with U in its first rows, and the other rows' variance, 1/α."""

    rotation: Floats
    shared_variance: float


def estimate_lda(counts: Floats, sums: Floats, scatter: Floats, *, dims: int) -> Floats:
    """Return the (dims, n) LDA projection, scaled to unit within-class variance.

    `counts` and `sums` are per class. `scatter` is the sum of x xᵀ over all frames, uncentered.
    """
    size = len(scatter)
    if not 0 < dims <= size:
        raise ValueError(f"dims must be from 1 to {size}, got {dims}")
    occupied = counts > 0
    counts, sums = (x[occupied].astype(np.float64) for x in (counts, sums))
    frames = counts.sum()
    mean = sums.sum(axis=0) / frames
    mean_scatter = (sums.T / counts) @ sums / frames
    within = scatter / frames - mean_scatter
    within += 1e-8 * max(np.trace(within) / size, 1e-10) * np.eye(size)
    _, vectors = linalg.eigh(mean_scatter - np.outer(mean, mean), within)
    return _normalize_signs(vectors.T[::-1][:dims])


def estimate_semi_tied(counts: Floats, covariances: Floats, *, iterations: int = 100) -> Floats:
    """Return Gales's (D, D) transform, scaled to a mean variance of 1 in each dimension.

    Each iteration sets the variances, then each row in closed form, so the likelihood never falls.
    """
    priors, covariances = _regularize_covariances(counts, covariances)
    dims = covariances.shape[1]
    flat = covariances.reshape(len(priors), -1)
    matrix = np.eye(dims)
    previous_likelihood = -np.inf
    for _ in range(iterations):
        variances = _project_variances(matrix, covariances)
        likelihood = _compute_log_likelihood(priors, variances, matrix)
        if likelihood - previous_likelihood < 1e-6:
            break
        previous_likelihood = likelihood
        inverses = np.linalg.inv(((priors / variances.T) @ flat).reshape(dims, dims, dims))
        for row, unit in enumerate(np.eye(dims)):
            cofactors = np.linalg.solve(matrix, unit)
            direction = inverses[row] @ cofactors
            matrix[row] = direction / np.sqrt(direction @ cofactors)
    return matrix / np.sqrt(priors @ _project_variances(matrix, covariances))[:, None]


def estimate_low_rank(
    counts: Floats, covariances: Floats, *, rank: int, iterations: int = 200
) -> LowRankModel:
    """Fit the precisions `U D_k Uᵀ + αI`, with orthonormal U (D, rank) and α shared by all.

    The best D_k and α follow from U in closed form. L-BFGS moves U on the Stiefel manifold through
    an unconstrained matrix and its QR retraction.
    """
    priors, covariances = _regularize_covariances(counts, covariances)
    dims = covariances.shape[1]
    if not 0 < rank < dims:
        raise ValueError(f"rank must be from 1 to {dims - 1}, got {rank}")
    # Start in the directions where the Gaussians are least isotropic.
    isotropic = priors @ np.trace(covariances, axis1=1, axis2=2) / dims * np.eye(dims)
    deviations = covariances - isotropic
    start = linalg.eigh(np.tensordot(priors, deviations @ deviations, 1))[1][:, ::-1][:, :rank]
    solution = optimize.minimize(
        compute_low_rank_objective,
        start.ravel(),
        args=(priors, covariances),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": iterations},
    )
    rotation = _normalize_signs(linalg.qr(solution.x.reshape(dims, rank))[0].T)
    residual_variances = priors @ _project_variances(rotation[rank:], covariances)
    return LowRankModel(rotation, float(residual_variances.mean()))


def compute_low_rank_objective(
    point: Floats, priors: Floats, covariances: Floats
) -> tuple[float, Floats]:
    """Return the mean log-determinant of the low-rank model, and its gradient.

    `point` is a flattened (D, rank) matrix whose Q factor is U.
    """
    dims = covariances.shape[1]
    basis, triangle = np.linalg.qr(point.reshape(dims, -1))
    residual_dims = dims - basis.shape[1]
    projected = covariances @ basis
    variances = np.einsum("mdr,dr->mr", projected, basis)
    shared = priors @ (covariances.trace(axis1=1, axis2=2) - variances.sum(axis=1)) / residual_dims
    value = priors @ np.log(variances).sum(axis=1) + residual_dims * np.log(shared)
    gradient = 2 * np.einsum(
        "mr,mdr->dr", priors[:, None] * (1 / variances - 1 / shared), projected
    )
    inner = basis.T @ gradient
    tangent = gradient - basis @ (inner - np.tril(inner - inner.T, -1))
    return float(value), linalg.solve_triangular(triangle, tangent.T).T.ravel()


def evaluate_diagonal(counts: Floats, covariances: Floats) -> CovarianceFit:
    """Return the fit of diagonal Gaussians with no transform."""
    gaussians, dims, _ = covariances.shape
    fit = evaluate_semi_tied(counts, covariances, np.eye(dims))
    return fit._replace(parameters=gaussians * dims)


def evaluate_semi_tied(counts: Floats, covariances: Floats, matrix: Floats) -> CovarianceFit:
    """Return the fit of Gaussians that are diagonal after the (D, D) transform `matrix`."""
    gaussians, dims, _ = covariances.shape
    priors, covariances = _regularize_covariances(counts, covariances)
    likelihood = _compute_log_likelihood(priors, _project_variances(matrix, covariances), matrix)
    return CovarianceFit(likelihood, (gaussians + dims) * dims)


def evaluate_low_rank(
    counts: Floats, covariances: Floats, rotation: Floats, *, rank: int
) -> CovarianceFit:
    """Return the fit with untied variances along only the first `rank` rows of `rotation`."""
    gaussians, dims, _ = covariances.shape
    priors, covariances = _regularize_covariances(counts, covariances)
    variances = _project_variances(rotation, covariances)
    variances[:, rank:] = (priors @ variances[:, rank:]).mean()
    likelihood = _compute_log_likelihood(priors, variances, rotation)
    return CovarianceFit(likelihood, (gaussians + dims) * rank + 1)


def _regularize_covariances(counts: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Return the prior and the ridge-regularized covariance of each Gaussian with a count."""
    occupied = counts > 0
    priors = counts[occupied] / counts[occupied].sum(dtype=np.float64)
    covariances = covariances[occupied].astype(np.float64)
    pooled = priors @ np.diagonal(covariances, axis1=1, axis2=2)
    return priors, covariances + RIDGE * np.diag(np.maximum(pooled, 1e-10))


def _project_variances(matrix: Floats, covariances: Floats) -> Floats:
    """Return each Gaussian's variance along each row, as one matrix product."""
    outer = matrix[:, :, None] * matrix[:, None, :]
    return covariances.reshape(len(covariances), -1) @ outer.reshape(len(matrix), -1).T


def _compute_log_likelihood(priors: Floats, variances: Floats, matrix: Floats) -> float:
    entropy = 0.5 * priors @ np.log(2 * np.pi * np.e * variances).sum(axis=1)
    return float(np.linalg.slogdet(matrix)[1] - entropy)


def _normalize_signs(matrix: Floats) -> Floats:
    """Make each row's largest entry positive, since LAPACK builds differ in their signs."""
    largest = np.take_along_axis(matrix, np.abs(matrix).argmax(axis=1)[:, None], axis=1)
    return matrix * np.sign(largest)
