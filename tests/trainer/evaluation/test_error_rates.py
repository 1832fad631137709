import kaldialign
import numpy as np
import pytest

from dmhmm.trainer.evaluation.error_rates import (
    compute_paired_interval,
    compute_wer_interval,
    score_slots,
    score_transcripts,
)


def test_score_transcripts_counts_each_error_type():
    counts = score_transcripts(
        ["One, two.", "a b c", "x y", "", "go on then"], ["one TWO", "a c", "x z", "um", []]
    )
    assert str(counts) == "1 ins, 4 del, 1 sub = 60.00% of 10 words (80.00% of 5 files)"
    assert (counts.correctness, counts.accuracy) == pytest.approx((0.5, 0.4))


def test_score_transcripts_accepts_empty_input():
    assert score_transcripts([""], [""]).wer == 0
    assert compute_wer_interval(score_transcripts([], [])) == (0, 0)


def corrupt_words(references, rate, rng):
    return [[word if rng.random() > rate else "x" for word in words] for words in references]


def test_intervals_match_kaldialign_and_narrow_when_paired():
    rng = np.random.default_rng(0)
    references = [list("abcdefgh"[: rng.integers(1, 9)]) for _ in range(300)]
    first = corrupt_words(references, 0.2, rng)
    counts = score_transcripts(references, first)
    peer = kaldialign.bootstrap_wer_ci(references, first)
    assert compute_wer_interval(counts) == pytest.approx(
        (peer["ci95min"], peer["ci95max"]), abs=0.003
    )

    worse = score_transcripts(references, corrupt_words(first, 0.02, rng))
    low, high = compute_paired_interval(worse, counts)
    assert 0 < low < worse.wer - counts.wer < high < low + peer["ci95"]
    assert compute_paired_interval(counts, counts) == (0, 0)
    with pytest.raises(ValueError, match="same utterances"):
        compute_paired_interval(counts, score_transcripts(["a"], ["a"]))


def test_score_slots_counts_errors_and_understood_commands():
    order = {"size": "Twelve ounce", "drink": "mocha"}
    hypotheses = [
        {**order, "size": "twelve ounce"},
        {**order, "milk": "soy"},
        {"drink": "tea"},
        None,
    ]
    counts = score_slots([order, order, order, {}], hypotheses)
    assert (counts.substitutions, counts.insertions, counts.slots) == (2, 1, 6)
    assert (counts.slot_error, counts.command_accuracy) == (0.5, 0.5)
