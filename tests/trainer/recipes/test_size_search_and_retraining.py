import logging
import random
import re
import string
from dataclasses import replace

import pytest

from dmhmm.formats.blob import section_sizes
from dmhmm.formats.errors import InputError
from dmhmm.trainer.model import SearchSettings
from dmhmm.trainer.recipes.loading import list_built_in_recipes, load_recipe
from dmhmm.trainer.train import open_training, train
from tests.trainer.small_training import (
    LEXICON,
    export_word_loop,
    load_small_recipe,
    write_manifest,
)

STAGES = ["flat_start", "ci_ptm", "cd_ptm", "lda", "genones", "discretise"]


@pytest.fixture
def train_small_model(speech, tmp_path):
    def train_model(max_flash=None, utterances=speech[:64], **overrides):
        recipe, corpus = (
            load_small_recipe(tmp_path, **overrides),
            write_manifest(tmp_path, utterances),
        )
        return train([corpus], lexicon=LEXICON, recipe=recipe, max_flash=max_flash, jobs=1)

    return train_model


def test_max_flash_is_met_and_mostly_used(train_small_model):
    assert len(export_word_loop(train_small_model(stages=STAGES))) > 40_000
    assert 20_000 < len(export_word_loop(train_small_model(24_000, stages=STAGES))) <= 24_000


def test_max_flash_error_reports_feasible_size(train_small_model):
    with pytest.raises(InputError, match="nothing fits in 2,000 bytes") as caught:
        train_small_model(2000, stages=STAGES)
    sizes = re.findall(r"([\d,]+) bytes", str(caught.value))
    smallest = max(int(size.replace(",", "")) for size in sizes)
    assert len(export_word_loop(train_small_model(smallest, stages=STAGES))) <= smallest


def test_max_flash_without_tables_fails_before_training(train_small_model, caplog):
    caplog.set_level(logging.INFO, "dmhmm")
    with pytest.raises(InputError, match="discretise"):
        train_small_model(24_000, stages=STAGES[:-1])
    assert "Stage" not in caplog.text


def test_retraining_uses_all_data_and_keeps_search_settings(train_small_model, speech, tmp_path):
    stages = [*STAGES, "discriminate", "tune"]
    first, retrained = (
        train_small_model(stages=stages, data={"refit_hours": hours}) for hours in (0, 1)
    )
    with open_training(
        speech[:64], load_small_recipe(tmp_path), lexicon=LEXICON, jobs=1
    ) as training:
        groups = training.data.shards, training.data.shards + training.data.held_out
    for model, shards in zip((first, retrained), groups, strict=True):
        frames = model.discrete.occupancy[: model.trees.state_count].sum()
        assert frames == pytest.approx(sum(sum(shard.lengths) for shard in shards), rel=0.01)
    assert retrained.discrete.search == first.discrete.search
    assert retrained.gaussians.search == first.gaussians.search


def test_max_flash_trains_one_confidence_classifier(train_small_model, caplog):
    caplog.set_level(logging.INFO, "dmhmm")
    stages = [*STAGES, "confidence"]
    train_small_model(24_000, stages=stages, cd_ptm={"states": 200}, confidence={"trials": 40})
    assert "Candidate 2" in caplog.text and caplog.text.count(": confidence\n") == 1


@pytest.mark.parametrize("budget", [24_000, 50_000])
def test_max_flash_narrows_layers_before_retraining(train_small_model, budget):
    stages = [*STAGES[:-1], "layers", "discretise", "tune"]
    model = train_small_model(budget, stages=stages, layers={"epochs": 2}, data={"refit_hours": 1})
    assert 0.25 * budget < sum(layer.matrix.size for layer in model.transform.layers)
    assert len(export_word_loop(model)) <= budget
    assert model.gaussians.search.beam == model.discrete.search.beam != SearchSettings().beam


def test_max_flash_reserves_space_for_large_graph(speech, tmp_path, caplog):
    """The transcripts are drawn from 280 random words, with letters as the units."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(280)]
    utterances = [replace(u, words=tuple(rng.choices(words, k=3))) for u in speech]
    recipe = load_small_recipe(
        tmp_path, stages=[*STAGES[:-1], "layers", "discretise"], layers={"epochs": 1}
    )
    model = train([write_manifest(tmp_path, utterances)], recipe=recipe, max_flash=70_000, jobs=1)
    sizes = section_sizes(export_word_loop(model))
    assert sizes["graph"] > 15_000 and sum(sizes.values()) <= 70_000
    assert "many errors" not in caplog.text


def test_retraining_meets_max_flash(train_small_model):
    assert len(export_word_loop(train_small_model(24_000, data={"refit_hours": 1}))) <= 24_000


@pytest.mark.parametrize(
    "name",
    sorted(
        set(list_built_in_recipes())
        - {"quick", "english", "english-small", "english-network", "ml"}
    ),
)
def test_built_in_recipes_train_on_twelve_utterances(name, speech, tmp_path, tiny_model):
    recipe = load_recipe(name)
    # Fewer Gaussians make this several times as quick.
    steps = [s.with_settings(gaussians=4) if s.stage == "ci_ptm" else s for s in recipe.steps]
    model = train(
        [write_manifest(tmp_path, speech[:12])],
        lexicon=LEXICON,
        recipe=replace(recipe, steps=tuple(steps)),
        start_from=tiny_model if name == "adapt" else None,
        jobs=1,
    )
    assert export_word_loop(model)
