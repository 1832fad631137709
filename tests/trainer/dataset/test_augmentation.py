from dataclasses import fields

import numpy as np
import pytest

from dmhmm.trainer.dataset.augmentation import Augmentation, augment_audio, filters

RATE = 16000
OFF = {field.name: 0.0 for field in fields(Augmentation) if field.name.endswith("probability")}


def make_tone(hertz=440.0, seconds=1.0):
    return 3000 * np.sin(2 * np.pi * hertz * np.arange(int(RATE * seconds)) / RATE)


def make_tone_burst():
    """Half a second of tone between two half seconds of faint noise."""
    return np.pad(make_tone(seconds=0.5), 8000) + np.random.default_rng(0).normal(0, 10, 24000)


def apply_augmentation(signal, noises=(), seed=0, **settings):
    samples = np.rint(signal).astype(np.int16)
    rng = np.random.default_rng(seed)
    return augment_audio(samples, RATE, Augmentation(**OFF | settings), noises, rng).samples.astype(
        float
    )


@pytest.mark.parametrize("speed", [0.9, 0.97, 1.1])
def test_speed_perturbation_scales_pitch_and_length(speed):
    faster = apply_augmentation(make_tone(3000), speed_probability=1, speed=(speed, speed))
    assert len(faster) == int(RATE / speed)
    np.testing.assert_allclose(
        faster[50:-50], make_tone(3000 * speed, 2)[50 : len(faster) - 50], atol=5
    )


@pytest.mark.parametrize(("length", "taps"), [(5, 3), (5000, 128), (3000, 513), (100, 2000)])
def test_convolve_signal_matches_numpy(length, taps):
    signal, response = np.split(
        np.random.default_rng(0).random(length + taps, np.float32), [length]
    )
    expected = np.convolve(signal, response)
    np.testing.assert_allclose(filters.convolve_signal(signal, response), expected, atol=1e-3)


@pytest.mark.parametrize("noises", [[], [np.arange(999, dtype=np.int16) % 50]])
def test_noise_has_expected_snr_regardless_of_pauses(noises):
    for seed in range(12):
        added = (
            apply_augmentation(
                make_tone_burst(), noises, seed, noise_probability=1, snr_db=(10, 10)
            )
            - make_tone_burst()
        )
        assert 10 * np.log10(make_tone().var() / np.mean(added**2)) == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("length", [256, 3000, 80_000])
def test_household_noise_has_expected_snr_at_any_length(length):
    speech = make_tone(seconds=length / RATE)
    for seed in range(12):
        settings = {"noise_probability": 1, "household_noise_probability": 1, "snr_db": (10, 10)}
        added = apply_augmentation(speech, (), seed, **settings) - speech
        assert 10 * np.log10(speech.var() / np.mean(added**2)) == pytest.approx(10, abs=0.5)


def test_household_noise_is_less_stationary_than_other_noise():
    def compute_log_power_std(probability, seed):
        settings = {"noise_probability": 1, "household_noise_probability": probability}
        added = apply_augmentation(make_tone(seconds=3), (), seed, **settings)
        return np.log(np.square(added - make_tone(seconds=3)).reshape(-1, 400).mean(axis=1)).std()

    min_std = [
        min(compute_log_power_std(probability, seed) for seed in range(20))
        for probability in (0, 1)
    ]
    assert min_std[1] > 3 * min_std[0]


def test_reverberation_has_expected_decay_rate():
    click = np.pad([30000], (0, RATE))
    echo = apply_augmentation(
        click, reverb_probability=1, reverb_seconds=(0.6, 0.6), direct_db=(0, 0)
    )
    assert np.sum(echo[1:] ** 2) == pytest.approx(echo[0] ** 2, rel=0.05)
    decay_db = 10 * np.log10(echo[800:2400].var() / echo[2400:4000].var())
    assert decay_db == pytest.approx(10, abs=1)


def test_equalizer_changes_spectrum_but_not_timing():
    filtered = apply_augmentation(np.pad([20000], 4000), channel_probability=1, channel_db=(4, 4))
    assert np.abs(filtered).argmax() == 4000
    assert np.std(20 * np.log10(np.abs(np.fft.rfft(filtered))[1:])) == pytest.approx(4, abs=0.3)


def test_silence_is_trimmed_or_padded_with_background():
    trimmed = apply_augmentation(make_tone_burst(), trim_probability=1, trim_seconds=(0.1, 0.1))
    assert len(trimmed) / RATE == pytest.approx(0.7, abs=0.035)
    padded = apply_augmentation(make_tone_burst(), pad_probability=1, pad_seconds=(0.25, 0.25))
    np.testing.assert_allclose(padded[4000:-4000], make_tone_burst(), atol=1.5)
    assert padded[:4000].std() == pytest.approx(10, rel=0.2)


def test_gain_saturates_without_wraparound():
    louder = apply_augmentation(make_tone(), gain_probability=1, gain_db=(40, 40))
    assert louder.max() == 32767 and (louder * make_tone() > -1).all()


@pytest.mark.filterwarnings("error")
def test_augment_audio_is_deterministic_at_any_length():
    for seed, length in enumerate([0, 1, 255, 256, 257, 300, 1000, 40000] * 12):
        samples = np.random.default_rng(seed).integers(-32768, 32768, length, np.int16)
        samples[: length // 2] = 0
        first, second = (
            augment_audio(samples, RATE, Augmentation(), [], np.random.default_rng(seed)).samples
            for _ in "ab"
        )
        assert first.dtype == np.int16 and len(first) >= length * 0.4
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("invalid", [{"speed": (1.1, 0.9)}, {"noise_probability": 60}])
def test_augmentation_names_invalid_setting(invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        Augmentation(**invalid)


@pytest.mark.parametrize("seed", range(6))
def test_augmented_audio_maps_indices_to_input(seed):
    click = np.random.default_rng(0).integers(-2, 3, 2 * RATE).astype(np.int16)
    click[RATE : RATE + 8] = 20_000
    time_warps = {"trim_probability": 0.5, "pad_probability": 1, "speed_probability": 1}
    copy = augment_audio(
        click, RATE, Augmentation(**OFF | time_warps), [], np.random.default_rng(seed)
    )
    assert copy.start
    assert copy.start + copy.speed * copy.samples.argmax() == pytest.approx(RATE + 4, abs=5)


def test_measured_response_replaces_the_synthetic_echo():
    measured = np.zeros(3000, np.int16)
    measured[[500, 2500]] = 20_000, 5000
    impulse = np.zeros(4000, np.float32)
    impulse[0] = 1
    responses, rng = [filters.trim_impulse_response(measured, RATE)], np.random.default_rng(0)
    energy = filters.add_reverberation(impulse, RATE, 6, rng, responses) ** 2
    echo = 100 + energy[100:].argmax()
    assert 2000 / 1.3 < echo < 2020 / 0.8
    assert np.isclose(energy[:48].sum() / energy[echo - 40 : echo + 40].sum(), 10**0.6, rtol=0.1)
