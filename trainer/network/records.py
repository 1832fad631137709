"""The settings and the result of a training run. This module needs no PyTorch."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class NetworkShape(NamedTuple):
    """The sizes of a network. A step is `stride` frames, and `lookahead` counts steps."""

    channels: int
    blocks: int
    stride: int
    lookahead: int
    feature_count: int


class NetworkSchedule(NamedTuple):
    """How long and how fast to train."""

    hours: float
    batch_scenes: int
    learning_rate: float
    #: The target fraction of nonzero activations in speech. The decoder skips the zeros.
    density: float
    #: The exponent of each corpus's own state priors that the logits are given, and do not learn.
    balance: float
    seed: int


class TrainedNetwork(NamedTuple):
    """The result, with a sample of (frame, feature) features and their states for codebooks."""

    layers: list[dict[str, Any]]
    cepstral_mean: NDArray[np.float32]
    means: NDArray[np.float32]
    log_weights: NDArray[np.float32]
    priors: NDArray[np.float32]
    features: NDArray[np.float32]
    states: NDArray[np.int64]
