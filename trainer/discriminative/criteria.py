"""Training criteria, and their gradients with respect to state log-likelihoods."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from dmhmm.trainer.hmm.forward_backward import Floats, Ints, Posteriors, forward_backward
from dmhmm.trainer.hmm.graphs import Graphs

Criterion = Literal["ml", "mmi", "mmse"]


class StateGraphs(NamedTuple):
    """Graphs, and the tied state of each node."""

    graphs: Graphs
    states: Ints


@dataclass
class Objective:
    """A criterion's value, summed over `sample_count` frames or utterances, and its gradients."""

    value: float
    sample_count: int
    score_gradient: Floats  # (frame, state)
    self_loop_gradient: NDArray[np.float64]  # (state,), with respect to the logits


@dataclass(frozen=True)
class AcousticScores:
    """A model's scores for some spans of frames, with the forward-backward settings."""

    scores: Floats  # (frame, state) log-likelihoods
    self_loop_probs: Floats
    spans: Ints
    #: The acoustic scale: the inverse of a decoder's language weight.
    scale: float
    #: For the denominator, in scaled nats. Numerators use a multiple of it.
    beam: float = 9.0
    min_posterior: float = 2e-3

    def compute_posteriors(
        self, graphs: StateGraphs, spans: Ints, *, beam_factor: float = 1.0
    ) -> Posteriors:
        """Run forward-backward over `spans`, with the beam multiplied by `beam_factor`."""
        return forward_backward(
            *graphs,
            self.self_loop_probs,
            spans,
            self.scores,
            scale=self.scale,
            beam=self.beam * beam_factor,
            min_posterior=self.min_posterior,
        )

    def rescore_posteriors(self, posteriors: Posteriors, source_scores: Floats) -> Posteriors:
        """Give `posteriors` from `source_scores` their expected log-likelihood under `scores`."""
        indices = posteriors.frames, posteriors.states
        gains = self.scale * posteriors.weights * (self.scores[indices] - source_scores[indices])
        span_gains = np.bincount(self._get_span_indices(posteriors), gains, len(self.spans))
        return posteriors._replace(log_likelihoods=posteriors.log_likelihoods + span_gains)

    def _get_span_indices(self, posteriors: Posteriors) -> NDArray[np.intp]:
        return np.searchsorted(self.spans[:, 0], posteriors.frames, side="right") - 1

    def make_objective(self, value: float, sample_count: int) -> Objective:
        """Return an objective whose gradients are zero."""
        state_zeros = np.zeros(len(self.self_loop_probs))
        return Objective(float(value), int(sample_count), np.zeros_like(self.scores), state_zeros)

    def accumulate_gradients(
        self, objective: Objective, posteriors: Posteriors, span_weights: NDArray[np.float64]
    ) -> None:
        """Add the gradient of each span's log-likelihood, times `span_weights`, to `objective`."""
        frames, _, states, weights, self_loops, _ = posteriors
        span, state_count = self._get_span_indices(posteriors), len(self.self_loop_probs)
        factors = (self.scale * span_weights).astype(np.float32)[span]
        indices = frames.astype(np.intp) * state_count + states
        np.add.at(objective.score_gradient.ravel(), indices, factors * weights)
        has_successor = frames + 1 < (self.spans[:, 0] + self.spans[:, 1])[span]
        logit_gradient = (self_loops - self.self_loop_probs[states] * weights) * has_successor
        objective.self_loop_gradient += np.bincount(states, factors * logit_gradient, state_count)


def compute_lf_mmi(
    acoustics: AcousticScores,
    numerator: Posteriors,
    denominator_graph: StateGraphs,
    *,
    boost: float = 0.0,
    renormalize: bool = False,
) -> Posteriors:
    """Compute boosted lattice-free MMI, as the numerator minus the denominator posteriors.

    The signed weights are the gradient with respect to the scaled scores, and `log_likelihoods` is
    each span's objective: 0 if its numerator has no path. A denominator path loses `boost` nats for
    each correct frame. `renormalize` makes each frame's weights sum to zero despite pruning.
    """
    is_aligned, spans = np.isfinite(numerator.log_likelihoods), acoustics.spans.copy()
    spans[~is_aligned, 1] = spans[:, 2] = 0
    scores = acoustics.scores.ravel()
    indices = numerator.frames.astype(np.intp) * acoustics.scores.shape[1] + numerator.states
    unboosted = scores[indices]
    np.subtract.at(scores, indices, np.float32(boost / acoustics.scale) * numerator.weights)
    frames, nodes, states, weights, self_loops, totals = acoustics.compute_posteriors(
        denominator_graph, spans
    )
    scores[indices] = unboosted
    mass = np.bincount(frames, weights).astype(np.float32)[frames] if renormalize else np.float32(1)
    negated = frames, nodes, states, -weights / mass, -self_loops / mass
    values = np.subtract(numerator.log_likelihoods, totals, np.zeros(len(spans)), where=is_aligned)
    return Posteriors._make([*(np.r_[numerator[i], negated[i]] for i in range(5)), values])


def compute_sequence_objective(
    acoustics: AcousticScores, numerator: Posteriors, denominator: StateGraphs, boost: float
) -> Objective:
    """Compute LF-MMI with dense gradients, summed over the frames of the aligned spans."""
    difference = compute_lf_mmi(acoustics, numerator, denominator, boost=boost)
    frame_count = acoustics.spans[np.isfinite(numerator.log_likelihoods), 1].sum()
    objective = acoustics.make_objective(difference.log_likelihoods.sum(), frame_count)
    acoustics.accumulate_gradients(objective, difference, np.ones(len(acoustics.spans)))
    return objective


def compute_isolated_objective(
    acoustics: AcousticScores, class_graphs: StateGraphs, labels: Ints, criterion: Criterion
) -> Objective:
    """Compute an HMM-Net criterion, where `labels` gives each span's index in `class_graphs`."""
    class_count = len(class_graphs.graphs.first_nodes) - 1
    spans, alignments = acoustics.spans.copy(), []
    for label in range(class_count):
        spans[:, 2] = label
        alignments.append(acoustics.compute_posteriors(class_graphs, spans, beam_factor=4))
    log_outputs = np.column_stack([alignment.log_likelihoods for alignment in alignments])
    targets = labels[:, None] == np.arange(class_count)
    is_aligned = np.isfinite(log_outputs[targets])
    log_outputs[~is_aligned] = 0
    log_posteriors = log_softmax(log_outputs, axis=1)
    posteriors = np.exp(log_posteriors)
    residuals = targets - posteriors
    if criterion == "ml":
        values, weights = log_outputs[targets], targets.astype(float)
    elif criterion == "mmi":
        values, weights = log_posteriors[targets] + np.log(class_count), residuals
    else:
        values = -0.5 * (residuals**2).sum(axis=1)
        weights = posteriors * (residuals - (posteriors * residuals).sum(axis=1, keepdims=True))
    objective = acoustics.make_objective(values[is_aligned].sum(), is_aligned.sum())
    for label, alignment in enumerate(alignments):
        acoustics.accumulate_gradients(objective, alignment, weights[:, label] * is_aligned)
    return objective


def add_cross_entropy(
    objective: Objective,
    acoustics: AcousticScores,
    numerator: Posteriors,
    log_priors: Floats,
    weight: float,
) -> None:
    """Add `weight` times each frame's target log-posterior, over the states in `log_priors`."""
    scale, gradient = np.float32(acoustics.scale), objective.score_gradient[:, : len(log_priors)]
    log_posteriors = log_softmax(acoustics.scores[:, : len(log_priors)] * scale + log_priors, 1)
    frames, _, states, weights, _, _ = numerator
    objective.value += weight * float(weights @ log_posteriors[frames, states])
    frame_weights = np.bincount(frames, weights, len(log_posteriors)).astype(np.float32)
    gradient -= np.exp(log_posteriors) * (weight * scale * frame_weights[:, None])
    np.add.at(gradient, (frames, states), weight * scale * weights)


def add_phone_loop_gradient(
    objective: Objective, acoustics: AcousticScores, tree_bounds: Ints, loop_states: Ints
) -> None:
    """Regress the score of each (phone, position) loop state on the best state of its tree.

    MMI leaves a frame's score offset free, but the decoder compares hypotheses with the loop. The
    Poisson regression is closest for the likeliest phones. Tree t starts at `tree_bounds[t]`.
    """
    scale, scores, states = np.float32(acoustics.scale), acoustics.scores, loop_states[1:].ravel()
    tree_maxima = np.maximum.reduceat(scores[:, : tree_bounds[-1]], tree_bounds[:-1], axis=1)
    frame_maxima = tree_maxima.max(axis=1, keepdims=True)
    targets = np.exp(scale * (tree_maxima - frame_maxima))
    predicted = np.exp(np.minimum(scale * (scores[:, states] - frame_maxima), 1))
    residuals = (targets[:, loop_states.shape[1] :] - predicted) / targets.sum(1, keepdims=True)
    objective.score_gradient[:, states] += scale * residuals
