"""A small untrained model that covers export's edge cases."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from dmhmm.trainer.compress.codebooks import design_codebooks
from dmhmm.trainer.compress.discretization import discretize_gaussians
from dmhmm.trainer.frontend import Analysis, Transform
from dmhmm.trainer.model import SILENCE, DiscreteMixtures, Gaussians, Model
from dmhmm.trainer.trees import build_monophone_trees

PHONES = (SILENCE, "Y", "EH", "S", "N", "OW", "G", "T", "AA", "P", "AH", "K", "IY", "B", "L")
LEXICON = {"yes": (("Y", "EH", "S"),), "no": (("N", "OW"),), "go": (("G", "OW"),)}
COMPONENTS, DIMS = 8, 6


def build_random_model(**changes):
    """Build a model with unsorted genones and some zero weights."""
    rng = np.random.default_rng(0)
    states = 2 * len(PHONES)
    genones = np.r_[5, 5, rng.permutation(np.r_[0:5, 6:15].repeat(2))].astype(np.int32)
    shape = 15, COMPONENTS, DIMS
    log_weights = 2 * rng.normal(size=(states, COMPONENTS))
    log_weights[::3, 1] = -np.inf
    log_weights = log_softmax(log_weights, axis=1).astype(np.float32)
    gaussians = Gaussians(
        means=rng.normal(0, 3, shape).astype(np.float32),
        variances=rng.uniform(1, 3, shape).astype(np.float32),
        log_weights=log_weights,
    )
    features = rng.normal(0, 3, (2000, DIMS)).astype(np.float32)
    classes = (features[:, 0] > features[:, 3]).astype(np.int32)
    codebooks = design_codebooks(features, classes, subvectors=3, bits=12)
    tables = discretize_gaussians(gaussians, codebooks)
    analysis = Analysis()
    model = Model(
        analysis=analysis,
        transform=Transform(
            0, np.eye(DIMS, analysis.cepstra, 1, dtype=np.float32), np.zeros(DIMS, np.float32)
        ),
        phones=PHONES,
        lexicon=LEXICON,
        spelling="lexicon",
        trees=build_monophone_trees(len(PHONES), 2),
        genones=genones,
        self_loop_probs=rng.uniform(0.3, 0.9, states).astype(np.float32),
        garbage=np.array([[0, 1], [18, 19]], np.int32),
        gaussians=gaussians,
        discrete=DiscreteMixtures(codebooks, tables, log_weights, 100 * np.exp(log_weights)),
    )
    return replace(model, **changes)
