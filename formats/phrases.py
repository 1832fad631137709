"""Acceptors for phrase lists and word loops."""

import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import read_text
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor, attach_intents
from dmhmm.formats.phrase_layout import find_phrase_lines
from dmhmm.formats.phrase_notation import AmbiguousLineError, detect_list_style, expand_line
from dmhmm.formats.text import normalize_word, split_words

#: About as many two-word phrases as the largest search graph holds.
MAX_PHRASES = 100_000
_MAX_LOGGED_LINES = 20

_log = logging.getLogger("dmhmm")


def read_phrases(path: str | Path) -> WordAcceptor:
    """Read a list or a table of phrases, and log its headings and its lines of several phrases.

    With no intent column, each phrase without its optional words names its own intent.
    """
    text = read_text(path)
    rows = [row for row in text.split("\n") if row.strip()]
    item_counts = (row.count(",") + row.count(";") for row in rows)
    _check_phrase_count(max([len(rows) - 1, *item_counts]), path)  # before the slower parsing
    is_spreadsheet = Path(path).suffix.lower() in (".csv", ".tsv")
    lines, headings = find_phrase_lines(text, str(path), is_spreadsheet=is_spreadsheet)
    notes = [(line.line, f"'{line.text.strip()}' is read as a heading") for line in headings]
    style, errors = detect_list_style(lines), []
    # One phrase under two explicit intents is kept twice, so that export refuses it by name.
    distinct: dict[tuple[str | None, ...], tuple[Sequence[str], str]] = {}
    for line in lines:
        try:
            phrases = expand_line(line, style)
        except AmbiguousLineError as error:
            errors.append(f"{path}:{line.line}: {error}")
            continue
        for words, required_words in phrases:
            key = (line.intent, *map(normalize_word, words))
            distinct.setdefault(key, (words, line.intent or " ".join(required_words)))
        _check_phrase_count(len(distinct), path)
        if len(phrases) > 1:
            listed = "; ".join(" ".join(phrase.words) for phrase in phrases[:_MAX_LOGGED_LINES])
            notes.append((line.line, f"is read as {len(phrases)} phrases: {listed}"))
    raise_if_errors(f"{path}: these lines are ambiguous, or need a JSGF grammar:", errors)
    if not distinct:
        raise InputError(f"{path}: contains no phrases; write one phrase on each line")
    for number, note in sorted(notes)[:_MAX_LOGGED_LINES]:
        _log.info("%s:%d: %s", path, number, note)
    acceptor = _build_prefix_tree([words for words, _ in distinct.values()])
    intents = dict(zip(acceptor.finals, (intent for _, intent in distinct.values()), strict=True))
    return attach_intents(acceptor, intents, implicit=lines[0].intent is None)


def phrase_acceptor(phrases: Iterable[str | Sequence[str]]) -> WordAcceptor:
    """Build a prefix-tree acceptor of equiprobable `phrases`, each text or a word sequence."""
    distinct: dict[tuple[str, ...], Sequence[str]] = {}
    for phrase in phrases:
        if words := split_words(phrase) if isinstance(phrase, str) else phrase:
            distinct.setdefault(tuple(map(normalize_word, words)), words)
    if not distinct:
        raise InputError("no phrases given; expected at least one")
    return _build_prefix_tree(list(distinct.values()))


def build_word_loop(words: Iterable[str]) -> WordAcceptor:
    """Build a uniform unigram acceptor over `words`."""
    spellings: dict[str, str] = {}
    for word in words:
        spellings.setdefault(normalize_word(word), word)
    if not spellings:
        raise InputError("no words given; expected at least one")
    cost = math.log(len(spellings) + 1)  # the + 1 is the end-of-sentence token
    arcs = [Arc(0, 0, Symbol(word), cost) for word in spellings.values()]
    return WordAcceptor(arcs, {0: cost}, closed=False)


def _check_phrase_count(count: int, path: str | Path) -> None:
    if count > MAX_PHRASES:
        raise InputError(
            f"{path}: too large: a list holds at most {MAX_PHRASES:,} lines or phrases. Use fewer "
            "phrases, or write their common parts once in a JSGF grammar"
        )


def _build_prefix_tree(phrases: Sequence[Sequence[str]]) -> WordAcceptor:
    """Return an acceptor with one final state per phrase, in the order of `phrases`."""
    children: dict[tuple[int, str | None], int] = {}
    finals: dict[int, float] = {}
    for words in phrases:
        state = 0
        for word in words:
            state = children.setdefault((state, word), len(children) + 1)
        while state in finals:  # a repeated phrase ends after an epsilon arc
            state = children.setdefault((state, None), len(children) + 1)
        finals[state] = 0.0
    cost = math.log(len(phrases))
    arcs = [
        Arc(source, target, None if word is None else Symbol(word), cost if source == 0 else 0.0)
        for (source, word), target in children.items()
    ]
    return WordAcceptor(arcs, finals, closed=True)
