import numpy as np
import pytest

from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.formats.transcripts import format_textgrid
from tests.formats.corpus_layouts import (
    LAYOUTS,
    RATE,
    Clip,
    make_lhotse_recording,
    make_lhotse_supervision,
    write_file,
)

RAMP = np.arange(RATE, dtype=np.int16)
CLIPS = [
    Clip(f"{speaker}-1-{index}", speaker, text, RAMP[index : 9000 + 777 * index])
    for index, (speaker, text) in enumerate(
        [("ann", "turn on the fan"), ("ann", "café"), ("bob", "it's late"), ("bob", "stop")]
    )
]
LAYOUTS_WITHOUT_SPEAKERS = ("mfa_flat", "ljspeech")
LAYOUTS_WITHOUT_IDS = ("mfa_textgrid", "speech_commands")


def write_files(root, files):
    for name, content in files.items():
        write_file(root / name, content)
    return root


def summarize_corpus(path):
    return [(" ".join(u.words), u.speaker, u.start, u.end) for u in read_corpus(path).utterances]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_utterances(tmp_path, layout):
    utterances, problems = read_corpus(LAYOUTS[layout](tmp_path / "my données [1]", CLIPS))
    assert problems == []
    assert len({utterance.id for utterance in utterances}) == len(utterances) == len(CLIPS)
    by_text = {" ".join(utterance.words): utterance for utterance in utterances}
    for clip in CLIPS:
        utterance = by_text[clip.text]
        assert np.array_equal(utterance.read(RATE), clip.samples)
        assert utterance.speaker == clip.speaker or layout in LAYOUTS_WITHOUT_SPEAKERS
        assert utterance.id == clip.id or layout in LAYOUTS_WITHOUT_IDS


def test_sidecars_report_unpaired_files(tmp_path):
    files = {"ann/1.wav": RAMP, "ann/1.lab": "yes", "ann/2.wav": RAMP, "bob/1.lab": "no"}
    utterances, [problem] = read_corpus(write_files(tmp_path, files))
    assert [(u.id, u.words) for u in utterances] == [("ann/1", ("yes",)), ("bob/1", ("no",))]
    assert "2.wav: no .lab, .txt or .TextGrid" in problem
    with pytest.raises(InputError, match=r"1\.wav: cannot read"):
        utterances[1].read(RATE)


SHORT_TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

0
1
<exists>
2
"IntervalTier"
"utterances"
0
1
2
0
0.25
""
0.25
1
"say ""go"" now"
"TextTier"
"bell"
0
1
1
0.5
"ding"
"""
TURNS = {
    "ann - words": [("a", 0, 0.1), ("b", 0.1, 0.2), ("d", 0.6, 0.7)],
    "ann - phones": [("AH", 0, 0.1)],
    "bob - words": [("c", 0.3, 0.5)],
}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.TextGrid", SHORT_TEXTGRID, [("say go now", "a", 0.25, 1)]),
        (
            "a.TextGrid",
            format_textgrid(TURNS, 1),
            [("a b", "ann", 0, 0.2), ("c", "bob", 0.3, 0.5), ("d", "ann", 0.6, 0.7)],
        ),
        ("a.txt", "0.1\t0.4\tyes\n0.5\t0.9\tno\n", [("yes", "a", 0.1, 0.4), ("no", "a", 0.5, 0.9)]),
        ("a.lab", "0 2000000 sil\n2000000 5000000 yes\n", [("yes", "a", 0, None)]),
        ("a.txt", "0.1\t0.4\tyes\n\\\t80.0\t4000.0\n", [("yes", "a", 0.1, 0.4)]),
        ("a.txt", "0\t0.4\tyes\n0.5\t0.9\tno\n", [("yes", "a", 0, 0.4), ("no", "a", 0.5, 0.9)]),
        ("a.txt", "0 16000 She had.", [("she had", "a", 0, None)]),
        ("a.txt", "555 1234 please", [("555 1234 please", "a", 0, None)]),
        ("a.wav.txt", "yes", [("yes", "a", 0, None)]),
        ("a.lab", "", [("", "a", 0, None)]),
    ],
)
def test_sidecars_parse_timed_transcripts(tmp_path, name, text, expected):
    assert summarize_corpus(write_files(tmp_path, {"a.wav": RAMP, name: text})) == expected


@pytest.mark.parametrize(
    "text",
    [
        'a|"Go," he said|"Go," he said\nb|No. 2|number two\n',
        "a|go he said|\r\n||\r\nb|number two|\r\n",
        'sep=|\n"a"|"go he said"\n"wavs/b.wav"|"number two"',
    ],
)
def test_ljspeech_accepts_format_variants(tmp_path, text):
    write_files(tmp_path, {"metadata.csv": text, "wavs/a.wav": RAMP, "wavs/b.wav": RAMP})
    rows = [(u.audio.name, " ".join(u.words)) for u in read_corpus(tmp_path).utterances]
    assert rows == [("a.wav", "go he said"), ("b.wav", "number two")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a|go now|ann\nb|stop now|bob", [("go now", "ann"), ("stop now", "bob")]),
        ("a|go|0\nb|stop|0", [("go", "0"), ("stop", "0")]),
        ("a|0|go\nb|0|stop", [("go", "0"), ("stop", "0")]),
        ("a|2|two\nb|Stop!|stop", [("two", "lj"), ("stop", "lj")]),
        ("audio_file|text|speaker_name\na|go|ann", [("go", "ann")]),
    ],
)
def test_file_list_finds_speaker_column(tmp_path, text, expected):
    path = write_file(tmp_path / "lj/metadata.csv", text)
    assert [row[:2] for row in summarize_corpus(path)] == expected


def test_word_directories_log_their_transcripts(tmp_path, caplog):
    caplog.set_level("INFO")
    read_corpus(write_files(tmp_path, {"ann/1.wav": RAMP, "turn_on/1.wav": RAMP}))
    assert "2 directory names are read as transcripts, such as: ann; turn on" in caplog.text


def test_speech_commands_training_list_excludes_other_lists(tmp_path):
    LAYOUTS["speech_commands"](tmp_path, CLIPS)
    assert summarize_corpus(tmp_path / "training_list.txt") == [("go", "b", 0, None)]
    assert len(read_corpus(tmp_path).utterances) == len(CLIPS) + 2


def test_speechbrain_placeholder_follows_data_root(tmp_path, monkeypatch):
    manifest = LAYOUTS["speechbrain_json"](tmp_path / "data", CLIPS).rename(tmp_path / "dev.json")
    monkeypatch.setenv("DATA_ROOT", str(tmp_path / "data"))
    assert np.array_equal(read_corpus(manifest).utterances[0].read(RATE), CLIPS[0].samples)


def make_cut(source=(), supervision=(), **recording_fields):
    recording = make_lhotse_recording("ann") | recording_fields
    recording["sources"][0].update(source)
    supervisions = [make_lhotse_supervision(CLIPS[0], 0) | dict(supervision)]
    return {"start": 0, "supervisions": supervisions, "recording": recording}


def test_lhotse_and_kaldi_select_channel(tmp_path):
    files = {
        "audio/ann.wav": np.c_[RAMP[::-1], RAMP],
        "cuts.jsonl": [make_cut({"channels": [0, 1]}, {"channel": 1})],
        "kaldi/wav.scp": "r audio/ann.wav",
        "kaldi/segments": "u r 0 0.5625 1",
        "kaldi/text": "u go",
    }
    for name in "cuts.jsonl", "kaldi":
        [utterance] = read_corpus(write_files(tmp_path, files) / name).utterances
        assert np.array_equal(utterance.read(RATE), CLIPS[0].samples)


def test_lhotse_runs_commands_only_when_allowed(tmp_path):
    command = f"cat '{write_file(tmp_path / 'a.wav', RAMP)}'"
    path = write_file(tmp_path / "cuts.jsonl", [make_cut({"type": "command", "source": command})])
    with pytest.raises(InputError, match="--allow-pipes"):
        read_corpus(path)
    [utterance] = read_corpus(path, allow_pipes=True).utterances
    assert np.array_equal(utterance.read(RATE), CLIPS[0].samples)


def test_manifest_reads_intents_without_transcripts(tmp_path):
    path = write_file(tmp_path / "a.csv", "audio,intent\na.wav,TurnOn\nb.wav,\n")
    assert [utterance.intent for utterance in read_corpus(path).utterances] == ["TurnOn", None]


METADATA = "file_name,text\na.wav,yes\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train/a.wav": RAMP, "test/a.wav": RAMP}, "no transcripts found"),
        ({"speaker1/a.wav": RAMP, "speaker2/a.wav": RAMP}, "no transcripts found"),
        ({"train/metadata.csv": METADATA, "test/metadata.csv": METADATA}, "pass one.*test.*train"),
        ({"ann/a.wav": RAMP, "metadata.parquet": b"PAR1"}, "Parquet is not read"),
        (
            {"ann/a.wav": RAMP, "dev.json": {"a": {"wav": "a", "words": "x"}}},
            r"pass one.*dev\.json",
        ),
        ({"ann/a.wav": RAMP, "prompts.txt": "a turn it on"}, "prompts.txt: lists transcripts"),
        ({"ann/a.wav": RAMP, "ann/a.srt": "yes"}, "a.srt: a transcript in this format"),
        ({"ann/a.wav": RAMP, "ann/list.csv": METADATA}, r"pass one.*list\.csv"),
        ({"metadata.csv": "file_name,label,utterance\na.wav,sad,go"}, "'label' or 'utterance'"),
        ({"a.wav": RAMP, "a.txt": "Take 1\n0.1\t0.4\tyes"}, "a.txt:1: expected START"),
        ({"a.wav": RAMP, "a.txt": "0.1,0.4,yes"}, "a.txt:1: expected START"),
        ({"a.wav": RAMP, "a.txt": "00:00,1 --> 00:00,4\nyes"}, "a.txt:1: expected START"),
        ({"a.wav": RAMP, "a.TextGrid": "hello"}, "a.TextGrid: not a TextGrid"),
        (
            {"a.wav": RAMP, "a.TextGrid": format_textgrid({"phones": [("AH", 0, 1)]}, 1)},
            "no interval",
        ),
        ({"cuts.jsonl": [make_cut(transforms=[{"name": "Speed"}])]}, "transform Speed"),
        ({"cuts.jsonl": [make_cut({"type": "memory"})]}, "source type 'memory'"),
        ({"cuts.jsonl": [{"id": "a", "tracks": []}]}, "mixed.*cuts.jsonl:1"),
        ({"cuts.jsonl.gz": b"text"}, "not gzipped"),
        ({"supervisions.jsonl": [make_lhotse_supervision(CLIPS[0], 0)]}, "no Lhotse recordings"),
    ],
)
def test_read_corpus_rejects_directories_it_would_misread(tmp_path, files, message):
    with pytest.raises(InputError, match="(?s)" + message):
        read_corpus(write_files(tmp_path, files))
