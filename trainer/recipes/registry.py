"""The stage registry: each stage's recipe name, function, preconditions and effects."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Any

import numpy as np

from dmhmm.formats.blob.front_end import MAX_SPLICED
from dmhmm.formats.blob.layout import COMPONENT_GROUP_SIZE
from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress.codebooks import validate_codebook_sizes
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.frontend import find_layer_errors
from dmhmm.trainer.model import Model
from dmhmm.trainer.recipes.keys import RECIPE_KEYS, SELECTION_KEYS, STOPPING_RULES, get_arguments
from dmhmm.trainer.stages import (
    adaptation,
    confidence,
    continuous,
    discrete,
    discriminative,
    layers,
    network,
    transforms,
    tuning,
    tying,
)

#: Values by recipe key.
Settings = Mapping[str, Any]


class Trait(Flag):
    """Structural properties of a model that stages require, produce and invalidate."""

    NONE = 0
    FLAT = auto()  # monophones with one Gaussian per state
    MONOPHONES = auto()
    PTM = auto()  # one set of Gaussians per phone
    TABLES = auto()  # discrete tables that match the Gaussians


@dataclass(frozen=True)
class ModelSummary:
    """The properties of a model that recipe validation tracks from step to step."""

    traits: Trait
    cepstra: int
    dims: int
    components: int


@dataclass(frozen=True)
class Stage:
    """The declaration of a stage. Its keys are `RECIPE_KEYS[name]`."""

    name: str
    function: Callable[..., Model]
    requires: Trait = Trait.NONE
    produces: Trait = Trait.NONE
    invalidates: Trait = Trait.NONE
    #: Yields an error for each setting that conflicts with another or with the input model.
    check: Callable[[Settings, ModelSummary], Iterator[str]] = lambda *_: iter(())
    #: Returns the `ModelSummary` sizes that the stage changes.
    resize: Callable[[Settings, ModelSummary], dict[str, Any]] = lambda *_: {}
    needs_held_out: bool = False
    #: Retraining on all data starts at the second last stage that ties states.
    ties_states: bool = False
    #: A flash budget replaces the last stage that compresses tables.
    compresses_tables: bool = False
    #: Retraining skips the stage and copies the search settings and confidence that it gave.
    tunes_search: bool = False
    #: The stage records its best epoch count on the held-out set, which retraining reuses.
    stops_early: bool = False
    #: The stage mixes the recordings of noise, music and rooms itself, without augmented copies.
    mixes_scenes: bool = False
    #: The fraction of `epochs` that suffices in a run that only selects hyperparameters.
    selection_epoch_fraction: float | None = None

    def __call__(self, model: Model, data: Dataset, **settings: Any) -> Model:
        """Run the stage with `settings` by recipe key."""
        return self.function(model, data, **get_arguments(RECIPE_KEYS[self.name], settings))

    def get_defaults(self) -> dict[str, Any]:
        """Return the function's default values by recipe key. Required keys are absent."""
        defaults = self.function.__kwdefaults__ or {}
        parameters = {key: spec.parameter or key for key, spec in RECIPE_KEYS[self.name].items()}
        return {key: defaults[name] for key, name in parameters.items() if name in defaults}


@dataclass(frozen=True)
class Step:
    """One run of the stage named `stage`. `selection` holds values of `SELECTION_KEYS`."""

    name: str
    stage: str
    settings: Settings
    selection: Settings = field(default_factory=dict)

    @property
    def declaration(self) -> Stage:
        """The stage's registry entry."""
        return STAGES[self.stage]

    def select_data(self, data: Dataset) -> Dataset:
        """Return the subset of `data` that the step reads."""
        return data.select_subset(**get_arguments(SELECTION_KEYS, self.selection))

    def resolve_settings(self) -> dict[str, Any]:
        """Return the stage's defaults, overridden by `settings`."""
        return {**self.declaration.get_defaults(), **self.settings}

    def with_settings(self, **settings: Any) -> "Step":
        """Return a copy with `settings` overridden."""
        return replace(self, settings={**self.settings, **settings})


def _check_flat_start(settings: Settings, _: ModelSummary) -> Iterator[str]:
    if not settings["iterations"]:
        yield "needs at least one iteration"


def _check_lda(settings: Settings, model: ModelSummary) -> Iterator[str]:
    width = (2 * settings["context"] + 1) * model.cepstra
    if width > MAX_SPLICED:
        yield f"splices {width} values, above the limit of {MAX_SPLICED}: lower context"
    if settings["dims"] > width:
        yield f"dims must be at most the {width} values that are spliced"


def _check_rank(settings: Settings, model: ModelSummary) -> Iterator[str]:
    if settings["kind"] == "low-rank" and settings["rank"] >= model.dims:
        yield f"rank must be below the {model.dims} dimensions"


def _check_layers(settings: Settings, model: ModelSummary) -> Iterator[str]:
    taps, spacing, units = (settings[key] for key in ("taps", "spacing", "units"))
    yield from find_layer_errors(taps, spacing, units, model.cepstra)
    if len(taps) == len(spacing) and (span := int(np.dot(np.subtract(taps, 1), spacing))) % 2:
        yield f"spans {span} frames, which must be even"
    if not settings["most_hours"]:
        yield "needs most_hours above 0"


def _check_codebooks(settings: Settings, model: ModelSummary) -> Iterator[str]:
    if model.components > 1 and model.components % COMPONENT_GROUP_SIZE:
        yield f"needs 1 or a multiple of {COMPONENT_GROUP_SIZE} gaussians, not {model.components}"
    try:
        validate_codebook_sizes(model.dims, settings["subvectors"], settings["bits"])
    except InputError as error:
        yield str(error)


def _check_stopping_rule(settings: Settings, _: ModelSummary) -> Iterator[str]:
    rules = [rule for rule in STOPPING_RULES if rule in settings]
    if sum(settings[rule] is not None for rule in rules) != 1:
        yield f"needs exactly one of {', '.join(rules)}"


def _check_step_scales(settings: Settings, _: ModelSummary) -> Iterator[str]:
    if not (settings["smooth"] or settings["rough"]):
        yield "needs smooth or rough above 0"


_FLAT, _MONOPHONES, _PTM, _TABLES = Trait
_COMPRESSION: dict[str, Any] = {"requires": _TABLES, "compresses_tables": True}
_DECLARATIONS = (
    Stage("flat_start", continuous.train_flat_start, requires=_FLAT, invalidates=_TABLES,
          check=_check_flat_start),
    Stage("ci_ptm", continuous.train_ci_ptm, requires=_FLAT, produces=_PTM,
          invalidates=_FLAT | _TABLES, resize=lambda keys, _: {"components": keys["gaussians"]}),
    Stage("screen", continuous.filter_transcripts, requires=_MONOPHONES),
    Stage("reestimate", continuous.reestimate_gaussians, invalidates=_TABLES),
    Stage("cd_ptm", tying.train_cd_ptm, requires=_PTM, invalidates=~_PTM, ties_states=True),
    Stage("genones", tying.train_genones, requires=_PTM, invalidates=~_MONOPHONES, ties_states=True,
          resize=lambda keys, model: {"components": min(model.components, *keys["gaussians"])}),
    Stage("lda", transforms.estimate_lda, invalidates=_TABLES, check=_check_lda,
          resize=lambda keys, _: {"dims": keys["dims"]}),
    Stage("shared_covariance", transforms.estimate_shared_covariance, invalidates=_TABLES,
          check=_check_rank),
    Stage("layers", layers.train_layers, invalidates=~_MONOPHONES, check=_check_layers,
          resize=lambda keys, _: {"dims": keys["dims"], "components": 1},
          selection_epoch_fraction=1 / 8),
    Stage("network", network.train_network, invalidates=~_MONOPHONES, produces=_TABLES,
          check=lambda keys, _: network.find_setting_errors(keys), needs_held_out=True,
          resize=lambda keys, _: {"dims": keys["dims"], "components": 1}, mixes_scenes=True),
    Stage("adapt_layers", adaptation.adapt_layers),
    Stage("discretise", discrete.discretize_model, produces=_TABLES, check=_check_codebooks),
    Stage("reestimate_tables", discrete.reestimate_tables, requires=_TABLES),
    Stage("pool_rows", discrete.pool_rows, check=_check_stopping_rule, **_COMPRESSION),
    Stage("merge_leaves", discrete.merge_leaves, check=_check_stopping_rule, **_COMPRESSION),
    Stage("fit_flash", discrete.fit_flash_budget, needs_held_out=True, **_COMPRESSION),
    Stage("export_rows", discrete.set_export_rows, **_COMPRESSION),
    Stage("discriminate", discriminative.train_discriminatively, requires=_TABLES,
          check=_check_step_scales, stops_early=True),
    Stage("tune", tuning.tune_search, needs_held_out=True, tunes_search=True),
    Stage("confidence", confidence.train_confidence, requires=_TABLES, needs_held_out=True,
          tunes_search=True),
    Stage("set_search", tuning.set_search_settings, requires=_TABLES),
)  # fmt: skip
STAGES = {stage.name: stage for stage in _DECLARATIONS}
