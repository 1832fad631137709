import numpy as np
import pytest

from dmhmm.trainer.discriminative.optimizers import AdamOptimizer, orthogonalize_matrix


@pytest.mark.parametrize("nesterov", [False, True])
def test_adam_matches_the_update_equations(nesterov):
    parameters = np.zeros((2, 3), np.float32)
    optimizer = AdamOptimizer(parameters, momentum=0.9, epsilon=0.1, nesterov=nesterov)
    expected = mean = square = 0
    for step, gradient in enumerate(np.random.default_rng(0).standard_normal((20, 2, 3), "f"), 1):
        optimizer.update_parameters(gradient, 0.05)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        direction = 0.9 * mean + 0.1 * gradient if nesterov else mean / (1 - 0.9**step)
        expected += 0.05 * direction / (np.sqrt(square / (1 - 0.99**step)) + 0.1)
    np.testing.assert_allclose(parameters, expected, atol=1e-6)


def test_adam_maximizes_an_ill_conditioned_quadratic():
    optimum, parameters = np.float32([1, -2, 0.5]), np.zeros(3, np.float32)
    optimizer = AdamOptimizer(parameters, momentum=0.8, epsilon=0.01)
    for learning_rate in np.linspace(0.05, 0, 400):
        optimizer.update_parameters(
            np.float32([100, 1, 10]) * (optimum - parameters), learning_rate
        )
    np.testing.assert_allclose(parameters, optimum, atol=0.02)


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_orthogonalize_matrix_equalizes_singular_values(shape):
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    matrix = (left * np.geomspace(1, 50, 20) @ right).astype(np.float32)
    values = left.T @ orthogonalize_matrix(matrix) @ right.T
    assert np.allclose(values, np.eye(20), atol=0.35)
    assert np.allclose(values, np.diag(values.diagonal()), atol=1e-3)
