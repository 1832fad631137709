import logging
import os
from dataclasses import replace

import numpy as np
import pytest
import soxr

from dmhmm.decoder import Recognizer
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.preparation import split_speakers
from dmhmm.trainer.evaluation.error_rates import score_transcripts
from dmhmm.trainer.train import open_training, read_utterances, train
from tests.trainer.small_training import (
    LEXICON,
    export_word_loop,
    load_small_recipe,
    run_recipe,
    write_manifest,
    write_recording,
)

TO_TABLES = ["flat_start", "ci_ptm", "lda", "genones", "discretise"]


def compute_wer(model, utterances):
    recognizer = Recognizer(export_word_loop(model), reject=False, language_weight=4)
    hypotheses = [recognizer.decode(u.read(recognizer.sample_rate)).text for u in utterances]
    counts = score_transcripts([u.words for u in utterances], hypotheses)
    return counts.errors / counts.words


def test_train_excludes_and_reports_invalid_utterances(speech, tmp_path, caplog, monkeypatch):
    training, held_out = split_speakers(speech, 0.1, 0)
    long_utterances = [u for u in training if len(u.words) >= 5]
    mislabelled = long_utterances[0], max(held_out, key=lambda u: len(u.words))
    missing, unreadable, pipe, long, short, silent, unknown = long_utterances[1:8]
    (tmp_path / "text.wav").write_text("not audio")
    os.mkfifo(tmp_path / "pipe.wav")
    expected_reasons = {
        replace(mislabelled[0], words=("cancel",)): "does not fit its audio",
        replace(mislabelled[1], words=("six", "six", "seven", "six")): "does not fit its audio",
        replace(missing, audio=tmp_path / "gone.wav"): "gone.wav: cannot read it",
        replace(unreadable, audio=tmp_path / "text.wav"): "not audio",
        replace(pipe, audio=tmp_path / "pipe.wav"): "a pipe",
        write_recording(
            long, tmp_path, np.ones(121 * 8000, np.int16), 8000
        ): "exceeds the limit of 120 s",
        write_recording(short, tmp_path, short.read(16_000)[:2000]): "too short for its transcript",
        write_recording(silent, tmp_path, np.zeros(48_000, np.int16)): "digital silence",
        replace(unknown, words=("turn", "zebra")): "the lexicon lacks zebra",
    }
    corpus = [
        *expected_reasons,
        *(u for u in training + held_out if u not in [*mislabelled, *long_utterances[:8]]),
    ]
    read = Utterance.read

    def read_unless_long(utterance, rate):
        assert utterance.id != long.id
        return read(utterance, rate)

    monkeypatch.setattr(Utterance, "read", read_unless_long)
    recipe = load_small_recipe(tmp_path, stages=["flat_start", "ci_ptm", "screen"])
    train([write_manifest(tmp_path, corpus)], lexicon=LEXICON, recipe=recipe, jobs=1)

    summary = caplog.records[-1]
    assert summary.levelno == logging.WARNING
    reasons = dict(line.strip().split(": ", 1) for line in summary.getMessage().splitlines()[1:])
    assert reasons.keys() == {utterance.id for utterance in expected_reasons}
    for utterance, reason in expected_reasons.items():
        assert reason in reasons[utterance.id]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda us: [], "no words to train on|Too few"),
        (lambda us: us[:9], "Too few utterances to train on: 9 of 9"),
        (lambda us: [replace(u, words=()) for u in us], "no words to train on"),
        (lambda us: [replace(u, words=("zebra",)) for u in us], "Add these to the lexicon: zebra"),
        (lambda us: [replace(u, audio=u.audio / "x") for u in us], r"(?s)0 of 160.*cannot read"),
    ],
)
def test_open_training_rejects_unusable_corpora(speech, tmp_path, corrupt, message):
    with pytest.raises(InputError, match=message):
        run_recipe(corrupt(speech), load_small_recipe(tmp_path))


def test_open_training_rejects_too_many_units(speech, tmp_path):
    script = [chr(0x4E00 + i) for i in range(1120)]
    corpus = [replace(u, words=tuple(script[i :: len(speech)])) for i, u in enumerate(speech)]
    with pytest.raises(InputError, match="1121 units, above the limit of 1000"):
        run_recipe(corpus, load_small_recipe(tmp_path), lexicon=None)


def test_train_accepts_ten_utterances_of_one_speaker(speech, tmp_path):
    assert len({u.speaker for u in speech[:10]}) == 1
    model = train([write_manifest(tmp_path, speech[:10])], lexicon=LEXICON, recipe="quick", jobs=1)
    assert compute_wer(model, split_speakers(speech[:10], 0.1, 0)[0]) < 0.3


def test_train_accepts_cyrillic_8_khz_and_empty_transcripts(speech, tmp_path):
    cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
    rng = np.random.default_rng(0)
    corpus = [
        write_recording(
            replace(u, words=tuple(word.translate(cyrillic) for word in u.words)),
            tmp_path,
            soxr.resample(u.read(16_000), 16_000, 8000),
            8000,
        )
        for u in speech[:96]
    ]
    pauses = [
        write_recording(
            replace(u, id=f"pause{i}", words=()), tmp_path, rng.normal(0, i / 1e3, 8000), 8000
        )
        for i, u in enumerate(speech[:80:20])
    ]
    model = run_recipe(corpus + pauses, load_small_recipe(tmp_path, stages=TO_TABLES), lexicon=None)
    assert (model.analysis.sample_rate, model.spelling) == (8000, "letters")
    assert set(model.phones[1:]) == {letter for u in corpus for letter in "".join(u.words)}
    assert compute_wer(model, corpus[::3]) < 0.5


def test_split_speakers_is_disjoint_and_order_independent(speech):
    training, held_out = split_speakers(speech, 0.2, 3)
    assert len(held_out) == 32
    assert not {u.speaker for u in training} & {u.speaker for u in held_out}
    assert set(training + held_out) == set(speech)
    assert split_speakers(speech[::-1], 0.2, 3) == (training, held_out)


def test_read_utterances_disambiguates_duplicate_ids(speech, tmp_path):
    manifest = write_manifest(tmp_path, speech[:5])
    assert len({u.id for u in read_utterances([manifest, manifest])}) == 10


def test_open_training_reports_unusable_noise(speech, tmp_path, caplog):
    recipe, options = load_small_recipe(tmp_path), {"lexicon": LEXICON, "jobs": 1}
    with pytest.raises(InputError, match="a directory that contains readable recordings"):
        run_recipe(speech, recipe, noise=tmp_path)
    write_recording(speech[0], tmp_path, np.ones(100, np.int16))
    with open_training(speech[::10], recipe, noise=tmp_path, **options):
        assert "The noise is not used" in caplog.text
