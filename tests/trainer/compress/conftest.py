import numpy as np
import pytest

from dmhmm.trainer.model import DiscreteMixtures, Table


def _random_discrete(seed, *, genones=6, components=8, leaves=(16, 8, 32), states_per_genone=2):
    rng = np.random.default_rng(seed)
    size = genones * components
    tables = tuple(
        Table(
            np.log(rng.dirichlet(np.full(count, 0.7), size)).astype(np.float32),
            np.arange(size, dtype=np.int32),
            np.arange(count, dtype=np.uint8),
        )
        for count in leaves
    )
    genone_of = rng.permutation(np.arange(genones, dtype=np.int32).repeat(states_per_genone))
    weights = rng.dirichlet(np.ones(components), len(genone_of)).astype(np.float32)
    return DiscreteMixtures((), tables, np.log(weights), 200 * weights), genone_of


@pytest.fixture
def random_discrete():
    """Return a factory of random mixtures without codebooks, and each state's genone."""
    return _random_discrete
