"""Stages that tune the search settings on the held-out speakers, or set them explicitly."""

import logging
from dataclasses import fields, replace
from functools import partial
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter

from dmhmm.formats.text import normalize_transcript
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.evaluation.error_rates import score_transcripts
from dmhmm.trainer.evaluation.validation_task import ValidationResult, ValidationTask
from dmhmm.trainer.export import get_discrete_mixtures
from dmhmm.trainer.model import Model, SearchSettings

log = logging.getLogger("dmhmm")

_LANGUAGE_WEIGHTS = (3.0, 4.0, 5.5, 7.0, 9.0, 12.0)
#: In units of the language weight.
_PENALTIES = (-1.0, 0.0, 1.0)
#: In nats above the cost of entering a word.
_BEAMS = (10.0, 16.0, 22.0, 28.0, 35.0, 45.0, 60.0, 90.0)
#: The confidence threshold is lowered until it rejects at most this fraction of correct results.
_MAX_FALSE_REJECT_RATE = 0.01


def tune_search(
    model: Model,
    data: Dataset,
    *,
    max_search_error_rate: float = 0.01,
    max_active: int = 256,
    min_confidence: float = 0.5,
) -> Model:
    """Select the language weight and word penalty, then the beam, then the confidence threshold.

    The beam is the narrowest that changes at most `max_search_error_rate` of the words relative to
    the widest. The threshold is at most `min_confidence`.
    """
    task = ValidationTask(model, data)
    tune = partial(_tune_search_settings, max_error_rate=max_search_error_rate)
    # With layers, the tables approximate the Gaussians' scores so closely that one search suffices.
    shares_settings = model.discrete is not None and model.transform.is_nonlinear
    model = _set_gaussian_search(model, replace(model.gaussians.search, max_active=max_active))
    if not shares_settings:
        search = tune("Gaussians", task.score_with_gaussians(model), model.gaussians.search)
        model = _set_gaussian_search(model, search)
    if not model.discrete:
        return model
    model = set_search_settings(model, data, max_active=max_active)
    discrete = get_discrete_mixtures(model)
    search = tune("tables", task.score_with_tables(model), discrete.search)
    model = replace(model, discrete=replace(discrete, search=search))
    model = _set_gaussian_search(model, search) if shares_settings else model
    if not any(task.references):
        return model
    unbounded = replace(model, discrete=replace(discrete, search=search, export_bytes=None))
    results = task.score_as_commands(unbounded).decode_utterances({})
    confidences = [
        result.confidence
        for reference, result in zip(task.references, results, strict=True)
        if reference and normalize_transcript(result.text) == reference
    ]
    # A result with zero confidence, such as an incomplete one, is rejected at any threshold.
    nonzero = [confidence for confidence in confidences if confidence] or [1.0]
    threshold = min(min_confidence, float(np.quantile(nonzero, _MAX_FALSE_REJECT_RATE)))
    log.info("  confidence threshold %.2f", threshold)
    return set_search_settings(model, data, min_confidence=threshold)


def set_search_settings(
    model: Model,
    data: Dataset,
    *,
    language_weight: float | None = None,
    word_penalty: float | None = None,
    beam: float | None = None,
    max_active: int | None = None,
    garbage_penalty: float | None = None,
    min_confidence: float | None = None,
    silence_bias: float = 0.0,
) -> Model:
    """Override the tables' search settings, and add `silence_bias` nats to silence's scores.

    The bias compensates for training data having far less non-speech audio than a device receives.
    """
    arguments, discrete = locals(), get_discrete_mixtures(model)
    values = {field.name: arguments[field.name] for field in fields(SearchSettings)}
    search = replace(discrete.search, **{k: v for k, v in values.items() if v is not None})
    weights = discrete.log_weights.copy()
    weights[: model.trees.states_per_phone] += silence_bias
    return replace(model, discrete=replace(discrete, log_weights=weights, search=search))


def _set_gaussian_search(model: Model, search: SearchSettings) -> Model:
    return replace(model, gaussians=replace(model.gaussians, search=search))


def _tune_search_settings(
    name: str, result: ValidationResult, old: SearchSettings, max_error_rate: float
) -> SearchSettings:
    references = result.task.references

    def build_settings(weight: float, penalty: float, beam: float) -> dict[str, float]:
        start = weight * (result.task.word_cost + max(penalty, 0))
        return {"language_weight": weight, "word_penalty": weight * penalty, "beam": start + beam}

    grid = list(product(_LANGUAGE_WEIGHTS, _PENALTIES))
    hypotheses = result.decode_hypotheses([build_settings(*point, _BEAMS[-3]) for point in grid])
    errors = np.array([score_transcripts(references, texts).errors for texts in hypotheses], float)
    # Error counts on a few hundred words are noisy: smooth them and prefer the grid's centre.
    smoothed = gaussian_filter(errors.reshape(-1, len(_PENALTIES)), (0.6, 0.4), mode="nearest")
    distance = np.abs(np.log(np.array(_LANGUAGE_WEIGHTS) / 5.5))[:, None] + np.abs(_PENALTIES)
    best = grid[int(np.argmin(smoothed + np.sqrt(smoothed.min() + 1) / 3 * distance))]
    beams = [build_settings(*best, beam) for beam in _BEAMS]
    hypotheses = result.decode_hypotheses(beams)
    changed = np.array([score_transcripts(hypotheses[-1], texts).errors for texts in hypotheses])
    chosen = int(np.argmax(changed <= max_error_rate * sum(map(len, references))))
    search = replace(old, **beams[chosen])  # type: ignore[arg-type]
    log.info(
        "  %s: language weight %g, word penalty %g, beam %.0f",
        name, search.language_weight, search.word_penalty, search.beam,
    )  # fmt: skip
    log.info("  held out: %s", score_transcripts(references, hypotheses[chosen]))
    return search
