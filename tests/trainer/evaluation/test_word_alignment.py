import kaldialign
import numpy as np
import pytest

from dmhmm.trainer.evaluation.word_alignment import (
    align_transcripts,
    align_words,
    are_transcripts_equal,
)


def test_align_transcripts_marks_each_error_type():
    assert align_transcripts("Please turn on the LIGHT.", "turn off the light now") == [
        ("please", None),
        ("turn", "turn"),
        ("on", "off"),
        ("the", "the"),
        ("light", "light"),
        (None, "now"),
    ]


def test_align_words_is_minimal_on_long_transcripts():
    rng = np.random.default_rng(0)
    reference = [f"w{index}" for index in rng.integers(30, size=3000)]
    hypothesis = [w for word in reference for w in [word] * rng.choice(3, p=[0.1, 0.8, 0.1])]
    hypothesis[::17] = ["x"] * len(hypothesis[::17])
    pairs = align_words(reference, hypothesis)
    assert [[word for word in side if word] for side in zip(*pairs, strict=True)] == [
        reference,
        hypothesis,
    ]
    expected = kaldialign.edit_distance(reference, hypothesis)["total"]
    assert sum(a != b for a, b in pairs) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("dim to 50%", "dim to fifty percent", True),
        ("wait 105 or 100 seconds", "wait a hundred and five or one hundred seconds", True),
        ("dim to 50%", "dim to fifteen percent", False),
        ("channel 22", "channel twenty", False),
    ],
)
def test_are_transcripts_equal_matches_digits_with_words(first, second, expected):
    assert are_transcripts_equal(first, second) == are_transcripts_equal(second, first) == expected


@pytest.mark.parametrize("count", [15, 29, 200])
def test_align_transcripts_matches_digits_in_long_transcripts(count):
    reference = "please set the lamp to twenty two percent " * count
    pairs = align_transcripts(reference, "please set the lamp to 22% " * count + "now")
    assert [pair for pair in pairs if pair[0] != pair[1]] == [(None, "now")]
