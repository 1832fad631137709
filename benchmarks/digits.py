"""Isolated digits on FSDD, leaving out one speaker at a time.

DMHMM_CORPORA=corpora python -m benchmarks.digits           # the defaults, in 48K
DMHMM_CORPORA=corpora python -m benchmarks.digits hmm-net   # the table of Kim and Shin
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.folds import CORPORA, train_variant, transcribe_utterances
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.train import read_utterances, train

CRITERIA = ["ml", "mmi", "mmse", "ml/mmse", "mmi/mmse"]
#: As in the paper, a few hundred recordings with no distortion, and one small codebook.
REPETITIONS = 10
BASELINE = {
    "stages": ["flat_start", "ci_ptm", "lda", "discretise"],
    "data": {"copies": 0, "held_out": 0.01},
    "ci_ptm": {"gaussians": 4},
    "lda": {"dims": 4, "context": 1},
    "discretise": {"subvectors": 1, "bits": 4},
}
DISCRIMINATIVE = {"epochs": 24, "everyone": True, "batch_seconds": 40, "rate": 0.1, "scale": 0.2}
DISCRIMINATIVE |= {"smooth": 0, "rough": 1, "warp": 0, "offset": 0}


def measure_accuracy(model, utterances, **settings):
    digits = phrase_acceptor(sorted({u.words for u in utterances}))
    texts, size = transcribe_utterances(model, digits, utterances, **settings)
    return 100 * np.mean([u.words == (t,) for u, t in zip(utterances, texts, strict=True)]), size


def split_by_speaker(utterances):
    for speaker in sorted({u.speaker for u in utterances}):
        training = [u for u in utterances if u.speaker != speaker]
        yield speaker, training, [u for u in utterances if u.speaker == speaker]


def evaluate_default_recipe(utterances):
    accuracies = []
    for speaker, training, test in split_by_speaker(utterances):
        with tempfile.TemporaryDirectory() as directory:
            manifest = Path(directory, "train.csv")
            with manifest.open("w", newline="") as file:
                rows = [(u.audio.resolve(), *u.words, u.speaker) for u in training]
                csv.writer(file).writerows([("audio", "text", "speaker"), *rows])
            lexicon = CORPORA / "cmudict/cmudict.dict"
            accuracy, size = measure_accuracy(
                train([manifest], lexicon=lexicon, max_flash=48 * 1024), test
            )
        accuracies.append(accuracy)
        print(f"{speaker}: {accuracy:.1f}% correct from {size:,} bytes", flush=True)
    print(f"mean: {np.mean(accuracies):.1f}%")


def evaluate_hmm_net(utterances):
    subset = [u for u in utterances if int(u.audio.stem.rpartition("_")[2]) < REPETITIONS]
    # The paper's classifier must choose a digit, so the word penalty rules out an empty hypothesis.
    forced = {"beam": 400, "word_penalty": -100}
    print("| Criterion | On its training data | Leaving one speaker out |\n|---|---|---|")
    for criterion in CRITERIA:
        overrides = BASELINE | {"stages": [*BASELINE["stages"], "discriminate"]}
        overrides["discriminate"] = DISCRIMINATIVE | {"criterion": criterion}
        seen = measure_accuracy(train_variant(subset, "words", overrides), subset, **forced)[0]
        unseen = [
            measure_accuracy(train_variant(a, "words", overrides), b, **forced)[0]
            for _, a, b in split_by_speaker(subset)
        ]
        print(f"| {criterion.upper()} | {seen:.1f} | {np.mean(unseen):.1f} |", flush=True)


if __name__ == "__main__":
    (evaluate_hmm_net if sys.argv[1:] == ["hmm-net"] else evaluate_default_recipe)(
        read_utterances([CORPORA / "fsdd/all.csv"])
    )
