from unittest.mock import ANY

import pytest

from dmhmm.decoder import Recognizer


def test_demo_trains_exports_and_compares(dmhmm, tiny_model, clips, tmp_path):
    # `tiny_model` leaves the checkpoints of the same recipe.
    run = dmhmm("demo", "--recipe", "quick", "-o", tmp_path / "kept")
    assert run.status == 0 and "synthetic" in run.out and "Stage" not in run.out
    (row,) = (line for line in run.out.splitlines() if line.startswith("all-integer"))
    assert float(row.split()[1]) < 10
    assert Recognizer(tmp_path / "kept/app.dmb").decode(clips[0].samples).text == clips[0].text
    assert dmhmm("inspect", tmp_path / "kept/model.h5").status == 0


def test_train_command_matches_python_api(dmhmm, demo_corpus, tiny_model_path, tmp_path):
    settings = ("--lexicon", demo_corpus / "lexicon.txt", "--recipe", "quick")
    run = dmhmm("train", demo_corpus / "train", *settings, "-o", tmp_path / "model.h5")
    assert (run.status, run.out) == (0, "")
    assert (tmp_path / "model.h5").read_bytes() == tiny_model_path.read_bytes()


def test_train_rejects_unwritable_output_before_training(dmhmm, demo_corpus, tmp_path):
    run = dmhmm("train", demo_corpus / "train", "-o", tmp_path)
    assert run.status == 1 and "directory" in run.err and "features" not in run.err


def test_export_falls_back_to_english_small(dmhmm, tmp_path):
    phrases, app = tmp_path / "phrases.txt", tmp_path / "app.dmb"
    phrases.write_text("turn on the light\ncancel\n")
    for kibibytes, small in ((96, False), (48, True)):
        run = dmhmm(
            "export", "english", "--phrases", phrases, f"--max-flash={kibibytes}K", "-o", app
        )
        assert run.status == 0 and ("english-small" in run.err) == small
        (record,) = dmhmm("inspect", app, "--json").records
        assert record["blob_bytes"] <= kibibytes * 1024
        assert bool(record["layer_units"]) != small


def test_export_meets_budget_and_inspect_reports_size(dmhmm, tiny_model_path, tmp_path):
    phrases, app = tmp_path / "phrases.txt", tmp_path / "new/app.dmb"
    phrases.write_text("Turn on the light\ncancel\n")
    limits = ("--max-flash", "28K", "--min-confidence", "0.2")
    assert dmhmm("export", tiny_model_path, "--phrases", phrases, *limits, "-o", app).status == 0
    (record,) = dmhmm("inspect", app, "--json").records
    assert (
        sum(record["sections"].values()) == record["blob_bytes"] == app.stat().st_size <= 28 * 1024
    )
    assert (record["words"], record["arena_bytes"]) == (5, Recognizer(app).arena_bytes)
    assert record["settings"]["min_confidence"] == pytest.approx(0.2, abs=0.004)
    assert f"{record['blob_bytes']:,}" in dmhmm("inspect", app).out


def test_inspect_detects_model_by_signature(dmhmm, tiny_model, tiny_model_path, tmp_path):
    (tmp_path / "odd.dmb").write_bytes(tiny_model_path.read_bytes())
    (record,) = dmhmm("inspect", tmp_path / "odd.dmb", "--json").records
    assert (record["kind"], record["states"]) == ("model", len(tiny_model.genones))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "exactly one"),
        (("--phrases", "words.txt", "--lm", "words.txt"), "exactly one"),
        (("--phrases", "words.txt"), "xylophone, zebra"),
        (("--grammar", "gone.gram"), "gone.gram"),
        (("--phrases", "app.dmb"), "also an input"),
    ],
)
def test_export_failure_reports_cause_and_preserves_output(
    dmhmm, tiny_model_path, tmp_path, monkeypatch, words, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words.txt").write_text("xylophone on\nzebra off\n")
    (tmp_path / "app.dmb").write_text("cancel")
    run = dmhmm("export", tiny_model_path, *words, "-o", "app.dmb")
    dmhmm("export", tiny_model_path, "-o", "new/directory/app.dmb")
    assert run.status == 1 and cause in run.err
    assert (tmp_path / "app.dmb").read_text() == "cancel"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app.dmb", "words.txt"]


def test_emulate_matches_decode(dmhmm, tiny_blob_path, clips):
    pytest.importorskip("unicorn")
    run = dmhmm("emulate", tiny_blob_path, "gone.wav", clips[0].path, "--json")
    (record,) = run.records
    assert run.status == 1 and "gone.wav" in run.err and record["bit_exact"]
    decoded = dmhmm("decode", tiny_blob_path, clips[0].path, "--format", "json")
    assert [record["results"][0] | {"utterances": ANY}] == decoded.records
    assert 0 < record["worst_frame_instructions"] < record["instructions_per_audio_second"]
    assert record["blob_bytes"] == tiny_blob_path.stat().st_size
    assert record["ram_bytes"] > 0 and record["code_bytes"] > 0
    report = dmhmm("emulate", tiny_blob_path, clips[0].path).out
    assert "estimated cycles" in report and "Cycles assume no wait states" in report


def test_firmware_lists_output_files(dmhmm, tiny_blob_path, tmp_path):
    pytest.importorskip("ziglang")
    run = dmhmm("firmware", tiny_blob_path, "--target", "cortex-m3", "-o", tmp_path)
    assert (
        set(run.out.splitlines()) == {str(p) for p in tmp_path.rglob("*") if p.is_file()} != set()
    )
    run = dmhmm("firmware", tiny_blob_path, "--target", "z80", "-o", tmp_path)
    assert run.status == 1 and "cortex-m0" in run.err
