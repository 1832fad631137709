"""A discrete model as a network, with its forward and backward passes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit, logsumexp

from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.trainer.discriminative.criteria import Objective
from dmhmm.trainer.export import quantize_tables
from dmhmm.trainer.hmm.forward_backward import (
    Floats,
    Ints,
    accumulate_rows,
    accumulate_terms,
    compute_component_posteriors,
)
from dmhmm.trainer.hmm.mixtures import (
    Terms,
    build_table_mixtures,
    compute_table_terms,
    sum_by_table_row,
)
from dmhmm.trainer.model import Model

_MAX_SELF_LOOP_LOGIT = 4.0


class SparseGradients(NamedTuple):
    """One chunk's gradients, for the (frame, state) entries above a threshold."""

    terms: Terms
    frames: Ints
    states: Ints
    component_gradients: Floats  # (entry, K), with respect to component log-likelihoods
    self_loop_gradient: NDArray[np.float64]  # (state,)


class TableNetwork:
    """A model with the `parameters` of `Basis.apply_offsets`. Rows sum to one if `normalized`."""

    def __init__(self, model: Model, parameters: list[Floats], *, normalized: bool = False) -> None:
        assert model.discrete is not None
        *arrays, logits = parameters
        if normalized:
            arrays = [array - logsumexp(array, axis=1, keepdims=True) for array in arrays]
        pairs = zip(model.discrete.tables, arrays, strict=False)
        tables = tuple(replace(table, log_probs=array) for table, array in pairs)
        self.discrete = replace(model.discrete, tables=tables, log_weights=arrays[-1])
        self.model, self.normalized = model, normalized
        self.self_loop_probs = expit(logits[:, 0].clip(-_MAX_SELF_LOOP_LOGIT, _MAX_SELF_LOOP_LOGIT))
        self._mixtures = build_table_mixtures(self.discrete, model.genones)
        # The decoder's kernel needs the states sorted by genone.
        order = np.argsort(model.genones, kind="stable")
        occupancy = self.discrete.occupancy[order]
        reordered = replace(self.discrete, log_weights=arrays[-1][order], occupancy=occupancy)
        quantized = quantize_tables(reordered, model.genones[order], self.self_loop_probs[order])
        self._scorer, self._inverse_order = DenseScorer(quantized), np.argsort(order)

    def compute_scores(self, leaves: NDArray[np.uint8]) -> Floats:
        """Return (frame, state) log-likelihoods, up to a constant for each frame.

        This runs the decoder's kernel on the exported bytes, so training is quantization-aware.
        """
        costs = self._scorer.score_frames(leaves).take(self._inverse_order, axis=1)
        return costs * np.float32(-1 / STEPS_PER_NAT)

    def backpropagate_scores(
        self, leaves: NDArray[np.uint8], objective: Objective, *, threshold: float
    ) -> SparseGradients:
        """Backpropagate the score gradients larger than `threshold` to the mixture components."""
        terms = compute_table_terms(self.discrete, leaves)
        frames, states, values = _find_sparse_entries(objective.score_gradient, threshold)
        gradients = compute_component_posteriors(self._mixtures, terms, frames, states, values)
        return SparseGradients(terms, frames, states, gradients, objective.self_loop_gradient)

    def sum_gradients(self, chunks: Iterable[SparseGradients]) -> list[Floats]:
        """Return the summed gradients of `chunks`, in the layout of the `parameters`."""
        discrete, term_sums = self.discrete, np.zeros_like(self._mixtures.coefficients)
        weight_sums = np.zeros(discrete.log_weights.shape)
        self_loop_sums = np.zeros(len(self.self_loop_probs))
        for terms, frames, states, component_gradients, self_loop_gradient in chunks:
            genones = self.model.genones[states]
            accumulate_terms(term_sums, terms, frames, genones, component_gradients)
            accumulate_rows(weight_sums, states, component_gradients)
            self_loop_sums += self_loop_gradient
        gradients = [*sum_by_table_row(discrete, term_sums), weight_sums.astype(np.float32)]
        if self.normalized:
            arrays = [*(table.log_probs for table in discrete.tables), discrete.log_weights]
            for gradient, log_probs in zip(gradients, arrays, strict=True):
                gradient -= np.exp(log_probs) * gradient.sum(axis=1, keepdims=True)
        return [*gradients, self_loop_sums.astype(np.float32)[:, None]]

    def build_model(self) -> Model:
        """Return the model, with each row's normalizer moved into the weights that use the row."""
        discrete, tables = self.discrete, []
        weights = discrete.log_weights.astype(float)
        for table in discrete.tables:
            totals = logsumexp(table.log_probs, axis=1)
            tables.append(replace(table, log_probs=table.log_probs - totals[:, None]))
            weights += totals[table.rows].reshape(-1, weights.shape[1])[self.model.genones]
        discrete = replace(discrete, tables=tuple(tables), log_weights=weights.astype(np.float32))
        return replace(self.model, discrete=discrete, self_loop_probs=self.self_loop_probs)


@njit(cache=True, nogil=True)
def _find_sparse_entries(gradient: Floats, threshold: float) -> tuple[Ints, Ints, Floats]:
    bound, values = np.float32(threshold), gradient.ravel()
    count = 0
    for index in range(len(values)):
        count += abs(values[index]) > bound
    indices = np.empty(count + 1, np.int64)
    count = 0
    for index in range(len(values)):
        indices[count] = index
        count += abs(values[index]) > bound
    frames, states = np.divmod(indices[:count], gradient.shape[1])
    return frames.astype(np.int32), states.astype(np.int32), values[indices[:count]]
