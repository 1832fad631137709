"""Scoring every state of a random model of the thesis's size, at 100 frames a second.

One state a genone times the components alone. With twelve, as in the thesis, mixing dominates.
"""

import numpy as np
import pytest

from benchmarks.clock import get_cpu_seconds
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob import AcousticTables
from dmhmm.trainer.model import Gaussians
from dmhmm.trainer.reference import build_gaussian_scorer

GENONES, COMPONENTS, DIMENSIONS = 1000, 32, 27
LEAVES = [1 << bits for bits in (6, 5, 5, 6, 5, 3, 7, 4, 6, 7, 7, 7)]
FRAMES = 400

pytestmark = pytest.mark.benchmark(timer=get_cpu_seconds)


@pytest.fixture(params=[1000, 12000], ids="{} states".format)
def genones(request, benchmark):
    benchmark.group = f"32,000 components, {request.param:,} states"
    return np.arange(request.param) * GENONES // request.param


def test_tables(run_timed, genones):
    rng = np.random.default_rng(0)
    acoustics = AcousticTables(
        redirects=tuple(np.arange(count, dtype=np.uint8) for count in LEAVES),
        tables=tuple(rng.integers(256, size=(n, GENONES * COMPONENTS), dtype="u1") for n in LEAVES),
        pool_index=None,
        genones=genones.astype(np.uint16),
        weights=rng.integers(128, size=(len(genones), COMPONENTS), dtype=np.uint8),
        transitions=np.ones((len(genones), 2), np.uint8),
    )
    scorer = DenseScorer(acoustics)  # it takes one frame after another, as the decoder does
    leaves = rng.integers(LEAVES, size=(FRAMES, len(LEAVES))).astype(np.uint8)
    run_timed(lambda: scorer.score_frames(leaves), FRAMES / 100)


@pytest.mark.parametrize("block", [1, FRAMES], ids=["frame by frame", "in blocks"])
def test_float_gaussians(run_timed, genones, block):
    rng = np.random.default_rng(0)
    shape = GENONES, COMPONENTS, DIMENSIONS
    gaussians = Gaussians(
        means=rng.standard_normal(shape, np.float32),
        variances=0.5 + rng.random(shape, np.float32),
        log_weights=-8 * rng.random((len(genones), COMPONENTS), np.float32),
    )
    score = build_gaussian_scorer(gaussians, genones)
    blocks = rng.standard_normal((FRAMES // block, block, DIMENSIONS), np.float32)
    run_timed(lambda: [len(score(features)) for features in blocks], FRAMES / 100)
