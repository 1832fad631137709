"""Model-size search: train candidate shapes within a flash budget and select the best."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import MAX_INPUTS, MAX_UNITS, UNIT_GROUP
from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.evaluation.validation_task import ValidationTask
from dmhmm.trainer.model import Model
from dmhmm.trainer.recipes.registry import Settings, Step
from dmhmm.trainer.stages.tying import get_default_state_count

log = logging.getLogger("dmhmm")

StepRunner = Callable[[Sequence[Step]], Model]

#: Each candidate keeps this fraction of the recipe's dimensions, subvectors and bits.
_WIDTH_FACTORS = (1.0, 0.8, 0.6)
#: Pool indices and weights get this fraction of the budget less the front end and a small graph.
_INDEX_FRACTION, _OVERHEAD_BYTES = 0.62, 14_000
#: The part of that overhead reserved for the graph and its symbols.
_SMALL_GRAPH_BYTES = 11_000
#: With layers: the fraction available to states, and the bytes reserved per table.
_STATE_FRACTION, _MIN_TABLE_BYTES = 0.4, 160
#: Weights also cost instructions, so spare flash enlarges the layers by at most this factor.
_MAX_GROWTH = 1.4


def select_model_for_budget(
    max_flash: int, steps: Sequence[Step], run: StepRunner, data: Dataset
) -> list[Step]:
    """Return the variant of `steps` within `max_flash` bytes with the fewest held-out errors."""
    steps = _insert_budget_step(steps, max_flash)
    candidates = list(_generate_candidates(max_flash - _OVERHEAD_BYTES, steps, run, data))
    if len(candidates) == 1:
        return candidates[0]
    scored: list[tuple[int, list[Step]]] = []
    last_error = None
    for candidate in candidates:
        try:
            # The word loop has no rejection, so only the winner needs a confidence classifier.
            model = run([step for step in candidate if step.stage != "confidence"])
        except InputError as error:
            last_error = error  # a narrower candidate may still fit
            continue
        errors = ValidationTask(model, data).score_with_tables(model).count_errors()
        log.info("Candidate %d, held out: %s", len(scored) + 1, errors)
        scored.append((errors.errors, candidate))
    if last_error and not scored:
        raise last_error
    return min(scored, key=lambda pair: pair[0])[1]


def _insert_budget_step(steps: Sequence[Step], max_flash: int) -> list[Step]:
    """Replace the last compression step with fit_flash, or insert it before the last tuning."""
    compressing = [i for i, step in enumerate(steps) if step.declaration.compresses_tables]
    tunes = [False, *(step.declaration.tunes_search for step in steps)]
    tuning = [i for i in range(len(steps)) if tunes[i + 1] and not tunes[i]]
    index = (compressing or tuning or [len(steps)])[-1]
    budget_step = Step("fit_flash", "fit_flash", {"max_flash": max_flash})
    return [*steps[:index], budget_step, *steps[index + bool(compressing) :]]


def _generate_candidates(
    budget: int, steps: list[Step], run: StepRunner, data: Dataset
) -> Iterator[list[Step]]:
    """Yield variants for `budget` bytes, trading subvectors for states until the target fits."""
    last = {step.stage: step for step in steps}
    settings = {stage: step.resolve_settings() for stage, step in last.items()}
    target_states = settings.get("cd_ptm", {}).get("states") or get_default_state_count(data)

    def override(overrides: Mapping[str, Settings]) -> list[Step]:
        """Apply `overrides[stage]` to the last step of each stage."""
        return [
            s.with_settings(**overrides.get(s.stage, {})) if s is last[s.stage] else s
            for s in steps
        ]

    if last.keys() >= {"cd_ptm", "layers", "discretise"}:
        # Layers cannot shrink later, so the graph's size must be known before they are trained.
        size_layers = partial(_size_layers, budget, target_states, settings, data)
        tied = run(override(size_layers(0))[: steps.index(last["layers"])])
        graph = ValidationTask(tied, data).graph
        graph_bytes = graph.cells.nbytes + sum(len(s.word.encode()) + 6 for s in graph.symbols)
        yield override(size_layers(max(graph_bytes - _SMALL_GRAPH_BYTES, 0)))
    elif last.keys() >= {"lda", "cd_ptm", "genones", "discretise"}:
        genones = settings["genones"]
        for factor in _WIDTH_FACTORS:
            sizes = _scale_settings(settings["discretise"], factor, "subvectors", "bits")
            state_bytes = genones["gaussians"][-1] * (genones["share"] * sizes["subvectors"] + 1)
            max_states = int(_INDEX_FRACTION * budget / state_bytes)
            dims = _scale_settings(settings["lda"], factor, "dims")
            states = {"states": max(min(max_states, target_states), 1)}
            yield override({"lda": dims, "cd_ptm": states, "discretise": sizes})
            if max_states >= target_states:
                return
    else:
        yield steps


def _scale_settings(settings: Settings, factor: float, *keys: str) -> dict[str, int]:
    return {key: max(round(factor * settings[key]), 1) for key in keys}


def _size_layers(
    budget: int, target_states: int, settings: Settings, data: Dataset, extra_graph_bytes: int
) -> dict[str, Settings]:
    """Return overrides that cap the states and fit the widest layers beside minimal tables.

    Small tables cost almost no accuracy, so they get only the remaining bytes. Layers larger than
    the recipe's train for proportionally more epochs.
    """
    layers, factor = settings["layers"], 1.0 if budget > 3 * _OVERHEAD_BYTES // 2 else 0.5
    sizes = _scale_settings(settings["discretise"], factor, "subvectors", "bits")
    dims, state_bytes = _scale_settings(layers, factor, "dims")["dims"], sizes["subvectors"] + 5
    states = max(min(target_states, int(_STATE_FRACTION * budget / state_bytes)), 1)
    phone_loop_states = len(data.units.phones) * data.states_per_phone
    budget -= extra_graph_bytes + max(states, phone_loop_states) * state_bytes
    budget -= sizes["subvectors"] * _MIN_TABLE_BYTES
    taps, outputs = [*layers["taps"], 1], dims + -dims % UNIT_GROUP

    def count_inputs(units: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.multiply(taps, [data.analysis.cepstra, *units])

    def count_bytes(units: NDArray[np.int64]) -> int:
        return int(np.dot(count_inputs(units) + 4, [*units, outputs]))

    units = np.array(layers["units"])
    default_bytes = count_bytes(units)
    while count_bytes(units) > budget and units.max() > UNIT_GROUP:
        units[units.argmax()] -= UNIT_GROUP
    for index in np.argsort(units, kind="stable").tolist() * 2:
        wider = units + UNIT_GROUP * (np.arange(len(units)) == index)
        allowed = wider.max() <= MAX_UNITS and count_inputs(wider).max() <= MAX_INPUTS
        if allowed and count_bytes(wider) <= min(budget, _MAX_GROWTH * default_bytes):
            units = wider
    epochs = round(layers["epochs"] * max(count_bytes(units) / default_bytes, 1))
    return {
        "cd_ptm": {"states": states},
        "layers": {"units": tuple(units.tolist()), "dims": dims, "epochs": epochs},
        "discretise": sizes,
    }
