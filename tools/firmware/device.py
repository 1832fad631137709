"""The firmware library on an emulated core, driven through its C interface."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder.compiler import size_of
from dmhmm.decoder.results import Result, make_result
from dmhmm.formats.blob.container import format_blob_error, unpack_blob
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.formats.blob.status import StatusCode
from dmhmm.tools.firmware.core import Core
from dmhmm.tools.firmware.image import Image
from dmhmm.tools.firmware.interface import CResult
from dmhmm.tools.firmware.real_time import FrameCost

_MAX_CHUNK = 1 << 14


class Device:
    """A decoder instance with guard pages. Raises InputError if `dmhmm_init` rejects the blob."""

    def __init__(self, image: Image, data: bytes) -> None:
        self.core = core = Core(image)
        blob = core.allocate_memory(len(data), data)
        self.arena_bytes = core.call_function("dmhmm_arena_size", blob, len(data))
        self.arena = core.allocate_memory(self.arena_bytes)
        before = self._count_instructions()
        if status := self._call_decoder("dmhmm_init", self.arena_bytes, blob, len(data)):
            raise format_blob_error(StatusCode(status), "the blob")
        self.init_instructions = self._count_instructions() - before
        #: Maximum instruction counts for one chunk and for one `dmhmm_finish` call.
        self.max_chunk_instructions = self.max_finish_instructions = 0
        #: The cost of each chunk of each stream.
        self.stream_costs: list[list[FrameCost]] = []
        self.blob = unpack_blob(data)
        self._names = unpack_intent_names(self.blob.search.intent_table)
        self._samples_end = core.allocate_memory(2 * _MAX_CHUNK) + 2 * _MAX_CHUNK
        self._output_address = core.allocate_memory(size_of(CResult))

    def decode_stream(self, samples: NDArray[np.int16], chunk_size: int) -> Iterator[Result]:
        """Feed `samples` in chunks of `chunk_size`, and yield the result of each utterance."""
        chunk_size = min(chunk_size, _MAX_CHUNK)
        costs: list[FrameCost] = []
        self.stream_costs.append(costs)
        state = self._call_decoder("dmhmm_get_listening_state")
        for start in range(0, len(samples), chunk_size):
            block, before = samples[start : start + chunk_size], self._count_instructions()
            self.core.write_memory(self._samples_end - block.nbytes, block.astype("<i2").tobytes())
            remaining, start_cycles = len(block), self.core.count_cycles()
            while remaining:
                address = self._samples_end - 2 * remaining
                remaining -= self._call_decoder("dmhmm_feed", address, remaining)
                yield from self._read_result()
            executed = self._count_instructions() - before
            self.max_chunk_instructions = max(self.max_chunk_instructions, executed)
            cycles, previous_state = self.core.count_cycles() - start_cycles, state
            state = self._call_decoder("dmhmm_get_listening_state")
            costs.append(FrameCost(cycles, len(block), max(previous_state, state)))
        before = self._count_instructions()
        self._call_decoder("dmhmm_finish")
        executed = self._count_instructions() - before
        self.max_finish_instructions = max(self.max_finish_instructions, executed)
        yield from self._read_result()

    def _call_decoder(self, name: str, *arguments: int) -> int:
        return self.core.call_function(name, self.arena, *arguments)

    def _read_result(self) -> Iterator[Result]:
        if self._call_decoder("dmhmm_get_result", self._output_address):
            count, confidence, rejected, cost = self._read_output(4)
            segments = []
            for index in range(count):
                self._call_decoder("dmhmm_get_word", index, self._output_address)
                segments.append(self._read_output(3))
            symbols, seconds = self.blob.search.symbols, self.blob.front_end.frame_seconds
            wake_word = self._call_decoder("dmhmm_get_wake_word")
            yield make_result(
                segments,
                confidence,
                bool(rejected),
                symbols,
                seconds,
                cost,
                names=self._names,
                intent=self._call_decoder("dmhmm_get_intent"),
                slot_values=[self._read_value(slot) for slot in range(len(self._names.slots))],
                wake_word=self.blob.search.wake_words[wake_word] if wake_word >= 0 else None,
            )

    def _read_value(self, slot: int) -> tuple[int, int]:
        kind = self._call_decoder("dmhmm_get_value", slot, self._output_address)
        return kind, self._read_output(1)[0]

    def _read_output(self, words: int) -> list[int]:
        return np.frombuffer(self.core.read_memory(self._output_address, 4 * words), "<i4").tolist()

    def _count_instructions(self) -> int:
        return int(self.core.instructions.sum())
