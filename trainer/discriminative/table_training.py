"""Adam on the tables, mixture weights and self-loop logits of a discrete model."""

from collections.abc import Iterable

import numpy as np

from dmhmm.trainer.discriminative.basis import Basis
from dmhmm.trainer.discriminative.criteria import Criterion
from dmhmm.trainer.discriminative.optimizers import AdamOptimizer
from dmhmm.trainer.discriminative.supervision import Chunk, Supervision
from dmhmm.trainer.discriminative.table_network import SparseGradients, TableNetwork
from dmhmm.trainer.hmm.forward_backward import Floats
from dmhmm.trainer.model import Model

#: Score gradients below this fraction of a frame are not backpropagated.
_MIN_SCORE_GRADIENT = 0.004
_MOMENTUM = 0.8


class TableTrainer:
    """Trains offsets from zero in `basis`, and keeps their moving average, which is less noisy."""

    def __init__(
        self,
        model: Model,
        basis: Basis,
        criterion: Criterion,
        *,
        supervision: Supervision,
        epsilon: float,
        averaging_steps: float,
    ) -> None:
        self._model, self._basis, self._supervision = model, basis, supervision
        self.criterion, self._averaging_steps, self._step_count = criterion, averaging_steps, 0
        self._offsets, self.mean_offsets = np.zeros((2, basis.size), np.float32)
        #: The sum of all gradients since the caller last zeroed it.
        self.gradient_sum = np.zeros(basis.size)
        self._optimizer = AdamOptimizer(self._offsets, momentum=_MOMENTUM, epsilon=epsilon)
        self._network = self.build_network(self._offsets)

    def build_network(self, offsets: Floats) -> TableNetwork:
        """Return the network at `offsets`. Maximum likelihood needs its rows normalized."""
        parameters = self._basis.apply_offsets(offsets)
        return TableNetwork(self._model, parameters, normalized=self.criterion == "ml")

    def compute_gradients(self, chunk: Chunk) -> tuple[float, float, SparseGradients]:
        """Return the objective of `chunk`, its sample count and its gradients."""
        objective = self._supervision.compute_objective(chunk, self._network, self.criterion)
        threshold = _MIN_SCORE_GRADIENT * self._supervision.scale
        gradients = self._network.backpropagate_scores(chunk.leaves, objective, threshold=threshold)
        return objective.value, objective.sample_count, gradients

    def update_parameters(self, gradients: Iterable[SparseGradients], learning_rate: float) -> None:
        """Apply one Adam step, and update the moving average."""
        gradient = self._basis.project_gradients(self._network.sum_gradients(gradients))
        self._optimizer.update_parameters(gradient, learning_rate)
        self.gradient_sum += gradient
        self._step_count += 1
        window = min(self._step_count, max(self._averaging_steps, 1))
        self.mean_offsets += np.float32(1 / window) * (self._offsets - self.mean_offsets)
        self._network = self.build_network(self._offsets)
