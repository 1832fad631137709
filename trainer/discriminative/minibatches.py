"""Frame-aligned speech, cut into fixed-length chunks and shuffled into minibatches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.shards import Shard, ShardData, read_shard
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    FeatureExtractor,
    dequantize_cepstra,
    map_aligned_shards,
)
from dmhmm.trainer.discriminative.feature_augmentation import FeatureAugmentation
from dmhmm.trainer.frontend.quantizer import get_frame_indices, pad_frame_indices
from dmhmm.trainer.hmm.forward_backward import Floats, Ints
from dmhmm.trainer.model import Model

#: (frames per chunk, chunks per minibatch) for cross-entropy and for LF-MMI.
FRAME_BATCH_SHAPE, SEQUENCE_BATCH_SHAPE = (24, 28), (64, 16)
_SAMPLE_BATCH_COUNT = 60
_SHUFFLE_BUFFER_FRAMES = 600_000
#: Silence is a third of the frames, and carries little information.
_SILENCE_WEIGHT = 0.3
_SILENT_CHUNK_KEEP_PROB = 0.5
_UNALIGNED = -1


class Minibatch(NamedTuple):
    """(frame, chunk) arrays. `cepstra` also has the network's context on either side."""

    cepstra: Floats
    states: Ints
    #: 0 for padding frames.
    weights: Floats
    #: The corpus index and the word count of each frame's utterance.
    corpora: Ints
    word_counts: Ints


class AlignedDataset:
    """Shards with the most probable state of each frame.

    With `by_original`, an augmented copy takes the alignment of its clean original.
    """

    def __init__(self, model: Model, data: Dataset, context: int, *, by_original: bool) -> None:
        self._data, self._context, self._extractor = data, context, FeatureExtractor(model)
        self._sources = {s.path: (by_original and s.original) or s for s in data.shards}
        aligned = {source.path: source for source in self._sources.values()}
        needed = replace(data, shards=tuple(aligned.values()))
        states = map_aligned_shards(needed, Aligner(model), _get_best_states)
        self._states = dict(zip(aligned, states, strict=True))
        self._sizes = np.array([sum(shard.lengths) for shard in data.shards])
        self._silence_states = model.trees.states_per_phone
        self._state_count = model.trees.state_count
        self.frame_count = int(self._sizes.sum())

    def compute_state_weights(self) -> NDArray[np.float64]:
        """Return the approximate (corpus, state) weighted frame counts of one epoch."""
        sources = {source.path: source for source in self._sources.values()}.values()
        count = 1 + max(u.corpus_index for shard in sources for u in shard.utterances)
        frames = np.zeros((count, self._state_count))
        for shard in sources:
            states, corpora = self._states[shard.path], _get_frame_corpora(shard, shard.lengths)
            np.add.at(frames, (corpora, states), (states != _UNALIGNED).astype(float))
        frames[:, : self._silence_states] *= _SILENCE_WEIGHT * (1 + _SILENT_CHUNK_KEEP_PROB) / 2
        return frames

    def limit_epochs(self, epochs: int, max_hours: float) -> float:
        """Return `epochs`, or the fractional epochs that make up `max_hours` if that is fewer."""
        return min(epochs, max_hours * 3600 / self._data.analysis.frame_seconds / self.frame_count)

    def sample_minibatches(
        self, rng: np.random.Generator, shape: tuple[int, int] = FRAME_BATCH_SHAPE
    ) -> list[Minibatch]:
        """Return a few minutes of minibatches, without augmentation."""
        epoch = self.iterate_epoch(*shape, None, 1, rng)
        return [batch for batch, _ in islice(epoch, _SAMPLE_BATCH_COUNT)]

    def iterate_epoch(
        self,
        frames: int,
        count: int,
        augmentation: FeatureAugmentation | None,
        tempo: float,
        rng: np.random.Generator,
    ) -> Iterator[tuple[Minibatch, float]]:
        """Yield minibatches of `count` chunks of `frames`, each with its fraction of the epoch.

        Half the utterances are sped up by a factor of at most `tempo`, at the same pitch.
        """
        order, workers = rng.permutation(len(self._sizes)), self._data.workers.without_cluster()
        offsets = np.arange(-self._context, frames + self._context)[:, None]
        buffer_count = min(self.frame_count // _SHUFFLE_BUFFER_FRAMES + 1, len(order))
        for group in np.array_split(order, buffer_count):
            items = [(self._data.shards[i], rng.integers(1 << 62)) for i in group]
            shards = workers.map(self._load_padded_shard, items, augmentation, tempo)
            buffer = Minibatch(*map(np.concatenate, zip(*shards, strict=True)))
            starts = np.arange(rng.integers(frames), len(buffer.states), frames)
            has_speech = np.maximum.reduceat(buffer.states, starts) >= self._silence_states
            is_kept = has_speech | (rng.random(len(starts)) < _SILENT_CHUNK_KEEP_PROB)
            starts = rng.permutation(starts[is_kept])
            fraction = self._sizes[group].sum() / self.frame_count / max(len(starts), 1)
            for first in range(0, len(starts), count):
                indices = (offsets + starts[first : first + count]) % len(buffer.states)
                middle = indices[self._context : self._context + frames]
                labels: list[np.ndarray] = [column[middle] for column in buffer[1:]]
                yield Minibatch(buffer.cepstra[indices], *labels), fraction * indices.shape[1]

    def _load_padded_shard(
        self, item: tuple[Shard, int], augmentation: FeatureAugmentation | None, tempo: float
    ) -> Minibatch:
        """Return a shard's aligned utterances, concatenated, each padded with its edge frames."""
        shard, seed = item
        speech, source = read_shard(shard.path), self._sources[shard.path]
        states = self._states[source.path]
        if source.path != shard.path:
            states = transfer_alignment(states, source.lengths, speech, self._silence_states)
        cepstra = self._extractor.compute_cepstra(speech, reset_normalizer=shard.copy > 0)
        lengths, rng = speech.lengths, np.random.default_rng(seed)
        if augmentation:
            cepstra = augmentation.distort_cepstra(self._extractor.analysis, cepstra, lengths, rng)
        if tempo > 1:
            tempos = tempo ** rng.uniform(-1, 1, len(lengths)).clip(0)
            kept, lengths = perturb_tempo(lengths, tempos)
            cepstra, states = cepstra[kept], states[kept]
        frames, is_real = pad_frame_indices(lengths, self._context)
        frames, is_real = (column[states[frames] != _UNALIGNED] for column in (frames, is_real))
        weights = np.where(states[frames] < self._silence_states, _SILENCE_WEIGHT, 1) * is_real
        word_counts = np.array([len(u.words) for u in shard.utterances], np.int32)
        return Minibatch(
            dequantize_cepstra(cepstra[frames]),
            states[frames].astype(np.int32),
            weights.astype(np.float32),
            _get_frame_corpora(shard, lengths)[frames],
            np.repeat(word_counts, lengths)[frames],
        )


def transfer_alignment(
    states: NDArray[np.int16], lengths: Sequence[int], copy: ShardData, silence: int
) -> NDArray[np.int16]:
    """Map an original's frame `states` to its augmented `copy`. Added padding is silence."""
    sizes = np.repeat(lengths, copy.lengths)
    first_frames = np.repeat(np.cumsum(lengths) - lengths, copy.lengths)
    start, speed = np.repeat(copy.timing, copy.lengths, axis=0).T
    indices = np.rint(start + get_frame_indices(copy.lengths) * speed).astype(np.int64)
    result = states[first_frames + indices.clip(0, sizes - 1)]
    result[(result >= silence) & (indices < 0)] = silence - 1
    result[(result >= silence) & (indices >= sizes)] = 0
    return result


def perturb_tempo(lengths: Ints, tempos: NDArray[np.float64]) -> tuple[NDArray[np.int64], Ints]:
    """Return the indices of the frames kept at each utterance's tempo, and the new lengths."""
    new_lengths = np.ceil(lengths / tempos).astype(np.int32)
    steps = (get_frame_indices(new_lengths) * np.repeat(tempos, new_lengths)).astype(np.int64)
    return np.repeat(np.cumsum(lengths) - lengths, new_lengths) + steps, new_lengths


def _get_frame_corpora(shard: Shard, lengths: Sequence[int] | Ints) -> Ints:
    return np.repeat(np.array([u.corpus_index for u in shard.utterances], np.int32), lengths)


def _get_best_states(aligned: AlignedShard, _: Aligner) -> NDArray[np.int16]:
    result = aligned.posteriors
    states, order = np.full(len(aligned.cepstra), _UNALIGNED, np.int16), result.weights.argsort()
    states[result.frames[order]] = result.states[order]
    return states
