"""Expand one line of a phrase list: lists on a line, slashes and parentheses."""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from dmhmm.formats.abbreviations import ABBREVIATIONS
from dmhmm.formats.phrase_layout import PhraseLine
from dmhmm.formats.text import normalize_word, split_words

MAX_PHRASES_PER_LINE = 1000

_PLAIN_TEXT = re.compile(r"[^\W_]+(?: [^\W_]+)*")
_GROUP = re.compile(r"\(([^()]*)\)")
_GROUP_SEPARATOR = re.compile(r"[|/;]|,(?!\d)(?: or\b)?|(?<=\w) or (?=\w)")
_GRAMMAR_OPERATOR = re.compile(r"[\[\]<>{}|]")
_QUOTED = r'"[^"]*"|“[^”]*”'
_QUOTED_LIST = re.compile(rf"(?:{_QUOTED})(?:[\s,;/]*(?:or\s+)?(?:{_QUOTED}))+")
#: Matches outside parentheses only.
_UNGROUPED = r"(?![^()]{0,500}\))"
_COMMA = re.compile(rf"(?:(?<!\d)[,，、]|,(?!\d{{3}}\b)(?!(?<=\d,)\d+ )){_UNGROUPED}")
_SEMICOLON = re.compile(rf"[;；]{_UNGROUPED}")
_SPACED_SLASH = re.compile(rf"(?:\s+[/\\]\s*|[/\\]\s+){_UNGROUPED}")
_SLASHED_WORDS = re.compile(rf"(?<![\w/])[^\W_]+(?:[/\\][^\W_]+)+(?![\w/]){_UNGROUPED}")
_LABEL_SEPARATOR = re.compile(r"\s*(?:[-=]+>|→|⇒)\s*|(?<!\d):\s*|:\s+|\s*=\s*|\s+(?:[-–—]|--)\s+")
_SENTENCE_END = re.compile(
    r"(?i)(?<=[^\W\d_]{2})(?<!\b(?:mr|ms|dr|st|mt|vs|no|jr|sr|ft|oz|lb))"
    r"(?<!\b(?:mrs|ave|etc|min|sec))(?<!\bprof)[.!?]+\s+(?=[^\W\d_])|\s(?:\d+\.|[•·])\s+(?=[^\W\d_])"
)
#: A greeting or a courtesy, which a comma attaches to a phrase.
_INTERJECTION = re.compile(
    r"(?i)(?:hey|hi|hello|ok|okay|dear)(?: \S+){0,2}|please|thanks|thank you|sorry|excuse me"
    r"|well|oh|now|bitte|por favor|per favore|s'il (?:te|vous) plaît|(?:and|but|then|so) .*"
)
#: No alternative extends to the left across one of these words.
_CHOICE_START = re.compile(r"(?i)\b(?:the|an?|my|to|on|off|up|down|in|of|for|at)\s+$")
#: A slash between words of one of these sets separates only those words.
_CONTRASTS = [
    set(words.split())
    for words in (
        "on off",
        "up down left right forward back backward backwards",
        "open close closed shut",
        "start stop pause play resume",
        "lock unlock",
        "mute unmute",
        "enable disable",
        "increase decrease raise lower",
        "high medium low",
        "next previous last",
        "in out",
        "and or",
        "the a an my all",
    )
]


class AmbiguousLineError(ValueError):
    """A line has several readings, or none. The message gives them and the fix."""


class Phrase(NamedTuple):
    words: tuple[str, ...]
    #: `words` without the optional ones.
    required_words: tuple[str, ...]


class ListStyle(NamedTuple):
    """What the other lines of a list imply about a comma."""

    is_single_line: bool
    #: Whether every line has a comma, as the rows of a table do.
    is_tabular: bool
    #: The first or last part of every line, if they are equal: "computer" in "computer, stop".
    shared_parts: frozenset[str]


def detect_list_style(lines: Sequence[PhraseLine]) -> ListStyle:
    """Summarize the commas of `lines`."""
    if len(lines) == 1 or not all(_COMMA.search(line.text.strip(",; ")) for line in lines):
        return ListStyle(len(lines) == 1, False, frozenset())
    rows = [_split_parts(_COMMA, normalize_word(line.text.replace(" ", "_"))) for line in lines]
    edges = (
        {part.strip("_") for row in rows for part in row[edge]}
        for edge in (slice(1), slice(-1, None))
    )
    return ListStyle(False, True, frozenset(parts.pop() for parts in edges if len(parts) == 1))


def expand_line(line: PhraseLine, style: ListStyle) -> list[Phrase]:
    """Return the phrases that `line` stands for, or raise AmbiguousLineError."""
    if _PLAIN_TEXT.fullmatch(line.text):
        return [Phrase(words := tuple(line.text.split()), words)]
    texts = [text for item in _split_items(line, style) for text in _resolve_slashes(item)]
    return [phrase for text in texts for phrase in _expand_groups(text) if phrase.words]


def _split_parts(separator: re.Pattern[str], text: str) -> list[str]:
    return [part.strip() for part in separator.split(text) if re.search(r"[^\W_]|[#*]", part)]


def _describe_choice(text: str, parts: Sequence[str], fix: str) -> AmbiguousLineError:
    joined, listed = " ".join(split_words(" ".join(parts))), " and ".join(f"'{p}'" for p in parts)
    return AmbiguousLineError(f"'{text}' may be the one phrase '{joined}', or {listed}: {fix}")


def _split_items(line: PhraseLine, style: ListStyle) -> list[str]:
    """Split a line that lists several phrases, and reject one that may."""
    text = line.text.strip(",; \t")
    if len(parts := _split_parts(_LABEL_SEPARATOR, text)) > 1:
        fix = "remove the separator, start a note with //, or use columns headed phrase,intent"
        raise _describe_choice(text, parts, fix)
    if _GRAMMAR_OPERATOR.search(_GROUP.sub(lambda group: group[1].replace("|", ""), text)):
        raise AmbiguousLineError(
            f"'{text}' has grammar operators: write (optional) words and (one | another) in "
            "parentheses, or use a JSGF grammar"
        )
    fix = (
        "remove the punctuation, write one phrase on each line, or add a header row such as "
        "phrase,intent"
    )
    if _QUOTED_LIST.fullmatch(text):
        parts = [part[1:-1] for part in re.findall(_QUOTED, text)]
        if not style.is_single_line:
            raise _describe_choice(text, parts, fix)
        return parts
    is_cell = line.is_cell or bool(re.fullmatch(_QUOTED, text))
    if len(parts := _split_parts(_SEMICOLON, text)) > 1:
        if not (is_cell or (style.is_single_line and len(parts) > 2)):
            raise _describe_choice(text, parts, fix)
        return [item for part in parts for item in _split_items(line._replace(text=part), style)]
    for separator in (_COMMA, _SENTENCE_END):
        parts = _split_parts(separator, text)
        if len(parts) < 2:
            continue
        clauses = [
            part
            for part in parts
            if not _INTERJECTION.fullmatch(" ".join(split_words(part)))
            and normalize_word(part.replace(" ", "_")) not in style.shared_parts
        ]
        if style.is_single_line and not is_cell and len(clauses) == len(parts) > 2:
            return parts
        # One word beside a clause is a name or an adverb, unless it is a table's second column.
        has_tight_comma = separator is _COMMA and bool(re.search(r',[^\s\d"”]|\D,\d', text))
        is_row = separator is _COMMA and style.is_tabular
        word_counts = sorted(len(clause.split()) for clause in clauses)
        has_aside = len(clauses) == 2 and word_counts[0] == 1 and (is_cell or word_counts[1] > 1)
        if has_tight_comma or (len(clauses) > 1 and (is_row or not has_aside)):
            raise _describe_choice(text, parts, fix)
    return [text]


def _is_contrast(words: Sequence[str]) -> bool:
    keys = {word.lower().strip(".!?") for word in words}
    return len(keys) > 1 and any(keys <= contrast for contrast in _CONTRASTS)


def _group_slashed_words(match: re.Match[str]) -> str:
    """Rewrite on/off as (on|off), but not A/C, AC/DC, km/h or 1/2."""
    words = re.split(r"[/\\]", match[0])
    is_abbreviation = (
        match[0].isupper()
        or any(len(word) == 1 or not word.isalpha() for word in words)
        or words[-1].lower() in ABBREVIATIONS
    )
    group = f"({' | '.join(words)})"
    if _is_contrast(words):
        return group
    if is_abbreviation and (len(words) == 2 or (words[-1].isdigit() and len(words[-1]) == 4)):
        return match[0]
    before, after = match.string[: match.start()], match.string[match.end() :]
    if len(after.split()) > 1 or (len(before.split()) > 1 and not _CHOICE_START.search(before)):
        raise AmbiguousLineError(
            f"'{match.string}' may be '{before}{group}{after}', or a choice between several words "
            "on each side of the slash: put the choice in parentheses"
        )
    return group


def _resolve_slashes(text: str) -> list[str]:
    """Split `text` at slashes between whole phrases, and group the words around other slashes."""
    segments = [part.split() for part in _split_parts(_SPACED_SLASH, text)]
    whole = [" ".join(words) for words in segments]
    if len(segments) > 1:
        edges = [{words[edge].lower() for words in segments} for edge in (0, -1)]
        is_parallel = min(map(len, segments)) > 1 and 1 in map(len, edges)
        if not is_parallel and max(map(len, segments)) > 1:
            first, *middle, last = segments
            choices = [first[-1], *(" ".join(words) for words in middle), last[0]]
            grouped = " ".join([*first[:-1], f"({' | '.join(choices)})", *last[1:]])
            if not _is_contrast(choices):
                raise AmbiguousLineError(
                    f"'{text}' may be '{grouped}', or {' and '.join(map(repr, whole))}: "
                    "use parentheses, or write one phrase on each line"
                )
            whole = [grouped]
    else:
        whole = [text]
    return [_SLASHED_WORDS.sub(_group_slashed_words, phrase) for phrase in whole]


def _expand_groups(text: str) -> list[Phrase]:
    """Expand (optional) words and (one, another) choices."""
    pieces = _GROUP.split(text)
    if any(re.search("[()]", piece) for piece in pieces):
        raise AmbiguousLineError(
            f"'{text}' has unmatched or nested parentheses: close each before the next opens"
        )
    # Each option is its text, and its text without optional words.
    options = [[(piece, piece)] for piece in pieces]
    for index in range(1, len(pieces), 2):
        choices = [choice.strip() for choice in _GROUP_SEPARATOR.split(pieces[index])]
        if (
            len(choices) == 1
            or not any(choices)
            or re.search(r"(?i)\b[a-z]/[a-z]\b", pieces[index])
        ):
            options[index] = [("", ""), (pieces[index], "")]
        else:
            is_optional = "|" in pieces[index] and not all(choices)
            options[index] = [(c, "" if is_optional else c) for c in choices if c or is_optional]
    if (count := math.prod(map(len, options))) > MAX_PHRASES_PER_LINE:
        raise AmbiguousLineError(
            f"'{text}' gives {count:,} phrases, above the limit of {MAX_PHRASES_PER_LINE:,} for "
            "a line: use a JSGF grammar"
        )
    phrases = [
        Phrase(*(_split_phrase("".join(texts)) for texts in zip(*choice, strict=True)))
        for choice in product(*options)
    ]
    if any(phrase.words and not phrase.required_words for phrase in phrases):
        raise AmbiguousLineError(
            f"'{text}' may be a note or a phrase: start a note with #, or remove the parentheses"
        )
    return phrases


def _split_phrase(text: str) -> tuple[str, ...]:
    """Tokenize `text`. An asterisk alone and a final hyphen are keys, and no punctuation."""
    parts = re.split(r"(?<!\S)(\*(?![^\s.,])|(?<=\w )-$)", text)
    groups = ((part,) if index % 2 else split_words(part) for index, part in enumerate(parts))
    return tuple(word for words in groups for word in words)
