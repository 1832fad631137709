import logging
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress.budget import count_mixture_bytes
from dmhmm.trainer.dataset.statistics import Aligner, accumulate_statistics
from dmhmm.trainer.evaluation.validation_task import ValidationTask
from dmhmm.trainer.hmm import updates
from dmhmm.trainer.model.validation import validate_model
from dmhmm.trainer.recipes.registry import STAGES
from dmhmm.trainer.stages import discriminative
from dmhmm.trainer.store import compute_model_digest
from dmhmm.trainer.train import open_training
from tests.trainer.small_training import LEXICON, load_small_recipe, run_recipe


class StageRunner:
    """Holds the model after each step of the small recipe, and runs further stages on them."""

    def __init__(self, training, steps):
        self.data = training.data
        self.after = {step.name: training.run_steps(steps[: i + 1]) for i, step in enumerate(steps)}

    def run_stage(self, after, stage, **settings):
        model = STAGES[stage](self.after[after], self.data, **settings)
        validate_model(model)
        return model

    def compute_likelihood(self, model):
        return accumulate_statistics(self.data, Aligner(model)).log_likelihood

    def compute_wer(self, model):
        """Score a training shard, as the WER of one held-out speaker is too noisy."""
        task = ValidationTask(model, replace(self.data, held_out=self.data.shards[:1]))
        counts = (
            task.score_with_tables(model) if model.discrete else task.score_with_gaussians(model)
        ).count_errors()
        return counts.errors / counts.words


@pytest.fixture(scope="module")
def runner(speech, tmp_path_factory):
    recipe = load_small_recipe(tmp_path_factory.mktemp("recipe"))
    with open_training(speech, recipe, lexicon=LEXICON, jobs=1) as training:
        yield StageRunner(training, recipe.steps)


@pytest.mark.parametrize("sequence_share", [0, 0.3])
def test_layers_stay_accurate_after_discretization(runner, sequence_share):
    settings = {"units": (32, 32), "taps": (3, 3), "spacing": (1, 2), "dims": 16, "epochs": 30}
    continuous = runner.run_stage("genones", "layers", sequence_share=sequence_share, **settings)
    tables = STAGES["discretise"](continuous, runner.data, subvectors=16, bits=64)
    assert continuous.gaussians.means.shape == (len(continuous.self_loop_probs), 1, 16)
    assert runner.compute_wer(continuous) < 0.2
    assert runner.compute_wer(tables) < runner.compute_wer(continuous) + 0.03

    # Raising the phone loop's weights would cause false rejects.
    all_data = runner.data.select_subset(include_held_out=True)
    trained = STAGES["discriminate"](tables, all_data, epochs=1)
    moved = np.abs(trained.discrete.log_weights - tables.discrete.log_weights)
    assert moved[tables.garbage[1:]].max() < 1e-3 < moved.max()


def test_adapt_layers_freezes_tables_and_rejects_regressions(runner):
    settings = {"units": (32, 32), "taps": (3, 3), "spacing": (1, 2), "dims": 16, "epochs": 30}
    continuous = runner.run_stage("genones", "layers", sequence_share=0, **settings)
    tables = STAGES["discretise"](continuous, runner.data, subvectors=16, bits=64)
    # Simulate a channel mismatch at the input of the first layer.
    first, second = tables.transform.layers
    perturbed = replace(
        first, matrix=first.matrix * np.tile(np.linspace(2, -0.3, 13, dtype="f"), 3)
    )
    start = replace(tables, transform=replace(tables.transform, layers=(perturbed, second)))
    adapted = STAGES["adapt_layers"](start, runner.data, epochs=20)
    validate_model(adapted)
    assert adapted.discrete is start.discrete
    assert runner.compute_wer(adapted) < 0.75 * runner.compute_wer(start)
    assert STAGES["adapt_layers"](tables, runner.data, epochs=1, rate=1) is tables
    assert runner.run_stage("pool_rows", "adapt_layers") is runner.after["pool_rows"]


@pytest.mark.parametrize(
    ("after", "merged"),
    [("flat_start", False), ("cd_ptm", False), ("discretise", False), ("pool_rows", True)],
)
def test_baum_welch_increases_likelihood(runner, monkeypatch, after, merged):
    monkeypatch.setattr(updates, "_WEIGHT_PRIOR_FRAMES", 0.0)
    model = runner.run_stage(after, "merge_leaves", ratio=0.3) if merged else runner.after[after]
    # The phone loop's states are counted as well, but are no part of the likelihood.
    model, nats = replace(model, garbage=model.garbage[:0]), []
    for _ in range(5):
        nats.append(runner.compute_likelihood(model))
        if model.discrete:
            model = STAGES["reestimate_tables"](model, runner.data, delta=1e-6, prior_frames=0.0)
        else:
            model = STAGES["reestimate"](model, runner.data, iterations=1, prior_frames=0.0)
    assert all(later > earlier for earlier, later in pairwise(nats))


def test_accumulate_statistics_counts_each_frame_once(runner):
    counts = accumulate_statistics(runner.data, Aligner(runner.after["cd_ptm"]))
    frames = sum(sum(shard.lengths) for shard in runner.data.shards)
    assert counts.occupancy.sum() == pytest.approx(frames, rel=2e-3)
    assert counts.sums[:, 0].sum() == pytest.approx(frames, rel=2e-3)


def test_likelihood_increases_with_model_complexity(runner):
    nats = [
        runner.compute_likelihood(runner.after[name]) for name in ("flat_start", "ci_ptm", "cd_ptm")
    ]
    assert nats[0] < nats[1] < nats[2]
    assert runner.compute_wer(runner.after["discriminate"]) < 0.25


def test_cd_ptm_reaches_state_count_with_either_threshold(runner):
    settings = {"states": 80, "min_frames": 10.0, "iterations": 1}
    one, other = (
        runner.run_stage("ci_ptm", "cd_ptm", threshold=threshold, **settings)
        for threshold in ("global", "per-tree")
    )
    assert one.trees.state_count == other.trees.state_count == 80
    assert not np.array_equal(one.genones, other.genones)
    assert runner.compute_likelihood(other) > runner.compute_likelihood(runner.after["ci_ptm"])


def test_genones_are_shared_only_within_a_phone(runner):
    model = runner.run_stage(
        "lda", "genones", share=0.5, gaussians=(2,), iterations=1, garbage=False
    )
    phones = model.trees.get_state_roots()[:, 0]
    genones, components, _ = model.gaussians.means.shape
    assert len(set(zip(model.genones, phones, strict=True))) == genones
    assert (components, len(model.garbage)) == (2, 0)
    assert genones < 0.6 * len(phones)


@pytest.mark.parametrize("kind", ["semi-tied", "low-rank"])
def test_shared_covariance_is_folded_into_transform(runner, kind):
    before, model = (
        runner.after["lda"],
        runner.run_stage("lda", "shared_covariance", kind=kind, rank=12),
    )
    rotation = model.transform.matrix @ np.linalg.pinv(before.transform.matrix)
    gain = (
        runner.compute_likelihood(model)
        + np.linalg.slogdet(rotation)[1]
        - runner.compute_likelihood(before)
    )
    if kind == "low-rank":
        np.testing.assert_allclose(rotation @ rotation.T, np.eye(16), atol=1e-3)
        assert np.ptp(model.gaussians.variances[..., 12:]) == 0
    else:
        assert gain > 0.2
    assert runner.compute_wer(model) < 0.25


def test_discretize_centroid_rule_differs_and_stays_accurate(runner):
    model = runner.run_stage("genones", "discretise", subvectors=8, bits=32, rule="centroid")
    assert compute_model_digest(model) != compute_model_digest(runner.after["discretise"])
    assert runner.compute_wer(model) < 0.25


@pytest.mark.parametrize(
    ("stage", "settings", "axis"),
    [
        ("pool_rows", {"kind": "multiple", "ratio": 0.7}, 0),
        ("pool_rows", {"kind": "related", "ratio": 0.7}, 0),
        ("pool_rows", {"info_lost": 0.05}, 0),
        ("merge_leaves", {"method": "leaves", "ratio": 0.3}, 1),
        ("merge_leaves", {"method": "leaves2", "ratio": 0.3}, 1),
        ("fit_flash", {"max_flash": 30_000}, 0),
    ],
)
def test_clustering_shrinks_tables_and_stays_accurate(runner, stage, settings, axis):
    before, model = runner.after["discretise"], runner.run_stage("discretise", stage, **settings)
    for old, new in zip(before.discrete.tables, model.discrete.tables, strict=True):
        assert new.log_probs.shape[axis] < 0.8 * old.log_probs.shape[axis]
    assert count_mixture_bytes(model.discrete) <= settings.get("max_flash", np.inf)
    assert runner.compute_wer(model) < 0.3


def test_search_stages_update_settings(runner):
    before = runner.after["pool_rows"]
    tuned = runner.run_stage("pool_rows", "tune")
    assert tuned.discrete.search != before.discrete.search
    errors = [
        ValidationTask(m, runner.data).score_with_tables(m).count_errors().errors
        for m in (before, tuned)
    ]
    assert errors[1] <= errors[0] + 2
    assert runner.run_stage("pool_rows", "set_search", beam=33.0).discrete.search.beam == 33
    assert runner.run_stage("discretise", "export_rows", rows=20).discrete.export_rows == 20


def parse_epoch_objectives(caplog):
    lines = [record.getMessage().split() for record in caplog.records]
    return [(line[2], float(line[3].rstrip(","))) for line in lines if line[0] == "epoch"]


@pytest.mark.parametrize("criterion", ["lattice-free", "ml", "mmi", "mmse"])
def test_discriminate_improves_objective_and_keeps_tying(runner, caplog, criterion):
    caplog.set_level(logging.INFO, "dmhmm")
    data = replace(runner.data, shards=runner.data.held_out, held_out=())
    # With only 3 rows, even whole sentences are confusable.
    before = runner.run_stage("discretise", "pool_rows", rows=3)
    settings = {"warp": 0.0, "offset": 0.0, "frame_weight": 0.0, "batch_seconds": 1000.0}
    model = STAGES["discriminate"](
        before, data, criterion=criterion, epochs=3, scale=0.05, rate=0.03, **settings
    )
    values = [value for _, value in parse_epoch_objectives(caplog)]
    if criterion == "ml":  # the logged value carries the offsets of rounding to bytes
        values = [
            accumulate_statistics(data, Aligner(m, scale=0.05)).log_likelihood
            for m in (before, model)
        ]
    assert values[0] < values[-1]
    for old, new in zip(before.discrete.tables, model.discrete.tables, strict=True):
        np.testing.assert_array_equal(new.rows, old.rows)
        assert not np.allclose(new.log_probs, old.log_probs)


@pytest.mark.parametrize("hybrid", ["ml/mmse", "mmi/mmse"])
def test_discriminate_hybrid_switches_on_convergence(runner, caplog, hybrid):
    caplog.set_level(logging.INFO, "dmhmm")
    data = replace(runner.data, shards=runner.data.held_out, held_out=())
    settings = {"warp": 0.0, "offset": 0.0, "rate": 1e-5}
    STAGES["discriminate"](runner.after["pool_rows"], data, criterion=hybrid, epochs=8, **settings)
    assert [name for name, _ in parse_epoch_objectives(caplog)] == [hybrid[:-5].upper()] * 6 + [
        "MMSE"
    ] * 2


def test_convergence_check_requires_stable_gradient_norm():
    assert not discriminative._has_converged([10, 8, 6, 5, 4, 3.5])
    assert discriminative._has_converged([10, 4, 3.9, 3.8, 3.7, 3.6, 3.5])


def test_discriminate_rejects_too_many_classes(runner, monkeypatch):
    monkeypatch.setattr("dmhmm.trainer.discriminative.supervision.MAX_CLASSES", 5)
    with pytest.raises(InputError, match="lattice-free"):
        runner.run_stage("pool_rows", "discriminate", criterion="mmi")


def test_word_units_are_distinct_per_word(speech, tmp_path):
    recipe = load_small_recipe(tmp_path, stages=["flat_start"], data={"units": "words"})
    model = run_recipe(speech[:32], recipe, lexicon=None)
    assert len(model.phones) == 1 + 4 * len({word for u in speech[:32] for word in u.words})


def test_reestimate_tables_adapts_to_new_recordings(runner, speech, tmp_path):
    start = runner.after["pool_rows"]
    recipe = load_small_recipe(tmp_path, stages=["reestimate_tables"])
    utterances = runner.data.held_out[0].utterances
    model = run_recipe(utterances, recipe, lexicon=None, start_from=start)
    data = runner.data.get_held_out_subset()
    assert (
        accumulate_statistics(data, Aligner(model)).log_likelihood
        > accumulate_statistics(data, Aligner(start)).log_likelihood
    )
