"""Pronunciations for the words of training transcripts."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon, split_graphemes
from dmhmm.formats.spoken import list_readings
from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries
from dmhmm.trainer.pronunciation.english import pronounce_english
from dmhmm.trainer.pronunciation.lookup import list_tokens

#: A corpus is English if the CMU dictionary has this fraction of its distinct words.
_MIN_ENGLISH_FRACTION = 0.9
#: A digit that follows a syllable's letters marks its tone, as in ni3hao3, and is a grapheme.
_TONAL_SPELLING = re.compile(r"(?:[^\W\d_]+[1-9][-']?)+[^\W\d_]*")


class TrainingLexicons(NamedTuple):
    #: The entries to store in the model, because export cannot derive them.
    stored: Lexicon
    #: Those and the derived entries.
    complete: Lexicon


def build_training_lexicons(
    transcripts: Iterable[Sequence[str]], lexicon: Lexicon, spelling: str, *, use_g2p: bool = False
) -> TrainingLexicons:
    """Extend `lexicon` with the normalized words of `transcripts` that `spelling` can derive."""
    if use_g2p and spelling != "english":
        raise InputError('guess_words requires units = "english" in [data]')
    tokens = list_tokens(word for words in transcripts for word in (*words, ""))
    tokens = [token for token in tokens if token.text]
    if spelling == "english":
        derived = pronounce_english(tokens, lexicon, use_g2p=use_g2p, is_running_text=True).lexicon
    elif spelling == "letters":
        words = {token.text for token in tokens}
        lexicon = _spell_english_numbers(words) | lexicon
        derived = {word: (split_graphemes(word),) for word in words if not _is_numeral(word)}
    else:
        derived = {}
    return TrainingLexicons(lexicon, derived | lexicon)


def _is_numeral(word: str) -> bool:
    return bool(re.search(r"\d", word)) and not _TONAL_SPELLING.fullmatch(word)


def _spell_english_numbers(words: Collection[str]) -> Lexicon:
    """Return the letters of the readings of `words` that have digits, if the rest is English."""
    others = {word for word in words if not re.search(r"\d", word)}
    numbers = sorted(set(words) - others)
    if not numbers or (not others and not all(map(_is_numeral, numbers))):
        return {}
    if len(others & read_cmudict_entries(others).keys()) < _MIN_ENGLISH_FRACTION * len(others):
        return {}
    return {
        word: tuple(dict.fromkeys(split_graphemes("".join(reading)) for reading in readings))
        for word in numbers
        if (readings := list_readings(word))
    }
