"""Minimum edit distance alignment of a hypothesis with its reference transcript."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import kaldialign

from dmhmm.formats.spoken_match import match_spoken_forms
from dmhmm.formats.text import normalize_transcript

Words = tuple[str, ...]
#: A reference word and a hypothesis word. An insertion or a deletion has None on one side.
WordPair = tuple[str | None, str | None]

#: Kaldi's algorithm, whose tie-breaking published results follow, needs quadratic memory.
_MAX_KALDI_WORDS = 1000
#: `match_spoken_forms` is quadratic too, so it gets pieces of one to two times this many words.
_PIECE_WORDS = 100


def align_transcripts(
    reference: Sequence[str] | str, hypothesis: Sequence[str] | str
) -> list[WordPair]:
    """Align two transcripts after `normalize_pair`."""
    return align_words(*normalize_pair(reference, hypothesis))


def are_transcripts_equal(reference: Sequence[str] | str, hypothesis: Sequence[str] | str) -> bool:
    reference_words, hypothesis_words = normalize_pair(reference, hypothesis)
    return reference_words == hypothesis_words


def normalize_pair(
    reference: Sequence[str] | str, hypothesis: Sequence[str] | str
) -> tuple[Words, Words]:
    """Apply training's text normalization, and respell the hypothesis's numbers as the reference.

    So "50%" matches "fifty percent" on either side. The reference never depends on the hypothesis.
    """
    reference_words, hypothesis_words = (
        normalize_transcript(text if isinstance(text, str) else " ".join(text))
        for text in (reference, hypothesis)
    )
    letters = "".join(reference_words + hypothesis_words).replace("'", "")
    if reference_words == hypothesis_words or letters.isalpha():
        return reference_words, hypothesis_words
    pieces = _split_pair(reference_words, hypothesis_words)
    return reference_words, tuple(word for piece in pieces for word in match_spoken_forms(*piece))


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[WordPair]:
    """Return an alignment of non-empty words with the fewest errors, in linear memory."""
    if max(len(reference), len(hypothesis)) <= _MAX_KALDI_WORDS:
        return [(a or None, b or None) for a, b in kaldialign.align(reference, hypothesis, "")]
    from rapidfuzz.distance import Levenshtein

    pairs: list[WordPair] = []
    for edit in Levenshtein.opcodes(reference, hypothesis, score_hint=64):
        words = reference[edit.src_start : edit.src_end]
        pairs += zip_longest(words, hypothesis[edit.dest_start : edit.dest_end])
    return pairs


def _split_pair(reference: Words, hypothesis: Words) -> Iterator[tuple[Words, Words]]:
    """Yield corresponding pieces of two transcripts, cut within a run of matches if possible."""
    if max(len(reference), len(hypothesis)) <= _PIECE_WORDS:
        yield reference, hypothesis
        return
    pairs, start = align_words(reference, hypothesis), 0
    for end in range(_PIECE_WORDS, len(pairs) + _PIECE_WORDS):
        if end - start < _PIECE_WORDS or start >= len(pairs):
            continue
        if end - start == 2 * _PIECE_WORDS or all(a == b for a, b in pairs[end - 2 : end + 2]):
            piece, start = pairs[start:end], end
            yield tuple(a for a, _ in piece if a), tuple(b for _, b in piece if b)
