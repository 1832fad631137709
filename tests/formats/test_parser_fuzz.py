"""Parsers may raise only InputError on mutated files. DMHMM_FUZZ_CASES sets the case count."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from dmhmm.formats.audio import read_audio
from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.arpa import read_arpa
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.formats.lexicon import read_lexicon
from dmhmm.formats.phrases import read_phrases

CASES = int(os.environ.get("DMHMM_FUZZ_CASES", "200"))
FILES = {
    "a.dict": ";;; x\na AH0\na(2) 0.5 EY1 # y\ngo\t1.0\t0.1\t1\t1\tG OW\n",
    "b.dict": 'Title\nword;phones\ngo;"G OW"\n',
    "a.txt": "# x\nphrase,note\nturn 'it' on,x\nstop!\n",
    "a.arpa": "\\data\\\nngram 1=3\nngram 2=1\n\\1-grams:\n-1 </s>\n-99 <s> -1\n-1 a -1\n"
    "\\2-grams:\n-1 <s> a\n\\end\\\n",
    "a.gram": "#JSGF V1.0;\ngrammar a;\nimport <a.*>;\n"
    'public <a> = /2/ ([x] <b>*)+ {t} | /1/ "y z" [<a>];\n<b> = <NULL> | w; // c\n',
    "a.csv": 'audio,text,start,end,slot:x\na.wav,"go, on",0,0.01,y\n',
    "a.jsonl": '{"audio": "a.wav", "text": "go", "offset": 0, "duration": 1, '
    '"slots": {"a": "b"}}\n',
    "a.fileids": "a\nx/b\n",
    "a.transcription": "<s> GO </s> (a)\nNO (b)\n",
    "wav.scp": "r a.wav\n",
    "segments": "u r 0 -1\nv r 0.0 0.01\n",
    "text": "u go\nv no\n",
    "utt2spk": "u s\nv s\n",
}
FRAGMENTS = [
    *"\n\r\t \0\"'\\/;,.|()[]{}<>*+=#-~\ufeff\u0301\u2028²",
    *["nan", "inf", "1e999", "1e308", "-1", "9" * 5000, "x" * 300, "\\ud800", "\\u0000", "null"],
    *["<s>", "</s>", "<VOID>", "<a>", "[" * 2000, "\\3-grams:\n", "..", "{}", "[]", "true"],
]


def mutate_text(text, rng):
    for _ in range(rng.randint(1, 3)):
        offset, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        fragment = rng.choice(
            [rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), "", text[other : other + 12]]
        )
        text = text[:offset] + fragment + text[offset + rng.choice([0, 0, 1, 3, 10]) :]
    return text


def read_all_audio(path):
    for utterance in read_corpus(path).utterances:
        utterance.read(8000)


@pytest.mark.parametrize("name", FILES)
def test_parsers_raise_only_input_error_on_mutated_text(tmp_path, name):
    for other, text in FILES.items():
        (tmp_path / other).write_text(text, encoding="utf-8")
    soundfile.write(tmp_path / "a.wav", np.zeros(8000), 8000)
    path = tmp_path / name
    readers = {".dict": read_lexicon, ".txt": read_phrases, ".arpa": read_arpa, ".gram": read_jsgf}
    read = readers.get(path.suffix, read_all_audio)
    input_path = {"": tmp_path, ".transcription": tmp_path / "a.fileids"}.get(path.suffix, path)
    rng = random.Random(name)
    rejected_count = 0
    for _ in range(CASES):
        path.write_bytes(mutate_text(FILES[name], rng).encode())
        try:
            read(input_path)
        except InputError as error:
            assert str(tmp_path) in str(error) or "cannot read it" in str(error)
            rejected_count += 1
    assert rejected_count > 0


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
def test_read_audio_raises_only_input_error_on_mutated_headers(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, (800, 2)), 8000)
    clean = path.read_bytes()
    rng = random.Random(name)
    for _ in range(CASES):
        data = bytearray(clean)
        data[rng.randrange(64)] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        path.write_bytes(data)
        with suppress(InputError):
            assert read_audio(path, 16000).dtype == np.int16
