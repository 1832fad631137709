"""Pronounce English tokens from their readings, by dictionary or by letter-to-sound model."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from dmhmm.formats.abbreviations import ABBREVIATIONS
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.numbers import Reading
from dmhmm.formats.spoken import concatenate_alternatives, list_readings
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries
from dmhmm.trainer.pronunciation.letter_to_sound import load_letter_to_sound

Variants = tuple[tuple[str, ...], ...]

#: Bounds one token's share of the search graph. Each reading keeps at least one pronunciation.
_MAX_VARIANTS = 64
_LETTER_NAMES = [f"{letter}." for letter in "abcdefghijklmnopqrstuvwxyz"]
#: In capitals, these are emphasis and never initialisms.
_COMMON_WORD = re.compile(
    "on|off|up|down|in|out|to|of|at|by|for|the|an|and|or|not|no|yes|is|are|my|me|you|all|go|do"
    "|set|get|turn|stop|start|open|close|play|hey|one|two|six|ten|fan|red|low|high|left|right"
)
#: Matches a word that has a vowel, and starts and ends with consonants that English allows there.
_PRONOUNCEABLE = re.compile(
    r"(?:s?[^aeiouy]?h?[lrw]?|kn|ps)[aeiouy](?:.*[aeiouy])?[lmnrswcfpx]?(?:gh)?[^aeiouy]?h?s?"
)
_MAX_SPELLED_LETTERS = 5
_SIBILANTS, _VOICELESS = {"S", "Z", "SH", "ZH", "CH", "JH"}, {"P", "T", "K", "F", "TH"}


class Token(NamedTuple):
    """A word as written, and a word that precedes it or ""."""

    text: str
    previous: str = ""


class EnglishEntries(NamedTuple):
    """The pronunciations of the normalized tokens, and of the words in them that were guessed."""

    lexicon: Lexicon
    guesses: Lexicon


def pronounce_english(
    tokens: Collection[Token],
    known: Lexicon,
    *,
    use_g2p: bool,
    is_running_text: bool,
    separator: tuple[str, ...] = (),
) -> EnglishEntries:
    """Pronounce the `tokens` that `known` lacks. `known` also overrides the words in readings.

    The phones of `separator` are inserted between the words of a reading.
    Capitals are also read as letters. If all `tokens` are in capitals, that applies only to words
    that the dictionary lacks and, unless `is_running_text`, to words of up to three letters.
    """
    keys = {token: key for token in tokens if (key := normalize_word(token.text)) not in known}
    if not keys:
        return EnglishEntries({}, {})
    entries = read_cmudict_entries(set(keys.values()))
    is_all_capitals = all(token.text == token.text.upper() for token in tokens)
    max_initialism = 0 if is_running_text else 3
    readings: dict[str, dict[Reading, None]] = {}
    for (text, previous), key in keys.items():
        is_entry = key in entries
        if _COMMON_WORD.fullmatch(key) or (
            is_entry and is_all_capitals and len(key) > max_initialism
        ):
            text = text.lower()
        token_readings = readings.setdefault(key, {(key,): None} if is_entry else {})
        if not is_entry or previous or key in ABBREVIATIONS or re.search(r"[A-Z]{2}|\d", text):
            token_readings |= dict.fromkeys(list_readings(text, previous))

    words = {word for options in readings.values() for reading in options for word in reading}
    if missing := words - entries.keys() - known.keys():
        missing |= set(map(_strip_possessive, missing))
        missing |= set(map(_strip_glottal_stops, missing))
        entries = read_cmudict_entries(missing.union(_LETTER_NAMES)) | entries
    pronouncer = _WordPronouncer(entries | known, use_g2p, separator)
    lexicon = {key: pronouncer.pronounce_readings(options) for key, options in readings.items()}
    return EnglishEntries({key: v for key, v in lexicon.items() if v}, pronouncer.guesses)


class _WordPronouncer:
    """Pronounces the lowercase words of readings, and records which were guessed."""

    def __init__(self, entries: Lexicon, use_g2p: bool, separator: tuple[str, ...]) -> None:
        self._entries, self._use_g2p, self._separator = entries, use_g2p, separator
        self.guesses: Lexicon = {}

    def pronounce_readings(self, readings: Collection[Reading]) -> Variants:
        # HDMI is read only as letters; SONOS is read as a word too.
        plausible = [words for words in readings if not any(map(self._is_letter_string, words))]
        selected = plausible or readings
        max_count = max(_MAX_VARIANTS // max(len(selected), 1), 1)
        variants = (
            phones for words in selected for phones in self._pronounce_words(words, max_count)
        )
        return tuple(dict.fromkeys(variants))

    def _pronounce_words(self, words: Iterable[str], max_count: int) -> Variants:
        parts = [p for word in words for p in ((self._separator,), self._pronounce_word(word))][1:]
        return parts[0] if len(parts) == 1 else tuple(concatenate_alternatives(parts, max_count))

    def _pronounce_word(self, word: str) -> Variants:
        if word in self._entries:
            return self._entries[word]
        if (stem := _strip_possessive(word)) != word:
            return tuple(map(_append_s, self._pronounce_word(stem)))
        if (joined := _strip_glottal_stops(word)) in self._entries:
            return self._entries[joined]
        if self._use_g2p and word not in self.guesses:
            guesses = load_letter_to_sound().predict_pronunciations(word)
            if self._is_letter_string(word):
                names = [self._pronounce_word(f"{letter}.") for letter in word]
                guesses = tuple(dict.fromkeys([*concatenate_alternatives(names, 1), *guesses[:1]]))
            if guesses:
                self.guesses[word] = guesses
        return self.guesses.get(word, ())

    def _is_letter_string(self, word: str) -> bool:
        """Whether `word` is a short unknown word that English phonotactics do not allow."""
        stem = _strip_possessive(word)
        is_short = stem.isalpha() and len(stem) <= _MAX_SPELLED_LETTERS
        is_known = word in self._entries or stem in self._entries
        return is_short and not is_known and not _PRONOUNCEABLE.fullmatch(stem)


def _strip_possessive(word: str) -> str:
    return word.removesuffix("'s") or word


def _strip_glottal_stops(word: str) -> str:
    """Remove each apostrophe between vowels, as in Hawaiʻi."""
    return re.sub("(?<=[aeiou])'(?=[aeiou])", "", word)


def _append_s(phones: tuple[str, ...]) -> tuple[str, ...]:
    if phones[-1] in _SIBILANTS:
        return (*phones, "IH", "Z")
    return (*phones, "S" if phones[-1] in _VOICELESS else "Z")
