"""Python access to the intent kernels' state: results with intents, and enabling intents."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import intents
from dmhmm.decoder.compiler import size_of
from dmhmm.decoder.results import Result, make_result
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.blob.intents import IntentNames
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Symbol


class Interpreter:
    """Wraps the initialized `IntentState` at the start of `memory`."""

    def __init__(
        self, memory: NDArray[np.uint8], names: IntentNames, symbols: Sequence[Symbol]
    ) -> None:
        self._names, self._symbols = names, symbols
        header_size = size_of(intents.IntentState)
        values_end = header_size + len(names.slots) * size_of(intents.SlotValue)
        self._memory = memory[: values_end + -(-len(names.intents) // 8)]
        self._intent = memory[:header_size].view(intents.IntentState.dtype)["intent"]
        self._values = memory[header_size:values_end].view(np.int32).reshape(-1, 2)

    def set_intent_enabled(self, name: str, enabled: bool) -> None:
        if name not in self._names.intents:
            known = ", ".join(self._names.intents) or "none"
            raise InputError(f"{name!r} is not an intent of this blob, whose intents are: {known}")
        intents.set_intent_enabled(self._memory, self._names.intents.index(name), int(enabled))

    def make_result(
        self,
        segments: Iterable[Sequence[int]],
        confidence: int,
        rejected: bool,
        frame_seconds: float,
        cost_q4: int = 0,
        wake_word: str | None = None,
    ) -> Result:
        """Return the result of `segments`, whose labels were the last to be resolved."""
        return make_result(
            segments,
            confidence,
            rejected,
            self._symbols,
            frame_seconds,
            cost_q4,
            names=self._names,
            intent=self._intent.item(),
            slot_values=[
                (kind & intents.KIND_MASK, value) for kind, value in self._values.tolist()
            ],
            wake_word=wake_word,
        )

    def interpret_labels(self, labels: Sequence[int]) -> Result:
        """Resolve a sentence of the graph's `labels` on a copy of the state. Its times are 0."""
        if not all(0 <= label - FIRST_WORD_LABEL < len(self._symbols) for label in labels):
            raise ValueError(f"labels: expected word labels of the blob, got {list(labels)}")
        scratch = Interpreter(self._memory.copy(), self._names, self._symbols)
        words = np.array(labels, np.int32)
        intents.start_sentence(scratch._memory)
        status = intents.resolve_intent(
            scratch._memory, words, 1, len(words), intents.COMPLETE_SENTENCE
        )
        confidence = 0 if status == intents.NO_MATCH else MAX_CONFIDENCE
        segments = [(label, 0, 0) for label in words.tolist()]
        return scratch.make_result(segments, confidence, status != intents.RESOLVED, 0.0)
