"""Detect recordings whose bandwidth is lower than the model's."""

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.audio import AudioSource, read_audio, read_audio_info

_FRAME_SAMPLES = 512
_ANALYSIS_SECONDS = 20.0
_MIN_FRAMES = 8
#: Only a cutoff below this fraction of the Nyquist frequency causes a warning.
_MAX_CUTOFF_RATIO = 0.75
#: Telephone speech reaches this. A lower cutoff indicates a muffled source or a tone.
_MIN_CUTOFF_HZ = 3000.0
_TRANSITION_HZ = 700.0
_MIN_ATTENUATION_DB = 20.0
#: The stopband's level must vary less than the first, or lie the second below the spectral peak.
_STATIONARY_DB, _STOPBAND_DB = 3.0, 50.0


def get_bandwidth_warning(path: AudioSource, sample_rate: int) -> str | None:
    """Return a warning if the recording is too narrowband for a model at `sample_rate` Hz."""
    rate, seconds = read_audio_info(path)
    if 0 < rate < sample_rate:
        cause = f"it is sampled at {rate} Hz"
    elif cutoff := estimate_cutoff_frequency(
        read_audio(path, sample_rate, end=min(seconds, _ANALYSIS_SECONDS)), sample_rate
    ):
        cause = f"it has no energy above about {round(cutoff, -2):.0f} Hz, as if upsampled"
    else:
        return None
    return (
        f"{path}: narrower in band than the {sample_rate} Hz model: {cause}; "
        "expect more errors, or train a model on such audio"
    )


def estimate_cutoff_frequency(samples: NDArray[np.int16], sample_rate: int) -> float | None:
    """Return the frequency in Hz of a sharp low-pass cutoff well below Nyquist, or None.

    Upsampling leaves only quantization noise above the cutoff. Voices and microphones roll off
    gradually.
    """
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    if len(frames) < _MIN_FRAMES:
        return None
    power = np.abs(np.fft.rfft(frames * np.blackman(_FRAME_SAMPLES))) ** 2
    power += (np.blackman(_FRAME_SAMPLES) ** 2).sum() / 12  # quantization noise floor
    bin_hz = sample_rate / _FRAME_SAMPLES
    width = max(round(_TRANSITION_HZ / bin_hz), 1)
    level = 10 * np.log10(power.mean(axis=0))
    for cutoff in range(round(_MIN_CUTOFF_HZ / bin_hz), int(_MAX_CUTOFF_RATIO * len(level))):
        stopband_peak = level[cutoff:].max()
        passband_db = np.median(level[cutoff - 2 * width : cutoff - width // 2])
        if passband_db - stopband_peak < _MIN_ATTENUATION_DB:
            continue
        stopband_db = 10 * np.log10(power[:, cutoff:].mean(axis=1))
        is_stationary = stopband_db.max() - np.median(stopband_db) < _STATIONARY_DB
        if is_stationary or level.max() - stopband_peak > _STOPBAND_DB:
            return cutoff * bin_hz
    return None
