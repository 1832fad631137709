"""Selection of the audio span and the aligned words around each error of a long recording."""

import math
from itertools import accumulate
from typing import NamedTuple

from dmhmm.formats.text import normalize_word
from dmhmm.tools.error_analysis.breakdown import AlignedUtterance
from dmhmm.trainer.evaluation.word_alignment import WordPair, align_words

#: An utterance of at most this duration is one excerpt.
MAX_WHOLE_SECONDS = 30
CONTEXT_WORDS = 3
CONTEXT_SECONDS = 0.5


class Excerpt(NamedTuple):
    """Aligned words, and their span in seconds from the start of the utterance."""

    pairs: list[WordPair]
    start: float
    end: float


def list_excerpts(item: AlignedUtterance) -> list[Excerpt]:
    """Return disjoint excerpts that cover every word error of `item`."""
    duration, pairs = item.decoded.audio_seconds, item.pairs
    if duration <= MAX_WHOLE_SECONDS or not item.errors:
        return [Excerpt(pairs, 0.0, duration)]
    times = _list_word_times(item)
    # A deleted word has no time: it lies between the nearest hypothesis words.
    starts = list(accumulate((time[0] if time else 0.0 for time in times), max))
    ends = list(accumulate((time[1] if time else math.inf for time in times[::-1]), min))[::-1]
    excerpts: list[tuple[int, int, float, float]] = []
    for index, (reference, hypothesis) in enumerate(pairs):
        if reference != hypothesis:
            first, last = max(index - CONTEXT_WORDS, 0), min(index + CONTEXT_WORDS, len(pairs) - 1)
            start = max(starts[first] - CONTEXT_SECONDS, 0.0)
            if excerpts and start <= excerpts[-1][3]:
                first, _, start, _ = excerpts.pop()
            excerpts.append((first, last, start, min(ends[last] + CONTEXT_SECONDS, duration)))
    return [Excerpt(pairs[first : last + 1], start, end) for first, last, start, end in excerpts]


def _list_word_times(item: AlignedUtterance) -> list[tuple[float, float] | None]:
    """Return the (start, end) of each pair's hypothesis word, where it is known."""
    words = item.decoded.result.words if item.decoded.result else ()
    # Normalization can split and merge words, so the two hypothesis sequences are aligned too.
    scored = [hypothesis for _, hypothesis in item.pairs if hypothesis]
    remaining, times = iter(words), []
    for scored_word, word in align_words(scored, [normalize_word(word.word) for word in words]):
        time = next(remaining)[1:] if word else None
        times += [time] if scored_word else []
    scored_times = iter(times)
    return [next(scored_times) if hypothesis else None for _, hypothesis in item.pairs]
