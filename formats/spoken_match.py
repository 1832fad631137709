"""Make scoring ignore whether a number or a symbol is written out: 50% against fifty percent."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from dmhmm.formats.numbers import Reading
from dmhmm.formats.spoken import list_readings

#: Only a token with a digit, a symbol, initials or an ʻokina is matched by its readings.
_WRITTEN_FORM = re.compile(r"[\d%°&+@#$€£=ʻ]|\b\w[./]\w\b")
#: The most tokens of either side that one match spans.
_MAX_SPAN = 16
#: Each difference is aligned with this many equal words on either side.
_CONTEXT_WORDS = 4

#: The readings of each token.
_Lattice = list[set[Reading]]


class _Match(NamedTuple):
    """Reference tokens [i, i_end) and hypothesis tokens [j, j_end) that have a common reading."""

    i: int
    j: int
    i_end: int
    j_end: int


def match_spoken_forms(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[str, ...]:
    """Return `hypothesis` with the spelling of `reference` wherever both have a common reading.

    Both are normalized words. `reference` is never rewritten, so its word count is the same for
    every system. Text without digits or symbols is returned unchanged.
    """
    if not any(map(_WRITTEN_FORM.search, (*reference, *hypothesis))):
        return tuple(hypothesis)
    left, right = _build_lattice(reference), _build_lattice(hypothesis)
    words = list(hypothesis)
    groups = SequenceMatcher(None, reference, hypothesis).get_grouped_opcodes(_CONTEXT_WORDS)
    for group in reversed(list(groups)):
        (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
        for match in _align_lattices(left[i:i_end], right[j:j_end]):
            words[j + match.j : j + match.j_end] = reference[i + match.i : i + match.i_end]
    return tuple(words)


def _build_lattice(words: Sequence[str]) -> _Lattice:
    lattice = []
    for previous, word in zip(("", *words), words, strict=False):
        is_written = _WRITTEN_FORM.search(word) or previous[-1:].isdigit()
        readings = list_readings(word, previous) if is_written else []
        lattice.append({(word,), *(tuple(w.replace(".", "") for w in r) for r in readings)})
        if re.fullmatch(r"[a-z]+(?:-[a-z]+)+", word):
            lattice[-1].add(tuple(word.split("-")))
    return lattice


def _find_match_ends(
    left: _Lattice, right: _Lattice, i: int, j: int, pending: Reading, max_tokens: int
) -> Iterator[tuple[int, int]]:
    """Yield the next (i, j) at which both sides have read the same words.

    `pending` holds the words that `right` has read and `left` has not.
    """
    for reading in left[i] if i < len(left) and max_tokens else ():
        shared = min(len(reading), len(pending))
        if reading[:shared] != pending[:shared]:
            continue
        if reading == pending:
            yield i + 1, j
        elif len(reading) < len(pending):
            yield from _find_match_ends(left, right, i + 1, j, pending[shared:], max_tokens - 1)
        else:
            swapped = _find_match_ends(right, left, j, i + 1, reading[shared:], max_tokens - 1)
            yield from ((i_end, j_end) for j_end, i_end in swapped)


def _align_lattices(left: _Lattice, right: _Lattice) -> list[_Match]:
    """Return the ordered, disjoint matches that cover the most tokens, from last to first."""
    first_words = [{reading[0] for reading in readings} for readings in right]
    covered = np.zeros((len(left) + 1, len(right) + 1), np.int32)  # from (i, j) to the end
    selected = {}
    for i in reversed(range(len(left))):
        row, starts = covered[i], {reading[0] for reading in left[i]}
        row[:] = covered[i + 1]
        for j in (j for j, words in enumerate(first_words) if not starts.isdisjoint(words)):
            for i_end, j_end in sorted(_find_match_ends(left, right, i, j, (), _MAX_SPAN)):
                if (count := covered[i_end, j_end] + i_end - i + j_end - j) > row[j]:
                    row[j], selected[i, j] = count, (count, _Match(i, j, i_end, j_end))
        row[::-1] = np.maximum.accumulate(row[::-1])
    matches, i, j = [], 0, 0
    while covered[i, j]:
        if (i, j) in selected and selected[i, j][0] == covered[i, j]:
            matches.append(match := selected[i, j][1])
            i, j = match.i_end, match.j_end
        elif covered[i + 1, j] == covered[i, j]:
            i += 1
        else:
            j += 1
    return matches[::-1]
