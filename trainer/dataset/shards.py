"""Feature shards: HDF5 files with the cepstra and transcript graphs of a few dozen utterances."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import FrontEnd
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.augmentation import Augmentation, AugmentedAudio, augment_audio
from dmhmm.trainer.frontend import compute_raw_cepstra
from dmhmm.trainer.hashing import compute_digest
from dmhmm.trainer.hmm.graphs import Graphs, Pronunciations, build_transcript_graphs
from dmhmm.trainer.model.archive import READ_ERRORS, check_digest, write_arrays

#: Alignment's memory grows with the square of an utterance's length.
MAX_UTTERANCE_SECONDS = 120

_ARRAYS = ("raw", "lengths", "timing", *Graphs._fields, "errors")


@dataclass(frozen=True)
class Shard:
    """A shard's path and metadata. Copy 0 is the original audio; later copies are augmented."""

    path: Path
    copy: int
    utterances: tuple[Utterance, ...]
    #: The frame count of each utterance; 0 if it is unusable.
    lengths: tuple[int, ...]
    #: The unaugmented shard of an augmented copy.
    original: "Shard | None" = None


class ShardData(NamedTuple):
    """A shard's contents: concatenated (frame, cepstrum) rows and per-utterance frame counts."""

    raw_cepstra: NDArray[np.int16]
    lengths: NDArray[np.int32]
    graphs: Graphs
    #: (utterance, 2): frame t corresponds to frame `timing[0] + t * timing[1]` of the original.
    timing: NDArray[np.float64]


class ExtractionTask(NamedTuple):
    """The utterances to extract, and the output path of each copy."""

    utterances: tuple[Utterance, ...]
    pronunciations: tuple[Pronunciations, ...]
    paths: tuple[Path, ...]


class ExtractionConfig(NamedTuple):
    """The feature extraction and augmentation settings common to all tasks."""

    front_end: FrontEnd
    states_per_phone: int
    augmentation: Augmentation
    noises: Sequence[NDArray[np.int16]]
    impulse_responses: Sequence[NDArray[np.float32]]
    seed: int


def extract_shards(task: ExtractionTask, config: ExtractionConfig) -> tuple[list[Shard], list[str]]:
    """Write missing or corrupt copies. Return all shards and a message per unusable utterance."""
    stored = {}
    for copy, path in enumerate(task.paths):
        with suppress(InputError):
            stored[copy] = _read_arrays(path)
    if missing := [copy for copy in range(len(task.paths)) if copy not in stored]:
        stored |= _write_copies(task, config, missing)
    shards: list[Shard] = []
    for copy, path in enumerate(task.paths):
        lengths = tuple(stored[copy]["lengths"].tolist())
        shards.append(Shard(path, copy, task.utterances, lengths, shards[0] if copy else None))
    errors = zip(task.utterances, json.loads(stored[0]["errors"].tobytes()), strict=True)
    return shards, [f"{utterance.id}: {reason}" for utterance, reason in errors if reason]


def read_shard(path: Path) -> ShardData:
    """Load the shard at `path`, verifying its digest."""
    arrays = _read_arrays(path)
    graphs = Graphs(*(arrays[name] for name in Graphs._fields))
    return ShardData(arrays["raw"], arrays["lengths"], graphs, arrays["timing"])


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with h5py.File(path, locking=False) as file:
            arrays = [file[name][()] for name in _ARRAYS]
            check_digest(file, arrays)
    except READ_ERRORS as error:
        raise InputError(
            f"{path}: these cached features are missing or damaged ({error}). Train again to "
            "rebuild them; on a cluster, set DMHMM_CACHE to a directory that all machines share"
        ) from None
    return dict(zip(_ARRAYS, arrays, strict=True))


def _write_copies(
    task: ExtractionTask, config: ExtractionConfig, copies: list[int]
) -> dict[int, dict[str, np.ndarray]]:
    rate = config.front_end.sample_rate
    graphs = build_transcript_graphs(task.pronunciations, config.states_per_phone)
    cepstra: dict[int, list[NDArray[np.int16]]] = {copy: [] for copy in copies}
    timing: dict[int, list[tuple[float, float]]] = {copy: [] for copy in copies}
    errors = []
    for utterance, min_frames in zip(task.utterances, graphs.get_min_frames(), strict=True):
        try:
            samples = _read_validated_samples(utterance, config.front_end, min_frames)
            errors.append("")
        except InputError as error:
            samples = np.zeros(0, np.int16)
            errors.append(str(error))
        for copy in copies:
            rng = np.random.default_rng(int(compute_digest(config.seed, copy, utterance.id), 16))
            augmented = AugmentedAudio(samples)
            if copy:
                augmented = augment_audio(
                    samples, rate, config.augmentation, config.noises, rng, config.impulse_responses
                )
            cepstra[copy].append(compute_raw_cepstra(config.front_end, augmented.samples))
            timing[copy].append((augmented.start / config.front_end.hop, augmented.speed))
    text = np.frombuffer(json.dumps(errors).encode(), np.uint8)
    written: dict[int, dict[str, np.ndarray]] = {}
    arrays: tuple[np.ndarray, ...]
    for copy, parts in cepstra.items():
        lengths = np.array([len(part) for part in parts], np.int32)
        arrays = np.concatenate(parts), lengths, np.array(timing[copy]), *graphs, text
        written[copy] = dict(zip(_ARRAYS, arrays, strict=True))
        write_arrays(task.paths[copy], written[copy], compress=False)
    return written


def _read_validated_samples(
    utterance: Utterance, front_end: FrontEnd, min_frames: int
) -> NDArray[np.int16]:
    """Return the samples or raise InputError. The duration limit is checked before decoding."""
    if (seconds := utterance.read_info().seconds) > MAX_UTTERANCE_SECONDS:
        raise InputError(
            f"{seconds:.0f} s exceeds the limit of {MAX_UTTERANCE_SECONDS} s; segment it"
        )
    samples = utterance.read(front_end.sample_rate)
    if front_end.count_frames(len(samples)) < min_frames:
        raise InputError(f"{seconds:.2f} s is too short for its transcript")
    if utterance.words and not samples.any():
        raise InputError("its recording is digital silence")
    return samples
