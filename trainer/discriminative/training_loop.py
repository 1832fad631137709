"""The data-parallel training loop that the tables and the TDNN share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dmhmm.trainer.dataset.workers import WorkerPool

#: The work items of one parameter update, and the completed fraction of training before it.
TrainingStep = tuple[Sequence[Any], float]


class Trainable(Protocol):
    """Parameters with their criterion and optimizer."""

    def compute_gradients(self, item: Any, /) -> tuple[float, float, Any]:
        """Return the objective, its sample count and its gradients. Must be thread-safe."""

    def update_parameters(self, gradients: Iterable[Any], learning_rate: float, /) -> None:
        """Sum all of `gradients` in order, then apply one optimizer step."""


@dataclass
class TrainingLoop:
    """Computes gradients on the workers' threads. Results do not depend on the thread count."""

    trainable: Trainable
    workers: WorkerPool
    #: The learning rate, given the 1-based step number and the completed fraction of training.
    schedule: Callable[[int, float], float]
    step_count: int = 0

    def run_steps(self, steps: Iterable[TrainingStep]) -> float:
        """Apply one update for each of `steps`. Return their mean objective per sample."""
        objective = sample_count = 0.0

        def iterate_gradients(items: Sequence[Any]) -> Iterable[Any]:
            nonlocal objective, sample_count
            for value, count, gradients in self.workers.map(
                self.trainable.compute_gradients, items
            ):
                objective, sample_count = objective + value, sample_count + count
                yield gradients

        for items, progress in steps:
            self.step_count += 1
            learning_rate = self.schedule(self.step_count, progress)
            self.trainable.update_parameters(iterate_gradients(items), learning_rate)
        return objective / max(sample_count, 1)
