from dataclasses import replace

import soxr

from dmhmm.trainer.dataset.preparation import split_speakers
from dmhmm.trainer.stages import continuous
from tests.trainer.small_training import load_small_recipe, run_recipe, write_recording


def test_screen_keeps_unusual_voice_and_excludes_wrong_transcripts(
    speech, tmp_path, monkeypatch, new_cache
):
    training, held_out = split_speakers(speech, 0.1, 0)
    child_voice = [
        write_recording(u, tmp_path, soxr.resample(u.read(16_000), 14, 10)) for u in held_out
    ]
    long_utterances = [u for u in training if len(u.words) >= 5]
    mislabelled = [replace(u, words=("cancel",)) for u in long_utterances[:3]]
    corpus = child_voice + mislabelled + [u for u in training if u not in long_utterances[:3]]
    recipe = load_small_recipe(tmp_path, stages=["flat_start", "ci_ptm", "screen"])
    assert set(run_recipe(corpus, recipe).excluded_ids) == {u.id for u in mislabelled}

    # The voice is unusual enough that its mismatch scores alone would exclude it.
    monkeypatch.setattr(continuous, "_DEFICIT_WEIGHT", 0.0)
    new_cache()
    assert len(set(run_recipe(corpus, recipe).excluded_ids) & {u.id for u in child_voice}) >= 3
