"""Training chunks for the tables, with their numerator and denominator graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.shards import Shard, read_shard
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    FeatureExtractor,
    map_aligned_shards,
)
from dmhmm.trainer.discriminative.criteria import (
    AcousticScores,
    Criterion,
    Objective,
    StateGraphs,
    add_cross_entropy,
    add_phone_loop_gradient,
    compute_isolated_objective,
    compute_sequence_objective,
)
from dmhmm.trainer.discriminative.feature_augmentation import FeatureAugmentation
from dmhmm.trainer.discriminative.table_network import TableNetwork
from dmhmm.trainer.hmm.forward_backward import Floats, Ints
from dmhmm.trainer.hmm.graphs import build_bigram_graph, build_transcript_graphs
from dmhmm.trainer.model import Model

MAX_CLASSES = 100
#: A chunk's scores should fit in the CPU cache.
_CHUNK_FRAMES = 512
#: Arcs with a lower expected count are pruned from the denominator graph.
_MIN_ARC_COUNT = 0.2
#: The probability of a pruned arc in a numerator graph.
_UNSEEN_ARC_PROB = np.float32(1e-7)


class Chunk(NamedTuple):
    """A few whole utterances: their (frame, subvector) leaves, numerator graphs and words."""

    leaves: NDArray[np.uint8]
    spans: Ints
    transcripts: StateGraphs
    words: list[tuple[str, ...]]


def load_chunks(
    model: Model,
    data: Dataset,
    shards: Sequence[Shard],
    supervision: "Supervision",
    augmentation: FeatureAugmentation | None,
    epoch: int,
) -> Iterator[Chunk]:
    """Yield the chunks of `shards` in order, prefetching on the workers."""
    tasks = [(shard, (data.seed, epoch, index)) for index, shard in enumerate(shards)]
    for subset in data.workers.map(_split_shard, tasks, FeatureExtractor(model), augmentation):
        if subset:
            transcripts = supervision.apply_denominator_probs(subset[0].transcripts)
            yield from (chunk._replace(transcripts=transcripts) for chunk in subset)


@dataclass(frozen=True)
class Supervision:
    """The denominator graph and the criterion's settings, which evaluate a network on a chunk."""

    #: The state bigram or, with `classes`, one graph per class.
    denominator: StateGraphs
    classes: dict[tuple[str, ...], int] | None
    #: The first tied state of each tree, followed by the tied state count.
    tree_bounds: Ints
    loop_states: Ints
    log_priors: Floats
    scale: float
    boost: float
    cross_entropy_weight: float
    #: Aligns the transcripts in place of the network under training.
    alignment_network: TableNetwork | None = None

    def apply_denominator_probs(self, transcripts: StateGraphs) -> StateGraphs:
        """Give `transcripts` the bigram's probabilities, or training would favor likelier paths."""
        if self.classes is not None:
            return transcripts
        (graphs, states), loop = transcripts, self.denominator.graphs
        bigram = csr_array((loop.probs, loop.targets, loop.first_arcs), (len(loop.starts),) * 2)
        probs = bigram[states[graphs.get_arc_sources()], states[graphs.targets]] + _UNSEEN_ARC_PROB
        starts = (loop.starts[states] + _UNSEEN_ARC_PROB) * (graphs.starts > 0)
        return StateGraphs(graphs._replace(probs=probs, starts=starts), states)

    def compute_objective(
        self, chunk: Chunk, network: TableNetwork, criterion: Criterion
    ) -> Objective:
        """Return `criterion` for `chunk`, with its gradients."""
        scores, self_loop_probs = network.compute_scores(chunk.leaves), network.self_loop_probs
        acoustics = aligner = AcousticScores(scores, self_loop_probs, chunk.spans, self.scale)
        if self.alignment_network:
            aligner = replace(acoustics, scores=self.alignment_network.compute_scores(chunk.leaves))
        numerator = aligner.compute_posteriors(chunk.transcripts, chunk.spans, beam_factor=3)
        if self.alignment_network:
            numerator = acoustics.rescore_posteriors(numerator, aligner.scores)
        if self.classes is None:
            result = compute_sequence_objective(acoustics, numerator, self.denominator, self.boost)
        else:
            labels = np.array([self.classes[words] for words in chunk.words], np.int32)
            result = compute_isolated_objective(acoustics, self.denominator, labels, criterion)
        if criterion != "ml" and (weight := self.cross_entropy_weight):
            add_cross_entropy(result, acoustics, numerator, self.log_priors, weight)
        if criterion != "ml" and len(self.loop_states):
            add_phone_loop_gradient(result, acoustics, self.tree_bounds, self.loop_states)
        return result


def build_supervision(
    model: Model,
    data: Dataset,
    *,
    by_class: bool,
    flattening: float,
    scale: float,
    boost: float,
    cross_entropy_weight: float,
) -> Supervision:
    """Build a denominator of one graph per transcript if `by_class`, or else a state bigram."""
    assert model.discrete is not None
    classes = None
    if by_class:
        transcripts = data.get_unique_transcripts()
        if len(transcripts) > MAX_CLASSES:
            raise InputError(
                f"criterion: {len(transcripts)} distinct transcripts exceed the limit of "
                f'{MAX_CLASSES} classes; for continuous speech use criterion = "lattice-free"'
            )
        classes = {words: label for label, words in enumerate(sorted(transcripts))}
        pronunciations = [data.units.get_phone_ids(words) for words in classes]
        graphs = build_transcript_graphs(pronunciations, data.states_per_phone)
        denominator = StateGraphs(graphs, graphs.get_states(model.trees))
    else:
        denominator = build_denominator_graph(model, data, flattening)
    frames = model.discrete.occupancy[: model.trees.state_count].sum(axis=1) + 1
    tree_sizes = np.unique(model.trees.get_state_roots(), axis=0, return_counts=True)[1]
    return Supervision(
        denominator,
        classes,
        np.cumsum([0, *tree_sizes], dtype=np.int32),
        # The TDNN's softmax has calibrated the phone loop; regression would raise its scores.
        model.garbage[:0] if model.transform.is_nonlinear else model.garbage,
        np.log(frames / frames.sum()),
        scale,
        boost,
        cross_entropy_weight,
    )


def build_denominator_graph(model: Model, data: Dataset, flattening: float) -> StateGraphs:
    """Estimate a tied-state bigram on clean speech, with counts to the power 1 - `flattening`."""
    size = model.trees.state_count
    counts, clean = np.zeros((size, size)), data.select_subset(copies=0)
    for sources, targets, values in map_aligned_shards(clean, Aligner(model), _estimate_arc_counts):
        np.add.at(counts, (sources, targets), values)
    counts[counts < _MIN_ARC_COUNT] = 0
    # Every state needs a successor, even if it was never observed.
    counts[counts.sum(axis=1) == 0, 0] = 1
    starts = counts[data.states_per_phone - 1] + 1e-3
    starts[0] += starts.sum()
    graph = build_bigram_graph(counts ** (1 - flattening) * (counts > 0), starts)
    return StateGraphs(graph, np.arange(size, dtype=np.int32))


def _estimate_arc_counts(
    aligned: AlignedShard, aligner: Aligner
) -> tuple[Ints, Ints, NDArray[np.float64]]:
    """Return (source state, target state, count) of each arc, from its nodes' exit counts."""
    graphs, posteriors = aligned.speech.graphs, aligned.posteriors
    exits = np.maximum(posteriors.weights - posteriors.self_loop_weights, 0)
    visits = np.bincount(posteriors.nodes, exits, len(graphs.words))
    states, sources = graphs.get_states(aligner.trees), graphs.get_arc_sources()
    arc_weights = graphs.probs * visits[graphs.targets]
    totals = np.bincount(sources, arc_weights, len(visits))
    arc_counts = visits[sources] * arc_weights / (totals[sources] + 1e-3)
    return states[sources], states[graphs.targets], arc_counts


def _split_shard(
    item: tuple[Shard, tuple[int, ...]],
    extractor: FeatureExtractor,
    augmentation: FeatureAugmentation | None,
) -> list[Chunk]:
    shard, seed = item
    speech = read_shard(shard.path)
    cepstra = extractor.compute_cepstra(speech, reset_normalizer=shard.copy > 0)
    if augmentation:
        rng = np.random.default_rng(seed)
        cepstra = augmentation.distort_cepstra(extractor.analysis, cepstra, speech.lengths, rng)
    leaves, spans = extractor.compute_leaves(cepstra, speech.lengths), extractor.get_spans(shard)
    transcripts = StateGraphs(speech.graphs, speech.graphs.get_states(extractor.trees))
    spans = spans[spans[:, 1] > 0]
    _, firsts = np.unique(spans[:, 0] // _CHUNK_FRAMES, return_index=True)
    chunks = []
    for first, end in pairwise([*firsts, len(spans)]):
        subset, start = spans[first:end].copy(), spans[first, 0]
        subset[:, 0] -= start
        words = [shard.utterances[index].words for index in subset[:, 2]]
        chunk_leaves = leaves[start : start + subset[-1, :2].sum()]
        chunks.append(Chunk(chunk_leaves, subset, transcripts, words))
    return chunks
