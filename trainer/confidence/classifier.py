"""Fits the confidence classifier: a linear unit less rectified units, so any one can veto.

The logit never rises with a deficit or with adjacent speech, so it extrapolates safely.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_expit

from dmhmm.formats.blob.spotting import Feature

Weights = NDArray[np.float64]

_CONTEXT = [
    Feature.SYLLABLE_BEFORE,
    Feature.WORD_BEFORE,
    Feature.SYLLABLE_AFTER,
    Feature.WORD_AFTER,
]
_ADVERSE = [
    *range(Feature.PHONE_MEAN_DEFICIT, Feature.LOG_PHONE_COUNT),
    Feature.LEVEL_SPREAD,
    *_CONTEXT,
]
#: The units before training, which a small held-out set changes little.
_DEFAULT_UNITS: list[dict[Feature, float]] = [
    {
        Feature.CONSTANT: 5.5,
        Feature.PHONE_MEAN_DEFICIT: -1.5,
        Feature.WORST_PHONE: -1.0,
        Feature.WORST_RUN: -0.5,
        Feature.INVERSE_PHONE_COUNT: -1.0,
    },
    {Feature.CONSTANT: -1.5, Feature.PHONE_MEAN_DEFICIT: 1.0, Feature.FRAME_MEAN_DEFICIT: 0.5},
    {Feature.CONSTANT: -1.0, Feature.WORST_PHONE: 0.5, Feature.WORST_PHONE_MEAN: 0.5},
    {Feature.CONSTANT: -1.0, Feature.SHORT_FRACTION: 0.7, Feature.SHORT_COUNT: 0.5},
    {Feature.CONSTANT: -0.5, Feature.PAUSE_DEFICIT: 1.0, Feature.LONGEST_PHONE: 0.5},
    {Feature.CONSTANT: -0.5, Feature.SPEECH_MARGIN: -1.0, Feature.CONTRAST: -0.5},
    {Feature.CONSTANT: -2.0, Feature.LEVEL_SPREAD: 1.0},
    {Feature.CONSTANT: -4.5, Feature.SYLLABLE_BEFORE: 3.0, Feature.WORD_BEFORE: 1.5},
    {Feature.CONSTANT: -4.5, Feature.SYLLABLE_AFTER: 3.0, Feature.WORD_AFTER: 1.5},
]
_CONTEXT_UNITS = slice(-2, None)
#: The inverse variance of each weight's prior, and of each bias's.
_PRECISION, _BIAS_PRECISION = 3.0, 0.5
_MAX_WEIGHT = 100.0


def get_default_weights() -> Weights:
    """Return the untrained (2, unit, feature) weights, for commands and for wake words."""
    weights = np.array([[[unit.get(f, 0.0) for f in Feature] for unit in _DEFAULT_UNITS]] * 2)
    weights[1][:, _CONTEXT] = 0
    return weights


def compute_logits(weights: NDArray[np.floating], features: NDArray[np.floating]) -> Weights:
    """Return the logits of (example, feature) `features` for (unit, feature) `weights`."""
    sums = features @ weights.T.astype(np.float64)
    return sums[:, 0] - np.maximum(sums[:, 1:], 0).sum(axis=1)


def fit_classifier(
    prior: NDArray[np.floating],
    features: NDArray[np.floating],
    labels: NDArray[np.bool_],
    *,
    uses_context: bool,
) -> Weights:
    """Return the maximum a posteriori weights of the logistic loss, with a Gaussian `prior`."""
    low, high = np.full(prior.shape, -_MAX_WEIGHT), np.full(prior.shape, _MAX_WEIGHT)
    high[0, _ADVERSE] = low[1:, _ADVERSE] = 0
    # However well a command matches, the same speaker's speech beside it must reject it.
    low[_CONTEXT_UNITS, 1 : _CONTEXT[0]] = high[_CONTEXT_UNITS, 1 : _CONTEXT[0]] = 0
    if not uses_context:
        low[:, _CONTEXT] = high[:, _CONTEXT] = 0
    precision = np.where(np.arange(len(Feature)) == Feature.CONSTANT, _BIAS_PRECISION, _PRECISION)
    inputs, signs = features.astype(np.float64), np.where(labels, 1.0, -1.0)

    def compute_loss(flat: Weights) -> tuple[float, Weights]:
        weights = flat.reshape(prior.shape)
        sums = inputs @ weights.T
        slopes = -(sums > 0).astype(np.float64)
        slopes[:, 0] = 1
        margins = signs * (sums * slopes).sum(axis=1)
        gradient = (slopes * (-signs * expit(-margins))[:, None]).T @ inputs
        penalty = (precision * (weights - prior) ** 2).sum() / 2
        return penalty - log_expit(margins).sum(), (
            gradient + precision * (weights - prior)
        ).ravel()

    start, bounds = np.clip(prior, low, high).ravel(), Bounds(low.ravel(), high.ravel())
    result = minimize(compute_loss, start, jac=True, bounds=bounds, options={"maxiter": 400})
    return result.x.reshape(prior.shape)
