"""Training is deterministic across threads and interruptions, and ignores stale cache files."""

import logging
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset import shards
from dmhmm.trainer.dataset.cache import evict_unused_entries
from dmhmm.trainer.dataset.preparation import split_speakers
from dmhmm.trainer.store import compute_model_digest, load_model, save_model
from dmhmm.trainer.train import open_training, train
from tests.trainer.small_training import (
    LAYER_OVERRIDES,
    LEXICON,
    export_word_loop,
    load_small_recipe,
    run_recipe,
    write_manifest,
    write_recipe,
    write_recording,
)


@pytest.fixture(scope="module")
def reference_model(speech, tmp_path_factory):
    return run_recipe(speech, load_small_recipe(tmp_path_factory.mktemp("recipe")))


@pytest.fixture(autouse=True)
def enable_info_logging(caplog):
    caplog.set_level(logging.INFO, "dmhmm")


def test_model_and_blob_are_independent_of_thread_count(
    reference_model, speech, tmp_path, new_cache
):
    new_cache()
    model = run_recipe(speech, load_small_recipe(tmp_path), jobs=2)
    assert compute_model_digest(model) == compute_model_digest(reference_model)
    assert export_word_loop(model) == export_word_loop(reference_model)


def test_layers_are_independent_of_thread_count(speech, tmp_path, new_cache):
    digests = set()
    for jobs in (1, 2):
        new_cache()
        digests.add(
            compute_model_digest(
                run_recipe(speech, load_small_recipe(tmp_path, **LAYER_OVERRIDES), jobs=jobs)
            )
        )
    assert len(digests) == 1


def test_train_resumes_after_sigkill_with_identical_model(
    reference_model, speech, tmp_path, new_cache, caplog
):
    new_cache()
    corpus, recipe, output = (
        write_manifest(tmp_path, speech),
        write_recipe(tmp_path),
        tmp_path / "m",
    )
    output.write_bytes(b"earlier")
    options = ["--lexicon", LEXICON, "--recipe", recipe, "--jobs", "1", "-o", output]
    command = [sys.executable, "-m", "dmhmm.tools.cli", "train", corpus, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Stage 4 of" in line for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    assert output.read_bytes() == b"earlier"

    model = train([corpus], lexicon=LEXICON, recipe=recipe, jobs=1)

    assert "Resuming after stage" in caplog.text
    assert "Stage 3 of" not in caplog.text
    assert "Stage 8 of" in caplog.text
    assert compute_model_digest(model) == compute_model_digest(reference_model)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_save_model_failure_preserves_existing_file(
    reference_model, tmp_path, monkeypatch, failure
):
    path = tmp_path / "model.h5"
    save_model(reference_model, path)

    def write_half(self, data):
        with self.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises((InputError, KeyboardInterrupt)) as caught:
        save_model(replace(reference_model, excluded_ids=("other",)), path)
    assert caught.value is failure or "No space left" in str(caught.value)
    assert list(tmp_path.iterdir()) == [path]
    assert compute_model_digest(load_model(path)) == compute_model_digest(reference_model)


class TrainingInputs:
    """A brief training whose every input can be changed."""

    def __init__(self, speech, directory):
        self.directory, self.seed = directory, 0
        training, held_out = split_speakers(speech[::10], 0.1, 0)
        self.utterances = [
            write_recording(u, directory, u.read(16_000)) for u in training + held_out
        ]
        self.tables = {
            "stages": ["flat_start"],
            "flat_start": {"iterations": 1},
            "data": {"copies": 1},
            "augmentation": {"noise_probability": 1.0},
        }
        (directory / "noise").mkdir()
        self.write_noise(0)
        self.write_lexicon("")

    def write_noise(self, seed):
        noise = np.random.default_rng(seed).normal(0, 0.1, 8000)
        soundfile.write(self.directory / "noise" / "hiss.wav", noise, 16_000)

    def write_lexicon(self, extra_entries):
        (self.directory / "lexicon").write_text(LEXICON.read_text() + extra_entries)

    def attenuate_first(self):
        """Change a recording's samples, but not its name, size or time."""
        first = self.utterances[0]
        before = first.audio.stat()
        write_recording(first, self.directory, first.read(16_000) // 4)
        os.utime(first.audio, ns=(before.st_atime_ns, before.st_mtime_ns))

    def change_first(self, **fields):
        self.utterances[0] = replace(self.utterances[0], **fields)

    def train(self):
        recipe, directory = load_small_recipe(self.directory, **self.tables), self.directory
        files = {"lexicon": directory / "lexicon", "noise": directory / "noise"}
        return compute_model_digest(run_recipe(self.utterances, recipe, seed=self.seed, **files))


CHANGES = {
    "audio": TrainingInputs.attenuate_first,
    "segment": lambda inputs: inputs.change_first(start=0.1),
    "text": lambda inputs: inputs.change_first(words=inputs.utterances[0].words[::-1]),
    "lexicon": lambda inputs: inputs.write_lexicon("the DH IY IY\n"),
    "noise": lambda inputs: inputs.write_noise(1),
    "seed": lambda inputs: setattr(inputs, "seed", 1),
    "stage": lambda inputs: inputs.tables["flat_start"].update(iterations=2),
    "selection": lambda inputs: inputs.tables["flat_start"].update(copies=0),
    "augmentation": lambda inputs: inputs.tables["augmentation"].update(snr_db=[0, 1]),
    "states": lambda inputs: inputs.tables["data"].update(states_per_phone=1),
    "analysis": lambda inputs: inputs.tables.update(front_end={"low_hz": 200}),
    "normaliser": lambda inputs: inputs.tables.update(front_end={"mean_frames": 20}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_input_invalidates_cache(change, speech, tmp_path, new_cache):
    new_cache()
    inputs = TrainingInputs(speech, tmp_path)
    before = inputs.train()
    CHANGES[change](inputs)
    after = inputs.train()
    new_cache()
    assert before != after == inputs.train()


def test_swapped_homophones_invalidate_checkpoints(speech, tmp_path, new_cache, caplog):
    """They change no feature and no graph, but tuning counts them as errors."""
    new_cache()
    inputs = TrainingInputs(speech, tmp_path)
    inputs.write_lexicon("won W AH N\nwun W AH N\n")
    for words in (("won", "wun"), ("wun", "won")):
        inputs.change_first(words=words)
        inputs.train()
    assert "Resuming" not in caplog.text


def test_unchanged_inputs_reuse_cache(speech, tmp_path, new_cache, caplog, monkeypatch):
    new_cache()
    inputs = TrainingInputs(speech, tmp_path)
    before = inputs.train()
    caplog.clear()
    monkeypatch.delattr(shards, "compute_raw_cepstra")
    assert inputs.train() == before
    assert "Resuming after stage 1" in caplog.text


def flip_bit(data, fraction):
    offset = int(fraction * len(data))
    return data[:offset] + bytes([data[offset] ^ 0x40]) + data[offset + 1 :]


CORRUPTIONS = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "header": lambda data: flip_bit(data, 0.001),
    "contents": lambda data: flip_bit(data, 0.5),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_files_are_rebuilt(corruption, speech, tmp_path, new_cache):
    cache, inputs = new_cache(), TrainingInputs(speech, tmp_path)
    before = inputs.train()
    files = {path: path.read_bytes() for path in cache.glob("*/*.h5")}
    assert {path.parent.name for path in files} == {"features", "checkpoints"}
    for path, data in files.items():
        path.write_bytes(CORRUPTIONS[corruption](data))
    assert inputs.train() == before


def test_run_steps_reports_deleted_features(speech, tmp_path, new_cache):
    new_cache()
    recipe = load_small_recipe(tmp_path)
    with open_training(speech[::10], recipe, lexicon=LEXICON, jobs=1) as training:
        training.data.shards[0].path.unlink()
        with pytest.raises(InputError, match=r"missing or damaged.*Train again"):
            training.run_steps(recipe.steps)


def test_evict_unused_entries_deletes_after_30_days(new_cache):
    directory = new_cache() / "features"
    directory.mkdir()
    for days in (29, 31):
        (path := directory / f"{days}.h5").touch()
        os.utime(path, (0, path.stat().st_mtime - days * 86400))
    evict_unused_entries("features")
    assert [path.name for path in directory.iterdir()] == ["29.h5"]
