"""Segment a recording with the 1-best decoder, then search each utterance for alternatives."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dmhmm.decoder.compiler import I16, U8, kernel
from dmhmm.decoder.frontend import stream
from dmhmm.decoder.frontend.batch import pack_validated_section
from dmhmm.decoder.nbest.search import NBestSearch
from dmhmm.decoder.recognizer import Recognizer
from dmhmm.decoder.results import Result, join_results
from dmhmm.decoder.samples import convert_to_pcm
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.decoder.search.utterance import FLUSH_COST_Q4, FLUSH_FRAMES
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.errors import InputError

MAX_HYPOTHESES = 100
#: The second pass has no beam, so that distant alternatives survive. It keeps this many nodes.
MIN_ACTIVE_NODES = 2000
#: The audio that is searched before an accepted utterance's first word and after its last.
MARGIN_SECONDS = 0.3
#: A rejected utterance has no word times: at most this much audio before its endpoint is searched.
MAX_REJECTED_SECONDS = 15.0
#: The resolution of endpoint times.
_STEP_SECONDS = 0.1
_SCORED_FRAMES = 256


@dataclass(frozen=True)
class Hypothesis:
    """One entry of an n-best list. `cost` is in nats, relative to the first entry."""

    text: str
    cost: float
    slots: dict[str, str]
    intent: str | None
    values: dict[str, Any]


class NBestList(NamedTuple):
    """An utterance's 1-best `result`, and `candidates` whose costs are relative to the first."""

    result: Result
    candidates: list[Result]

    @property
    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(r.text, r.cost, r.slots, r.intent, r.values) for r in self.candidates]


class NBestDecoder:
    """Gives up to `count` distinct sentences, with the blob and the settings of `recognizer`.

    An accepted result is always the first. Use `copy` for parallelism.
    """

    def __init__(self, recognizer: Recognizer, count: int) -> None:
        if not 1 <= count <= MAX_HYPOTHESES:
            raise InputError(f"count: {count} is not in [1, {MAX_HYPOTHESES}]")
        self.recognizer, self.count = recognizer, count
        blob, settings = recognizer.blob, recognizer.settings
        self._scorer = DenseScorer(blob.acoustics)
        self._search = NBestSearch(
            blob.search.unmark_decoys(),
            blob.acoustics.transitions,
            # Spare sentences replace those of disabled intents or with out-of-range numbers.
            count=2 * count,
            language_weight_q4=round(settings["language_weight"] * STEPS_PER_NAT),
            word_penalty_q4=round(settings["word_penalty"] * STEPS_PER_NAT),
            max_active=max(blob.search.max_active, MIN_ACTIVE_NODES),
        )

    def copy(self) -> Self:
        """Return a decoder for another thread."""
        return type(self)(self.recognizer.copy(), self.count)

    def decode(self, samples: ArrayLike) -> list[Hypothesis]:
        """Return the n-best list of the whole recording `samples`."""
        return self.join_lists(self.decode_utterances([samples])).hypotheses

    def decode_utterances(self, chunks: Iterable[ArrayLike]) -> list[NBestList]:
        """Return the n-best list of each utterance in the stream `chunks`."""
        results, endpoints, leaves = self._run_first_pass(chunks)
        lists = []
        for result, (start, end) in zip(results, _list_spans(results, endpoints), strict=True):
            first, last = (round(time / self.recognizer.frame_seconds) for time in (start, end))
            lists.append(NBestList(result, self._list_candidates(result, leaves[first:last])))
        return lists

    def join_lists(self, lists: Sequence[NBestList]) -> NBestList:
        """Return the `count` best concatenations of the accepted utterances' candidates.

        If no utterance is accepted, return the candidates of the one with the highest confidence.
        """
        result = join_results(item.result for item in lists)
        accepted = [item.candidates for item in lists if item.result.words]
        if not accepted:
            best = max(lists, key=lambda item: item.result.confidence, default=None)
            return NBestList(result, best.candidates if best else [])
        # A path is its cost, and a linked list of (previous link, utterance index, candidate).
        paths: list[tuple[float, Any]] = [(0.0, None)]
        for index, candidates in enumerate(accepted):
            changed = [(c + r.cost, (link, index, r)) for c, link in paths for r in candidates[1:]]
            paths[1:] = heapq.nsmallest(self.count - 1, paths[1:] + changed, key=itemgetter(0))
        joined: dict[str, Result] = {}
        for cost, link in paths:
            choices = [candidates[0] for candidates in accepted]
            while link:
                link, index, choices[index] = link
            candidate = replace(join_results(choices), cost=cost)
            joined.setdefault(candidate.text, candidate)
        return NBestList(result, list(joined.values()))

    def _run_first_pass(
        self, chunks: Iterable[ArrayLike]
    ) -> tuple[list[Result], list[float], NDArray[np.uint8]]:
        """Return the 1-best results, their endpoints in seconds, and (frame, subvector) leaves."""
        recognizer = self.recognizer
        front_end, step = recognizer.blob.front_end, round(_STEP_SECONDS * recognizer.sample_rate)
        section = pack_validated_section(front_end)
        memory = np.zeros(stream.get_state_size(section), np.uint8)
        stream.reset_front_end(section, memory)
        subvector_count = len(front_end.leaf_counts)
        buffer = np.empty((step, subvector_count), np.uint8)
        leaves, endpoints, sample_count = bytearray(), [], 0

        def append_leaves(samples: NDArray[np.int16]) -> None:
            count = _quantize_samples(
                section, memory, samples, len(samples), buffer, subvector_count
            )
            leaves.extend(buffer[:count].tobytes())

        def iterate_blocks() -> Iterator[NDArray[np.int16]]:
            nonlocal sample_count
            for block in _split_into_blocks(chunks, step):
                sample_count += len(block)
                append_leaves(block)
                yield block

        results = []
        for result in recognizer.listen(iterate_blocks()):
            results.append(result)
            endpoints.append(sample_count / recognizer.sample_rate)
        append_leaves(np.zeros(0, np.int16))
        return results, endpoints, np.frombuffer(leaves, np.uint8).reshape(-1, subvector_count)

    def _list_candidates(self, result: Result, leaves: NDArray[np.uint8]) -> list[Result]:
        first = [replace(result, cost=0.0)] if result.words else []
        if result.wake_word or not self.recognizer.blob.search.has_commands:
            return first
        found: dict[str, tuple[Result, int]] = {}
        for labels, cost in self._search.search(self._compute_frame_costs(leaves)):
            if (candidate := self.recognizer.interpret_labels(labels)).words:
                found.setdefault(candidate.text, (candidate, cost))
        if not found:
            return first
        _, base_cost = found.pop(result.text, next(iter(found.values())))
        others = [replace(r, cost=(cost - base_cost) / STEPS_PER_NAT) for r, cost in found.values()]
        return (first + others)[: self.count]

    def _compute_frame_costs(self, leaves: NDArray[np.uint8]) -> Iterator[NDArray[np.int16]]:
        """Yield each frame's state costs, then those of the padding that ends a stream."""
        for start in range(0, len(leaves), _SCORED_FRAMES):
            yield from self._scorer.score_frames(leaves[start : start + _SCORED_FRAMES])
        padding = np.full((FLUSH_FRAMES, self._scorer.states), FLUSH_COST_Q4, np.int16)
        padding[:, : self.recognizer.blob.search.silence_states] = 0
        yield from padding


def _split_into_blocks(chunks: Iterable[ArrayLike], length: int) -> Iterator[NDArray[np.int16]]:
    """Yield the samples in blocks of `length` and a remainder, whatever the sizes of `chunks`."""
    pending = b""
    for chunk in chunks:
        samples = np.frombuffer(pending + convert_to_pcm(chunk), np.int16)
        end = len(samples) - len(samples) % length
        yield from samples[:end].reshape(-1, length)
        pending = samples[end:].tobytes()
    if pending:
        yield np.frombuffer(pending, np.int16)


def _list_spans(results: Sequence[Result], endpoints: Sequence[float]) -> list[tuple[float, float]]:
    """Return the seconds to search for each result. They exclude the other results' words."""
    spans, previous_end = [], 0.0
    for index, (result, endpoint) in enumerate(zip(results, endpoints, strict=True)):
        if result.words:
            start, end = result.words[0].start - MARGIN_SECONDS, result.words[-1].end
        else:
            start, end = endpoint - MAX_REJECTED_SECONDS, endpoint
        next_starts = [r.words[0].start for r in results[index + 1 : index + 2] if r.words]
        margin = MARGIN_SECONDS if result.words else 0.0
        spans.append((max(start, previous_end), min([end + margin, *next_starts])))
        # The 1-best search rewinds into the silence before an endpoint.
        previous_end = end if result.words else max(end - MARGIN_SECONDS, previous_end)
    return spans


@kernel
def _quantize_samples(
    section: U8, memory: U8, samples: I16, count: int, leaves: U8, subvector_count: int
) -> int:
    """Write the `leaves` of each frame that `count` samples complete. A `count` of 0 flushes.

    Return the number of frames.
    """
    consumed, frame_count = 0, 0
    while consumed < count or count == 0:
        consumed += stream.push_samples(section, memory, samples + consumed, count - consumed)
        if not stream.has_signal(memory):  # digital silence must not set the noise floor
            stream.reset_noise_floor(section, memory)
        if stream.advance_frame(section, memory, count == 0, False) != stream.NO_FRAME:
            stream.compute_frame_leaves(section, memory, 0, leaves + frame_count * subvector_count)
            frame_count += 1
        elif count == 0:
            break
    return frame_count
