import sys
import unicodedata

import pytest

from dmhmm.formats.language.arpa import read_arpa
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.formats.lexicon import parse_lexicon, split_graphemes
from dmhmm.formats.phrases import read_phrases
from dmhmm.formats.text import normalize_transcript, normalize_word

WORDS = [
    *["café", "naïve", "straße", "don't", "e-mail", "aujourd'hui", "col·legi", "c++", "c#"],
    *["ναι", "οδός", "включи", "п'ять", "नमस्ते", "क़िला", "வணக்கம்", "น้ำ", "مَرْحَبًا", "שָׁלוֹם"],
    *["צה״ל", "안녕", "开灯", "でんき", "ẹ̀kọ́", "việt", "བཀྲ་ཤིས", "hawaiʻi", "می\u200cخواهم", "'em"],
]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, World!", "hello world"),
        ("<s> HELLO(2) <sil> [cough] ++UM++ THERE </s>", "hello there"),
        ("“Don’t”—she said…", "don't she said"),
        ("say 'good morning', then ‘stop’.", "say good morning then stop"),
        ("get 'em", "get 'em"),
        ("the dogs' bowls", "the dogs' bowls"),
        ("yes,no -- well... (maybe) - ok", "yes no well maybe ok"),
        ("3.5 or 1,000 at 10:30 a.m., Mr. X.", "3.5 or 1,000 at 10:30 a.m. mr x"),
        ("¿Qué? ¡Sí!", "qué sí"),
        ("बत्ती जलाओ।", "बत्ती जलाओ"),
        ("你好，世界。", "你好 世界"),
        ("نعم، لا؟", "نعم لا"),
        ("İKİ ＯＮ ﬁve", "iki on five"),
        ("one\u00a0two\u200bthree\u200e", "one two three"),
        ("... !", ""),
        ("!SIL yes (laughs) no [background noise] {breath} go *coughs* !sil", "yes no go"),
        ("up (door slams) <SPOKEN NOISE> ((inaudible)) down (Laughter).", "up down"),
        ("(door opens) ♪ hello ♪ (speaks Spanish)", "hello"),
        ("he left (as I said) at noon, *really*", "he left as i said at noon really"),
        ("the music made me laugh", "the music made me laugh"),
        ("from -5 to .5, or 1–3", "from -5 to .5 or 1-3"),
    ],
)
def test_normalize_transcript_keeps_only_words(text, words):
    assert normalize_transcript(text) == tuple(words.split())
    assert normalize_transcript(words) == tuple(words.split())


@pytest.mark.parametrize("word", WORDS)
def test_normalize_word_matches_across_file_formats(tmp_path, word):
    other = unicodedata.normalize("NFD", word.upper().replace("'", "’").replace("-", "‑"))
    (tmp_path / "p").write_text(f"{other}!\n", encoding="utf-8")
    (tmp_path / "g").write_text(f'public <a> = "{other}";', encoding="utf-8")
    (tmp_path / "a").write_text(f"\\data\\\nngram 1=1\n\\1-grams:\n-1 {other}\n\\end\\", "utf-8")
    [key] = parse_lexicon(f"{word} {' '.join(split_graphemes(word))}", "lexicon")
    assert normalize_transcript(f"«{other}».") == (key,)
    for acceptor in (
        read_phrases(tmp_path / "p"),
        read_jsgf(tmp_path / "g"),
        read_arpa(tmp_path / "a"),
    ):
        assert [normalize_word(arc.symbol.word) for arc in acceptor.arcs if arc.symbol] == [key]


def test_normalize_transcript_preserves_distinguishing_marks():
    words = ["ma", "má", "mà", "कल", "काल", "कुल", "were", "we're", "resign", "re-sign"]
    assert len(set(normalize_transcript(" ".join(words)))) == len(words)


def test_normalize_word_is_idempotent():
    characters = map(chr, range(min(sys.maxunicode, 0x20000)))
    assert [
        c for c in characters if normalize_word(normalize_word(f"a{c}")) != normalize_word(f"a{c}")
    ] == []
