"""Static validation of a recipe's steps against the stage registry, before any training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmhmm.formats.errors import combine_errors
from dmhmm.trainer.frontend import Analysis
from dmhmm.trainer.model import Model
from dmhmm.trainer.recipes.registry import ModelSummary, Step, Trait
from dmhmm.trainer.stages.continuous import build_delta_transform

_ORDER_HINTS = {
    Trait.FLAT: "come before ci_ptm, cd_ptm and genones, and cannot start from a trained model",
    Trait.MONOPHONES: "come before cd_ptm",
    Trait.PTM: "come after ci_ptm and before genones",
    Trait.TABLES: "come after discretise, with no stage that trains Gaussians in between",
}


def validate_recipe(steps: Sequence[Step], start: Model | Analysis) -> None:
    """Raise InputError unless `steps` can run from a model, or from scratch on a front end."""
    model, errors = _summarize_model(start), []
    for step in steps:
        stage, settings = step.declaration, step.resolve_settings()
        messages = [f"must {_ORDER_HINTS[trait]}" for trait in stage.requires & ~model.traits]
        messages += stage.check(settings, model)
        if stage.needs_held_out and step.selection.get("everyone"):
            messages.append("needs held-out speakers: remove everyone from its table")
        errors += [f"[{step.name}] {message}" for message in messages]
        traits = model.traits & ~stage.invalidates | stage.produces
        model = replace(model, traits=traits, **stage.resize(settings, model))
    if errors:
        raise combine_errors("The recipe's stages cannot run as configured:", errors)


def _summarize_model(start: Model | Analysis) -> ModelSummary:
    if isinstance(start, Analysis):
        dims = len(build_delta_transform(start.cepstra).matrix)
        return ModelSummary(Trait.FLAT | Trait.MONOPHONES, start.cepstra, dims, 1)
    is_monophone, shape = not len(start.trees.columns), start.gaussians.means.shape[:2]
    conditions = {
        Trait.FLAT: is_monophone and shape == (start.trees.state_count, 1),
        Trait.MONOPHONES: is_monophone,
        Trait.PTM: np.array_equal(start.genones, start.trees.get_state_roots()[:, 0]),
        Trait.TABLES: start.discrete is not None,
    }
    traits = Trait(sum(trait.value for trait in Trait if conditions[trait]))
    return ModelSummary(traits, start.analysis.cepstra, len(start.transform.matrix), shape[1])
