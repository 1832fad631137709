"""The in-memory representation of a blob. Costs are -ln(p) in Q4 (1/16 nat)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import FrontEnd
from dmhmm.formats.blob.graph import (
    DECOY_OFFSET,
    FIRST_WORD_LABEL,
    LABEL_MASK,
    LABEL_SHIFT,
    NODE_BIT,
)
from dmhmm.formats.blob.spotting import ConfidenceTables, WakeTable
from dmhmm.formats.language.acceptor import Symbol

STEPS_PER_NAT = 16


@dataclass(frozen=True)
class AcousticTables:
    """The 8-bit discrete mixtures. Component k of genone g has index `g * components + k`."""

    #: For each subvector, the table column that each leaf is redirected to.
    redirects: tuple[NDArray[np.uint8], ...]
    #: For each subvector, costs as (column, row).
    tables: tuple[NDArray[np.uint8], ...]
    #: The row of each (component, subvector), or None where each component has its own row.
    pool_index: NDArray[np.uint16] | None
    #: The genone of each state, in non-decreasing order.
    genones: NDArray[np.uint16]
    #: Mixture weights as (state, component) costs.
    weights: NDArray[np.uint8]
    #: (state, 2) self-loop and exit costs.
    transitions: NDArray[np.uint8]
    #: (column of subvector 0, genone, component): whether to score it. None scores them all.
    mixture_lists: NDArray[np.bool_] | None = None

    @property
    def genone_count(self) -> int:
        components = self.tables[0].shape[1] if self.pool_index is None else len(self.pool_index)
        return components // self.weights.shape[1]


@dataclass(frozen=True)
class SearchNetwork:
    """The search graph and its settings."""

    #: Cells in the encoding of `formats.blob.graph`. The start node is cell 0.
    graph: NDArray[np.uint32]
    #: The symbol of each label from `FIRST_WORD_LABEL` up.
    symbols: tuple[Symbol, ...]
    #: States with a lower index are silence.
    silence_states: int
    #: (phone, position) states of the background model's phone loop. Row 0 is silence.
    #: With no rows, every complete sentence has maximum confidence.
    garbage: NDArray[np.uint16]
    language_weight_q4: int
    word_penalty_q4: int
    beam_q4: int
    max_active: int
    #: The phone insertion penalty of the phone loop.
    garbage_penalty_q4: int
    #: The rejection threshold on utterance confidence, from 0 to 255.
    min_confidence: int
    #: Trailing silence that triggers the endpoint after a complete and an incomplete sentence.
    endpoint_frames: int
    give_up_frames: int
    #: Whether the language is closed, so that an incomplete sentence has zero confidence.
    closed: bool = False
    #: With these, a closed language gets the always-on search and the trained confidence.
    confidence: ConfidenceTables | None = None
    wake_table: WakeTable | None = None
    #: The threshold on a wake word's confidence, from 0 to 255.
    wake_threshold: int = 0
    #: A command must start within this many frames of the wake word's end.
    wake_timeout_frames: int = 0
    #: The section that `formats.blob.intents` defines. Empty if there are no intents.
    intent_table: bytes = b""

    def unmark_decoys(self) -> NDArray[np.uint32]:
        """Return `graph` with each decoy labelled as the word that it competes with."""
        is_decoy = self.graph >> LABEL_SHIFT & LABEL_MASK >= FIRST_WORD_LABEL + len(self.symbols)
        is_decoy &= self.graph >> NODE_BIT == 1
        return self.graph - is_decoy * np.uint32(DECOY_OFFSET << LABEL_SHIFT)

    @property
    def wake_words(self) -> tuple[str, ...]:
        """The text of each wake word, by index."""
        return tuple(entry.text for entry in self.wake_table.entries) if self.wake_table else ()

    @property
    def has_commands(self) -> bool:
        """False for a blob that only detects wake words."""
        return self.wake_table is None or self.wake_table.entry_node > 0


@dataclass(frozen=True)
class Blob:
    """All the data of one recognizer."""

    front_end: FrontEnd
    acoustics: AcousticTables
    search: SearchNetwork
