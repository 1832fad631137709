"""The NumPy gradients of a feature network against finite differences."""

import numpy as np

from dmhmm.trainer.discriminative.network_adaptation import AdaptableNetwork
from tests.decoder.front_ends import make_network_front_end_parts


def test_compute_gradients_matches_finite_differences():
    transform, rng = make_network_front_end_parts(channels=24)[1], np.random.default_rng(0)
    network = AdaptableNetwork(transform, rng.standard_normal((9, 5), np.float32))
    cepstra = 3 * rng.standard_normal((20 + 2 * transform.context, 4, 13), np.float32)
    logits, state = network.compute_logits(cepstra)
    targets = rng.standard_normal(logits.shape, np.float32)
    gradients = network.compute_gradients(state, targets, 0.0)
    for parameter, gradient in zip(network.parameters[2:-1], gradients[2:-1], strict=True):
        values, step = [], np.float32(1e-3) * np.sign(gradient)
        for sign in (1, -1):
            parameter[:] = sign * step
            values.append((network.compute_logits(cepstra)[0] * targets).sum(dtype=float))
        parameter[:] = 0
        assert np.isclose((values[0] - values[1]) / 2, gradient @ step, rtol=0.05)
