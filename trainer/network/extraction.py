"""Turns aligned speech and noise recordings into the banks that scenes are mixed from."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import h5py
import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import BAND_Q, LOG_REFERENCE, WINDOW_Q
from dmhmm.trainer.dataset.augmentation import filters
from dmhmm.trainer.dataset.augmentation.filters import Signal
from dmhmm.trainer.dataset.augmentation.household import synthesize_household_noise
from dmhmm.trainer.dataset.augmentation.noise import synthesize_noise
from dmhmm.trainer.dataset.augmentation.tones import synthesize_tones
from dmhmm.trainer.dataset.cache import get_cache_path
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.statistics import AlignedShard, Aligner, map_aligned_shards
from dmhmm.trainer.frontend import CEPSTRA_SCALE, Analysis, compute_raw_cepstra, quantize_front_end
from dmhmm.trainer.hashing import compute_digest, hash_source_files
from dmhmm.trainer.model import Model
from dmhmm.trainer.model.archive import write_arrays
from dmhmm.trainer.network.bank import (
    STEPS_PER_NAT,
    AlignedSpectrogram,
    NoiseBank,
    SpectralSetup,
    Spectrogram,
    SpeechBank,
    build_noise_bank,
    build_speech_bank,
)
from dmhmm.trainer.store import compute_model_digest

log = logging.getLogger("dmhmm")

#: The frames of background that are kept before and after an utterance's speech.
_MARGIN_FRAMES = 24, 28
#: The fraction of utterances that is dropped because the transcript fits the audio worst.
_DROPPED_FRACTION = 0.03
_PEAK_AMPLITUDE = 20_000
_SPEED_RANGE, _REVERB_PROBABILITY, _CLIPPING_PROBABILITY = (0.86, 1.16), 0.85, 0.12
_DIRECT_DB, _MAX_DECAY_SECONDS = (-9, 9), (0.4, 3.0)
_MAX_NOISE_SECONDS, _MAX_MUSIC_SECONDS, _SYNTHETIC_SECONDS = 90, 40, 4
_NOISE_WEIGHT, _MUSIC_WEIGHT = 0.36, 0.22
#: Each synthetic source's sampling weight, and its clips for each hour of speech.
_SYNTHETIC_SOURCES: Sequence[tuple[Callable[..., Signal], float, int]] = (
    (synthesize_household_noise, 0.24, 15),
    (synthesize_noise, 0.11, 7),
    (synthesize_tones, 0.07, 5),
)


class SpectrogramExtractor:
    """Computes spectrograms with the integer front end, by inverting a full-size DCT."""

    def __init__(self, analysis: Analysis, silence_state_count: int) -> None:
        self.analysis = analysis
        bands = analysis.mel_bands
        square = Analysis(analysis.sample_rate, analysis.hop_ms, analysis.window_ms, bands, bands)
        self._front_end = quantize_front_end(square)
        self._inverse_dct = np.linalg.inv(square.dct).T.astype(np.float32) / CEPSTRA_SCALE
        widths = analysis.filters.sum(axis=1)
        self.setup = SpectralSetup(
            analysis.frame_seconds,
            (widths / widths.sum()).astype(np.float32),
            (np.log2(analysis.floors) + WINDOW_Q + BAND_Q - LOG_REFERENCE).astype(np.float32),
            analysis.dct.astype(np.float32),
            analysis.peak_decay,
            silence_state_count,
        )

    def compute_spectrogram(self, signal: NDArray, overload: float = 1) -> Spectrogram:
        """Return `signal`'s spectrogram, normalized and clipped at peak / `overload`."""
        signal = signal.astype(np.float32)
        signal = (signal * (overload / max(np.abs(signal).max(initial=0), 1e-9))).clip(-1, 1)
        samples = np.rint(signal * _PEAK_AMPLITUDE).astype(np.int16)
        logs = compute_raw_cepstra(self._front_end, samples) @ self._inverse_dct
        steps = (logs - self.setup.log_floors) * (np.log(4) * STEPS_PER_NAT)
        return np.rint(steps).clip(0, 255).astype(np.uint8)


def extract_speech_bank(model: Model, data: Dataset, extractor: SpectrogramExtractor) -> SpeechBank:
    """Return each utterance as recorded and in a room, labelled by `model`. The bank is cached."""
    data = data.select_subset(copies=0)
    key = compute_digest(
        hash_source_files("trainer/network/extraction.py", "trainer/network/bank.py"),
        compute_model_digest(model),
        [shard.path.name for shard in data.shards],
        data.compute_fingerprint(),
        *data.impulse_responses,
    )
    path = get_cache_path("features", key)
    with suppress(OSError, KeyError), h5py.File(path, locking=False) as file:
        return SpeechBank(*(file[name][()] for name in SpeechBank._fields))
    log.info("  aligning, and computing spectrograms")
    aligner = Aligner(replace(model, discrete=None))
    shared = extractor, data.impulse_responses, data.seed
    parts = map_aligned_shards(data, aligner, _extract_shard, *shared)
    scored = [item for part in parts for item in part]
    limit = np.quantile([fit for fit, _ in scored], _DROPPED_FRACTION)
    utterances = [copy for fit, copies in scored if fit >= limit for copy in copies]
    bank = build_speech_bank(utterances, extractor.setup.band_weights)
    write_arrays(path, bank._asdict(), compress=False)
    return bank


def extract_noise_bank(data: Dataset, extractor: SpectrogramExtractor) -> NoiseBank:
    """Return the recordings of noise and music, and synthetic household, steady and tonal noise."""
    rate, rng = extractor.analysis.sample_rate, np.random.default_rng(data.seed)
    groups: list[tuple[float, Sequence[NDArray]]] = [
        (_NOISE_WEIGHT, [samples[: _MAX_NOISE_SECONDS * rate] for samples in data.noises]),
        (_MUSIC_WEIGHT, [samples[: _MAX_MUSIC_SECONDS * rate] for samples in data.music]),
    ]
    for synthesize, weight, clips_per_hour in _SYNTHETIC_SOURCES:
        clips = range(round(clips_per_hour * max(data.hours, 1)))
        groups.append((weight, [synthesize(_SYNTHETIC_SECONDS * rate, rate, rng) for _ in clips]))
    return build_noise_bank(
        [
            (weight, [*filter(len, map(extractor.compute_spectrogram, clips))])
            for weight, clips in groups
        ]
    )


def _extract_shard(
    aligned: AlignedShard,
    aligner: Aligner,
    extractor: SpectrogramExtractor,
    impulse_responses: Sequence[Signal],
    seed: int,
) -> list[tuple[float, list[AlignedSpectrogram]]]:
    """Return how well each utterance's transcript fits, and its two spectrograms."""
    posteriors, graphs = aligned.posteriors, aligned.speech.graphs
    nodes, order = np.full(len(aligned.cepstra), -1), posteriors.weights.argsort()
    nodes[posteriors.frames[order]] = posteriors.nodes[order]
    all_states = graphs.get_states(aligner.trees)[nodes].astype(np.int16)
    deficits = np.minimum(_compute_loop_margins(aligned, aligner, all_states), 0)
    analysis, ends, results = extractor.analysis, np.cumsum(aligned.speech.lengths), []
    for utterance, start, end in zip(aligned.shard.utterances, [0, *ends], ends, strict=False):
        speech = np.flatnonzero((graphs.words[nodes[start:end]] >= 0) & (nodes[start:end] >= 0))
        if not len(speech):
            continue
        first, last = max(speech[0] - _MARGIN_FRAMES[0], 0), speech[-1] + _MARGIN_FRAMES[1]
        kept = np.arange(start, end)[first:last]
        states, words = all_states[kept], graphs.words[nodes[kept]].astype(np.int16)
        length = (len(kept) - 1) * analysis.hop + len(analysis.window) + 1
        samples = utterance.read(analysis.sample_rate)[first * analysis.hop :][:length]
        signal: Signal = np.subtract(samples, np.float32(samples.mean()), dtype=np.float32)
        rng = np.random.default_rng(int(compute_digest(seed, utterance.id), 16))
        copy, speed = _distort_waveform(signal, extractor, impulse_responses, rng)
        # The copy goes on for its reverberation's tail, which is labelled silence.
        sources = np.rint(np.arange(len(copy)) * speed).astype(int).clip(max=len(kept))
        copy_labels = (
            np.append(states, np.int16(0))[sources],
            np.append(words, np.int16(-1))[sources],
        )
        corpus = utterance.corpus_index
        pair = [
            AlignedSpectrogram(extractor.compute_spectrogram(signal), states, words, corpus),
            AlignedSpectrogram(copy, *copy_labels, corpus),
        ]
        results.append((float(deficits[kept].sum() / len(speech)), pair))
    return results


def _compute_loop_margins(aligned: AlignedShard, aligner: Aligner, states: NDArray) -> NDArray:
    """Return each frame's score in `states`, less the phone loop's best, by best components."""
    coefficients, weights, genones = aligner.mixtures
    terms, log_weights = aligned.terms.values, np.log(weights + np.float32(1e-30))
    own = np.einsum("tn,tnk->tk", terms, coefficients[genones[states]]) + log_weights[states]
    loop = [
        (terms @ coefficients[genones[s]] + log_weights[s]).max(axis=1)
        for s in aligner.garbage.flat
    ]
    return own.max(axis=1) - np.max(loop or [own.max(axis=1)], axis=0)


def _distort_waveform(
    signal: Signal,
    extractor: SpectrogramExtractor,
    impulse_responses: Sequence[Signal],
    rng: np.random.Generator,
) -> tuple[Spectrogram, float]:
    """Apply what mixing spectrograms cannot: pitch, real rooms, clipping. Also return the speed."""
    rate, speed = extractor.analysis.sample_rate, round(rng.uniform(*_SPEED_RANGE), 2)
    signal = filters.change_speed(np.pad(signal, (0, rate * 3 // 20)), speed)
    if rng.random() < _REVERB_PROBABILITY:
        decay, direct_db = rate * rng.uniform(*_MAX_DECAY_SECONDS), rng.uniform(*_DIRECT_DB)
        if not impulse_responses:
            decay /= 3  # a measured response has a decay of its own
        signal = filters.add_reverberation(signal, decay, direct_db, rng, impulse_responses)
    overload = rng.uniform(1.2, 6) if rng.random() < _CLIPPING_PROBABILITY else 1
    return extractor.compute_spectrogram(signal, overload), speed
