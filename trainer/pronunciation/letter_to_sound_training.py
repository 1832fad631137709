"""Train the bundled letter-to-sound model on the CMU dictionary, and print its error rates.

python -m dmhmm.trainer.pronunciation.letter_to_sound_training
"""

import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import kaldialign
import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries
from dmhmm.trainer.pronunciation.letter_to_sound import (
    BOUNDARY,
    MODEL_PATH,
    STEPS_PER_NAT,
    Indices,
    LetterToSound,
    NgramTrie,
)

Floats = NDArray[np.float64]

#: Of this many hash buckets of words, one is the test set and one is the validation set.
_BUCKET_COUNT = 20
_EM_ITERATIONS = 8
#: A node's child count must fit uint8. Words that need a rarer graphone are left out.
_MAX_GRAPHONES = 255
#: Kneser-Ney discounts of the counts 0, 1, 2, and 3 or more.
_DISCOUNTS = np.array([0.0, 0.8, 1.3, 1.7])


class ErrorRates(NamedTuple):
    """Fractions, against the closest of each word's dictionary pronunciations."""

    word_error: float
    phone_error: float
    #: Words for which the runner-up, if there is one, is wrong too.
    word_error_with_runner_up: float


@dataclass
class _NgramLevel:
    """The distinct n-grams of one order. `parents` and `suffixes` index the level below."""

    parents: Indices
    suffixes: Indices
    tokens: Indices
    counts: Indices
    kept: NDArray[np.bool_]


def split_dictionary() -> tuple[Lexicon, Lexicon, Lexicon]:
    """Return the training, validation and test words. Possessives follow a rule, and are absent."""
    parts: tuple[Lexicon, Lexicon, Lexicon] = {}, {}, {}
    for word, variants in read_cmudict_entries().items():
        if re.fullmatch(r"[a-z']+", word) and not word.endswith(("'s", "s'")):
            bucket = zlib.crc32(word.encode()) % _BUCKET_COUNT
            parts[max(2 - bucket, 0)][word] = variants
    return parts


def train_letter_to_sound(
    lexicon: Lexicon, *, order: int = 7, max_ngrams: int = 550_000
) -> NgramTrie:
    """Estimate a Kneser-Ney model of `lexicon`'s graphones, pruned to about `max_ngrams`."""
    alignments = align_graphones(lexicon)
    frequencies = Counter(graphone for alignment in alignments for graphone in alignment)
    frequent = {name for name, _ in frequencies.most_common(_MAX_GRAPHONES - 1)}
    alignments = list(filter(frequent.issuperset, alignments))
    graphones = ["#", *sorted(set().union(*alignments))]
    indices = {name: index for index, name in enumerate(graphones)}
    sequences = [
        [BOUNDARY, *(indices[name] for name in reversed(alignment)), BOUNDARY]
        for alignment in alignments
    ]
    levels = _count_ngrams(sequences, order, len(graphones))
    _prune_ngrams(levels, max_ngrams)
    return _build_trie(levels, graphones)


def align_graphones(lexicon: Lexicon) -> list[list[str]]:
    """Split each pronunciation into graphones, by expectation maximization and then Viterbi."""
    letters = sorted(set("".join(lexicon)))
    phones = ["", *sorted({p for variants in lexicon.values() for v in variants for p in v})]
    shapes = defaultdict(list)
    for word, variants in lexicon.items():
        for variant in variants:
            if len(variant) <= 2 * len(word):
                row = [*map(letters.index, word), 0, 0, *map(phones.index, variant)]
                shapes[len(word), len(variant)].append(row)
    size = len(phones)
    # lattice[k, i, j, word] is the graphone of letter i with the k phones that end at phone j.
    lattices = []
    for (length, _), rows in shapes.items():
        spelling, padded = np.split(np.array(rows, np.int32).T, [length])
        last, previous = padded[1:], padded[:-1]
        sounds = np.stack([0 * last, last, previous * size + last])
        lattices.append(spelling[None, :, None] * size**2 + sounds[:, None])
    probabilities = np.full((len(letters), size, size), 0.01)
    probabilities[:, 0] = 1
    for _ in range(_EM_ITERATIONS):
        counts = sum(_count_graphones(lattice, probabilities.ravel()) for lattice in lattices)
        probabilities = np.reshape(counts, (len(letters), -1)) + 1e-9
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    names = [" ".join(f"{c} {a} {b}".split()) for c in letters for a in phones for b in phones]
    paths = (_find_best_paths(lattice, probabilities.ravel()) for lattice in lattices)
    return [[names[index] for index in path] for batch in paths for path in batch.tolist()]


def measure_error_rates(model: LetterToSound, lexicon: Lexicon) -> ErrorRates:
    """Compare the predictions for `lexicon`'s words with its pronunciations."""
    wrong_words = both_wrong = phone_errors = phone_count = 0
    for word, variants in lexicon.items():
        guesses = model.predict_pronunciations(word) or ((),)
        errors, length = min(
            (int(kaldialign.edit_distance(variant, guesses[0])["total"]), len(variant))
            for variant in variants
        )
        wrong_words += errors > 0
        both_wrong += set(guesses).isdisjoint(variants)
        phone_errors, phone_count = phone_errors + errors, phone_count + length
    word_count = len(lexicon)
    return ErrorRates(wrong_words / word_count, phone_errors / phone_count, both_wrong / word_count)


def _run_forward(weights: Floats, combine: np.ufunc) -> Floats:
    """Return the score of i letters with j phones, at [i, j + 2, word]."""
    _, letter_count, column_count, word_count = weights.shape
    scores = np.zeros((letter_count + 1, column_count + 2, word_count))
    scores[0, 2] = 1
    for i in range(letter_count):
        arrivals = [scores[i, 2 - k :][:column_count] * weights[k, i] for k in range(3)]
        scores[i + 1, 2:] = combine.reduce(arrivals)
    return scores


def _count_graphones(lattice: NDArray[np.int32], probabilities: Floats) -> Floats:
    """Return each graphone's expected count in `lattice`, by the forward-backward algorithm."""
    weights = probabilities[lattice]
    forward = _run_forward(weights, np.add)
    column_count = weights.shape[2]
    backward = np.zeros_like(forward[0])
    backward[-1] = 1 / forward[-1, -1]
    for i in reversed(range(weights.shape[1])):
        departures, backward = weights[:, i] * backward[2:], np.zeros_like(backward)
        for k in range(3):
            backward[2 - k :][:column_count] += departures[k]
            weights[k, i] = forward[i, 2 - k :][:column_count] * departures[k]
    return np.bincount(lattice.ravel(), weights.ravel(), len(probabilities)).astype(np.float64)


def _find_best_paths(lattice: NDArray[np.int32], probabilities: Floats) -> NDArray[np.int32]:
    """Return the (word, letter) graphones of each word's most probable alignment."""
    weights = probabilities[lattice]
    scores = _run_forward(weights, np.maximum)
    words = np.arange(weights.shape[3])
    columns, path = np.full(len(words), weights.shape[2] - 1), []
    for i in reversed(range(weights.shape[1])):
        arrivals = [
            scores[i, columns + 2 - k, words] * weights[k, i, columns, words] for k in range(3)
        ]
        steps = np.argmax(arrivals, axis=0)
        path.append(lattice[steps, i, columns, words])
        columns -= steps
    return np.column_stack(path[::-1])


def _count_ngrams(sequences: list[list[int]], order: int, token_count: int) -> list[_NgramLevel]:
    tokens = np.concatenate(sequences)
    offsets = np.concatenate([np.arange(len(sequence)) for sequence in sequences])
    ending_at = np.zeros(len(tokens), np.intp)  # the index of the n-gram that ends at each token
    levels = []
    for history_length in range(order):
        ends = np.flatnonzero(offsets >= history_length)
        keys, first, inverse, counts = np.unique(
            ending_at[ends - 1] * token_count + tokens[ends],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        parents, last_tokens = np.divmod(keys, token_count)
        suffixes = ending_at[ends[first]]
        levels.append(_NgramLevel(parents, suffixes, last_tokens, counts, np.ones(len(keys), bool)))
        ending_at[ends] = inverse
    levels[0].counts[BOUNDARY] -= len(sequences)  # a start is only a context
    return levels


def _estimate_probabilities(levels: list[_NgramLevel]) -> tuple[list[Floats], list[Floats]]:
    """Return, per level, the interpolated probabilities and the parents' backoff weights.

    A kept n-gram counts once towards its suffix, as in Kneser-Ney, and a pruned one counts in full.
    """
    probabilities = [np.array([1 / len(levels[0].counts)])]
    backoffs: list[Floats] = []
    for level, above in zip(levels, [*levels[1:], None], strict=True):
        counts = level.counts.copy()
        if above:
            np.subtract.at(counts, above.suffixes, (above.counts - 1) * above.kept)
        lower = probabilities[-1]
        totals = np.bincount(level.parents, counts, len(lower))
        shares = level.kept * (counts - _DISCOUNTS[np.minimum(counts, 3)]) / totals[level.parents]
        backoffs.append(1 - np.bincount(level.parents, shares, len(lower)).astype(np.float64))
        probabilities.append(shares + backoffs[-1][level.parents] * lower[level.suffixes])
    return probabilities[1:], backoffs


def _prune_ngrams(levels: list[_NgramLevel], max_ngrams: int) -> None:
    """Keep the n-grams that gain most log-likelihood, with their prefixes and suffixes."""
    probabilities, backoffs = _estimate_probabilities(levels)
    gains = [np.full(len(levels[0].counts), np.inf)]
    for n, level in enumerate(levels[1:], 1):
        backed_off = backoffs[n][level.parents] * probabilities[n - 1][level.suffixes]
        gains.append(level.counts * np.log(probabilities[n] / backed_off))
    for n in reversed(range(1, len(levels))):
        np.maximum.at(gains[n - 1], levels[n].parents, gains[n])
        np.maximum.at(gains[n - 1], levels[n].suffixes, gains[n])
    threshold = np.sort(np.concatenate(gains))[-max_ngrams:][0]
    for level, gain in zip(levels, gains, strict=True):
        level.kept = gain >= threshold


def _build_trie(levels: list[_NgramLevel], graphones: list[str]) -> NgramTrie:
    def quantize_costs(parts: list[Floats]) -> NDArray[np.uint8]:
        steps = np.rint(-np.log(np.concatenate(parts)) * STEPS_PER_NAT)
        return steps.clip(0, 255).astype(np.uint8)

    probabilities, backoffs = _estimate_probabilities(levels)
    tokens, kept_probabilities = [np.zeros(1, np.intp)], [np.ones(1)]
    child_counts, kept_backoffs, kept_parents = [], [], np.ones(1, bool)
    for level, level_probabilities, weights in zip(levels, probabilities, backoffs, strict=True):
        children = np.bincount(level.parents[level.kept], minlength=len(kept_parents))
        child_counts.append(children[kept_parents])
        kept_backoffs.append(weights[children > 0])
        tokens.append(level.tokens[level.kept])
        kept_probabilities.append(level_probabilities[level.kept])
        kept_parents = level.kept
    return NgramTrie(
        graphones=np.array(graphones),
        tokens=np.concatenate(tokens).astype(np.uint8),
        child_counts=np.concatenate([*child_counts, 0 * tokens[-1]]).astype(np.uint8),
        costs=quantize_costs(kept_probabilities),
        backoff_costs=quantize_costs(kept_backoffs),
    )


def main() -> None:
    training, validation, test = split_dictionary()
    trie = train_letter_to_sound(training | validation)
    np.savez_compressed(MODEL_PATH, **trie._asdict())
    rates = measure_error_rates(LetterToSound(trie), test)
    print(f"{len(training | validation):,} training words, {len(trie.tokens):,} n-grams")
    print(f"{MODEL_PATH.name}: {MODEL_PATH.stat().st_size:,} bytes")
    print(f"{len(test):,} held-out words:")
    for name, rate in rates._asdict().items():
        print(f"  {name}: {rate:.1%}")


if __name__ == "__main__":
    main()
