"""English letter-to-sound conversion by a beam search over a joint-sequence n-gram model.

A graphone is one letter with its zero, one or two phones. The model is a backoff n-gram over a
word's graphones from last to first. letter_to_sound_training.py builds it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MODEL_PATH = Path(__file__).parents[1] / "data" / "letter_to_sound.npz"
#: Graphone 0 ends a word, and is the context of its start.
BOUNDARY = 0
STEPS_PER_NAT = 4
#: The longest word that is converted. The dictionary's longest has 28 letters.
MAX_LETTERS = 40
_BEAM_SIZE = 24
#: A second pronunciation is returned if it costs at most this much more than the best, in nats.
_RUNNER_UP_MARGIN = 1.0

Indices = NDArray[np.intp]


class NgramTrie(NamedTuple):
    """The stored model. Nodes are in breadth-first order, and node 0 is the empty history."""

    #: Each graphone as its letter and its phones, separated by spaces.
    graphones: NDArray[np.str_]
    #: Per node: its last graphone, its number of children and -ln p(graphone | parent) in steps.
    tokens: NDArray[np.uint8]
    child_counts: NDArray[np.uint8]
    costs: NDArray[np.uint8]
    #: Per node with children: the cost of backing off to its suffix, in steps.
    backoff_costs: NDArray[np.uint8]


class LetterToSound:
    """Predicts the ARPAbet phones of a word of lowercase ASCII letters and apostrophes."""

    def __init__(self, trie: NgramTrie) -> None:
        fields = [graphone.split() for graphone in trie.graphones.tolist()]
        self._phones = [tuple(phones) for _, *phones in fields]
        letters = np.array([letter for letter, *_ in fields])
        self._candidates = {str(c): np.flatnonzero(letters == c) for c in letters[BOUNDARY + 1 :]}
        self._costs = trie.costs
        self._has_children = trie.child_counts > 0
        self._backoff_costs = np.zeros(len(trie.tokens), np.uint8)
        self._backoff_costs[self._has_children] = trie.backoff_costs
        parents = np.append(-1, np.arange(len(trie.tokens)).repeat(trie.child_counts))
        self._keys = parents * len(fields) + trie.tokens  # ascending
        # Every n-gram's suffix is in the trie, as the child of its parent's suffix.
        self._suffixes = np.zeros(len(parents), np.intp)
        start = np.searchsorted(parents, 1)
        while start < len(parents):
            level = slice(start, start := np.searchsorted(parents, start))
            keys = self._suffixes[parents[level]] * len(fields) + trie.tokens[level]
            self._suffixes[level] = np.searchsorted(self._keys, keys)

    def predict_pronunciations(self, word: str) -> tuple[tuple[str, ...], ...]:
        """Return the best pronunciation and a close runner-up, or () for other characters."""
        if len(word) > MAX_LETTERS or not self._candidates.keys() >= set(word):
            return ()
        boundary = np.array([BOUNDARY])
        states, _ = self._advance_states(np.zeros(1, np.intp), boundary)
        costs, paths = np.zeros(1, np.intp), np.zeros((1, 0), np.intp)
        for candidates in [*(self._candidates[letter] for letter in reversed(word)), boundary]:
            sources, choices = np.divmod(np.arange(len(states) * len(candidates)), len(candidates))
            targets, step_costs = self._advance_states(states[sources], candidates[choices])
            totals = costs[sources] + step_costs
            best = np.argsort(totals, kind="stable")[:_BEAM_SIZE]
            states, costs = targets[best], totals[best]
            paths = np.column_stack([candidates[choices[best]], paths[sources[best]]])
        ranked: dict[tuple[str, ...], int] = {}
        for path, cost in zip(paths.tolist(), costs.tolist(), strict=True):
            if phones := tuple(phone for graphone in path for phone in self._phones[graphone]):
                ranked.setdefault(phones, cost)
        max_cost = min(ranked.values(), default=0) + _RUNNER_UP_MARGIN * STEPS_PER_NAT
        return tuple(phones for phones, cost in ranked.items() if cost <= max_cost)[:2]

    def _advance_states(self, states: Indices, tokens: Indices) -> tuple[Indices, Indices]:
        """Return the node that each token leads to from its state, and the cost with backoffs."""
        states, costs = states.copy(), np.zeros(len(states), np.intp)
        pending = np.arange(len(states))
        while pending.size:  # ends at node 0, which has every graphone as a child
            keys = states[pending] * len(self._phones) + tokens[pending]
            nodes = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            found, histories = self._keys[nodes] == keys, states[pending]
            costs[pending] += np.where(found, self._costs[nodes], self._backoff_costs[histories])
            states[pending] = np.where(found, nodes, self._suffixes[histories])
            pending = pending[~found]
        return states, costs


@cache
def load_letter_to_sound() -> LetterToSound:
    """Return the bundled model."""
    with np.load(MODEL_PATH) as arrays:
        return LetterToSound(NgramTrie(**arrays))
