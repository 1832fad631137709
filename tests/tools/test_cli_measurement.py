import json
import shutil

import numpy as np
import pytest
import soundfile

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.tools.comparison import compare
from dmhmm.trainer.export import export
from dmhmm.trainer.store import load_model


def test_evaluate_counts_unreadable_audio_as_deletions(
    dmhmm, tiny_blob_path, clips, write_manifest
):
    first, *rest = clips
    corpus = write_manifest([(first.path, first.text + " now"), *rest, ("gone.wav", "turn it off")])
    run = dmhmm("evaluate", tiny_blob_path, corpus, "--json")
    (record,) = run.records
    words = sum(len(clip.text.split()) for clip in clips) + 4
    assert run.status == 1 and "gone.wav" in run.err and len(record["problems"]) == 1
    assert (record["words"], record["deletions"], record["wer"]) == (words, 4, 4 / words)
    assert record["wer_interval"][0] < record["wer"] < record["wer_interval"][1]
    assert record["xcpurt"] > 0 and record["active_states"] > 1
    line = f"0 ins, 4 del, 0 sub = {4 / words:.2%} of {words} words (28.57% of 7 files)"
    assert line in dmhmm("evaluate", tiny_blob_path, corpus).out


def test_evaluate_scores_slots_from_manifest_or_json(
    dmhmm, tiny_blob_path, clips, write_manifest, tmp_path
):
    slots = {c.path.stem: Recognizer(tiny_blob_path).decode(c.samples).slots for c in clips}
    slots[clips[0].path.stem]["colour"] = "red"
    slot_count = sum(map(len, slots.values()))
    corpus = write_manifest(
        [{"audio": clip.path, "slots": slots[clip.path.stem]} for clip in clips]
    )
    (record,) = dmhmm("evaluate", tiny_blob_path, corpus, "--json").records
    assert (record["slot_error"], record["understood"]) == (1 / slot_count, 5 / 6)
    assert "wer" not in record

    (tmp_path / "slots.json").write_text(json.dumps(slots | {"lost": {"room": "hall"}}))
    run = dmhmm(
        "evaluate", tiny_blob_path, clips[0].path.parent, "--slots", tmp_path / "slots.json"
    )
    assert run.status == 1 and "lost" in run.err and "71.43% of 7 commands understood" in run.out


@pytest.mark.parametrize("text", ["{", "[]", '{"a": {"size": 3}}', '{"nobody": {}}'])
def test_evaluate_reports_invalid_slots_file(dmhmm, tiny_blob_path, clips, tmp_path, text):
    (tmp_path / "slots.json").write_text(text)
    run = dmhmm(
        "evaluate", tiny_blob_path, clips[0].path.parent, "--slots", tmp_path / "slots.json"
    )
    assert (run.status, run.out) == (1, "") and "slots.json" in run.err


def test_rejection_curve_matches_decoding_at_each_threshold(
    dmhmm, tiny_blob_path, clips, write_manifest, tmp_path
):
    pytest.importorskip("matplotlib")
    (tmp_path / "others/backwards").mkdir(parents=True)
    others = [tmp_path / "others/backwards" / clip.path.name for clip in clips]
    for path, clip in zip(others, clips, strict=True):
        soundfile.write(path, clip.samples[::-1], 16000)
    others.append(shutil.copy(clips[0].path, tmp_path / "others/command.wav"))
    arguments = (tiny_blob_path, write_manifest(clips), "--out-of-grammar", tmp_path / "others")
    (record,) = dmhmm("evaluate", *arguments, "--json", "--plot", tmp_path / "plot.png").records
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert np.all(np.diff([point["false_accepts"] for point in record["trade_off"]]) <= 0)
    for point in [record, *record["trade_off"][::51]]:
        recognizer = Recognizer(tiny_blob_path, min_confidence=point["min_confidence"])
        hypotheses = [recognizer.decode(soundfile.read(path, dtype="int16")[0]) for path in others]
        assert point["false_accepts"] == np.mean([bool(result.text) for result in hypotheses])
        assert point["misses"] == np.mean(
            [recognizer.decode(c.samples).text != c.text for c in clips]
        )
    assert "(in use)" in dmhmm("evaluate", *arguments).out


def test_compare_last_row_matches_exported_blob(
    dmhmm, tiny_model_path, tiny_blob_path, demo_corpus, write_manifest, clips, tmp_path
):
    # Speech played backwards makes the decoders disagree.
    rows = list(clips)
    for clip in clips:
        rows.append((tmp_path / f"back-{clip.path.name}", clip.text))
        soundfile.write(rows[-1][0], clip.samples[::-1], 16000)
    corpus, grammar = write_manifest(rows), demo_corpus / "commands.gram"
    (record,) = dmhmm("compare", tiny_model_path, corpus, "--grammar", grammar, "--json").records
    gaussians, _, _, integer = record["decoders"]
    assert " ".join(record) == "utterances words decoders steps differences problems"
    assert " ".join(integer) == "name wer wer_interval paired_interval xcpurt bytes differing"
    assert " ".join(record["differences"][0]) == "id said heard"
    (alone,) = dmhmm("evaluate", tiny_blob_path, corpus, "--no-reject", "--json").records
    assert (integer["wer"], integer["bytes"]) == (alone["wer"], tiny_blob_path.stat().st_size)
    assert gaussians["paired_interval"] == [0, 0] and gaussians["bytes"] > integer["bytes"]
    low, high = integer["paired_interval"]
    assert low <= integer["wer"] - gaussians["wer"] <= high
    hypotheses = [difference["heard"] for difference in record["differences"]]
    assert (
        integer["differing"]
        == sum(h["all-integer"] != h["float Gaussians"] for h in hypotheses)
        > 0
    )


def test_compare_falls_back_to_english_small_in_python(clips):
    utterances = [Utterance("clip", clips[0].path, ("cancel",), "speaker")]
    acceptor, max_flash = phrase_acceptor([("cancel",)]), 48 * 1024
    comparison = compare(load_model("english"), utterances, acceptor, max_flash=max_flash)
    expected = export(load_model("english-small"), acceptor, max_flash=max_flash)
    assert pack_blob(comparison.blob) == pack_blob(expected)


def test_sweep_rejects_unknown_experiment_before_training(dmhmm, demo_corpus, tmp_path):
    task = ("--test", demo_corpus / "test", "--grammar", demo_corpus / "commands.gram")
    run = dmhmm("sweep", demo_corpus / "train", *task, "--only", "bats", "-o", tmp_path / "out")
    assert run.status == 1 and "bats" in run.err and not (tmp_path / "out").exists()
