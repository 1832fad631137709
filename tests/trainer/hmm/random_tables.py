"""Small discrete mixtures with tied rows and merged leaves, and their scores by direct lookup."""

import numpy as np
from scipy.special import log_softmax

from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.model import DiscreteMixtures, Table

LEAVES, ROWS, COLUMNS = 8, 4, 5


def make_random_tables(rng, genones, components, subvectors):
    def draw_normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    books = tuple(
        Codebook(np.array([i], np.int32), draw_normal(7, 1), draw_normal(7), draw_normal(LEAVES, 1))
        for i in range(subvectors)
    )
    tables = tuple(
        Table(
            log_softmax(draw_normal(ROWS, COLUMNS), axis=1),
            rng.integers(ROWS, size=(genones.max() + 1) * components).astype(np.int32),
            rng.permutation(np.arange(LEAVES) % COLUMNS).astype(np.uint8),
        )
        for _ in books
    )
    weights = log_softmax(draw_normal(len(genones), components), axis=1)
    return DiscreteMixtures(books, tables, weights, 50 * np.exp(weights))


def compute_component_scores(discrete, genones, leaves):
    """Return (frame, state, component) log weights plus log probabilities, in doubles."""
    looked_up = sum(
        table.log_probs.astype(float)[table.rows][:, table.columns[column]].T
        for table, column in zip(discrete.tables, leaves.T, strict=True)
    )
    components = discrete.log_weights.shape[1]
    return looked_up.reshape(len(leaves), -1, components)[:, genones] + discrete.log_weights
