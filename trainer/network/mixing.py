"""Mixes minibatches of acoustic scenes in the mel power domain, on the training device.

A scene is a sequence of word spans with pauses, a room, noise, babble, a quieter talker or a loud
sound before the speech, all through one microphone. Mixing spectrograms costs a small fraction of
mixing waveforms, so no scene is ever repeated. Signals are (scene, frame, band) powers.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dmhmm.trainer.network.bank import (
    LEVEL_FRAMES,
    STEPS_PER_NAT,
    NoiseBank,
    SpectralSetup,
    SpeechBank,
)

_NATS_PER_DB = math.log(10) / 10
_SPANS_PER_SCENE = 10
_COMMAND_PROBABILITY = 0.35
#: These scenes imitate synthetic or denoised speech, and have no interference.
_PROCESSED_FRACTION = 0.15
_BABBLE_TALKERS = 6
#: The power of rounding to 16 bits, over that of the floor.
_ROUNDING_POWER = 1 / 3
#: A quieter talker is labelled silence from this long before the speaker to this long after.
_MASKING_SECONDS = 0.1, 0.9


class Minibatch(NamedTuple):
    """(scene, frame, cepstrum) cepstra, and (scene, frame) labels. All silence is state 0."""

    cepstra: Tensor
    states: Tensor
    corpora: Tensor
    #: False where only the quieter talker speaks, which no listener could tell from the speaker.
    is_labelled: Tensor


class SceneMixer:
    """Draws scenes from a speech bank and a noise bank."""

    def __init__(
        self, speech: SpeechBank, noise: NoiseBank, setup: SpectralSetup, device: torch.device
    ) -> None:
        def upload(array: object) -> Tensor:
            return torch.as_tensor(array, device=device)

        self.generator = torch.Generator(device)
        self._device, self._setup = device, setup
        self.frame_seconds = setup.frame_seconds
        self._speech_spectrogram, self._states, self._bounds, *rest = map(upload, speech)
        self._utterance_words, self._levels, self._corpora = rest
        self._noise_spectrogram, self._noise_starts, *rest = map(upload, noise)
        self._noise_lengths, self._noise_probabilities = rest
        self._band_weights, self._log_floors, self._dct = map(upload, setup[1:4])
        self._bands = torch.arange(len(setup.band_weights), device=device)
        orders = torch.arange(1, 9, device=device)[:, None]
        self._equalizer_modes = torch.cos(math.pi * orders * self._bands / len(self._bands))
        self._equalizer_modes /= orders**0.75
        # A wide band averages many bins, so its power fluctuates less.
        self._fluctuation = 0.45 * (self._band_weights.min() / self._band_weights) ** 0.4

    def mix_minibatch(self, scene_count: int, frame_count: int) -> Minibatch:
        """Return `scene_count` new scenes of `frame_count` frames."""
        shape = scene_count, 1, 1
        frames = torch.arange(frame_count, device=self._device)
        has_alarm = self._sample_flags(0.15, shape)
        lead = self._sample_uniform(-0.45, 1.2, shape) + has_alarm * self._sample_uniform(
            1, 2, shape
        )
        lead = lead.clamp(min=0) / self.frame_seconds
        speech, states, corpora = self._sample_speech(frames, lead[:, 0], mean_pause=0.45)
        speech = self._reverberate(speech, 0.07)

        talker, talker_states, _ = self._sample_speech(frames, 0 * lead[:, 0], mean_pause=0.05)
        babble = sum(talker.roll(shift, 0) for shift in range(1, _BABBLE_TALKERS + 1))
        babble = self._normalize_level(self._reverberate(torch.as_tensor(babble), 0.7))
        noise = self._sample_noise(scene_count, frames)
        alarm_end = lead - self._sample_uniform(0, 1, shape) / self.frame_seconds
        talker_gain = self._sample_gains(0.15, -22, -11, shape)
        talker_gain += (talker_gain == 0) * self._sample_gains(0.1, -42, -20, shape)
        interference = (
            noise * self._sample_gains(0.7, -28, -2, shape)
            + noise.roll(1, 0) * self._sample_gains(0.6, -55, -14, shape)
            + babble * self._sample_gains(0.15, -26, -7, shape)
            + talker * talker_gain
        )
        processed = self._sample_scenes(scene_count, _PROCESSED_FRACTION)
        speech = self._imitate_processing(speech, processed)
        interference[processed] = talker_gain[processed] = 0
        alarm = noise.roll(2, 0) * self._sample_gains(1, -5, 25, shape)
        interference += alarm * (has_alarm & (frames[:, None] < alarm_end))
        power = self._apply_microphone(self._add_incoherently(speech, interference))

        before, after = (round(limit / self.frame_seconds) for limit in _MASKING_SECONDS)
        recent = functional.pad((states > 0).float(), (after, before))[:, None]
        is_near_speech = functional.max_pool1d(recent, before + after + 1, 1)[:, 0] > 0
        has_talker = (talker_states > 0) & (talker_gain[:, 0] > 0)
        return Minibatch(self.compute_cepstra(power), states, corpora, is_near_speech | ~has_talker)

    def get_recorded_states(self) -> Tensor:
        """Return the labels of all the speech as it was recorded. All silence is state 0."""
        return self._states * (self._states >= self._setup.silence_state_count)

    def compute_cepstra(self, power: Tensor) -> Tensor:
        """Return cepstra with the peak level subtracted from c0, as the front end computes them."""
        logs = torch.log2(power.sqrt() + 1) + self._log_floors
        cepstra = (logs.double() @ self._dct.T.double()).float()  # TF32 would be too coarse
        decay = self._setup.peak_decay * torch.arange(power.shape[1], device=self._device)
        cepstra[..., 0] -= torch.cummax(cepstra[..., 0] + decay, 1).values - decay
        return cepstra

    def _sample_speech(
        self, frames: Tensor, lead: Tensor, *, mean_pause: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return word spans at level 1 after `lead` frames, with their states and corpora."""
        shape = len(lead), _SPANS_PER_SCENE
        first = torch.randint(
            len(self._bounds), shape, generator=self.generator, device=self._device
        )
        utterance_first, utterance_last = self._utterance_words[first].unbind(2)
        first = torch.where(self._sample_flags(0.25, shape), utterance_first, first)
        extra_words = (14 * self._sample_uniform(0, 1, shape) ** 1.7).long()
        # Commands and wake words are short and slow, and end like a sentence.
        is_command = self._sample_flags(_COMMAND_PROBABILITY, shape)
        extra_words = torch.where(is_command, extra_words // 4, extra_words)
        final_start = torch.maximum(utterance_last - extra_words, utterance_first)
        first = torch.where(is_command & self._sample_flags(0.6, shape), final_start, first)
        last = torch.minimum(first + extra_words, utterance_last)
        max_margin = 0.45 / self.frame_seconds
        margins = (self._sample_uniform(-0.1, 1, (2, *shape)).clamp(min=0) * max_margin).long()
        margins[0, :, :1] *= lead > 0  # a tightly cut recording
        start = torch.maximum(self._bounds[first, 0], self._bounds[first, 1] - margins[0])
        end = torch.minimum(self._bounds[last, 3], self._bounds[last, 2] + margins[1])
        tempo = self._sample_uniform(0.65, 1.4, shape) ** self._sample_flags(0.5, shape)
        is_fluent = utterance_last > utterance_first
        tempo = torch.where(is_command & is_fluent, self._sample_uniform(0.55, 1, shape), tempo)
        lengths = ((end - start) / tempo).floor()
        pauses = -self._sample_uniform(1e-3, 1, shape).log() * self._sample_flags(0.8, shape)
        pauses *= mean_pause / self.frame_seconds
        pauses[:, :1] = lead
        ends = (pauses.floor() + lengths).cumsum(1)

        span = (frames[:, None] >= ends[:, None, :-1]).sum(2)
        offset = frames - (ends - lengths).gather(1, span)
        is_inside = (offset >= 0) & (offset < lengths.gather(1, span))
        source = (start.gather(1, span) + (offset * tempo.gather(1, span)).long()) * is_inside
        gains = self._sample_uniform(-5, 1, shape) * _NATS_PER_DB - self._levels[first]
        logs = self._warp_bands(self._read_logs(self._speech_spectrogram, source), 0.5, 0.9)
        power = (logs + gains.gather(1, span)[..., None]).exp() * is_inside[..., None]
        states = self._states[source].long()
        states *= is_inside & (states >= self._setup.silence_state_count)
        return power, states, self._corpora[first].gather(1, span)

    def _sample_noise(self, scene_count: int, frames: Tensor) -> Tensor:
        """Return excerpts at level 1, with a random tempo, direction, pitch and equalizer."""
        shape = scene_count, 1
        clips = torch.multinomial(
            self._noise_probabilities, scene_count, replacement=True, generator=self.generator
        )[:, None]
        tempo = self._sample_uniform(0.6, 2, shape) ** self._sample_flags(0.3, shape)
        tempo *= 1 - 2 * self._sample_flags(0.15, shape)
        lengths = self._noise_lengths[clips]
        offsets = (self._sample_uniform(0, 1, shape) * lengths + frames * tempo).long() % lengths
        logs = self._read_logs(self._noise_spectrogram, self._noise_starts[clips] + offsets)
        logs = self._warp_bands(logs, 0.6, 5) + self._sample_equalizer(scene_count, 8)
        return self._normalize_level(self._reverberate(logs.exp(), 0.3))

    def _reverberate(self, power: Tensor, fraction: float) -> Tensor:
        """Add an exponential tail of RT60 0.15 to 0.9 s, at -10 to 6 dB, to this `fraction`."""
        scenes = self._sample_scenes(len(power), fraction)
        dry, shape = power[scenes], (len(scenes), 1, 1)
        frames = torch.arange(power.shape[1], device=self._device)
        lags = frames[:, None] - frames
        rate = 60 * _NATS_PER_DB * self.frame_seconds / self._sample_uniform(0.15, 0.9, shape)
        decay = torch.exp((-rate * lags).clamp(-30, 0)) * (lags > 0)
        fluctuation = self._sample_normal(dry.shape) * 1.6 * self._fluctuation
        gain = self._sample_gains(1, -10, 6, shape)
        tail = decay @ dry * (fluctuation + self._sample_equalizer(len(dry), 3)).exp()
        return power.index_copy(0, scenes, (dry + tail * gain * rate.expm1()) / (1 + gain / 2))

    def _add_incoherently(self, first: Tensor, second: Tensor) -> Tensor:
        """Add two powers, with the random cross term of their waveforms."""
        correlation = (self._sample_normal(first.shape) * self._fluctuation).clamp(-0.85, 0.85)
        return first + second + 2 * correlation * (first * second).sqrt()

    def _apply_microphone(self, power: Tensor) -> Tensor:
        """Apply a random gain, equalizer and band limits, and the noise of 16-bit samples."""
        shape, band_count = (len(power), 1, 1), len(self._bands)
        level = 20.5 - 12 * self._sample_uniform(0, 1, shape) * self._sample_uniform(0, 1, shape)
        high_cut = (self._bands - band_count * self._sample_uniform(0.68, 1, shape)).clamp(0, 4)
        low_cut = (band_count * self._sample_uniform(0, 0.16, shape) - self._bands).clamp(min=0)
        logs = level + self._sample_equalizer(len(power), 4.5)
        logs -= high_cut * self._sample_uniform(0.5, 3, shape) * self._sample_flags(0.15, shape)
        logs -= low_cut * self._sample_flags(0.25, shape)
        rounding = _ROUNDING_POWER * (self._sample_normal(power.shape) * self._fluctuation).exp()
        return power * logs.exp() + rounding * self._sample_flags(0.5, shape)

    def _read_logs(self, spectrogram: Tensor, frames: Tensor) -> Tensor:
        stored = spectrogram[frames]
        return (stored + self._sample_uniform(-0.5, 0.5, stored.shape)) / STEPS_PER_NAT

    def _warp_bands(self, logs: Tensor, probability: float, max_shift: float) -> Tensor:
        """Shift some scenes' spectra by up to `max_shift` bands, least at the lowest band."""
        shape, last = (len(logs), 1, 1), len(self._bands) - 1
        shift = self._sample_uniform(-max_shift, max_shift, shape)
        shift *= self._sample_flags(probability, shape)
        positions = (self._bands + shift * (self._bands / last + 0.1).sqrt()).clamp(0, last)
        return logs @ (1 - (positions - self._bands[:, None]).abs()).clamp(min=0)

    def _imitate_processing(self, power: Tensor, scenes: Tensor) -> Tensor:
        """Sharpen the formants of `scenes` and mute their quiet frames, as synthesizers do."""
        speech, shape = power[scenes], (len(scenes), 1, 1)
        is_open = (speech @ self._band_weights)[..., None] > self._sample_gains(
            0.8, -42, -22, shape
        )
        distances = (self._bands - self._bands[:, None]).abs()
        speech = (speech + (speech.roll(1, 1) * speech.roll(-1, 1)).sqrt()) / 2 + 1e-12
        smoothed = speech @ (-distances.square()).exp() / 1.77
        envelope = speech @ (-0.6 * distances).exp() / math.e
        valleys = (smoothed / envelope).clamp(max=1) ** self._sample_uniform(0, 2.2, shape)
        return power.index_copy(0, scenes, smoothed * valleys.clamp(min=0.0025) * is_open)

    def _normalize_level(self, power: Tensor) -> Tensor:
        smoothed = functional.avg_pool1d((power @ self._band_weights)[:, None], LEVEL_FRAMES, 1)
        return power / smoothed.amax(2, keepdim=True).clamp(min=1e-6)

    def _sample_equalizer(self, scene_count: int, max_spread_db: float) -> Tensor:
        """Return smooth (scene, 1, band) gains in nats."""
        spread = self._sample_uniform(0, max_spread_db * _NATS_PER_DB, (scene_count, 1, 1))
        weights = self._sample_normal((scene_count, 1, len(self._equalizer_modes)))
        return spread * weights @ self._equalizer_modes

    def _sample_gains(
        self, probability: float, min_db: float, max_db: float, shape: tuple[int, ...]
    ) -> Tensor:
        """Return power gains that are zero except with `probability`."""
        gains = (self._sample_uniform(min_db, max_db, shape) * _NATS_PER_DB).exp()
        return gains * self._sample_flags(probability, shape)

    def _sample_scenes(self, scene_count: int, fraction: float) -> Tensor:
        order = torch.randperm(scene_count, generator=self.generator, device=self._device)
        return order[: round(fraction * scene_count)]

    def _sample_flags(self, probability: float, shape: tuple[int, ...]) -> Tensor:
        return self._sample_uniform(0, 1, shape) < probability

    def _sample_uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, device=self._device).uniform_(low, high, generator=self.generator)

    def _sample_normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self._device)
