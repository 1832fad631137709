import numpy as np
import pytest

from dmhmm.trainer.compress.pools import pool_rows
from dmhmm.trainer.compress.shortlists import gaussian_shortlists, mixture_lists
from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.model import Gaussians


@pytest.mark.parametrize("coverage", [0.01, 0.9, 1.0])
def test_mixture_lists_are_union_of_minimal_state_lists(random_discrete, coverage):
    discrete, genones = random_discrete(0)
    discrete, _ = pool_rows(discrete, genones, rows=30)
    table = discrete.tables[0]
    expected = np.zeros((16, 6, 8), bool)
    for state, genone in enumerate(genones):
        rows = table.log_probs[table.rows[8 * genone : 8 * genone + 8]]
        for column, joint in enumerate(np.exp(rows.T + discrete.log_weights[state], dtype=float)):
            order = np.argsort(-joint)
            needed = np.searchsorted(np.cumsum(joint[order]), coverage * joint.sum()) + 1
            expected[column, genone, order[:needed]] = True
    assert np.array_equal(mixture_lists(discrete, genones, coverage=coverage), expected)


def test_gaussian_shortlists_include_overlapping_gaussians():
    one = np.ones((1, 1), np.float32)
    codebook = Codebook(np.array([1], np.int32), one, 0 * one[0], np.float32([[-1], [1]]))
    means = np.array([[[9.0, -5], [9, 0], [-9, 5]]])
    gaussians = Gaussians(means, np.ones_like(means), np.zeros((1, 3)))
    lists = gaussian_shortlists(gaussians, np.zeros(1, np.int32), codebook)
    assert lists[:, 0].tolist() == [[True, True, False], [False, True, True]]
