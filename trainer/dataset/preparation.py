"""Dataset preparation: the held-out speaker split and cached feature extraction."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.trainer.dataset.augmentation import Augmentation
from dmhmm.trainer.dataset.cache import evict_unused_entries, get_cache_path
from dmhmm.trainer.dataset.shards import ExtractionConfig, ExtractionTask, Shard, extract_shards
from dmhmm.trainer.dataset.units import UnitInventory
from dmhmm.trainer.dataset.workers import WorkerPool
from dmhmm.trainer.frontend import Analysis, compute_raw_cepstra, quantize_front_end
from dmhmm.trainer.hashing import compute_digest, hash_file, hash_source_files

log = logging.getLogger("dmhmm")

_SHARD_UTTERANCES = 48
_MIN_UTTERANCES = 10
_FEATURE_SOURCES = (
    "trainer/dataset/shards.py",
    "trainer/hmm/graphs.py",
    "trainer/dataset/augmentation/*.py",
    "formats/audio*.py",
    "formats/corpus/utterance.py",
)


@dataclass(frozen=True)
class DatasetConfig:
    """The `[data]` table of a recipe."""

    #: "lexicon" uses the lexicon's phones, or letters without one. "english" adds the CMU
    #: dictionary. "words" gives every word `units_per_word` units of its own.
    units: Literal["lexicon", "english", "words"] = "lexicon"
    units_per_word: int = 4
    #: Whether the letter-to-sound model pronounces English words that the dictionary lacks.
    use_g2p: bool = False
    states_per_phone: int = 3
    #: The model to start from, by name or path, unless the caller gives one.
    aligner: str | None = None
    #: The fraction of utterances, by whole speakers, reserved for hyperparameter selection.
    held_out_fraction: float = 0.1
    #: Its limit in utterances. More than the default does not improve hyperparameter selection.
    max_held_out: int = 600
    #: Transcripts that are not trained on, and the most utterances kept of any one transcript.
    excluded_transcripts: tuple[str, ...] = ()
    max_repeats: int | None = None
    #: Below this many hours, the final model is retrained with the held-out speakers included.
    retrain_below_hours: float = 0.0
    #: The number of augmented copies, reduced to keep the total within `max_hours`.
    copies: int = 0
    max_hours: float = 60.0


@dataclass(frozen=True)
class Dataset:
    """The training and held-out shards, with the context that stages need to read them."""

    units: UnitInventory
    analysis: Analysis
    states_per_phone: int
    shards: tuple[Shard, ...]
    held_out: tuple[Shard, ...]
    #: Hours of unaugmented training speech, which determine the default model size.
    hours: float
    workers: WorkerPool
    seed: int
    #: Recordings for augmentation, at the analysis's sample rate.
    noises: Sequence[NDArray[np.int16]] = ()
    music: Sequence[NDArray[np.int16]] = ()
    impulse_responses: Sequence[NDArray[np.float32]] = ()

    def compute_fingerprint(self) -> str:
        """Hash the stage inputs that the shards' file names do not cover."""
        shards = self.shards + self.held_out
        labels = [[(u.words, u.corpus_index) for u in shard.utterances] for shard in shards]
        return compute_digest(
            self.seed,
            self.hours,
            self.units.pronunciations,
            *labels,
            *self.noises,
            *self.music,
            *self.impulse_responses,
        )

    def get_unique_transcripts(self) -> set[tuple[str, ...]]:
        """Return the distinct word sequences of the training and held-out shards."""
        return {u.words for shard in self.shards + self.held_out for u in shard.utterances}

    def get_held_out_subset(self) -> "Dataset":
        """Return a dataset whose training shards are this one's held-out shards."""
        return replace(self, shards=self.held_out, held_out=())

    def select_subset(
        self, copies: int | None = None, hours: float | None = None, include_held_out: bool = False
    ) -> "Dataset":
        """Keep the first `copies` augmented copies and the first `hours` of training shards."""
        shards, held_out = (
            [shard for shard in group if copies is None or shard.copy <= copies]
            for group in (self.shards, self.held_out)
        )
        if include_held_out:
            shards, held_out = shards + held_out, []
        if hours is not None:
            start_frames = np.cumsum([0, *(sum(shard.lengths) for shard in shards[:-1])])
            max_frames = hours * 3600 / self.analysis.frame_seconds
            shards = shards[: max(int(np.searchsorted(start_frames, max_frames)), 1)]
        return replace(self, shards=tuple(shards), held_out=tuple(held_out))


def choose_sample_rate(utterances: Sequence[Utterance]) -> int:
    """Return 8000 if most recordings are sampled below 16 kHz, else 16000."""
    rates: Counter[int] = Counter()
    for utterance in utterances[:: len(utterances) // 64 + 1]:
        with suppress(InputError):
            rates[8000 if 0 < utterance.read_info().rate < 16000 else 16000] += 1
    return 8000 if rates[8000] > rates[16000] else 16000


def prepare_dataset(
    utterances: Sequence[Utterance],
    units: UnitInventory,
    *,
    analysis: Analysis,
    settings: DatasetConfig,
    augmentation: Augmentation,
    noises: Sequence[NDArray[np.int16]],
    workers: WorkerPool,
    seed: int,
    music: Sequence[NDArray[np.int16]] = (),
    impulse_responses: Sequence[NDArray[np.float32]] = (),
) -> tuple[Dataset, list[str]]:
    """Extract uncached features. Return the dataset and a message per unusable utterance."""
    _check_utterance_count(len(utterances), [])
    evict_unused_entries("features")
    front_end, states_per_phone = quantize_front_end(analysis), settings.states_per_phone
    config = ExtractionConfig(
        front_end, states_per_phone, augmentation, [*noises, *music], impulse_responses, seed
    )
    copies = _compute_copy_count(utterances, settings)
    config_key = _hash_config(config)
    augmentation_key = compute_digest(augmentation, seed, *config.noises, *impulse_responses)
    files = list({utterance.audio for utterance in utterances})
    file_digests = dict(zip(files, workers.without_cluster().map(hash_file, files), strict=True))

    def create_task(batch: Sequence[Utterance]) -> ExtractionTask:
        phone_ids = tuple(units.get_phone_ids(utterance.words) for utterance in batch)
        # A command's output is unknown until it runs, so a random key disables caching for it.
        audio_keys = [
            (u.id, file_digests[u.audio], u.start, u.end, u.command and uuid4()) for u in batch
        ]
        keys = [compute_digest(config_key, audio_keys, phone_ids)]
        keys += [compute_digest(keys[0], augmentation_key, copy) for copy in range(1, copies + 1)]
        paths = tuple(get_cache_path("features", key) for key in keys)
        return ExtractionTask(tuple(batch), phone_ids, paths)

    groups: list[tuple[Shard, ...]] = []
    errors: list[str] = []
    for group in split_speakers(
        utterances, settings.held_out_fraction, seed, settings.max_held_out
    ):
        starts, rows = range(0, len(group), _SHARD_UTTERANCES), []
        tasks = (create_task(group[start : start + _SHARD_UTTERANCES]) for start in starts)
        for count, (shards, messages) in enumerate(workers.map(extract_shards, tasks, config), 1):
            rows.append(shards)
            errors += messages
            if count % 50 == 0:
                log.info("  features of %d of %d utterances", count * _SHARD_UTTERANCES, len(group))
        # Interleave so that every prefix of the list has distinct utterances and all copy indices.
        interleaved = [
            row[(shift + i) % len(row)] for shift in range(copies + 1) for i, row in enumerate(rows)
        ]
        groups.append(tuple(shard for shard in interleaved if any(shard.lengths)))
    _check_utterance_count(len(utterances), errors)
    if not all(groups):
        raise combine_errors("No recording of the held-out speakers can be used:", errors)
    frames = sum(sum(shard.lengths) for shard in groups[0] if not shard.copy)
    hours = frames * analysis.frame_seconds / 3600
    training, held_out = groups
    data = Dataset(units, analysis, states_per_phone, training, held_out, hours, workers, seed)
    return replace(data, noises=noises, music=music, impulse_responses=impulse_responses), errors


def select_utterances(
    utterances: Sequence[Utterance], settings: DatasetConfig, seed: int
) -> list[Utterance]:
    """Drop the excluded transcripts, and a random choice of those past `max_repeats`."""
    excluded = {tuple(text.casefold().split()) for text in settings.excluded_transcripts}
    counts: Counter[tuple[str, ...]] = Counter()
    kept = set()
    for utterance in sorted(utterances, key=lambda u: compute_digest(seed, u.id)):
        counts[utterance.words] += 1
        if utterance.words not in excluded and counts[utterance.words] <= (
            settings.max_repeats or np.inf
        ):
            kept.add(utterance.id)
    return [utterance for utterance in utterances if utterance.id in kept]


def split_speakers(
    utterances: Sequence[Utterance],
    held_out_fraction: float,
    seed: int,
    max_held_out: int = DatasetConfig.max_held_out,
) -> tuple[list[Utterance], list[Utterance]]:
    """Return shuffled (training, held-out) sets, split by utterance if under 3 speakers."""
    shuffled = sorted(utterances, key=lambda utterance: compute_digest(seed, utterance.id))
    target_count = min(held_out_fraction * len(shuffled), max_held_out)
    speaker_counts = Counter(utterance.speaker for utterance in shuffled)
    held_out: set[str] = set()
    count = 0
    for speaker in sorted(speaker_counts, key=lambda name: compute_digest(seed, name)):
        max_count = max(2 * target_count, 0 if held_out else len(shuffled) / 3)
        if count < target_count and count + speaker_counts[speaker] <= max_count:
            held_out.add(speaker)
            count += speaker_counts[speaker]
    if len(speaker_counts) < 3 or not held_out:
        return shuffled[int(target_count) + 1 :], shuffled[: int(target_count) + 1]
    training = [u for u in shuffled if u.speaker not in held_out]
    return training, [u for u in shuffled if u.speaker in held_out]


def _check_utterance_count(total_count: int, errors: Sequence[str]) -> None:
    if (usable := total_count - len(errors)) < max(_MIN_UTTERANCES, total_count / 2):
        raise combine_errors(
            f"Too few utterances to train on: {usable} of {total_count} can be used; "
            f"training needs {_MIN_UTTERANCES}, and half of those given.",
            errors,
        )


def _compute_copy_count(utterances: Sequence[Utterance], settings: DatasetConfig) -> int:
    seconds = []
    for utterance in utterances[:: len(utterances) // 200 + 1] if settings.copies else []:
        with suppress(InputError):
            seconds.append(utterance.read_info().seconds)
    hours = max(sum(seconds) / max(len(seconds), 1) * len(utterances) / 3600, 1e-6)
    return int(min(settings.copies, max(settings.max_hours / hours - 1, 0)))


def _hash_config(config: ExtractionConfig) -> str:
    """Hash the extraction code, and the front end's output for noise of rising amplitude."""
    probe = np.random.default_rng(0).uniform(-1, 1, 32_000) * np.geomspace(1, 32_000, 32_000)
    cepstra = compute_raw_cepstra(config.front_end, probe.astype(np.int16))
    source = hash_source_files(*_FEATURE_SOURCES)
    return compute_digest(source, cepstra, config.front_end.sample_rate, config.states_per_phone)
