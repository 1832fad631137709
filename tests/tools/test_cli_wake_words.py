"""Wake words from `export` to `evaluate`, with the English model and synthetic speech."""

import io
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.tools.cli import main
from dmhmm.tools.evaluation import find_wake_words

pytestmark = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")

WAKE_WORD, OTHER_WAKE_WORD, COMMAND = "hey computer", "smart mirror", "open the window"
VOICES = ("f2", "f3", "m2", "m3")
PHRASES = {
    "hey_computer": WAKE_WORD,
    "smart_mirror": OTHER_WAKE_WORD,
    "near_misses": "a commuter, they compute it",
    "commands": COMMAND,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A directory of clips for each of PHRASES, with wake.dmb, two.dmb and gated.dmb."""
    root = tmp_path_factory.mktemp("wake")
    for name, text in PHRASES.items():
        (root / "clips" / name).mkdir(parents=True)
        for voice in VOICES:
            path = root / "clips" / name / f"{voice}.wav"
            subprocess.run(["espeak-ng", "-v", f"en-us+{voice}", "-w", path, text], check=True)
            soundfile.write(path, np.pad(read_audio(path, 16000), 8000), 16000)
    parts = [
        read_audio(root / f"clips/{name}/m3.wav", 16000) for name in ("hey_computer", "commands")
    ]
    soundfile.write(root / "both.wav", np.concatenate(parts), 16000)
    (root / "home.yaml").write_text(
        "language: en\nintents:\n  Open:\n    data:\n      - sentences: ['open the {name}']\n"
        "lists:\n  name:\n    values: [{in: window, out: cover.window}, garage door]\n"
    )
    for name, options in {
        "wake.dmb": [],
        "two.dmb": ["--wake-word", OTHER_WAKE_WORD],
        "gated.dmb": ["--intents", f"{root}/home.yaml", "--wake-timeout=3", "--wake-threshold=.4"],
    }.items():
        with pytest.raises(SystemExit, match="0"):
            main(["export", "english", "--wake-word", WAKE_WORD, *options, "-o", f"{root}/{name}"])
    return root


def count_detections(app, directory, threshold):
    recognizer = Recognizer(app, wake_threshold=threshold)
    clips = [read_audio(path, 16000) for path in sorted(directory.iterdir())]
    return [sum(bool(r.wake_word) for r in recognizer.decode_utterances(clip)) for clip in clips]


def test_export_stores_wake_settings(root):
    settings = Recognizer(root / "gated.dmb").settings
    assert settings["wake_threshold"] == pytest.approx(0.4, abs=0.004)
    assert settings["wake_timeout_seconds"] == pytest.approx(3, abs=0.02)
    assert Recognizer(root / "wake.dmb").settings["wake_timeout_seconds"] == pytest.approx(5, 0.01)


def test_wake_options_require_wake_word(dmhmm, root, tiny_blob_path, tmp_path):
    options = ("--intents", root / "home.yaml", "--wake-timeout", 2, "-o", tmp_path / "app.dmb")
    for run in (
        dmhmm("export", "english", *options),
        dmhmm("decode", tiny_blob_path, root / "both.wav", "--wake-threshold", 0.5),
    ):
        assert (run.status, run.out) == (1, "") and "--wake-word" in run.err


def test_decode_and_listen_give_wake_word_then_command(dmhmm, root, monkeypatch):
    app, samples = root / "gated.dmb", read_audio(root / "both.wav", 16000)
    (record,) = dmhmm("decode", app, root / "both.wav", "--format=json", "--nbest=2").records
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(samples.tobytes())))
    values = {"name": "cover.window"}
    for results in (record["utterances"], dmhmm("listen", app, "-", "--json").records):
        assert [(r["text"], r["wake_word"], r["intent"], r["values"]) for r in results] == [
            (WAKE_WORD, WAKE_WORD, None, {}),
            (COMMAND, None, "Open", values),
        ]
    assert (record["wake_word"], record["intent"], record["values"]) == (WAKE_WORD, "Open", values)
    assert [item["values"] for item in record["nbest"]] == [values, {"name": "garage door"}]
    assert dmhmm("decode", app, root / "clips/commands/f2.wav").out == "\n"
    assert dmhmm("decode", app, root / "both.wav", "--wake-threshold", 1).out == "\n"


@pytest.mark.parametrize("app", ["wake.dmb", "gated.dmb"])
def test_wake_curve_matches_decoding_at_each_threshold(dmhmm, root, tmp_path, app):
    pytest.importorskip("matplotlib")
    positives, negatives = root / "clips/hey_computer", root / "clips/near_misses"
    options = ("--out-of-grammar", negatives, "--plot", tmp_path / "wake.svg", "--json")
    (record,) = dmhmm("evaluate", root / app, positives, *options, "--wake-threshold=.6").records
    hours = sum(soundfile.info(path).duration for path in negatives.iterdir()) / 3600
    assert (record["wake_threshold"], record["targets"]) == (0.6, len(VOICES))
    assert record["negative_hours"] == pytest.approx(hours)
    curve = record["wake_trade_off"]
    assert curve[0]["missed"] < curve[-1]["missed"]
    assert curve[0]["false_alarms"] > curve[-1]["false_alarms"]
    for point in [record, *curve[::42]]:
        threshold = point["wake_threshold"]
        misses = count_detections(root / app, positives, threshold).count(0)
        false_alarms = sum(count_detections(root / app, negatives, threshold))
        assert (point["missed"], point["miss_rate"]) == (misses, misses / len(VOICES))
        # Negatives are decoded exactly only at the selected threshold.
        assert abs(point["false_alarms"] - false_alarms) <= (point is not record)
        assert point["false_alarms_per_hour"] == pytest.approx(point["false_alarms"] / hours)
    assert "false alarms per hour" in (tmp_path / "wake.svg").read_text("utf-8")


def test_evaluate_splits_transcribed_corpus_by_wake_word(dmhmm, root, tmp_path):
    arguments = ("evaluate", root / "two.dmb", root / "clips", "--report", tmp_path / "x.html")
    (record,) = dmhmm(*arguments, "--json").records
    negatives = [*(root / "clips/near_misses").iterdir(), *(root / "clips/commands").iterdir()]
    seconds = sum(soundfile.info(path).duration for path in negatives)
    assert record["negative_hours"] == pytest.approx(seconds / 3600)
    targets = {name: item["targets"] for name, item in record["wake_words"].items()}
    assert targets == {WAKE_WORD: len(VOICES), OTHER_WAKE_WORD: len(VOICES)}
    assert "By wake word" in dmhmm(*arguments).out
    run = dmhmm("evaluate", root / "two.dmb", root / "clips/commands")
    assert run.status == 1 and "several wake words" in run.err


@pytest.mark.parametrize("text", [COMMAND, f"{WAKE_WORD}, {COMMAND}"])
def test_evaluate_scores_command_with_or_without_wake_word(dmhmm, root, write_manifest, text):
    corpus = write_manifest([(root / "both.wav", text), (root / "clips/commands/f2.wav", text)])
    (record,) = dmhmm("evaluate", root / "gated.dmb", corpus, "--json").records
    assert [item["correct"] for item in record["alignments"]] == [True, False]
    assert record["intents"]["Open"]["utterances"] == 2


def test_find_wake_words_prefers_longest_phrase():
    words = ("hey", "computer", "on", "computer", "hey")
    assert find_wake_words(words, ["Computer", "Hey Computer"]) == ["Hey Computer", "Computer"]
