"""Unicode-aware tokenization and word normalization."""

import re
import unicodedata
from functools import lru_cache

from dmhmm.formats.numbers import Reading
from dmhmm.formats.spoken import list_readings

_PUNCTUATION_MAP = str.maketrans("’‘ʼ`´‐‑", "'''''--")
#: Sentence markers, tags and variant indices: <s>, [door slams], {breath}, ++UM++, !SIL, WORD(2).
_NON_SPEECH_MARKUP = re.compile(
    r"<[^\s<>](?:[^<>]*[^\s<>])?>|\[[^\[\]]*\]|\{[^{}]*\}|\+\+[^\s+]+\+\+|(?<=\S)\(\d+\)(?!\S)"
    r"|(?<!\S)(?i:!(?:sil|sp|spn|nsn|noise|enter|exit|sent_start|sent_end)|%hesitation)(?!\S)|[♪♫]"
)
#: Up to four words between parentheses or asterisks. They are speech unless one names an event.
_ASIDE = re.compile(r"[(*]+\s*(?:[^\s()*]+\s+){0,3}[^\s()*]+\s*[)*]+")
_NON_SPEECH_EVENT = re.compile(
    r"(?i)\b(?:(?:laugh|chuckl|giggl|cough|sneez|sigh|sniff|sniffl|gasp|groan|grunt|yawn|breath"
    r"|inhal|exhal|whisper|mumbl|murmur|stutter|sob|scream|cheer|clap|click|beep|buzz|slam|knock"
    r"|bark|rustl|whistl|paus|nois|smack|chatter)(?:e|e?s|ed|p?ing|ter)?"
    r"|applause|music|silence|sil|spn|static|inaudible|unintelligible|indistinct|unclear|crosstalk"
    r"|opens|closes|shuts|speaks|footsteps"
    r"|background|throat|hesitation|foreign|cries|crying|sings|singing|rings|ringing|humming)\b"
)
#: Unicode punctuation that occurs in words: c#, r&b, Hebrew's geresh.
_LETTER_LIKE = "#%&@_׳״"
#: These join the parts of a word, and are punctuation at its ends: e-mail, 3.5, EU:n, col·legi.
_JOINERS = "-.:/·་"
_WORD_SEPARATORS = re.compile(r"--+|\.\.+|(?<!\d),|,(?!\d)")
#: A number's sign or leading decimal point, which is not punctuation: -5, .5
_NUMBER_PREFIX = re.compile(r"(?:[-‐‑]\.?|\.)(?=\d)")
#: An en dash that is a minus sign or marks a range: –5, 1–5.
_NUMERIC_DASH = re.compile(r"(?<![^\s\d])–(?=\d)")
_INITIALS = re.compile(r"(?:[^\W\d]\.){2,}")


def normalize_word(word: str) -> str:
    """Return the canonical form by which words are compared.

    It ignores case, Unicode normal form, the style of apostrophes and hyphens, and invisible
    formatting characters. Accents and all other combining marks are significant.
    """
    if word.isascii():
        return word.lower().replace("`", "'")
    visible = "".join(c for c in word if unicodedata.category(c) != "Cf")
    key = unicodedata.normalize("NFKC", visible.translate(_PUNCTUATION_MAP)).casefold()
    # Turkish İ folds to an i with a second dot, and NFKC spells a few signs with spaces.
    key = key.translate(_PUNCTUATION_MAP).replace("i\u0307", "i").replace(" ", "")
    return unicodedata.normalize("NFC", key)


def split_words(text: str) -> tuple[str, ...]:
    """Tokenize `text`, preserving spelling and removing punctuation."""
    text = _NUMERIC_DASH.sub("-", text)
    spaced = _WORD_SEPARATORS.sub(" ", "".join(" " if _is_separator(c) else c for c in text))
    unquoted = _strip_quotes([_strip_joiners(word) for word in spaced.split()])
    words = map(_strip_joiners, unquoted)
    return tuple(word for word in words if normalize_word(word).strip("'" + _JOINERS))


@lru_cache(maxsize=4096)  # tuning scores the same sentences under every setting
def normalize_transcript(text: str) -> tuple[str, ...]:
    """Return the normalized words of a transcript without markup, for training and scoring."""
    text = _NON_SPEECH_MARKUP.sub(" ", text)
    text = _ASIDE.sub(lambda aside: " " if _NON_SPEECH_EVENT.search(aside[0]) else aside[0], text)
    return tuple(normalize_word(word) for word in split_words(text))


def expand_spoken_forms(text: str) -> list[list[Reading]]:
    """Return the English readings of each token of `text`: "5%" is [("five", "percent")].

    A token with no English reading, such as a word in another script, is its own only reading.
    """
    tokens = split_words(text)
    return [
        list_readings(token, previous) or [(normalize_word(token),)]
        for previous, token in zip(("", *tokens), tokens, strict=False)
    ]


def _is_separator(character: str) -> bool:
    if character.isalnum() or character in _LETTER_LIKE + _JOINERS + ",'’‘‐‑":
        return False
    category = unicodedata.category(character)
    return category.startswith("P") or category == "Cc" or character == "\N{ZERO WIDTH SPACE}"


def _strip_joiners(word: str) -> str:
    if _INITIALS.fullmatch(word):
        return word
    prefix = _NUMBER_PREFIX.match(word)
    return (prefix[0] if prefix else "") + word.strip(_JOINERS + "‐‑")


def _strip_quotes(words: list[str]) -> list[str]:
    """Remove paired single quotes. An unpaired one is an apostrophe: 'em, dogs'."""
    open_index = None
    for index, word in enumerate(words):
        if normalize_word(word).startswith("'") and (open_index is None or len(word) > 1):
            open_index = index
            if len(word) == 1:
                continue
        if open_index is not None and normalize_word(word).endswith("'"):
            words[open_index] = words[open_index][1:]
            words[index] = words[index][:-1]
            open_index = None
    return words
