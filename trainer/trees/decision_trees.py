"""Phonetic decision trees, which map a triphone context to tied states.

A context is (left, center, right, word position). The word position is 0 for word-internal, 1 for
initial, 2 for final and 3 for a single-phone word. Phone 0 is silence.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LEFT, CENTER, RIGHT, WORD_POSITION = range(4)
WORD_POSITION_COUNT = 4


@dataclass(frozen=True)
class Trees:
    """One tree for each center phone and state position, with states numbered in that order.

    A link is a node's number, or `~state` at a leaf. A node's children come after it.
    """

    #: (phones, positions) the link to each tree.
    roots: NDArray[np.int32]
    #: (nodes,) the column of the context that each node asks about.
    columns: NDArray[np.int32]
    #: (nodes, max(phones, WORD_POSITION_COUNT)) 1 for the values that answer yes, else 0.
    answers: NDArray[np.uint8]
    #: (nodes, 2) the links for no and for yes.
    children: NDArray[np.int32]

    @property
    def states_per_phone(self) -> int:
        return int(self.roots.shape[1])

    @property
    def state_count(self) -> int:
        return int(self.roots.size + len(self.columns))

    def lookup_states(self, contexts: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the (n, states_per_phone) states of (n, 4) contexts."""
        links = self.roots[contexts[:, CENTER]].ravel()
        active = np.flatnonzero(links >= 0)
        while len(active):
            nodes = links[active]
            values = contexts[active // self.states_per_phone, self.columns[nodes]]
            links[active] = self.children[nodes, self.answers[nodes, values]]
            active = active[links[active] >= 0]
        return ~links.reshape(-1, self.states_per_phone)

    def get_state_roots(self) -> NDArray[np.int32]:
        """Return the (state_count, 2) center phone and state position of each state's tree."""
        tree_of_state = np.empty(self.state_count, np.int32)
        links, trees = self.roots.ravel(), np.arange(self.roots.size)
        while len(links):
            leaf = links < 0
            tree_of_state[~links[leaf]] = trees[leaf]
            links, trees = self.children[links[~leaf]].ravel(), np.repeat(trees[~leaf], 2)
        return np.stack(np.divmod(tree_of_state, self.states_per_phone), axis=1)


def build_monophone_trees(phones: int, states_per_phone: int) -> Trees:
    """Return trees without questions: one state for each phone and state position."""
    return Trees(
        roots=~np.arange(phones * states_per_phone, dtype=np.int32).reshape(phones, -1),
        columns=np.zeros(0, np.int32),
        answers=np.zeros((0, max(phones, WORD_POSITION_COUNT)), np.uint8),
        children=np.zeros((0, 2), np.int32),
    )
