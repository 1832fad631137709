"""End-to-end training of a model from corpora and a recipe."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.audio import read_audio
from dmhmm.formats.corpus import Utterance, read_corpus
from dmhmm.formats.corpus.recordings import list_audio_files
from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon, read_lexicon
from dmhmm.trainer.dataset.augmentation.filters import trim_impulse_response
from dmhmm.trainer.dataset.cache import evict_unused_entries, get_cache_path
from dmhmm.trainer.dataset.preparation import (
    Dataset,
    choose_sample_rate,
    prepare_dataset,
    select_utterances,
)
from dmhmm.trainer.dataset.units import build_unit_inventory, build_whole_word_lexicon
from dmhmm.trainer.dataset.workers import open_workers
from dmhmm.trainer.frontend import Analysis
from dmhmm.trainer.hashing import compute_digest, hash_source_files
from dmhmm.trainer.model import Model
from dmhmm.trainer.model.validation import validate_model
from dmhmm.trainer.recipes.loading import Recipe, load_recipe
from dmhmm.trainer.recipes.registry import Step
from dmhmm.trainer.recipes.retraining import retrain_on_all_data
from dmhmm.trainer.recipes.size_search import select_model_for_budget
from dmhmm.trainer.recipes.validation import validate_recipe
from dmhmm.trainer.stages.continuous import initialize_model
from dmhmm.trainer.store import compute_model_digest, load_model, save_model

log = logging.getLogger("dmhmm")

_MAX_SPEAKERS_FOR_ROBUST_RECIPE = 10
#: Below this many bytes, hundreds of states leave room for only a few thousand layer weights.
_MIN_FLASH_FOR_LAYERS = 48 * 1024
_SOURCES = ("trainer/**/*.py", "decoder/**/*.py", "formats/**/*.py")


@dataclass(frozen=True)
class TrainingPipeline:
    """A prepared dataset and the input model of the first stage."""

    data: Dataset
    initial_model: Model
    #: An "id: reason" message for each utterance excluded during preparation.
    exclusions: list[str]
    #: Returns the dataset for another analysis, which a stage may have given the model.
    extract_features: Callable[[Analysis], Dataset] | None = None

    def run_steps(self, steps: Sequence[Step]) -> Model:
        """Validate and run `steps`, resuming from the last checkpoint with identical inputs."""
        validate_recipe(steps, self.initial_model)
        source, initial = hash_source_files(*_SOURCES), compute_model_digest(self.initial_model)
        key = compute_digest(source, initial, self.data.compute_fingerprint())
        selections, paths = [step.select_data(self.data) for step in steps], []
        for step, data in zip(steps, selections, strict=True):
            files = [[shard.path.name for shard in group] for group in (data.shards, data.held_out)]
            key = compute_digest(key, step.stage, sorted(step.settings.items()), files)
            paths.append(get_cache_path("checkpoints", key))
        model, completed = self.initial_model, 0
        for count in range(len(steps), 0, -1):
            with suppress(InputError):
                model, completed = load_model(paths[count - 1]), count
                log.info("Resuming after stage %d, %s", count, steps[count - 1].name)
                break
        for index, step in enumerate(steps[completed:], completed):
            log.info("Stage %d of %d: %s", index + 1, len(steps), step.name)
            start_time = time.monotonic()
            if self.extract_features and not np.array_equal(
                model.analysis.dct, selections[index].analysis.dct
            ):
                data = self.extract_features(model.analysis)
                selections = [each.select_data(data) for each in steps]
            try:
                model = step.declaration(model, selections[index], **step.settings)
                validate_model(model)
            except ValueError as error:
                raise InputError(f"stage {step.name}: {error}") from error
            save_model(model, paths[index], compress=False)
            # Reload so that the next stage gets the same dtypes and layout as in a resumed run.
            model = load_model(paths[index])
            log.debug("  %.1f s", time.monotonic() - start_time)
        return model


def train(
    corpora: Sequence[str | Path],
    *,
    lexicon: str | Path | None = None,
    recipe: str | Path | Recipe | None = None,
    max_flash: int | None = None,
    noise: str | Path | None = None,
    music: str | Path | None = None,
    impulse_responses: str | Path | None = None,
    start_from: Model | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_pipes: bool = False,
) -> Model:
    """Train a model on `corpora`. Progress goes to the "dmhmm" logger.

    Without `lexicon`, the units are letters. `start_from` is a model to adapt. `recipe` defaults to
    "adapt" with `start_from`, "robust" for at most ten speakers, "mixtures" for `max_flash` under
    48K, else "default". `max_flash` bounds the blob for a loop of the training words, in bytes.
    `noise`, `music` and `impulse_responses` are directories of recordings for augmentation.
    """
    if recipe and not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe)
    utterances = read_utterances(corpora, allow_pipes=allow_pipes)
    if not isinstance(recipe, Recipe):
        speaker_count = len({utterance.speaker for utterance in utterances})
        few_speakers = speaker_count <= _MAX_SPEAKERS_FOR_ROBUST_RECIPE
        small_budget = max_flash is not None and max_flash < _MIN_FLASH_FOR_LAYERS
        name = "robust" if few_speakers else "mixtures" if small_budget else "default"
        name = "adapt" if start_from else name
        log.info('Using the recipe "%s"', name)
        recipe = load_recipe(name)
    with open_training(
        utterances,
        recipe,
        lexicon=lexicon,
        noise=noise,
        music=music,
        impulse_responses=impulse_responses,
        start_from=start_from,
        scheduler=scheduler,
        seed=seed,
        jobs=jobs,
    ) as training:
        steps: Sequence[Step] = recipe.steps
        if max_flash is not None:
            budget_step = Step("--max-flash", "fit_flash", {"max_flash": max_flash})
            validate_recipe([*steps, budget_step], training.initial_model)
            steps = select_model_for_budget(max_flash, steps, training.run_steps, training.data)
        run = training.run_steps
        retrain = training.data.hours < recipe.data.retrain_below_hours
        model = retrain_on_all_data(steps, run) if retrain else run(steps)
    exclusions = training.exclusions + [
        f"{name}: its transcript does not fit its audio"
        for name in model.excluded_ids
        if name not in training.initial_model.excluded_ids
    ]
    if exclusions:
        log.warning("Left out of training (%d):\n  %s", len(exclusions), "\n  ".join(exclusions))
    return model


def read_utterances(corpora: Sequence[str | Path], *, allow_pipes: bool = False) -> list[Utterance]:
    """Concatenate `corpora`, prefixing duplicate ids with the corpus number."""
    parts = [read_corpus(path, allow_pipes=allow_pipes) for path in corpora]
    for message in (message for part in parts for message in part.problems):
        log.warning("Left out of training: %s", message)
    id_counts = Counter(utterance.id for part in parts for utterance in part.utterances)
    return [
        replace(u, id=f"{number + 1}:{u.id}" if id_counts[u.id] > 1 else u.id, corpus_index=number)
        for number, part in enumerate(parts)
        for u in part.utterances
        # An utterance with slot labels and no text is untranscribed, not silent.
        if u.words or u.slots is None
    ]


@contextmanager
def open_training(
    utterances: Sequence[Utterance],
    recipe: Recipe,
    *,
    lexicon: str | Path | None = None,
    noise: str | Path | None = None,
    music: str | Path | None = None,
    impulse_responses: str | Path | None = None,
    start_from: Model | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Iterator[TrainingPipeline]:
    """Extract features and yield a pipeline whose runs share checkpoints of common steps."""
    settings = recipe.data
    utterances = select_utterances(utterances, settings, seed)
    if settings.aligner and not start_from:
        start_from = load_model(settings.aligner)
    if start_from:
        analysis = start_from.analysis
        settings = replace(settings, states_per_phone=start_from.trees.states_per_phone)
    else:
        analysis = Analysis(**{"sample_rate": choose_sample_rate(utterances), **recipe.front_end})
    validate_recipe(recipe.steps, start_from or analysis)
    entries, spelling = _select_lexicon(utterances, recipe, lexicon, start_from)
    units, usable, exclusions = build_unit_inventory(
        utterances, entries, spelling, start_from, use_g2p=settings.use_g2p
    )
    rate = analysis.sample_rate
    noises, tracks, rooms = (_read_recordings(x, rate) for x in (noise, music, impulse_responses))
    mixes_scenes = any(step.declaration.mixes_scenes for step in recipe.steps)
    if (noises or tracks or rooms) and not (settings.copies or mixes_scenes):
        log.warning("The noise is not used, as no augmented copies are made: see copies in [data]")
    evict_unused_entries("checkpoints")
    with open_workers(jobs, scheduler) as workers:
        log.info("Extracting features from %d utterances", len(usable))
        prepare = partial(
            prepare_dataset,
            usable,
            units,
            settings=settings,
            augmentation=recipe.augmentation,
            noises=noises,
            music=tracks,
            impulse_responses=[trim_impulse_response(samples, rate) for samples in rooms],
            workers=workers,
            seed=seed,
        )
        data, unusable = prepare(analysis=analysis)
        speakers = {u.speaker for shard in data.held_out for u in shard.utterances}
        log.info("%.2f hours to train on; %d speakers held out", data.hours, len(speakers))
        if start_from:
            start = replace(start_from, lexicon=entries, excluded_ids=())
        else:
            start = initialize_model(data)
        yield TrainingPipeline(
            data, start, exclusions + unusable, lambda other: prepare(analysis=other)[0]
        )


def _select_lexicon(
    utterances: Sequence[Utterance], recipe: Recipe, lexicon: str | Path | None, start: Model | None
) -> tuple[Lexicon, str]:
    """Return the model's lexicon and its pronunciation source for out-of-lexicon words."""
    entries = read_lexicon(lexicon) if lexicon else {}
    if start:
        return start.lexicon | entries, start.spelling
    if recipe.data.units == "words":
        return build_whole_word_lexicon(utterances, recipe.data.units_per_word), "lexicon"
    if recipe.data.units == "english":
        return entries, "english"
    return entries, "lexicon" if lexicon else "letters"


def _read_recordings(directory: str | Path | None, sample_rate: int) -> list[NDArray[np.int16]]:
    """Read the recordings in `directory`. Damaged or silent ones are named and skipped."""
    if directory is None:
        return []
    recordings = []
    for path in list_audio_files(Path(directory)) if Path(directory).is_dir() else ():
        try:
            if not (samples := read_audio(path, sample_rate)).any():
                raise InputError(f"{path}: it is digital silence")
            recordings.append(samples)
        except InputError as error:
            log.warning("Left out of augmentation: %s", error)
    if not recordings:
        raise InputError(f"{directory}: expected a directory that contains readable recordings")
    return recordings
