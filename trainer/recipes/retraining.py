"""Retraining on the training and held-out sets with the selected hyperparameters."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from dmhmm.trainer.model import Model
from dmhmm.trainer.recipes.registry import Step
from dmhmm.trainer.stages.confidence import add_phone_loop

log = logging.getLogger("dmhmm")


def retrain_on_all_data(steps: Sequence[Step], run: Callable[[Sequence[Step]], Model]) -> Model:
    """Run `steps` to select epochs and search settings, then rerun from state tying on all data."""
    selection_steps = [_reduce_epochs(step) for step in steps]
    selected = run(selection_steps)
    tying_indices = [index for index, step in enumerate(steps) if step.declaration.ties_states]
    first = tying_indices[-2:][0] if tying_indices else 0
    final_steps = list(steps[:first])
    for index, step in enumerate(steps[first:], first):
        if step.declaration.stops_early:
            trained = run(selection_steps[: index + 1]).discrete
            if not (trained and trained.best_epoch):
                continue
            step = step.with_settings(epochs=trained.best_epoch)
        if not step.declaration.needs_held_out:
            step = replace(step, selection={**step.selection, "everyone": True})
        if not step.declaration.tunes_search:
            final_steps.append(step)
    log.info("Retraining with the held-out speakers included")
    model = run(final_steps)
    discrete = model.discrete
    if discrete and selected.discrete:
        discrete = replace(
            discrete, search=selected.discrete.search, confidence=selected.discrete.confidence
        )
        model = add_phone_loop(model) if discrete.confidence else model
    gaussians = replace(model.gaussians, search=selected.gaussians.search)
    return replace(model, gaussians=gaussians, discrete=discrete)


def _reduce_epochs(step: Step) -> Step:
    if not (fraction := step.declaration.selection_epoch_fraction):
        return step
    return step.with_settings(epochs=max(round(step.resolve_settings()["epochs"] * fraction), 1))
