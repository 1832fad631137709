"""A recipe that trains in about a second, and helpers that build corpora for it."""

import csv
from dataclasses import replace

import soundfile

from dmhmm.formats.blob import pack_blob
from dmhmm.formats.phrases import build_word_loop
from dmhmm.tools.demo import CORPUS
from dmhmm.trainer.export import export
from dmhmm.trainer.recipes.loading import load_recipe
from dmhmm.trainer.train import open_training, read_utterances

LEXICON = CORPUS / "lexicon.txt"
RECIPE = """\
stages = [
  "flat_start", "ci_ptm", "cd_ptm", "lda", "genones", "discretise", "pool_rows", "discriminate",
]

[front_end]
hop_ms = 20

[data]
states_per_phone = 2

[flat_start]
iterations = 6

[ci_ptm]
gaussians = 4
iterations = 1

[cd_ptm]
iterations = 1

[lda]
context = 2
dims = 16

[genones]
gaussians = [4]
iterations = 1

[discretise]
subvectors = 8
bits = 32

[pool_rows]
rows = 48

[discriminate]
epochs = 1
batch_seconds = 30
"""
#: Overrides that add layers and one augmented copy to `RECIPE`.
LAYER_OVERRIDES = {
    "stages": ["flat_start", "ci_ptm", "cd_ptm", "lda", "genones", "layers", "discretise"],
    "data": {"copies": 1},
    "layers": {"epochs": 1, "labels": "original", "tempo": 1.3, "dims": 16},
}


def write_recipe(directory):
    (directory / "small.toml").write_text(RECIPE)
    return directory / "small.toml"


def load_small_recipe(directory, **overrides):
    return load_recipe(write_recipe(directory), overrides)


def copy_speech(directory, *, speakers):
    utterances = read_utterances([CORPUS / "train"])
    chosen = sorted({utterance.speaker for utterance in utterances})[:speakers]
    return [
        write_recording(utterance, directory, utterance.read(16_000))
        for utterance in utterances
        if utterance.speaker in chosen
    ]


def write_recording(utterance, directory, samples, rate=16_000):
    """Write `samples` to a WAV file and return the utterance pointing to it."""
    path = directory / f"{utterance.id}.wav"
    soundfile.write(path, samples, rate)
    return replace(utterance, audio=path, start=0.0, end=None)


def write_manifest(directory, utterances):
    with (directory / "corpus.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(u.id, u.audio, " ".join(u.words), u.speaker) for u in utterances]
        csv.writer(file).writerows([("id", "audio", "text", "speaker"), *rows])
    return directory / "corpus.csv"


def run_recipe(utterances, recipe, *, lexicon=LEXICON, jobs=1, **options):
    with open_training(utterances, recipe, lexicon=lexicon, jobs=jobs, **options) as training:
        return training.run_steps(recipe.steps)


def export_word_loop(model):
    return pack_blob(export(model, build_word_loop(sorted(model.common_words))))
