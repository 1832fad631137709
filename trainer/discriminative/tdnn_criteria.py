"""The TDNN's criteria, which overwrite (frame, chunk, output) logits with their gradient."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dmhmm.trainer.discriminative.criteria import AcousticScores, StateGraphs, compute_lf_mmi
from dmhmm.trainer.discriminative.minibatches import Minibatch
from dmhmm.trainer.hmm.forward_backward import Floats, Ints, Posteriors, make_spans
from dmhmm.trainer.hmm.simd import (
    SIMD_WIDTH,
    broadcast_scalar,
    exp_or_zero,
    load_vector,
    multiply_add,
    reduce_max,
    reduce_sum,
    store_vector,
)
from dmhmm.trainer.model import Model

#: The fraction of each frame's target that goes to its phone-loop state. Sharing one softmax with
#: the tied states puts the loop's scores on the same level as theirs.
PHONE_LOOP_WEIGHT = 0.25
#: The prior ratio of a state that a corpus never contains.
_MIN_PRIOR_RATIO = 0.01
_BEAM, _MIN_POSTERIOR = 8.0, 2e-3


def get_loop_states(model: Model) -> NDArray[np.int32]:
    """Return each state's counterpart in the phone loop, or the state itself if there is none."""
    states = np.arange(len(model.self_loop_probs), dtype=np.int32)
    if len(model.garbage):
        states[: model.trees.state_count] = model.garbage[tuple(model.trees.get_state_roots().T)]
    return states


class FrameCriterion:
    """Cross-entropy: the log-posterior of each frame's aligned state.

    A corpus of few words would bias similar audio towards those words. So each corpus's log prior
    ratios, from (corpus, state) `weights`, are added to the logits with the factor `balance`.
    """

    name = "cross-entropy"

    def __init__(self, model: Model, weights: NDArray[np.float64], balance: float) -> None:
        self.output_count = len(model.self_loop_probs) + -len(model.self_loop_probs) % SIMD_WIDTH
        self._loop_states = get_loop_states(model)
        counts = np.array([self._count_soft_targets(np.arange(len(row)), row) for row in weights])
        pooled = (counts.sum(axis=0) + 1) / (counts.sum() + self.output_count)
        prior_ratios = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) / pooled
        self._logit_offsets = (balance * np.log(prior_ratios + _MIN_PRIOR_RATIO)).astype(np.float32)

    def __call__(self, batch: Minibatch, logits: Floats, weight: float = 1.0) -> float:
        """Return the objective times `weight`, and overwrite `logits` with its gradient."""
        states, weights = batch.states.ravel(), np.float32(weight) * batch.weights.ravel()
        rows, corpora = logits.reshape(len(states), -1), batch.corpora.ravel()
        return _compute_cross_entropy(
            rows, self._logit_offsets, corpora, states, self._loop_states[states], weights
        )

    def count_targets(self, batch: Minibatch) -> NDArray[np.float64]:
        """Return the weighted frame count of each output in `batch`."""
        return self._count_soft_targets(batch.states.ravel(), batch.weights.ravel())

    def _count_soft_targets(
        self, states: NDArray[np.integer], weights: NDArray[np.floating]
    ) -> NDArray[np.float64]:
        tied_counts, loop_counts = (
            np.bincount(x, weights, self.output_count) for x in (states, self._loop_states[states])
        )
        return (1 - PHONE_LOOP_WEIGHT) * tied_counts + PHONE_LOOP_WEIGHT * loop_counts


@dataclass(frozen=True)
class SequenceCriterion:
    """LF-MMI with each chunk's fixed alignment as the numerator, plus cross-entropy."""

    name = "LF-MMI"
    frame_criterion: FrameCriterion
    denominator: StateGraphs
    self_loop_probs: Floats
    log_priors: Floats
    scale: float
    #: Cross-entropy keeps the phone loop's score level and the alignments from drifting.
    cross_entropy_weight: float
    #: Utterances with fewer words get only cross-entropy.
    min_words: int

    def __call__(self, batch: Minibatch, logits: Floats) -> float:
        """Return the objective, up to a constant, and overwrite `logits` with its gradient."""
        selected = np.flatnonzero(batch.word_counts.min(axis=0) >= self.min_words)
        if not len(selected):
            return self.frame_criterion(batch, logits, self.cross_entropy_weight)
        length, states = len(logits), batch.states.T[selected].ravel()
        scores = logits.swapaxes(0, 1)[selected].reshape(len(states), -1) - self.log_priors
        spans = make_spans(np.full(len(selected), length, np.int32), 0)
        acoustics = AcousticScores(
            scores, self.self_loop_probs, spans, self.scale, _BEAM, _MIN_POSTERIOR
        )
        frames, ones = np.arange(len(states), dtype=np.int32), np.ones(len(states), np.float32)
        totals = self.scale * scores[frames, states].reshape(-1, length).sum(axis=1, dtype=float)
        numerator = Posteriors(frames, states, states, ones, 0 * ones, totals)
        # A frame whose gradient does not sum to zero would raise all its logits without bound.
        difference = compute_lf_mmi(acoustics, numerator, self.denominator, renormalize=True)
        value = self.frame_criterion(batch, logits, self.cross_entropy_weight)
        chunks, times = np.divmod(difference.frames, length)
        indices = np.ravel_multi_index((times, selected[chunks], difference.states), logits.shape)
        np.add.at(logits.ravel(), indices, difference.weights)
        return value + difference.log_likelihoods.sum() / self.scale

    def count_targets(self, batch: Minibatch) -> NDArray[np.float64]:
        """Return the weighted frame count of each output in `batch`."""
        return self.frame_criterion.count_targets(batch)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_cross_entropy(
    logits: Floats, offsets: Floats, corpora: Ints, states: Ints, loop_states: Ints, weights: Floats
) -> float:
    width, value = logits.shape[1], 0.0
    zero, one, loop_weight = (
        broadcast_scalar(0.0),
        broadcast_scalar(1.0),
        np.float32(PHONE_LOOP_WEIGHT),
    )
    for t in range(len(logits)):
        best, sums, offset_shift = np.float32(-np.inf), zero, (corpora[t] - t) * width
        for i in range(t * width, (t + 1) * width, SIMD_WIDTH):
            row = multiply_add(load_vector(logits, i), one, load_vector(offsets, i + offset_shift))
            store_vector(logits, i, row)
            best = max(best, reduce_max(row))
        target = (1 - loop_weight) * logits[t, states[t]] + loop_weight * logits[t, loop_states[t]]
        for i in range(t * width, (t + 1) * width, SIMD_WIDTH):
            shifted = multiply_add(load_vector(logits, i), one, broadcast_scalar(-best))
            # The floor keeps the gradients out of the slow subnormal range.
            exponentials = multiply_add(exp_or_zero(shifted), one, broadcast_scalar(1e-15))
            store_vector(logits, i, exponentials)
            sums = multiply_add(exponentials, one, sums)
        total = reduce_sum(sums)
        value += weights[t] * (target - best - np.log(total))
        factor = broadcast_scalar(-weights[t] / total)
        for i in range(t * width, (t + 1) * width, SIMD_WIDTH):
            store_vector(logits, i, multiply_add(load_vector(logits, i), factor, zero))
        logits[t, states[t]] += (1 - loop_weight) * weights[t]
        logits[t, loop_states[t]] += loop_weight * weights[t]
    return value
