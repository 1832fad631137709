import io
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from dmhmm.decoder import Recognizer
from dmhmm.formats.errors import InputError
from dmhmm.tools.common.result_formats import make_recording_ids
from dmhmm.tools.listening import read_microphone_chunks, read_pcm_chunks

PAUSE = np.zeros(32000, np.int16)


def join_with_pauses(clips):
    return np.concatenate([part for clip in clips for part in (clip.samples, PAUSE)])


def test_decode_json_is_ordered_for_any_job_count(dmhmm, tiny_blob_path, clips):
    paths = [clip.path for clip in clips] * 3
    one, three = (
        dmhmm("decode", tiny_blob_path, *paths, "--format", "json", "--jobs", n) for n in (1, 3)
    )
    assert one == three and one.status == 0
    assert [(r["audio"], r["text"]) for r in one.records] == [
        (str(c.path), c.text) for c in clips
    ] * 3
    record = one.records[0]
    assert list(record)[:6] == ["audio", "text", "words", "confidence", "rejected", "slots"]
    assert [word["word"] for word in record["words"]] == record["text"].split()
    assert (
        0
        <= record["words"][0]["start"]
        < record["words"][-1]["end"]
        <= len(clips[0].samples) / 16e3
    )


def test_decode_reports_bad_files_and_continues(dmhmm, tiny_blob_path, clips, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio at all")
    (tmp_path / "empty.wav").touch()
    paths = [tmp_path / "gone.wav", clips[0].path, tmp_path / "notes.wav", tmp_path / "empty.wav"]
    run = dmhmm("decode", tiny_blob_path, *paths, tmp_path)
    assert run.status == 1
    assert run.out == f"{clips[0].path}\t{clips[0].text}\n{paths[3]}\t\n"
    assert run.err.count("error: ") == 3 and "gone.wav" in run.err and "notes.wav" in run.err


def test_decode_reports_corrupt_blob_or_invalid_setting(dmhmm, tiny_blob_path, clips, tmp_path):
    (tmp_path / "cut.dmb").write_bytes(tiny_blob_path.read_bytes()[:-100])
    run = dmhmm("decode", tmp_path / "cut.dmb", clips[0].path)
    assert (run.status, run.out) == (1, "") and "cut.dmb" in run.err
    run = dmhmm("decode", tiny_blob_path, clips[0].path, "--beam", "-3")
    assert run.status == 1 and "beam" in run.err


def test_decode_returns_all_utterances_of_long_file(dmhmm, tiny_blob_path, clips, tmp_path):
    soundfile.write(tmp_path / "long.flac", join_with_pauses([clips[0]] * 4), 16000)
    run = dmhmm("decode", tiny_blob_path, tmp_path / "long.flac")
    assert run.out.split() == clips[0].text.split() * 4


def test_decode_json_keeps_each_commands_slots(dmhmm, tiny_blob_path, clips, tmp_path):
    alone = dmhmm("decode", tiny_blob_path, *(clip.path for clip in clips), "--format=json").records
    second = next(i for i, record in enumerate(alone) if record["slots"] != alone[0]["slots"])
    soundfile.write(tmp_path / "two.wav", join_with_pauses([clips[0], clips[second]]), 16000)
    (record,) = dmhmm("decode", tiny_blob_path, tmp_path / "two.wav", "--format=json").records
    accepted = [utterance for utterance in record["utterances"] if not utterance["rejected"]]
    for key in ("slots", "intent", "values"):
        assert [utterance[key] for utterance in accepted] == [alone[0][key], alone[second][key]]
        assert record[key] == alone[0][key]


def test_decode_prints_ranked_nbest_lines(dmhmm, tiny_blob_path, clips):
    arguments = ("decode", tiny_blob_path, clips[0].path, "--nbest", 3)
    (record,) = dmhmm(*arguments, "--format", "json").records
    rows = [line.split("\t") for line in dmhmm(*arguments).out.splitlines()]
    assert rows[0] == ["1", "0.0", clips[0].text] and len(rows) == 3
    assert [row[2] for row in rows] == [hypothesis["text"] for hypothesis in record["nbest"]]
    assert dmhmm(*arguments, "--format", "ctm").status == 2


def test_decode_warns_of_narrowband_audio(dmhmm, tiny_blob_path, clips, tmp_path):
    soundfile.write(tmp_path / "phone.wav", soxr.resample(clips[0].samples, 16000, 8000), 8000)
    wide = [shutil.copy(clips[0].path, tmp_path / f"{n}.wav") for n in range(21)]
    run = dmhmm("decode", tiny_blob_path, *wide, tmp_path / "phone.wav")
    assert (
        run.status == 0 and run.err.count("narrower") == run.err.count("phone.wav: narrower") == 1
    )


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's sclite (Debian: sctk)")
@pytest.mark.parametrize(("style", "reference"), [("trn", "trn"), ("ctm", "stm")])
def test_decode_output_is_valid_for_sclite(
    dmhmm, tiny_blob_path, clips, tmp_path, style, reference
):
    line = {"trn": "{1} ({0})\n", "stm": "{0} 1 {0} 0 60 {1}\n"}[reference]
    (tmp_path / "ref").write_text("".join(line.format(c.path.stem, c.text) for c in clips))
    run = dmhmm("decode", tiny_blob_path, *(clip.path for clip in clips), "--format", style)
    (tmp_path / "hyp").write_text(run.out)
    command = f"sctk sclite -r ref {reference} -h hyp {style} -i rm -o rsum stdout".split()
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    total = next(row for row in report.splitlines() if "Sum " in row).replace("|", " ").split()
    words = str(sum(len(clip.text.split()) for clip in clips))
    assert total[1:8] == [str(len(clips)), words, words, "0", "0", "0", "0"]


def test_make_recording_ids_are_unique():
    assert make_recording_ids(["a/x.wav", "b/y.1.wav", "a/x.wav"]) == ["x", "y.1", "x"]
    assert make_recording_ids(["s/yes/1.wav", "s/no/1.wav"]) == ["yes/1", "no/1"]
    assert make_recording_ids(["s/1.wav", "s/1.flac"]) == ["1.wav", "1.flac"]


def test_listen_prints_partial_then_final_results(dmhmm, tiny_blob_path, clips, monkeypatch):
    samples = join_with_pauses([clips[0]] * 3)[: -len(PAUSE)]
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(samples.tobytes())))
    records = dmhmm("listen", tiny_blob_path, "-", "--json", "--partial").records
    finals = [record for record in records if not record["partial"] and record["text"]]
    assert list(records[0])[-5:] == ["slots", "wake_word", "intent", "values", "partial"]
    assert records[0]["partial"] and [record["text"] for record in finals] == [clips[0].text] * 3
    period = (len(clips[0].samples) + len(PAUSE)) / 16000
    starts = [record["words"][0]["start"] for record in finals]
    assert np.diff(starts) == pytest.approx(period, abs=0.15)


def test_listen_prints_result_before_eof(tiny_blob_path, clips):
    command = [sys.executable, "-m", "dmhmm.tools.cli", "listen", tiny_blob_path, "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(join_with_pauses(clips[:1]).tobytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["text"] == clips[0].text
    assert process.returncode == 0


def test_digital_silence_after_command_gives_no_result(tiny_blob_path, clips):
    for clip in clips:
        results = Recognizer(tiny_blob_path).listen([join_with_pauses([clip])])
        assert [result.text for result in results] == [clip.text]


def test_read_pcm_chunks_handles_short_reads_and_rejects_wav(clips):
    class ShortReader(io.BytesIO):
        def read1(self, size):
            return self.read(7)

    chunks = read_pcm_chunks(ShortReader(np.arange(100, dtype="<i2").tobytes() + b"\x01"), 16000)
    np.testing.assert_array_equal(np.concatenate(list(chunks)), np.arange(100))
    with pytest.raises(InputError, match="dmhmm decode"):
        next(read_pcm_chunks(io.BytesIO(clips[0].path.read_bytes()), 16000))


def test_listen_reads_microphone_until_interrupt(dmhmm, tiny_blob_path, clips, monkeypatch):
    class Microphone(io.BytesIO):
        def __init__(self, rate, *, device, channels, dtype):
            assert (rate, device, channels, dtype) == (16000, 2, 1, "int16")
            super().__init__(join_with_pauses(clips[:1]).tobytes())

        def read(self, frames):
            if not (data := super().read(2 * frames)):
                raise KeyboardInterrupt
            return np.frombuffer(data, np.int16)[:, None], False

    fake_module = SimpleNamespace(InputStream=Microphone, PortAudioError=RuntimeError)
    monkeypatch.setitem(sys.modules, "sounddevice", fake_module)
    assert dmhmm("listen", tiny_blob_path, "--device", 2)[:2] == (130, clips[0].text + "\n")
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(InputError, match=r"\[listen\]"):
        next(read_microphone_chunks(16000))


def test_align_times_are_relative_to_recording(
    dmhmm, tiny_model_path, clips, write_manifest, tmp_path
):
    clip, seconds = clips[0], len(clips[0].samples) / 16000
    alone = dmhmm("align", tiny_model_path, clip.path, "--text", clip.text.title() + "!")
    rows = [line.split() for line in alone.out.splitlines()]
    assert [row[4] for row in rows] == clip.text.split()

    soundfile.write(tmp_path / "session.wav", np.concatenate([PAUSE, clip.samples]), 16000)
    corpus = write_manifest(
        [
            {"audio": "session.wav", "text": clip.text, "start": 2, "end": 2 + seconds},
            ("gone.wav", "on"),
        ]
    )
    run = dmhmm("align", tiny_model_path, corpus, "--textgrid", tmp_path / "grids")
    assert run.status == 1 and "gone.wav" in run.err
    later = [float(line.split()[2]) for line in run.out.splitlines()]
    assert later == pytest.approx([2 + float(row[2]) for row in rows], abs=0.002)
    (grid,) = (tmp_path / "grids").iterdir()
    assert grid.name == "session.TextGrid" and 'name = "phones"' in grid.read_text()
    phones = dmhmm("align", tiny_model_path, clip.path, "--text", clip.text, "--phones")
    assert len(phones.out.splitlines()) > 2 * len(rows)
