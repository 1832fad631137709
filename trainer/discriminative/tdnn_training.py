"""The TDNN's optimizers and learning-rate schedule."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.workers import WorkerPool
from dmhmm.trainer.discriminative.minibatches import Minibatch
from dmhmm.trainer.discriminative.network_adaptation import AdaptableNetwork
from dmhmm.trainer.discriminative.optimizers import AdamOptimizer, MuonOptimizer
from dmhmm.trainer.discriminative.tdnn import Tdnn
from dmhmm.trainer.discriminative.tdnn_criteria import FrameCriterion, SequenceCriterion
from dmhmm.trainer.discriminative.training_loop import TrainingLoop, TrainingStep
from dmhmm.trainer.hmm.forward_backward import Floats

log = logging.getLogger("dmhmm")

#: Yields one epoch's minibatches, each with its fraction of the epoch.
EpochSource = Callable[[], Iterator[tuple[Minibatch, float]]]

#: Fixed, so that results do not depend on the number of workers.
_MINIBATCHES_PER_STEP = 2
_WARMUP_STEPS, _REPORT_COUNT, _MOMENTUM = 60, 5, 0.95
#: Both are relative to the learning rate. Biases have no weight decay.
_ADAM_RATE_FACTOR, _WEIGHT_DECAY = 0.5, 0.025


class TdnnTrainer:
    """Trains a network in place: Muon for the layers' matrices, Adam for biases and the softmax."""

    def __init__(
        self,
        network: Tdnn | AdaptableNetwork,
        criterion: FrameCriterion | SequenceCriterion,
        workers: WorkerPool,
        l1_penalty: float,
        *,
        freeze_softmax: bool = False,
    ) -> None:
        self._network, self._criterion, self._l1_penalty = network, criterion, l1_penalty
        self._workers, softmax = workers.without_cluster(), network.parameters[-1]
        self._optimizers = [
            MuonOptimizer(array, momentum=_MOMENTUM)
            if array.ndim == 2 and array is not softmax
            else AdamOptimizer(array, momentum=_MOMENTUM, nesterov=True)
            for array in network.parameters[: -1 if freeze_softmax else None]
        ]
        #: (output,) the weighted frames that each output has been the target of.
        self.target_counts = np.zeros(softmax.shape[1])

    def run_epochs(self, source: EpochSource, epochs: float, learning_rate: float) -> None:
        """Train for `epochs`, with a warm-up to `learning_rate` and a linear decay."""

        def get_learning_rate(step: int, progress: float) -> float:
            return learning_rate * min(step / _WARMUP_STEPS, 1) * (1.01 - progress)

        loop = TrainingLoop(self, self._workers, get_learning_rate)
        steps = _iterate_steps(source, epochs)
        for index, group in groupby(steps, lambda step: int(step[1] * _REPORT_COUNT)):
            percent = 100 * (index + 1) // _REPORT_COUNT
            log.info("  %s, %d%%: %.3f", self._criterion.name, percent, loop.run_steps(group))

    def compute_gradients(self, batch: Minibatch) -> tuple[float, float, list[NDArray]]:
        """Return the objective, the frame weight, and the gradients followed by target counts."""
        activations: Any
        logits, activations = self._network.compute_logits(batch.cepstra)
        objective, counts = self._criterion(batch, logits), self._criterion.count_targets(batch)
        gradients = self._network.compute_gradients(activations, logits, self._l1_penalty)
        return objective, counts.sum(), [*gradients, counts]

    def update_parameters(self, gradients: Iterable[list[NDArray]], learning_rate: float) -> None:
        """Apply one optimizer step. Two workers take alternate layers."""
        *totals, counts = (sum(arrays[1:], arrays[0]) for arrays in zip(*gradients, strict=True))
        self.target_counts += counts
        groups = [[i for i in range(len(self._optimizers)) if i // 2 % 2 == k] for k in (0, 1)]
        list(self._workers.map(self._update_group, groups, totals, learning_rate))

    def _update_group(self, indices: list[int], gradients: list[Floats], rate: float) -> None:
        for index in indices:
            array, optimizer = self._network.parameters[index], self._optimizers[index]
            if array.ndim == 2:
                array *= 1 - rate * _WEIGHT_DECAY
            factor = _ADAM_RATE_FACTOR if isinstance(optimizer, AdamOptimizer) else 1
            optimizer.update_parameters(gradients[index], rate * factor)


def _iterate_steps(source: EpochSource, epochs: float) -> Iterator[TrainingStep]:
    minibatches, progress = (item for _ in count() for item in source()), 0.0
    while progress < 1:
        batches, fractions = zip(*islice(minibatches, _MINIBATCHES_PER_STEP), strict=True)
        yield batches, progress
        progress += sum(fractions) / epochs
