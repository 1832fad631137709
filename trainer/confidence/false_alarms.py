"""Fits the regressions from a wake phrase's features to its false-alarm rate and typical logit."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Floats = NDArray[np.float64]

#: The untrained weights: see `ConfidenceModel`.
DEFAULT_FALSE_ALARM_WEIGHTS = np.array([1.0, -2.0, -0.3, 1.0])
DEFAULT_DETECTION_WEIGHTS = np.array([3.0, 2.0, 0.0])
#: The rate falls exponentially with the threshold above this logit.
_TAIL_LOGIT = -0.5
_PRECISION = 4.0
_MIN_SLOPE = 0.3


def estimate_bigram_costs(sequences: Iterable[Sequence[int]], phone_count: int) -> Floats:
    """Return the (previous, next) costs in nats of a smoothed bigram of the phone `sequences`."""
    counts = np.full((phone_count, phone_count), 0.5)
    for phones in sequences:
        np.add.at(counts, (phones[:-1], phones[1:]), 1)
    return -np.log(counts / counts.sum(axis=1, keepdims=True))


def fit_false_alarm_rate(
    prior: NDArray[np.floating], phrases: Floats, hours: Floats, alarms: Floats, logits: Floats
) -> Floats:
    """Fit a Poisson process: a phrase's rate above logit t is exp(weights . features - slope * t).

    Each row of features in `phrases` was searched for `hours`. Each row of `alarms` holds the
    features of the phrase of one false alarm, whose logit is in `logits`.
    """
    alarms, logits = alarms[logits > _TAIL_LOGIT], logits[logits > _TAIL_LOGIT]

    def compute_loss(parameters: Floats) -> float:
        weights, slope = parameters[:-1], parameters[-1]
        expected = hours @ np.exp(np.minimum(phrases @ weights - slope * _TAIL_LOGIT, 30))
        log_density = (alarms @ weights - slope * logits + np.log(slope)).sum()
        return expected - log_density + _PRECISION * ((parameters - prior) ** 2).sum() / 2

    bounds = [(None, None)] * (len(prior) - 1) + [(_MIN_SLOPE, None)]
    return minimize(compute_loss, prior.astype(np.float64), bounds=bounds).x


def fit_detection_logit(prior: NDArray[np.floating], phrases: Floats, logits: Floats) -> Floats:
    """Fit the median of the `logits` of correct detections, given their `phrases`' features."""

    def compute_loss(weights: Floats) -> float:
        errors = np.hypot(phrases @ weights - logits, 0.1)
        return errors.sum() + _PRECISION * ((weights - prior) ** 2).sum() / 2

    return minimize(compute_loss, prior.astype(np.float64)).x
