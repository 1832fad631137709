"""Adam and Muon. Each updates one contiguous float32 parameter array in place."""

import math

import numpy as np
from numba import njit

from dmhmm.trainer.hmm.forward_backward import Floats

_SECOND_MOMENT_DECAY = 0.99
#: Added to gradients so that the moments of unused parameters do not become subnormal, and slow.
_SUBNORMAL_GUARD = 1e-12
#: From Jordan's Muon: a quintic whose iteration takes singular values in (0, 1] to about 1.
_NEWTON_SCHULZ_COEFFICIENTS, _NEWTON_SCHULZ_ITERATIONS = (3.4445, -4.775, 2.0315), 5
_MUON_UPDATE_RMS = 0.2


class AdamOptimizer:
    """Adam. Gradients far below `epsilon` give small updates, which damps rarely seen parameters.

    With `nesterov`, the first moment has a look-ahead and no bias correction: use a warm-up.
    """

    def __init__(
        self, parameters: Floats, *, momentum: float, epsilon: float = 1e-8, nesterov: bool = False
    ) -> None:
        self._parameters = parameters.reshape(-1)
        self._means, self._squares = np.zeros((2, parameters.size), np.float32)
        self._momentum, self._epsilon, self._nesterov = momentum, epsilon, nesterov
        self._step_count = 0

    def update_parameters(self, gradient: Floats, learning_rate: float) -> None:
        """Move each parameter along `gradient` by about `learning_rate`."""
        self._step_count += 1
        if not self._nesterov:
            learning_rate /= 1 - self._momentum**self._step_count
        correction = 1 / (1 - _SECOND_MOMENT_DECAY**self._step_count)
        blend = 1 - self._momentum
        settings = np.array(
            [learning_rate, correction, self._epsilon, blend, blend * self._nesterov], np.float32
        )
        _apply_adam_update(self._parameters, self._means, self._squares, gradient.ravel(), settings)


class MuonOptimizer:
    """Nesterov momentum with orthogonalized updates: rare directions learn as fast as common.

    It uses only operators, so `matrix` may be a PyTorch tensor too.
    """

    def __init__(self, matrix: Floats, *, momentum: float) -> None:
        self._matrix, self._momentum, self.mean = matrix, momentum, matrix * 0

    def update_parameters(self, gradient: Floats, learning_rate: float) -> None:
        """Move the matrix along `gradient`, with an RMS update of about 0.2 * `learning_rate`."""
        self.mean += (1 - self._momentum) * (gradient + _SUBNORMAL_GUARD - self.mean)
        look_ahead = self._momentum * self.mean + (1 - self._momentum) * gradient
        step_size = learning_rate * _MUON_UPDATE_RMS * math.sqrt(max(gradient.shape))
        self._matrix += step_size * orthogonalize_matrix(look_ahead)


def orthogonalize_matrix(matrix: Floats) -> Floats:
    """Return a matrix with the same singular vectors and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / ((matrix * matrix).sum() ** 0.5 + 1e-9)
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


@njit(cache=True, nogil=True, error_model="numpy")
def _apply_adam_update(
    parameters: Floats, means: Floats, squares: Floats, gradient: Floats, settings: Floats
) -> None:
    step_size, correction, epsilon, blend, look_ahead = settings
    for i in range(len(parameters)):
        value = gradient[i] + np.float32(_SUBNORMAL_GUARD)
        means[i] += blend * (value - means[i])
        squares[i] += np.float32(1 - _SECOND_MOMENT_DECAY) * (value * value - squares[i])
        direction = means[i] + look_ahead * (value - means[i])
        parameters[i] += step_size * direction / (math.sqrt(squares[i] * correction) + epsilon)
