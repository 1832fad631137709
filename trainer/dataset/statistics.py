"""Passes over a dataset: align every shard, and accumulate statistics from the alignments."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.normalizer_resets import split_at_normalizer_resets
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.shards import Shard, ShardData, read_shard
from dmhmm.trainer.frontend import (
    CEPSTRA_SCALE,
    compute_leaves,
    normalize_cepstra,
    quantize_front_end,
)
from dmhmm.trainer.hmm.forward_backward import (
    Floats,
    Ints,
    Posteriors,
    accumulate_rows,
    accumulate_terms,
    compute_component_posteriors,
    forward_backward,
    make_spans,
)
from dmhmm.trainer.hmm.graphs import Graphs
from dmhmm.trainer.hmm.mixtures import (
    Terms,
    build_gaussian_mixtures,
    build_table_mixtures,
    compute_gaussian_terms,
    compute_table_terms,
)
from dmhmm.trainer.hmm.updates import BaumWelchStatistics
from dmhmm.trainer.model import Model

Result = TypeVar("Result")
Sums = tuple[NDArray[np.float64], ...]

#: Approximate tasks per pass. Independent of the worker count, so the summation order is fixed.
_TASK_COUNT = 16


class FeatureExtractor:
    """A model's integer front end, bit-exact with the decoder's."""

    def __init__(self, model: Model) -> None:
        self.analysis, self.transform, self.trees = model.analysis, model.transform, model.trees
        self.excluded_ids = frozenset(model.excluded_ids)
        codebooks = model.discrete.codebooks if model.discrete else ()
        self.front_end = quantize_front_end(model.analysis, model.transform, codebooks)

    def compute_cepstra(
        self, speech: ShardData, *, reset_normalizer: bool = False
    ) -> NDArray[np.int16]:
        """Return normalized cepstra. `reset_normalizer` adds cold starts within long utterances."""
        lengths = speech.lengths
        if reset_normalizer:
            lengths = split_at_normalizer_resets(speech, self.analysis.frame_seconds)
        return normalize_cepstra(self.front_end, speech.raw_cepstra, lengths)

    def compute_features(self, cepstra: NDArray[np.int16], lengths: Ints) -> Floats:
        """Return the transform's (frame, dimension) output, in floats."""
        return self.transform.compute_features(dequantize_cepstra(cepstra), lengths)

    def compute_leaves(self, cepstra: NDArray[np.int16], lengths: Ints) -> NDArray[np.uint8]:
        """Return the (frame, subvector) leaves of the tree quantizers."""
        return compute_leaves(self.front_end, cepstra, lengths)

    def get_spans(self, shard: Shard) -> Ints:
        """Return the spans of a shard's utterances. Excluded utterances have length 0."""
        spans = make_spans(np.array(shard.lengths, np.int32))
        spans[[utterance.id in self.excluded_ids for utterance in shard.utterances], 1] = 0
        return spans


def dequantize_cepstra(cepstra: NDArray[np.int16]) -> Floats:
    """Convert fixed-point `cepstra` to the float units of a transform's input."""
    return cepstra * np.float32(1 / CEPSTRA_SCALE)


class AlignedShard(NamedTuple):
    """A shard and its posteriors."""

    shard: Shard
    speech: ShardData
    cepstra: NDArray[np.int16]
    terms: Terms
    posteriors: Posteriors


class Aligner(FeatureExtractor):
    """Aligns speech by a model's tables, or by its Gaussians if it has none."""

    def __init__(self, model: Model, *, scale: float = 1.0, beam: float = 60.0) -> None:
        super().__init__(model)
        self.self_loop_probs, self.garbage = model.self_loop_probs, model.garbage
        self.discrete, self.scale, self.beam = model.discrete, scale, beam
        if model.discrete:
            self.mixtures = build_table_mixtures(model.discrete, model.genones)
        else:
            self.mixtures = build_gaussian_mixtures(model.gaussians, model.genones)

    def compute_terms(self, cepstra: NDArray[np.int16], lengths: Ints) -> Terms:
        """Return the terms of the log-linear mixtures for each frame."""
        if self.discrete:
            return compute_table_terms(self.discrete, self.compute_leaves(cepstra, lengths))
        return compute_gaussian_terms(self.compute_features(cepstra, lengths))

    def compute_posteriors(self, graphs: Graphs, spans: Ints, terms: Terms) -> Posteriors:
        """Run forward-backward."""
        states, emissions = graphs.get_states(self.trees), (self.mixtures, terms)
        return forward_backward(
            graphs, states, self.self_loop_probs, spans, emissions, scale=self.scale, beam=self.beam
        )

    def align_shard(self, shard: Shard) -> AlignedShard:
        """Load a shard and align it with its transcripts."""
        speech = read_shard(shard.path)
        cepstra = self.compute_cepstra(speech, reset_normalizer=shard.copy > 0)
        terms = self.compute_terms(cepstra, speech.lengths)
        posteriors = self.compute_posteriors(speech.graphs, self.get_spans(shard), terms)
        return AlignedShard(shard, speech, cepstra, terms, posteriors)


def map_aligned_shards(
    data: Dataset, aligner: Aligner, measure: Callable[..., Result], *shared: Any
) -> Iterator[Result]:
    """Yield `measure(aligned, aligner, *shared)` for each shard in turn."""
    return data.workers.map(_measure_shard, data.shards, aligner, measure, *shared)


def sum_aligned_shards(
    data: Dataset, aligner: Aligner, measure: Callable[..., Sums], *shared: Any
) -> Sums:
    """Sum the arrays that `measure(aligned, aligner, *shared)` returns for each shard."""
    tasks = _split_into_tasks(data)
    return _sum_arrays(data.workers.map(_measure_shards, tasks, aligner, measure, *shared))


def accumulate_statistics(
    data: Dataset, aligner: Aligner, compute_terms: Callable[[AlignedShard], Terms] | None = None
) -> BaumWelchStatistics:
    """Run the E-step. `compute_terms` gives dense terms to sum in place of the mixtures' own."""
    results = data.workers.map(_accumulate_shards, _split_into_tasks(data), aligner, compute_terms)
    sums, occupancy, self_loops, (total, frame_count) = _sum_arrays(results)
    log_likelihood = float(total / max(frame_count, 1) / aligner.scale)
    return BaumWelchStatistics(sums, occupancy, self_loops, log_likelihood)


def add_phone_loop_posteriors(posteriors: Posteriors, graphs: Graphs, garbage: Ints) -> Posteriors:
    """Duplicate each non-silence entry for its phone's state in the phone loop."""
    if not len(garbage):
        return posteriors
    contexts = graphs.contexts[posteriors.nodes]
    speech = np.flatnonzero(contexts[:, 1])
    indices = np.concatenate([np.arange(len(contexts)), speech])
    states = np.concatenate([posteriors.states, garbage[contexts[speech, 1], contexts[speech, 4]]])
    frames, nodes, _, weights, self_loops = (column[indices] for column in posteriors[:5])
    return Posteriors(frames, nodes, states, weights, self_loops, posteriors.log_likelihoods)


def _split_into_tasks(data: Dataset) -> list[Sequence[Shard]]:
    size = min(len(data.shards) // _TASK_COUNT + 1, 16)
    return [data.shards[first : first + size] for first in range(0, len(data.shards), size)]


def _sum_arrays(parts: Iterator[tuple[NDArray[np.floating], ...]]) -> Sums:
    totals = tuple(np.array(part, np.float64) for part in next(parts))
    for others in parts:
        for running, part in zip(totals, others, strict=True):
            running += part
    return totals


def _measure_shard(
    shard: Shard, aligner: Aligner, measure: Callable[..., Result], *shared: Any
) -> Result:
    return measure(aligner.align_shard(shard), aligner, *shared)


def _measure_shards(shards: Sequence[Shard], *arguments: Any) -> Sums:
    return _sum_arrays(_measure_shard(shard, *arguments) for shard in shards)


def _accumulate_shards(
    shards: Sequence[Shard], aligner: Aligner, compute_terms: Callable[[AlignedShard], Terms] | None
) -> tuple[NDArray[np.floating], ...]:
    mixtures = aligner.mixtures
    genones, size, width = mixtures.coefficients.shape
    occupancy, self_loops = np.zeros(mixtures.weights.shape), np.zeros(len(mixtures.weights))
    sums, totals = None, np.zeros(2)
    for shard in shards:
        aligned = aligner.align_shard(shard)
        frames, _, states, weights, self_loop_weights, log_likelihoods = add_phone_loop_posteriors(
            aligned.posteriors, aligned.speech.graphs, aligner.garbage
        )
        terms = compute_terms(aligned) if compute_terms else aligned.terms
        if sums is None:
            term_count = terms.values.shape[1] if compute_terms else size
            sums = np.zeros((genones, term_count, width), np.float32)
        posteriors = compute_component_posteriors(mixtures, aligned.terms, frames, states, weights)
        accumulate_terms(sums, terms, frames, mixtures.genones[states], posteriors)
        accumulate_rows(occupancy, states, posteriors)
        self_loops += np.bincount(states, self_loop_weights, len(self_loops))
        is_aligned = np.isfinite(log_likelihoods)
        totals += log_likelihoods[is_aligned].sum(), aligned.speech.lengths[is_aligned].sum()
    assert sums is not None
    return sums, occupancy, self_loops, totals
