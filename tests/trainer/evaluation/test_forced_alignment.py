"""Words made of tones, whose every boundary is known to the sample."""

import numpy as np
import pytest

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.trainer.evaluation.forced_alignment import MAX_SECONDS, ForcedAligner
from tests.trainer.small_training import load_small_recipe, run_recipe, write_recording

RATE = 16_000
HERTZ = {"A": 400, "B": 900, "C": 1700, "D": 3000}
WORDS = {"ab": ["AB"], "cd": ["CD"], "acb": ["ACB"], "either": ["CB", "AD"]}
#: A frame's window and its neighbours' blur a boundary.
TOLERANCE = 0.04


def synthesize_utterance(rng, count=3):
    """Return samples, and the (label, start, end) of each word and phone."""
    parts, words, phones = [np.zeros(rng.integers(2000, 5000))], [], []
    for word in rng.choice(list(WORDS), count).tolist():
        first = len(phones)
        for phone in rng.choice(WORDS[word]):
            start, length = sum(map(len, parts)), rng.integers(1400, 3500)
            parts.append(4000 * np.sin(2 * np.pi * HERTZ[phone] / RATE * np.arange(length)))
            phones.append((phone, start / RATE, (start + length) / RATE))
        words.append((word, phones[first][1], phones[-1][2]))
        if rng.random() < 0.5 or len(words) == count:
            parts.append(np.zeros(rng.integers(2000, 5000)))
    signal = np.concatenate(parts)
    return (signal + rng.normal(0, 30, len(signal))).astype(np.int16), words, phones


@pytest.fixture(scope="module", params=["Gaussians", "tables"])
def aligner(request, tmp_path_factory):
    directory, rng, corpus = tmp_path_factory.mktemp("tones"), np.random.default_rng(0), []
    for number in range(40):
        samples, words, _ = synthesize_utterance(rng)
        utterance = Utterance(
            str(number), directory, tuple(word for word, *_ in words), str(number)
        )
        corpus.append(write_recording(utterance, directory, samples))
    lines = [
        f"{word} {' '.join(pronunciation)}\n"
        for word, pronunciations in WORDS.items()
        for pronunciation in pronunciations
    ]
    (directory / "lexicon").write_text("".join(lines))
    recipe = load_small_recipe(
        directory,
        stages=["flat_start", "ci_ptm", "discretise"][: 2 + (request.param == "tables")],
        front_end={"hop_ms": 10},
        discretise={"subvectors": 20, "bits": 60},
    )
    return ForcedAligner(run_recipe(corpus, recipe, lexicon=directory / "lexicon"), list(WORDS))


def test_align_recovers_word_and_phone_boundaries(aligner):
    samples, words, phones = synthesize_utterance(np.random.default_rng(1), count=30)
    alignment = aligner.align(samples, [word.upper() for word, *_ in words])
    assert [word for word, *_ in alignment.words] == [word.upper() for word, *_ in words]
    assert [phone for phone, *_ in alignment.phones] == [phone for phone, *_ in phones]
    for timed, true in ((alignment.words, words), (alignment.phones, phones)):
        errors = np.array([times for _, *times in timed]) - [times for _, *times in true]
        assert np.abs(errors).max() < TOLERANCE
        assert abs(errors.mean()) < 0.008


def test_align_returns_no_segments_for_empty_transcript(aligner):
    assert aligner.align(np.zeros(RATE, np.int16), []) == ([], [])


@pytest.mark.parametrize(
    ("seconds", "word", "message"),
    [
        (0, "ab", "too short"),
        (0.04, "acb", "too short"),
        (1, "zebra", "no pronunciation for zebra"),
        (MAX_SECONDS + 1, "ab", "exceeds the limit"),
    ],
)
def test_align_rejects_invalid_input(aligner, seconds, word, message):
    with pytest.raises(InputError, match=message):
        aligner.align(np.zeros(int(seconds * RATE), np.int16), [word])
