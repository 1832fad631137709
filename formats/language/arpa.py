"""Parse ARPA n-gram models of any order into acceptors with epsilon backoff arcs."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor

MAX_NGRAMS = 2_000_000

#: Maps each n-gram to (cost, backoff cost), both -ln(p). Zero probability is infinite cost.
_Ngrams = dict[tuple[str, ...], tuple[float, float]]

_START, _END, _UNKNOWN = "<s>", "</s>", "<unk>"
_MARKERS = {spelling: m for m in (_START, _END, _UNKNOWN) for spelling in (m, m.upper())}
_IMPOSSIBLE_LOG10 = -90.0
_BINARY_FORMAT_HINTS = {".gz": "decompress it with gunzip"} | dict.fromkeys(
    (".bin", ".dmp"), "use the source ARPA file, or convert it with sphinx_lm_convert"
)
_COUNT_PATTERN = re.compile(r"ngram\s+(\d{1,2})\s*=\s*(\d{1,18})", re.IGNORECASE)
_SECTION_PATTERN = re.compile(r"\\([1-9]\d?)-grams:", re.IGNORECASE)


def read_arpa(path: str | Path) -> WordAcceptor:
    """Read an ARPA file as an acceptor, omitting n-grams that contain <unk>."""
    if (suffix := Path(path).suffix.lower()) in _BINARY_FORMAT_HINTS:
        raise InputError(f"{path}: not ARPA text; {_BINARY_FORMAT_HINTS[suffix]}")
    ngrams, order = _parse_ngrams(enumerate_lines(read_text(path)), path)
    _add_missing_histories(ngrams)
    acceptor = _build_acceptor(ngrams, order)
    if not any(arc.symbol for arc in acceptor.arcs):
        raise InputError(f"{path}: no word has nonzero probability; add words under \\1-grams:")
    return replace(acceptor, source_paths=(Path(path),))


def _parse_ngrams(lines: Iterator[tuple[int, str]], path: str | Path) -> tuple[_Ngrams, int]:
    if not any(line.lower() == "\\data\\" for _, line in lines):
        raise InputError(f"{path}: missing \\data\\ header; expected an n-gram model as ARPA text")
    ngrams: _Ngrams = {}
    declared_count = 0
    order = max_order = 0
    errors = []
    for line_number, line in lines:
        if line[0] == "\\" and (section := _SECTION_PATTERN.fullmatch(line)):
            order = int(section[1])
            max_order = max(max_order, order)
        elif line.lower() == "\\end\\":
            break
        elif order:
            try:
                words, costs = _parse_entry(line.split(), order)
                ngrams[words] = costs
            except ValueError:
                errors.append(
                    f"{path}:{line_number}: '{line}' is not a log10 probability (0 or less), "
                    f"{order} word{'s' * (order > 1)} and an optional backoff"
                )
        elif count := _COUNT_PATTERN.fullmatch(line):
            declared_count += int(count[2])
        else:
            errors.append(f"{path}:{line_number}: '{line}' is not 'ngram N=COUNT' or \\1-grams:")
        if declared_count > MAX_NGRAMS or len(ngrams) > MAX_NGRAMS:
            raise InputError(f"{path}: n-gram count exceeds the limit ({MAX_NGRAMS:,}); prune it")
    else:
        raise InputError(f"{path}: truncated before \\end\\; copy the file again")
    raise_if_errors(f"{path}: invalid ARPA lines; fix or delete them:", errors)
    if declared_count != len(ngrams):
        logging.getLogger("dmhmm").warning(
            "%s: header declares %d n-grams, found %d", path, declared_count, len(ngrams)
        )
    return ngrams, max_order


def _parse_entry(fields: list[str], order: int) -> tuple[tuple[str, ...], tuple[float, float]]:
    if not order < len(fields) <= order + 2 or float(fields[0]) > 1e-3:
        raise ValueError
    backoff = _parse_cost(fields[-1]) if len(fields) == order + 2 else 0.0
    words = tuple([_MARKERS.get(word, word) for word in fields[1 : order + 1]])
    return words, (_parse_cost(fields[0]), backoff)


def _parse_cost(field: str) -> float:
    log10 = float(field)
    if not log10 < -_IMPOSSIBLE_LOG10:  # also NaN
        raise ValueError
    return math.inf if log10 <= _IMPOSSIBLE_LOG10 else -log10 * math.log(10)


def _add_missing_histories(ngrams: _Ngrams) -> None:
    """Insert each prefix that pruning removed ("a b" of "a b c") at its backed-off cost."""
    for words in list(ngrams):
        while (words := words[:-1]) and words not in ngrams:
            cost, suffix = 0.0, words
            while suffix and suffix not in ngrams:
                cost += ngrams.get(suffix[:-1], (0.0, 0.0))[1]
                suffix = suffix[1:]
            ngrams[words] = (cost + ngrams[suffix][0] if suffix else math.inf, 0.0)


def _build_acceptor(ngrams: _Ngrams, order: int) -> WordAcceptor:
    """Create a state for each history that an n-gram extends. State 0 is the sentence start."""
    usable = {
        words: cost
        for words, (cost, _) in ngrams.items()
        if cost < math.inf
        and _UNKNOWN not in words
        and _START not in (words[-1], *words[1:])
        and _END not in words[:-1]
    }
    states: dict[tuple[str, ...], int] = {(_START,) if order > 1 else (): 0}
    # A backoff must bypass neither an impossible n-gram nor an n-gram that leads to its history.
    without_backoff = [
        words[:end]
        for words, (cost, _) in ngrams.items()
        if cost == math.inf
        and _UNKNOWN not in words
        and any(words[start:] in usable for start in range(1, len(words)))
        for end in range(2, len(words) + 1)
    ]
    for history in [(), *(words[:-1] for words in (*usable, *without_backoff))]:
        states.setdefault(history, len(states))
    symbols = {word: Symbol(word) for word in {words[-1] for words in usable}}
    arcs = []

    def add_arc(source: int, history: tuple[str, ...], symbol: Symbol | None, cost: float) -> None:
        while history not in states:  # no n-gram extends it: fold in the backoff cost
            if len(history) < order and history in ngrams:
                cost += ngrams[history][1]
            history = history[1:]
        if cost < math.inf:
            arcs.append(Arc(source, states[history], symbol, cost))

    # If no n-gram can end a sentence, it ends at a pause after any word.
    finals = {} if any(words[-1] == _END for words in usable) else {states[()]: 0.0}
    for words, cost in usable.items():
        if words[-1] == _END:
            finals[states[words[:-1]]] = cost
        else:
            add_arc(states[words[:-1]], words, symbols[words[-1]], cost)
    for history, state in states.items():
        if history:
            add_arc(state, history[1:], None, ngrams.get(history, (0.0, 0.0))[1])
    excluded = defaultdict(set)
    for words in without_backoff:
        excluded[states[words[:-1]]].add(words[-1])
    if excluded:
        arcs = _restrict_backoffs(arcs, finals, excluded, len(states))
    return WordAcceptor(arcs, finals, closed=False)


def _restrict_backoffs(
    arcs: list[Arc], finals: dict[int, float], excluded: dict[int, set[str]], state_count: int
) -> list[Arc]:
    """Make each state in `excluded` back off to copies of its lower orders without those words.

    The copies that are final are added to `finals`.
    """
    outgoing = defaultdict(list)
    for arc in arcs:
        outgoing[arc.source].append(arc)
    copies: dict[tuple[int, frozenset[str]], int] = {}
    restricted = []

    def add_arcs(state: int, copy: int, words: frozenset[str]) -> None:
        lower_words = words.union(excluded.get(state, ()))
        if state in finals and _END not in words:
            finals[copy] = finals[state]
        for _, target, symbol, cost in outgoing[state]:
            if symbol is None and lower_words:
                if (key := (target, lower_words)) not in copies:
                    copies[key] = state_count + len(copies)
                    add_arcs(target, copies[key], lower_words)
                restricted.append(Arc(copy, copies[key], None, cost))
            elif symbol is None or symbol.word not in words:
                restricted.append(Arc(copy, target, symbol, cost))
        if len(restricted) > len(arcs) + MAX_NGRAMS:
            raise InputError(
                f"backing off around the n-grams of probability -99 takes over {MAX_NGRAMS:,} "
                "arcs; delete them, or set their histories' backoffs to -99"
            )

    for state in range(state_count):
        add_arcs(state, state, frozenset())
    return restricted
