"""The tools give the same results for the same recordings in every corpus layout."""

import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.corpus import Utterance, read_corpus
from dmhmm.tools.alignment import align_recordings
from dmhmm.tools.evaluation import evaluate
from tests.formats.corpus_layouts import LAYOUTS, Clip


@pytest.fixture(scope="module")
def corpus_clips(clips):
    """Four recognized commands. The last transcript has one extra word."""
    texts = [clip.text for clip in clips[:3]] + [f"{clips[3].text} please"]
    return [
        Clip(f"{speaker}-1-{index}", speaker, texts[index], clips[index].samples)
        for index, speaker in enumerate(["ann", "ann", "bob", "bob"])
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_wer(tmp_path, tiny_blob_path, corpus_clips, layout):
    utterances = read_corpus(LAYOUTS[layout](tmp_path, corpus_clips)).utterances
    counts = evaluate(Recognizer(tiny_blob_path), utterances, jobs=1).words
    assert (counts.errors, counts.words) == (1, sum(len(c.text.split()) for c in corpus_clips))


@pytest.mark.parametrize("layout", ["kaldi", "lhotse", "lhotse_cuts"])
def test_align_ctm_uses_recording_ids(dmhmm, tmp_path, tiny_model_path, corpus_clips, layout):
    run = dmhmm("align", tiny_model_path, LAYOUTS[layout](tmp_path, corpus_clips[:3]))
    rows = [line.split() for line in run.out.splitlines()]
    expected = [(f"session_{c.speaker}", word) for c in corpus_clips[:3] for word in c.text.split()]
    assert [(row[0], row[4]) for row in rows] == expected


def test_align_recording_name_is_relative_path(tiny_model, clips):
    words = tuple(clips[0].text.split())
    utterances = [
        Utterance("u", clips[0].path, words, "ann", recording=key) for key in ("../a", "/b", "c..d")
    ]
    names = [recording.name for recording in align_recordings(tiny_model, utterances, jobs=1)]
    assert names == ["_/a", "_b", "c..d"]
