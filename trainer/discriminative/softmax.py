"""Conversion between a linear softmax and unit-variance Gaussians with the same posteriors."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from dmhmm.trainer.frontend import Transform
from dmhmm.trainer.model import Gaussians

#: The ratio of acoustic scores to logits.
DEFAULT_LOGIT_SCALE = 1.5
_PADDING_BIAS = -100.0


def convert_to_softmax(gaussians: Gaussians, outputs: int) -> NDArray[np.float32]:
    """Return (feature + 1, output) weights, with biases last. Padding outputs are improbable."""
    means = gaussians.means[:, 0]
    softmax = np.zeros((means.shape[1] + 1, outputs), np.float32)
    softmax[-1] = _PADDING_BIAS
    softmax[:-1, : len(means)] = means.T
    softmax[-1, : len(means)] = gaussians.log_weights[:, 0] - (means**2).sum(axis=1) / 2
    return softmax


def convert_to_gaussians(
    transform: Transform, features: NDArray, matrix: NDArray, biases: NDArray, priors: NDArray
) -> tuple[Transform, Gaussians]:
    """Return a transform and Gaussians that score as `features @ matrix + biases` does.

    The features are rotated to decorrelate both them and the means, and scaled so that each mean
    lies among its state's frames. Both then quantize well. `priors` weights the states.
    """
    feature_mean, mean_column = features.mean(axis=0, dtype=float), np.average(matrix, 1, priors)
    matrix = matrix - mean_column[:, None]
    covariance = np.atleast_2d(np.cov(features, rowvar=False))
    covariance += 1e-6 * (np.trace(covariance) + 1) * np.eye(len(covariance))
    weight_covariance = np.atleast_2d(np.cov(matrix, aweights=priors))
    eigenvalues, eigenvectors = eigh(weight_covariance, covariance, type=2)
    # Features of variance 1 + B about means of variance B have weights of variance B (1 + B).
    variances = (1 + np.sqrt(1 + 4 * eigenvalues.clip(0))) / 2
    rotation = (eigenvectors * np.sqrt(variances)).T[::-1]
    means = np.linalg.solve(rotation.T, matrix).T
    weights = biases + feature_mean @ matrix + (means**2).sum(axis=1) / 2
    rotated = replace(
        transform,
        matrix=(rotation @ transform.matrix).astype(np.float32),
        bias=(rotation @ (transform.bias - feature_mean)).astype(np.float32),
    )
    means, weights = means[:, None].astype(np.float32), weights[:, None] - np.median(weights)
    return rotated, Gaussians(
        means, np.ones_like(means), weights.astype(np.float32), shared_dims=len(rotation)
    )
