"""Global against per-tree thresholds, at equal numbers of states, on unseen words.

    DMHMM_CORPORA=corpora python -m benchmarks.unseen_words

Float Gaussians are trained on train-clean-5. Words that it lacks are cut out of dev-clean by
alignment, and each is recognised among all of them.
"""

from contextlib import suppress
from dataclasses import replace

from benchmarks.folds import CORPORA, train_variant, transcribe_utterances
from dmhmm.formats.errors import InputError
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.evaluation.error_rates import compute_paired_interval, score_transcripts
from dmhmm.trainer.evaluation.forced_alignment import ForcedAligner
from dmhmm.trainer.train import read_utterances

STATES = 1000
TOKENS = 1500
RECIPE = {
    "stages": ["flat_start", "ci_ptm", "cd_ptm", "lda", "shared_covariance", "retie", "genones"],
    "data": {"units": "english", "copies": 0, "held_out": 0.01},
    "ci_ptm": {"gaussians": 16, "hours": 1},
    "cd_ptm": {"hours": 2, "iterations": 1},
    "lda": {"hours": 2},
    "genones": {"gaussians": [8], "garbage": False},
}


def extract_unseen_words(model, utterances, known):
    aligner = ForcedAligner(model, [word for u in utterances for word in u.words])
    tokens = []
    for u in utterances:
        with suppress(InputError):
            intervals = aligner.align(u.read(model.analysis.sample_rate), u.words).words
            tokens += [
                replace(u, words=(word,), start=max(start - 0.03, 0), end=end + 0.03)
                for word, start, end in intervals
                if word not in known
            ]
        if len(tokens) >= TOKENS:
            break
    return tokens


def main():
    training = read_utterances([CORPORA / "librispeech/train-clean-5"])
    models = {
        kind: train_variant(
            training, "mixtures", RECIPE | {"retie": {"states": STATES, "threshold": kind}}
        )
        for kind in ("global", "per-tree")
    }
    others = read_utterances([CORPORA / "librispeech/dev-clean"])
    mixed = [u for first in range(4) for u in others[first::4]]
    tokens = extract_unseen_words(models["global"], mixed, set(models["global"].common_words))
    words = sorted({token.words for token in tokens})
    print(f"{len(tokens)} recordings of {len(words)} words")
    counts = []
    for kind, model in models.items():
        settings = {"language_weight": 1, "word_penalty": -60, "beam": 150}
        texts, _ = transcribe_utterances(model, phrase_acceptor(words), tokens, **settings)
        counts.append(score_transcripts([token.words for token in tokens], texts))
        print(f"{kind}: {model.trees.state_count} states, {1 - counts[-1].wer:.1%} correct")
    low, high = compute_paired_interval(counts[1], counts[0])
    print(f"per-tree's errors minus global's: {100 * low:+.1f} to {100 * high:+.1f} points")


if __name__ == "__main__":
    main()
