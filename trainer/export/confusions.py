"""Find commands whose pronunciations are equal or differ in one easily confused phone."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, islice, product

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.language.acceptor import Symbol, WordAcceptor, attach_intents
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.model import SILENCE, Model

Sentence = tuple[str, ...]

#: A language with more sentences than this, or with a loop, is not a list and is not checked.
_MAX_SENTENCES = 2000
_MAX_PATHS = 50 * _MAX_SENTENCES
_MAX_SENTENCE_LENGTH = 100
_MAX_VARIANTS = 8
#: Two phones are easily confused if one is among this many nearest neighbours of the other.
_NEIGHBOUR_COUNT = 5
_MAX_REPORTED = 10

_log = logging.getLogger("dmhmm")


def report_confusable_commands(model: Model, acceptor: WordAcceptor, lexicon: Lexicon) -> None:
    """Warn of the pairs that `find_confusable_commands` returns."""
    pairs = sorted(find_confusable_commands(model, acceptor, lexicon).items(), key=lambda p: p[1])
    lines = [f'"{" ".join(a)}" and "{" ".join(b)}" {reason}' for (a, b), reason in reversed(pairs)]
    if len(lines) > _MAX_REPORTED:
        lines[_MAX_REPORTED:] = [f"and {len(lines) - _MAX_REPORTED} more pairs"]
    if lines:
        _log.warning("these commands are easily confused, so reword one:\n  %s", "\n  ".join(lines))


def find_confusable_commands(
    model: Model, acceptor: WordAcceptor, lexicon: Lexicon
) -> dict[tuple[Sentence, Sentence], str]:
    """Return the reason for each confusable pair of sentences with different meanings."""
    meanings = _list_sentences(acceptor)
    sentences = list(meanings)
    spoken: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for index, sentence in enumerate(sentences):
        variants = product(*(lexicon.get(normalize_word(word), ()) for word in sentence))
        for variant in islice(variants, _MAX_VARIANTS):
            spoken[tuple(p for phones in variant for p in phones if p != SILENCE)].add(index)
    homophones = {pair for indices in spoken.values() for pair in combinations(sorted(indices), 2)}
    # The graph compiler reports the homophones of an acceptor with intents.
    reasons = dict.fromkeys(() if acceptor.transducer else homophones, "sound the same")
    for left, right, reason in _find_close_pronunciations(model, list(spoken)):
        for a, b in map(sorted, product(spoken[left], spoken[right])):
            if meanings[sentences[a]] != meanings[sentences[b]] and (a, b) not in homophones:
                reasons.setdefault((a, b), reason)
    return {(sentences[a], sentences[b]): reason for (a, b), reason in sorted(reasons.items())}


def _find_close_pronunciations(
    model: Model, pronunciations: list[tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...], str]]:
    known, numbers = set(pronunciations), {phone: i for i, phone in enumerate(model.phones)}
    is_close = _find_close_phones(model)
    by_context: dict[tuple[tuple[str, ...], ...], list[str]] = defaultdict(list)
    for phones in pronunciations:
        for index, phone in enumerate(phones):
            by_context[phones[:index], phones[index + 1 :]].append(phone)
    for (before, after), phones_here in by_context.items():
        for phone in phones_here if before + after in known else ():
            yield before + after, (*before, phone, *after), f"differ only by {phone}"
        for a, b in combinations(phones_here, 2):
            if is_close[numbers[a], numbers[b]]:
                yield (*before, a, *after), (*before, b, *after), f"differ only in {a} against {b}"


def _find_close_phones(model: Model) -> NDArray[np.bool_]:
    """Return a symmetric (phone, phone) mask, from the mean features of each phone's states."""
    gaussians, phones = model.gaussians, model.trees.get_state_roots()[:, 0]
    weights = np.exp(gaussians.log_weights - gaussians.log_weights.max(axis=1, keepdims=True))
    means = np.einsum("sk,skd->sd", weights, gaussians.means[model.genones])
    means = (means / weights.sum(axis=1, keepdims=True))[: len(phones)]
    centers = np.array([means[phones == phone].mean(axis=0) for phone in range(len(model.phones))])
    distances = np.square(centers).sum(axis=1) - 2 * centers @ centers.T  # up to a row constant
    is_close = distances.argsort(axis=1).argsort(axis=1) <= _NEIGHBOUR_COUNT
    return is_close | is_close.T


def _list_sentences(acceptor: WordAcceptor) -> dict[Sentence, Hashable]:
    """Return each sentence with its meaning, or none if there are more than _MAX_SENTENCES."""
    transducer = acceptor.transducer
    if transducer is None or len({outcome.intent for outcome in transducer.finals.values()}) == 1:
        intents = {state: str(state) for state in acceptor.finals}
        transducer = attach_intents(acceptor, intents, implicit=True).transducer
    assert transducer is not None
    sentences: dict[Sentence, Hashable] = {}
    pending: list[tuple[int, Sentence, tuple]] = [(transducer.literal_start, (), ())]
    for _ in range(_MAX_PATHS):
        if not pending:
            return sentences
        state, words, values = pending.pop()
        if state in transducer.finals and words:
            meaning = transducer.finals[state].intent, values
            sentences.setdefault(words, words if transducer.implicit else meaning)
        if len(sentences) > _MAX_SENTENCES or len(words) + len(values) > _MAX_SENTENCE_LENGTH:
            break
        for target, label in reversed(transducer.arcs.get(state, [])):
            word = (label.word,) if isinstance(label, Symbol) else ()
            has_value = label.slots if isinstance(label, Symbol) else label is not None
            pending.append((target, words + word, (*values, label) if has_value else values))
    return {}


def is_free_form(acceptor: WordAcceptor) -> bool:
    """Return whether a closed language has a loop, or far more sentences than a list could."""
    sources: dict[int, list[int]] = defaultdict(list)
    for arc in acceptor.arcs:
        sources[arc.target].append(arc.source)
    counts = {0: 1}
    try:
        for state in TopologicalSorter(sources).static_order():
            counts[state] = int(state == 0) + sum(
                counts[source] for source in sources.get(state, ())
            )
    except CycleError:
        return True
    total = sum(counts.get(state, 0) for state in acceptor.finals)
    return total > max(_MAX_SENTENCES, len(acceptor.arcs))
