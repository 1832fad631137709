"""Dense forward-backward over a minibatch of scenes, which have frame labels but no transcripts.

The numerator allows each label to move in time. The denominator is a bigram of the states, so it
knows how phones may follow one another, and no word.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

#: Only every second frame is scored: neighboring frames add little but cost.
SUBSAMPLING = 2
#: Scenes are cut into chunks of this many scored frames, which are processed in parallel.
CHUNK_FRAMES = 28
#: A state may occur this many frames from where it is the label.
TOLERANCE_FRAMES = 3
#: Added to every transition's probability, so that a path always exists.
LEAK_PROBABILITY = 1e-7
#: Rarer transitions are dropped, which keeps the bigram sparse.
_MIN_PROBABILITY = 1e-4
#: A frame's scaled scores are floored this far below their maximum, against underflow.
_SCORE_RANGE = 20.0


class ScenePosteriors(NamedTuple):
    """(scene, frame, candidate) states and numerator, and (scene, frame, state) denominator."""

    candidates: Tensor
    numerator: Tensor
    denominator: Tensor


class StateBigram:
    """Transition probabilities between scored frames, from `count_transitions`."""

    def __init__(self, counts: Tensor) -> None:
        self.matrix = counts / counts.sum(1, keepdim=True).clamp(min=1)
        self.matrix *= self.matrix >= _MIN_PROBABILITY
        self._transitions = torch.stack([self.matrix.T, self.matrix])
        if not counts.is_cuda:  # few are nonzero, but a GPU multiplies the whole faster
            with warnings.catch_warnings(action="ignore"):  # PyTorch calls the layout a beta
                self._transitions = torch.block_diag(*self._transitions).to_sparse_csr()

    def compute_posteriors(
        self, scores: Tensor, labels: Tensor, is_labelled: Tensor
    ) -> ScenePosteriors:
        """Return the posteriors for (scene, frame, state) scaled log-likelihoods, overwriting them.

        `labels` has every frame. The others have the scored frames, a multiple of CHUNK_FRAMES.
        Unlabelled frames' scores are ignored.
        """
        scene_count, frame_count = is_labelled.shape
        first, last = (labels[:, index, None].expand(-1, TOLERANCE_FRAMES) for index in (0, -1))
        padded = torch.cat([first, labels, last], 1)
        candidates = padded.unfold(1, 2 * TOLERANCE_FRAMES + 1, SUBSAMPLING)
        candidates = candidates[:, :frame_count]
        is_distinct = functional.pad(candidates.diff(dim=2) != 0, (1, 0), value=True)
        scores.sub_(scores.amax(2, keepdim=True)).mul_(is_labelled[..., None])
        emissions = scores.clamp_(min=-_SCORE_RANGE).exp_()

        states = _split_chunks(candidates)
        steps = self.matrix[states[:-1, :, None], states[1:, None]] + LEAK_PROBABILITY
        steps = torch.stack([steps, steps.flip(0).transpose(1, 2)], 1)
        numerator = _run_forward_backward(
            _split_chunks(emissions.gather(2, candidates) * is_distinct),
            lambda frame, vectors: (steps[frame] * vectors[:, :, None]).sum(1),
        )
        denominator = _run_forward_backward(_split_chunks(emissions), self._apply_transitions)
        joined = (x.reshape(scene_count, frame_count, -1) for x in (numerator, denominator))
        return ScenePosteriors(candidates, *joined)

    def _apply_transitions(self, _frame: int, vectors: Tensor) -> Tensor:
        operand = vectors if vectors.is_cuda else vectors.flatten(0, 1)
        return (self._transitions @ operand).view_as(vectors).add_(LEAK_PROBABILITY)


def count_transitions(labels: Tensor, state_count: int) -> Tensor:
    """Return the (previous, next) counts of the states along the last axis of `labels`."""
    pairs = labels[..., :-SUBSAMPLING].long() * state_count + labels[..., SUBSAMPLING:]
    return torch.bincount(pairs.flatten(), minlength=state_count**2).view(state_count, state_count)


def _split_chunks(values: Tensor) -> Tensor:
    """View (scene, frame, state) `values` as (frame, state, chunk)."""
    return values.reshape(-1, CHUNK_FRAMES, values.shape[2]).permute(1, 2, 0)


def _run_forward_backward(
    emissions: Tensor, apply_transitions: Callable[[int, Tensor], Tensor]
) -> Tensor:
    """Return the (chunk, frame, state) posteriors of (frame, state, chunk) `emissions`.

    `apply_transitions` advances the stacked forward and backward vectors, which each sum to 1.
    """
    emissions = emissions.contiguous()
    posteriors, vectors = emissions.clone(), torch.stack([emissions[0], emissions[-1]])
    for frame in range(1, len(emissions)):
        vectors = apply_transitions(frame - 1, vectors.div_(vectors.sum(1, keepdim=True)))
        for vector, index in zip(vectors, (frame, -1 - frame), strict=True):
            posteriors[index].mul_(vector)
            vector.mul_(emissions[index])
    return posteriors.div_(posteriors.sum(1, keepdim=True)).permute(2, 0, 1)
