import json
import unicodedata

import numpy as np
import pytest
import soundfile

from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError

RAMP = np.arange(16000, dtype=np.int16)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my données [1] 语料"


def write_corpus(root, texts=(), audio=()):
    for name in [*texts, *audio]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name in texts:
        (root / name).write_bytes(texts[name].encode())
    for name in audio:
        soundfile.write(root / name, RAMP, 16000)


def summarize_corpus(corpus):
    return [(u.id, " ".join(u.words), u.speaker, len(u.read(16000))) for u in corpus.utterances]


def test_sphinx_joins_by_id_and_reports_unmatched_entries(root):
    ids = "clstk/fash/an1-fash-b\r\nclstk\\mblw\\an2-mblw-b\r\n\r\nclstk/mblw/an3-mblw-b\r\n"
    text = "NO(2) <sil> GO (an2-mblw-b)\n<s> YES </s> (an1-fash-b)\nLOST (an9)\n"
    audio = ["wav/clstk/fash/an1-fash-b.wav", "wav/clstk/mblw/an2-mblw-b.WAV"]
    write_corpus(root, {"etc/a.fileids": "\ufeff" + ids, "etc/a.transcription": text}, audio)
    corpus = read_corpus(root / "etc/a.fileids")
    assert summarize_corpus(corpus) == [
        ("an1-fash-b", "yes", "fash", 16000),
        ("an2-mblw-b", "no go", "mblw", 16000),
    ]
    assert "fileids:4: 'an3-mblw-b' has no transcript" in corpus.problems[0]
    assert "transcription:3: 'an9' is not listed" in corpus.problems[1]
    with pytest.raises(InputError, match=r"(?s)utterance lists.*a\.fileids"):
        read_corpus(root)


def test_sphinx_distinguishes_equal_names_in_two_directories(root):
    texts = {"a.fileids": "ann/1\nbob/1\ncy_2", "a.transcription": "B (bob/1)\nA (ann/1)\nC (cy_2)"}
    write_corpus(root, texts, ["ann/1.flac", "bob/1.flac", "cy_2.wav"])
    rows = [row[:3] for row in summarize_corpus(read_corpus(root / "a.fileids"))]
    assert rows == [("ann/1", "a", "ann"), ("bob/1", "b", "bob"), ("cy_2", "c", "cy")]


def test_kaldi_reads_segments(root):
    texts = {
        "data/train/wav.scp": "rec audio/a b.wav\n",
        "data/train/segments": "u1 rec 0.25 0.5\nu2\trec\t0.5\t-1\nu3 rec 0 1\n",
        "data/train/text": "u1 Hello, world!\nu2\n",
        "data/train/utt2spk": "u1 ann\n",
    }
    write_corpus(root, texts, ["audio/a b.wav"])
    corpus = read_corpus(root / "data/train")
    assert summarize_corpus(corpus) == [("u1", "hello world", "ann", 4000), ("u2", "", "rec", 8000)]
    assert np.array_equal(corpus.utterances[0].read(16000), RAMP[4000:8000])
    assert corpus.utterances[1].read_info() == (16000, 0.5)
    assert ["'u3' has no line" in problem for problem in corpus.problems] == [True]


def test_kaldi_keeps_utterances_with_missing_audio(root):
    write_corpus(root, {"wav.scp": "u1 gone.wav\n", "text": "u1 one\nu2 two\n"})
    corpus = read_corpus(root)
    assert [utterance.words for utterance in corpus.utterances] == [("one",), ("two",)]
    for utterance, name in zip(corpus.utterances, ["gone.wav", "u2"], strict=True):
        with pytest.raises(InputError, match=name):
            utterance.read(16000)


def test_kaldi_runs_pipes_only_when_allowed(root):
    scp = f"u1 touch '{root}/ran'; cat '{root}/a.wav' |\nu2 echo broken >&2; exit 1 |\n"
    write_corpus(root, {"wav.scp": scp, "text": "u1 go\nu2 no\n"}, ["a.wav"])
    with pytest.raises(InputError, match=r"(?s)--allow-pipes.*wav.scp:1: .*wav.scp:2: "):
        read_corpus(root)
    assert not (root / "ran").exists()
    good, bad = read_corpus(root, allow_pipes=True).utterances
    assert np.array_equal(good.read(16000), RAMP)
    with pytest.raises(InputError, match="failed: broken"):
        bad.read(16000)


MANIFESTS = [
    'audio,text,speaker\nwav/é 1.wav,"Yes, go",ann\nwav/b.wav,no,bob\n',
    "\ufeffAudio;TEXT;Speaker\r\nwav\\é 1.wav;Yes, go;ann\r\n;;\r\n\r\nwav\\b.wav;no;bob\r\n",
    "My audio, with text,,\n,,\nSpeaker ID , File Name , Transcript\n"
    'ann , wav/é 1.wav , "yes, go" \nbob,wav/b.wav,no,,\n',
    'client_id\tpath\tsentence\tage\nann\twav/é 1.wav\t"Yes go\t\nbob\twav/b.wav\t"No."\t\n',
    'sep=;\n"wav";"text";"spk"\n"wav/e\u0301 1.wav";"yes\ngo";"ann"\n'
    "wav;text;spk\nwav/b.wav;no;bob",
    '{"audio_filepath": "wav/é 1.wav", "text": "yes go", "speaker": "ann", "duration": 0.9}'
    '\r\n\r\n{"Audio": "wav/b.wav", "words": ["no"], "speaker": "bob", "end": null}\r\n',
]


@pytest.mark.parametrize("text", MANIFESTS)
def test_manifest_accepts_format_variants(root, text):
    write_corpus(root, {"m.csv": text}, ["wav/é 1.wav", "wav/b.wav"])
    corpus = read_corpus(root / "m.csv")
    assert summarize_corpus(corpus) == [("é 1", "yes go", "ann", 16000), ("b", "no", "bob", 16000)]
    assert corpus.utterances[0].slots is None


def test_manifest_parses_times_and_numbers_duplicate_ids(root):
    write_corpus(
        root,
        {"m.csv": "audio;text;Start (s);end;duration\na.wav;x;0,25;0,5;\na.wav;y;0.5;;0.125\n"},
        ["a.wav"],
    )
    assert summarize_corpus(read_corpus(root / "m.csv")) == [
        ("a-1", "x", "a.wav", 4000),
        ("a-2", "y", "a.wav", 2000),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.jsonl", json.dumps({"audio": "a.wav", "slots": {"cupSize": "large", "n": 2}})),
        (
            "m.json",
            json.dumps([{"audio": "a.wav", "slots": {"cupSize": "large", "n": 2}}], indent=1),
        ),
        ("m.csv", 'audio,slots\na.wav,"{""cupSize"": ""large"", ""n"": 2}"'),
        ("m.csv", "audio,slot:cupSize,Slot: n,slot:milk\na.wav,large,2,"),
    ],
)
def test_manifest_parses_slots(root, name, text):
    write_corpus(root, {name: text})
    [utterance] = read_corpus(root / name).utterances
    assert utterance.slots == {"cupSize": "large", "n": "2"}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"m.csv": "a.wav,yes\n"}, "no header"),
        ({"m.csv": "audio,text\n"}, "no utterances"),
        ({"m.csv": "audio,text,Text\n"}, "two columns"),
        (
            {"m.csv": "audio,text\na.wav,yes, go\n,no\n"},
            "m.csv:2: more cells.*m.csv:3: .*no recording",
        ),
        ({"m.csv": 'audio,text\na.wav,"yes\nb.wav,no\n'}, "m.csv:2: .*close each quote"),
        ({"m.csv": "audio,text,start\na.wav,x,0:01\n"}, "m.csv:2: '0:01' is not a time"),
        ({"m.jsonl": '{"audio": "a"}\n{oops\n3'}, "l:1: .*no transcript.*l:2: not JSON.*l:3: "),
        ({"a.fileids": "u", "a.transcription": "YES\nNO"}, "transcription:1: .*transcription:2: "),
        ({"a.fileids": "u", "a.transcription": "YES (u)\nNO (u)"}, "2: 'u' is also on line 1"),
        (
            {"m.jsonl": '{"wav": "a", "text": "x"}\n{"wav": "b", "slots": {}}'},
            "l:2: .*no transcript",
        ),
        ({"a.fileids": "u"}, "a.transcription: cannot read"),
        (
            {"wav.scp": "r a", "text": "u x", "segments": "u r 2 1\nv r 1"},
            "segments:1: .*segments:2: ",
        ),
        ({"a.doc": "x"}, "not a corpus"),
    ],
)
def test_read_corpus_reports_invalid_input(root, texts, message):
    write_corpus(root, texts)
    with pytest.raises(InputError, match="(?s)" + message):
        read_corpus(root / next(iter(texts)))


def test_librispeech_reads_from_any_level(root):
    write_corpus(
        root,
        {"dev/19/7/19-7.trans.txt": "19-7-0 IT'S SO\n"},
        ["dev/19/7/19-7-0.flac", "dev/19/7/19-7-1.flac"],
    )
    for directory in root, root / "dev/19/7":
        corpus = read_corpus(directory)
        assert summarize_corpus(corpus) == [("19-7-0", "it's so", "19", 16000)]
        assert "19-7-1.flac: it has no line" in corpus.problems[0]


@pytest.mark.parametrize(
    ("clips", "speakers"),
    [
        ("go/ann_nohash_0 go/bob_nohash_0 no/ann_nohash_1", "ann bob ann"),
        ("go/go_ann_0 go/go_bob_0 no/no_ann_0", "ann bob ann"),
        ("go/clip_1 go/clip_2 no/clip_1", "go/clip_1 go/clip_2 no/clip_1"),
        ("go/go_1 go/go_2 no/no_1", "go/go_1 go/go_2 no/no_1"),
    ],
)
def test_word_directories_infer_only_plausible_speakers(root, clips, speakers):
    write_corpus(root, audio=[f"{clip}.wav" for clip in clips.split()])
    assert [utterance.speaker for utterance in read_corpus(root).utterances] == speakers.split()


def test_word_directories_skip_hidden_and_reject_nested_entries(root):
    directory = unicodedata.normalize("NFD", "Café_on")
    write_corpus(
        root,
        {f"{directory}/._a.wav": "", "README.md": ""},
        [f"{directory}/a.wav", "_background_noise_/n.wav"],
    )
    assert [utterance.words for utterance in read_corpus(root).utterances] == [("café", "on")]
    with pytest.raises(InputError, match="nested deeper"):
        read_corpus(root.parent)


@pytest.mark.parametrize(
    ("name", "utterances", "speakers"),
    [
        ("an4/etc/an4_train.fileids", 948, 74),
        ("an4/etc/an4_test.fileids", 130, 10),
        ("fsdd/all.csv", 3000, 6),
        ("librispeech", 4222, 68),
        ("speech_commands/dev", 863, 177),
    ],
)
def test_read_corpus_counts_real_corpora(corpora, name, utterances, speakers):
    found, problems = read_corpus(corpora / name)
    assert (len({u.id for u in found}), len({u.speaker for u in found})) == (utterances, speakers)
    assert problems == []
    assert all(utterance.words and utterance.audio.exists() for utterance in found)
