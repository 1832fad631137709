"""Signal processing for test conditions, on int16 samples at SAMPLE_RATE."""

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

SAMPLE_RATE = 16_000
CHUNK_SAMPLES = 160  # 10 ms
FULL_SCALE = 32_767

#: Speech frames are within this many dB of the loudest frame, and this many above the floor.
_SPEECH_RANGE_DB, _FLOOR_MARGIN_DB = 30, 10


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.int16)


def split_chunks(samples, length=CHUNK_SAMPLES):
    return [samples[start : start + length] for start in range(0, len(samples), length)]


def count_seconds(clips):
    return sum(map(len, clips)) / SAMPLE_RATE


def compute_frame_powers(samples, length):
    frames = np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)
    return np.square(frames, dtype=np.float32).mean(axis=1)


def find_speech_span(samples, max_pause_seconds):
    """Return the sample range of the speech around the loudest frame, by energy alone."""
    levels = 10 * np.log10(compute_frame_powers(samples, CHUNK_SAMPLES) + 1e-3)
    threshold = max(levels.max() - _SPEECH_RANGE_DB, np.percentile(levels, 10) + _FLOOR_MARGIN_DB)
    active = np.flatnonzero(levels >= min(threshold, levels.max()))
    max_gap = max_pause_seconds * SAMPLE_RATE / CHUNK_SAMPLES
    runs = np.split(active, np.flatnonzero(np.diff(active) > max_gap) + 1)
    run = next(run for run in runs if levels.argmax() in run)
    return int(run[0]) * CHUNK_SAMPLES, int(run[-1] + 1) * CHUNK_SAMPLES


def trim_to_speech(samples, max_pause_seconds, margin_seconds=0.03):
    start, end = find_speech_span(samples, max_pause_seconds)
    margin = round(margin_seconds * SAMPLE_RATE)
    return samples[max(start - margin, 0) : end + margin]


def convert_to_int16(signal):
    """Round `signal`, attenuated if it would clip."""
    return np.rint(signal * min(FULL_SCALE / max(np.abs(signal).max(), 1), 1)).astype(np.int16)


def scale_to_peak(signal, peak):
    signal = np.asarray(signal, np.float32)
    return convert_to_int16(signal * (peak / np.abs(signal).max()))


def match_level(signal, reference):
    """Return `signal` as floats, scaled so that its loudest 128 ms equal those of `reference`."""
    powers = [compute_frame_powers(samples, 2048).max() for samples in (reference, signal)]
    return signal * np.sqrt(powers[0] / powers[1])


def read_impulse_response(path):
    """Return the first channel of `path`, from 2 ms before its peak."""
    response, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
    response = soxr.resample(response[:, 0], sample_rate, SAMPLE_RATE)
    return response[max(np.abs(response).argmax() - SAMPLE_RATE // 500, 0) :]


def estimate_rt60(response):
    """Extrapolate the decay of Schroeder's integral from -5 to -25 dB to 60 dB, in seconds."""
    energy = np.cumsum(np.square(response[::-1], dtype=np.float64))[::-1]
    decay_db = 10 * np.log10(energy / energy[0] + 1e-30)
    indices = np.flatnonzero((decay_db <= -5) & (decay_db >= -25))
    return float(-60 / np.polyfit(indices / SAMPLE_RATE, decay_db[indices], 1)[0])


def apply_reverberation(samples, response):
    """Convolve `samples`, padded with 1 s of silence at each end, and restore their level."""
    padded = np.pad(samples, SAMPLE_RATE).astype(np.float32)
    return convert_to_int16(match_level(fftconvolve(padded, response)[: len(padded)], samples))


def synthesize_alarm(seconds, rng):
    """Return beeps of a random pitch and period."""
    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tone = np.sin(2 * np.pi * rng.uniform(800, 3500) * times)
    return tone * ((seconds - times) / rng.uniform(0.2, 1) % 1 < 0.6)


def synthesize_room_tone(seconds, level_dbfs=-60):
    """Return pink noise above 50 Hz with an RMS of `level_dbfs`."""
    count = round(seconds * SAMPLE_RATE)
    frequencies = np.fft.rfftfreq(count, 1 / SAMPLE_RATE)
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(count))
    noise = np.fft.irfft(spectrum * (frequencies > 50) / np.sqrt(frequencies + 1), count)
    return convert_to_int16(noise / noise.std() * FULL_SCALE * 10 ** (level_dbfs / 20))
