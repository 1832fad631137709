import io
import json
from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from dmhmm.decoder import Recognizer, Result, Word
from dmhmm.formats.corpus import Utterance
from dmhmm.tools.error_analysis.breakdown import AlignedUtterance
from dmhmm.tools.error_analysis.excerpts import list_excerpts
from dmhmm.tools.evaluation import DecodedUtterance
from dmhmm.tools.mixing import NoiseCondition
from dmhmm.trainer.evaluation.word_alignment import align_transcripts

MARKUP = '<img src="x">&amp;'


class ReportParser(HTMLParser):
    """Collects a page's tags, text, referenced URLs and decoded audio."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.urls, self.audio = set(), "", [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]
        if tag == "audio":
            data = b64decode(self.urls[-1].partition(",")[2])
            self.audio.append(soundfile.read(io.BytesIO(data), dtype="int16")[0])

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def mislabeled_corpus(clips, write_manifest):
    """Speaker MARKUP has two substitutions and a deletion. Speaker ann has no error."""
    texts = [clip.text for clip in clips]
    texts[0] = texts[1] = "zebra " + clips[0].text.partition(" ")[2]
    texts[2] += " now"
    paths = [clips[0].path, *(clip.path for clip in (clips[0], *clips[2:]))]
    return write_manifest(
        {"id": f"u{i}", "audio": paths[i], "text": texts[i], "speaker": "ann" if i > 2 else MARKUP}
        for i in range(6)
    )


def test_evaluate_gives_alignments_confusions_and_speakers(
    dmhmm, tiny_blob_path, clips, mislabeled_corpus
):
    (record,) = dmhmm("evaluate", tiny_blob_path, mislabeled_corpus, "--json").records
    first, *rest = clips[0].text.split()
    assert record["confusions"] == [
        {"reference": "zebra", "hypothesis": first, "count": 2},
        {"reference": "now", "hypothesis": None, "count": 1},
    ]
    assert record["alignments"][0]["alignment"] == [["zebra", first], *([w, w] for w in rest)]
    assert [item["errors"] for item in record["alignments"]] == [1, 1, 1, 0, 0, 0]
    speakers = [(name, s["correct"], s["errors"]) for name, s in record["speakers"].items()]
    assert speakers == [(MARKUP, 0, 3), ("ann", 3, 0)]
    assert sum(speaker["words"] for speaker in record["speakers"].values()) == record["words"]

    summary = dmhmm("evaluate", tiny_blob_path, mislabeled_corpus).out
    assert ["zebra", first, "2"] in [line.split() for line in summary.splitlines()]
    assert "By speaker" in summary and "REF" not in summary
    lines = dmhmm("evaluate", tiny_blob_path, mislabeled_corpus, "--alignments").out.splitlines()
    expected = [["u0"], ["REF", "zebra", *rest], ["HYP", first, *rest], ["S"]]
    assert [line.split() for line in lines[:4]] == expected


def test_evaluate_groups_by_intent_of_transcript_or_label(dmhmm, clips, tiny_model_path, tmp_path):
    texts = list(dict.fromkeys(clip.text for clip in clips))[:2]
    paths = [next(clip.path for clip in clips if clip.text == text) for text in texts]
    grammar, app, corpus = tmp_path / "x.gram", tmp_path / "app.dmb", tmp_path / "corpus.csv"
    grammar.write_text("#JSGF V1.0;\ngrammar x;\npublic <a> = {};\npublic <b> = {};".format(*texts))
    assert dmhmm("export", tiny_model_path, "--grammar", grammar, "-o", app).status == 0
    for heading, labels in (("text", texts), ("intent", "ab")):
        rows = [(paths[0], labels[0]), (paths[1], labels[0]), (paths[1], labels[1])]
        corpus.write_text(f"audio,{heading}\n" + "".join(f"{a},{b}\n" for a, b in rows), "utf-8")
        (record,) = dmhmm("evaluate", app, corpus, "--json").records
        counts = {name: (i["correct"], i["utterances"]) for name, i in record["intents"].items()}
        assert counts == {"a": (1, 2), "b": (1, 1)}
        assert record["intent_confusions"] == [{"reference": "a", "hypothesis": "b", "count": 1}]
    assert record["intent_accuracy"] == 2 / 3 and "wer" not in record

    labels = {path.stem: {"intent": "a", "slots": {}} for path in paths}
    (tmp_path / "slots.json").write_text(json.dumps(labels))
    run = dmhmm("evaluate", app, paths[0].parent, "--slots", tmp_path / "slots.json", "--json")
    assert run.records[0]["intent_accuracy"] == 1 / 2


def test_report_embeds_audio_of_each_error_and_escapes_text(
    dmhmm, tiny_blob_path, clips, mislabeled_corpus, tmp_path
):
    options = ("--out-of-grammar", clips[3].path, "--report", tmp_path / "errors.html")
    assert dmhmm("evaluate", tiny_blob_path, mislabeled_corpus, *options).status == 0
    page = ReportParser(tmp_path / "errors.html")
    for actual, index in zip(page.audio, (0, 0, 2, 3), strict=True):
        np.testing.assert_array_equal(actual, clips[index].samples)
    assert MARKUP in page.text and "img" not in page.tags
    assert all(url.startswith(("data:", "#")) for url in page.urls)
    assert "Errors: 3 of 6" in page.text and "False accepts: 1" in page.text


def test_report_names_unreadable_and_empty_recordings(
    dmhmm, tiny_blob_path, write_manifest, tmp_path
):
    (tmp_path / "empty.wav").touch()
    corpus = write_manifest([("gone.wav", "turn on"), ("empty.wav", "turn off")])
    run = dmhmm("evaluate", tiny_blob_path, corpus, "--report", tmp_path / "errors.html")
    page = ReportParser(tmp_path / "errors.html")
    assert run.status == 1 and not page.audio
    assert "gone.wav: cannot read it" in page.text and "is empty" in page.text


def test_evaluate_adds_noise_at_each_snr(dmhmm, tiny_blob_path, clips, write_manifest, tmp_path):
    noise = np.random.default_rng(0).normal(0, 1000, 30000).astype(np.int16)
    soundfile.write(tmp_path / "noise.wav", noise, 16000)
    options = ("--noise", tmp_path / "noise.wav", "--snr", "60", "--snr", "-15")
    arguments = ("evaluate", tiny_blob_path, write_manifest(clips), *options)
    (record,) = dmhmm(*arguments, "--json", "--report", tmp_path / "errors.html").records
    assert [item["snr"] for item in record["noise"]] == [60, -15]
    assert record["wer"] == 0 and record["noise"][0]["wer"] < record["noise"][1]["wer"]
    recognizer, expected_audio = Recognizer(tiny_blob_path), []
    for item in record["noise"]:
        for clip, alignment in zip(clips, item["alignments"], strict=True):
            mix = NoiseCondition([noise], item["snr"], 16000).apply(clip.samples, clip.path.stem)
            assert alignment["hypothesis"] == recognizer.decode(mix).text
            expected_audio += [mix.tolist()] * (alignment["hypothesis"] != clip.text)
    assert [x.tolist() for x in ReportParser(tmp_path / "errors.html").audio] == expected_audio
    last_row = dmhmm(*arguments).out.splitlines()[-1].split()
    assert last_row[:3] == ["-15", "dB", f"{record['noise'][1]['wer']:.1%}"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--snr 10", "--noise"),
        ("--noise silence.wav", "--snr"),
        ("--noise silence.wav --snr 10", "silence.wav: has no non-zero sample"),
        ("--noise hum.wav --snr nan", "SNR: nan"),
        ("--noise gone --snr 10", "gone: no recordings"),
    ],
)
def test_evaluate_reports_invalid_noise_options(
    dmhmm, tiny_blob_path, clips, write_manifest, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    soundfile.write("silence.wav", np.zeros(100), 16000)
    soundfile.write("hum.wav", np.sin(np.arange(100)), 16000)
    run = dmhmm("evaluate", tiny_blob_path, write_manifest(clips), *options.split())
    assert (run.status, run.out) == (1, "") and cause in run.err


def test_slot_label_matches_spoken_words_or_typed_value(tmp_path):
    result = Result("x", slots={"lamp": "bed lamp"}, values={"lamp": "light.bed", "level": 10})
    for slots, expected in (
        ({"lamp": "Bed lamp"}, True),
        ({"lamp": "light.bed", "level": "10"}, True),
        ({"lamp": "light.hall"}, False),
        ({"level": "100"}, False),
        ({"LAMP": "bed lamp", "Level": "10.0"}, True),
        ({"level": "10.5"}, False),
    ):
        utterance = Utterance("id", tmp_path, (), "ann", slots=slots)
        assert DecodedUtterance(utterance, result).is_correct == expected


def test_list_excerpts_covers_errors_of_long_recording(tmp_path):
    reference = [f"w{chr(97 + index // 26)}{chr(97 + index % 26)}" for index in range(100)]
    words = [Word(word, index, index + 0.5) for index, word in enumerate(reference)]
    words[10], words[12] = Word("x", 10, 10.5), Word("y", 12, 12.5)
    del words[50:70]
    result = Result(" ".join(word.word for word in words), tuple(words))
    decoded = DecodedUtterance(Utterance("id", tmp_path, (), "ann"), result, audio_seconds=100)
    pairs = align_transcripts(reference, result.text)
    excerpts = list_excerpts(AlignedUtterance(decoded, pairs, None, False))
    assert excerpts == [(pairs[7:16], 6.5, 16), (pairs[47:73], 46.5, 73)]
