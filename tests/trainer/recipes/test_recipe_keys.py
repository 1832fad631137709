"""Pins the table names, stage names and keys of the recipe format."""

import inspect

import pytest

from dmhmm.trainer.dataset.augmentation import Augmentation
from dmhmm.trainer.dataset.preparation import Dataset, DatasetConfig
from dmhmm.trainer.frontend import Analysis
from dmhmm.trainer.recipes.keys import RECIPE_KEYS, SELECTION_KEYS, get_arguments
from dmhmm.trainer.recipes.registry import STAGES

RELEASED_KEYS = {
    "front_end": "sample_rate hop_ms window_ms mel_bands cepstra low_hz high_hz "
    "floor_steps gate_db noise_start_db noise_rise_db_per_second "
    "prior_energy_frames prior_frames mean_frames",
    "data": "units units_per_word guess_words states_per_phone held_out refit_hours "
    "copies most_hours max_held_out aligner exclude max_repeats",
    "augmentation": "trim_probability trim_seconds pad_probability pad_seconds "
    "speed_probability speed reverb_probability reverb_seconds direct_db "
    "channel_probability channel_db noise_probability snr_db "
    "synthetic_probability housework_probability gain_probability gain_db",
    "flat_start": "iterations",
    "ci_ptm": "gaussians iterations",
    "screen": "deviations",
    "reestimate": "iterations prior_frames parent_frames",
    "cd_ptm": "states threshold min_frames word_position iterations",
    "genones": "share gaussians iterations garbage prior_frames parent_frames",
    "lda": "context dims iterations",
    "shared_covariance": "kind rank iterations",
    "layers": "taps spacing units dims labels epochs most_hours sequence_share "
    "sequence_words scale frame_weight rate warp offset tempo balance thrift "
    "sharpness",
    "network": "channels blocks stride lookahead dims feature_bits scene_hours batch_scenes rate "
    "density balance",
    "adapt_layers": "epochs most_hours rate warp offset thrift",
    "discretise": "subvectors bits rule",
    "reestimate_tables": "iterations delta prior_frames",
    "pool_rows": "kind rows ratio info_lost",
    "merge_leaves": "method ratio info_lost",
    "fit_flash": "max_flash",
    "export_rows": "rows",
    "discriminate": "criterion epochs rate batch_seconds scale boost frame_weight smooth "
    "rough damping warp offset flatten anchored keep",
    "tune": "search_errors max_active min_confidence",
    "confidence": "trials wake_hours speech_penalty entry_beam max_active min_confidence "
    "false_rejects false_accepts",
    "set_search": "language_weight word_penalty beam max_active garbage_penalty "
    "min_confidence pause_bonus",
}
CONFIGS = {"front_end": Analysis, "data": DatasetConfig, "augmentation": Augmentation}


def test_recipe_keys_match_release():
    assert {name: set(keys) for name, keys in RECIPE_KEYS.items()} == {
        name: set(keys.split()) for name, keys in RELEASED_KEYS.items()
    }
    assert STAGES.keys() == RELEASED_KEYS.keys() - CONFIGS.keys()
    assert SELECTION_KEYS.keys() == {"copies", "hours", "everyone"}


@pytest.mark.parametrize("name", [*RECIPE_KEYS, "selection"])
def test_recipe_keys_map_one_to_one_to_parameters(name):
    keys = RECIPE_KEYS.get(name, SELECTION_KEYS)
    target = STAGES[name].function if name in STAGES else CONFIGS.get(name, Dataset.select_subset)
    parameters = inspect.signature(target).parameters.keys()
    arguments = get_arguments(keys, keys)
    assert len(arguments) == len(keys)
    set_by_training = {"prior_mean", "peak_decay_db_per_second"}
    assert arguments.keys() == parameters - {"self", "model", "data", *set_by_training}
