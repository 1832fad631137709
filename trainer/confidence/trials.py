"""Trials: augmented held-out speech, and phrase lists that hold its text or something near it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.dataset.augmentation import Augmentation, augment_audio
from dmhmm.trainer.dataset.augmentation.filters import Signal, scale_to_power
from dmhmm.trainer.dataset.augmentation.household import synthesize_household_noise
from dmhmm.trainer.dataset.augmentation.noise import sample_noise_segment
from dmhmm.trainer.dataset.augmentation.silence import compute_speech_power, pad_with_background
from dmhmm.trainer.evaluation.forced_alignment import ForcedAligner

Words = tuple[str, ...]

_MAX_SPAN_WORDS = 8
#: A command has no longer pause in it.
_MAX_PAUSE_SECONDS = 0.25
#: A word with fewer phones is usually unstressed, and is not intelligible at the edge of a cut.
_MIN_EDGE_PHONES = 3
#: The weight of a cut in fluent speech, which damages the phones at the edge, against a pause.
_CUT_WEIGHT = 0.005
#: Shorter phrases would dominate the false alarms, and are no use as wake words.
_WAKE_PHONES = range(5, 15)
_FADE_SECONDS = 0.01
#: The other trials are tightly cut, as many recordings of single commands are.
_PAD_PROBABILITY, _PAD_SECONDS = 0.75, (0.05, 1.0)
_TALKER_PROBABILITY, _TALKER_DB = 0.3, (15.0, 40.0)
_NON_SPEECH_SECONDS = 6.0
_AUGMENTATION = Augmentation(
    trim_probability=0.25,
    trim_seconds=(0.0, 0.05),
    pad_probability=0.0,
    speed_probability=0.3,
    reverb_probability=0.2,
    channel_probability=0.3,
    noise_probability=0.45,
    snr_db=(5.0, 30.0),
    synthetic_probability=0.4,
    household_noise_probability=0.4,
    gain_db=(-12.0, 6.0),
)
#: What a list holds in place of a trial's text, with its probability.
_EDITS = {"none": 0.42, "word": 0.14, "phone": 0.14, "prefix": 0.08, "suffix": 0.08}
_EDITS |= {"longer": 0.06, "absent": 0.08}


class Recording(NamedTuple):
    """An utterance with the (word, 2) start and end time of each word, in seconds."""

    samples: NDArray[np.int16]
    words: Words
    times: NDArray[np.float64]


class Trial(NamedTuple):
    """One stream to decode, and its transcript."""

    samples: NDArray[np.int16]
    words: Words


class TrialGroup(NamedTuple):
    """Trials that are decoded with one list, and the pronunciations of that list's words."""

    trials: list[Trial]
    phrases: list[Words]
    lexicon: Lexicon


def align_recording(utterance: Utterance, aligner: ForcedAligner, rate: int) -> Recording | None:
    """Read and align `utterance`. Return None if that is impossible."""
    try:
        samples = utterance.read(rate)
        segments = aligner.align(samples, utterance.words).words
    except InputError:
        return None
    times = np.array([segment[1:] for segment in segments])
    return (
        Recording(samples, utterance.words, times) if len(times) == len(utterance.words) else None
    )


class TrialGenerator:
    """Draws groups of trials from `recordings`, whose words are in `lexicon`."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        lexicon: Lexicon,
        noises: Sequence[NDArray[np.int16]],
        impulse_responses: Sequence[Signal],
        sample_rate: int,
    ) -> None:
        self._recordings, self._lexicon, self._noises = recordings, lexicon, noises
        self._rooms, self._rate = impulse_responses, sample_rate
        self._vocabulary = sorted({word for recording in recordings for word in recording.words})
        self._lengths = np.array([len(lexicon[word][0]) for word in self._vocabulary])
        self._phones = sorted({phone for word in self._vocabulary for phone in lexicon[word][0]})

    def draw_commands(self, count: int, rng: Generator) -> TrialGroup:
        """Return `count` spoken spans and some other audio, with a list of commands."""
        trials, lexicon = [], dict(self._lexicon)
        for _ in range(count // 10):
            recording = self._draw_recording(rng)
            trials.append(self._render_trial(recording, slice(0, len(recording.words)), rng))
            trials.append(self._draw_non_speech(rng))
        trials += self.draw_impostors(count // 5, rng).trials
        listed: dict[Words, Words] = {}
        for _ in range(count):
            recording = self._draw_recording(rng)
            span = self._draw_span(recording, _MAX_SPAN_WORDS, rng)
            trials.append(self._render_trial(recording, span, rng))
            listed.setdefault(trials[-1].words, self._edit_text(trials[-1].words, lexicon, rng))
        phrases = [
            phrase for words, phrase in listed.items() if phrase == words or phrase not in listed
        ]
        return TrialGroup(
            trials, [*dict.fromkeys(filter(None, phrases))] or [trials[-1].words], lexicon
        )

    def draw_impostors(self, count: int, rng: Generator) -> TrialGroup:
        """Return `count` spans played backwards, which stand for unknown words, and their texts."""
        recordings = [self._draw_recording(rng) for _ in range(count)]
        spoken = [self._render_trial(r, self._draw_span(r, 2, rng), rng) for r in recordings]
        trials = [Trial(samples[::-1].copy(), ()) for samples, _ in spoken]
        return TrialGroup(trials, list(dict.fromkeys(words for _, words in spoken)), self._lexicon)

    def draw_wake_words(self, seconds: float, count: int, rng: Generator) -> TrialGroup:
        """Return `seconds` of speech, and up to `count` phrases, of which some are spoken in it."""
        trials = [self._draw_non_speech(rng)]
        phrases: dict[Words, None] = {}
        while seconds > 0:
            recording = self._draw_recording(rng)
            span = self._draw_span(recording, 3, rng)
            if self._is_wake_phrase(recording.words[span]) and len(phrases) < count // 2:
                phrases[recording.words[span]] = None
            trials.append(self._render_trial(recording, slice(0, len(recording.words)), rng))
            seconds -= len(recording.samples) / self._rate
        for _ in range(2 * count):
            words = tuple(map(str, rng.choice(self._vocabulary, rng.integers(1, 3))))
            if self._is_wake_phrase(words) and len(phrases) < count:
                phrases[words] = None
        return TrialGroup(trials, list(phrases), self._lexicon)

    def _is_wake_phrase(self, words: Words) -> bool:
        return sum(len(self._lexicon[word][0]) for word in words) in _WAKE_PHONES

    def _draw_recording(self, rng: Generator) -> Recording:
        return self._recordings[int(rng.integers(len(self._recordings)))]

    def _draw_span(self, recording: Recording, max_words: int, rng: Generator) -> slice:
        """Return a run of words with no long pause, preferably one that is cut at pauses."""
        count = len(recording.words)
        gaps = np.r_[1.0, recording.times[1:, 0] - recording.times[:-1, 1], 1.0]
        is_long = np.array([len(self._lexicon[w][0]) >= _MIN_EDGE_PHONES for w in recording.words])
        starts = np.where(gaps[:-1] > 0.05, 1.0, np.where(is_long, 1.0, 0.01) * _CUT_WEIGHT)
        ends = np.where(gaps[1:] > 0.05, 1.0, np.where(is_long, 1.0, 0.01) * _CUT_WEIGHT)
        pauses = np.cumsum(gaps[:-1] > _MAX_PAUSE_SECONDS)
        first, last = np.ogrid[:count, :count]
        weights = np.outer(starts, ends) * (pauses[first] == pauses[last])
        weights *= (first <= last) & (last - first < max_words)
        weights *= np.where((first == last) & ~is_long[first], 0.05, 1.0)
        start, end = divmod(int(rng.choice(count**2, p=weights.ravel() / weights.sum())), count)
        return slice(start, end + 1)

    def _edit_text(self, words: Words, lexicon: Lexicon, rng: Generator) -> Words:
        """Return `words` or a random edit of them, adding any invented word to `lexicon`."""
        edit, index = rng.choice(list(_EDITS), p=list(_EDITS.values())), rng.integers(len(words))
        phones = list(lexicon[words[index]][0])
        if edit == "phone":
            position, operation = rng.integers(len(phones)), rng.random()
            replacement = (
                [str(rng.choice(self._phones))] if operation < 0.85 or len(phones) < 3 else []
            )
            phones[position : position + (operation > 0.15)] = replacement
            if tuple(phones) in lexicon[words[index]]:
                return words
            lexicon[word := f"{words[index]}{len(lexicon)}"] = (tuple(phones),)
            return (*words[:index], word, *words[index + 1 :])
        similar = np.flatnonzero(np.abs(self._lengths - len(phones)) <= 1)
        word = self._vocabulary[rng.choice(similar)]
        kept = rng.integers(max(len(words) - 3, 1), max(len(words), 2))
        edits = {
            "none": words,
            "word": (*words[:index], word, *words[index + 1 :]),
            "prefix": words[:kept],
            "suffix": words[-kept:],
            "longer": (*words, word) if rng.random() < 0.5 else (word, *words),
        }
        return edits.get(str(edit), ())

    def _render_trial(self, recording: Recording, span: slice, rng: Generator) -> Trial:
        """Cut `span` out, pad it with the recording's background, and distort it."""
        whole, times = recording.samples.astype(np.float32), recording.times
        start = max(times[span.start - 1, 1], times[span.start, 0] - 0.3) if span.start else 0.0
        end = len(whole) / self._rate
        if span.stop < len(times):
            end = min(times[span.stop, 0], times[span.stop - 1, 1] + 0.3)
        signal = whole[int(start * self._rate) : int(end * self._rate)] - whole.mean()
        ramp = np.arange(len(signal), dtype=np.float32) / np.float32(_FADE_SECONDS * self._rate)
        signal *= np.minimum(np.minimum(ramp, ramp[::-1]), 1)
        before, after = (int(self._rate * seconds) for seconds in rng.uniform(*_PAD_SECONDS, 2))
        padded = pad_with_background(whole - whole.mean(), self._rate, before, after, rng)
        if rng.random() < _PAD_PROBABILITY:
            signal = np.concatenate([padded[:before], signal, padded[-after:]])
        if rng.random() < _TALKER_PROBABILITY:
            signal += self._draw_talker(signal, rng)
        samples = np.clip(signal, -32768, 32767).astype(np.int16)
        augmented = augment_audio(
            samples, self._rate, _AUGMENTATION, self._noises, rng, self._rooms
        )
        return Trial(augmented.samples, recording.words[span])

    def _draw_talker(self, signal: Signal, rng: Generator) -> Signal:
        """Return other speech of the length of `signal`, at a lower level."""
        talker = sample_noise_segment(self._draw_recording(rng).samples, len(signal), rng)
        ratio = compute_speech_power(signal, self._rate) / max(
            compute_speech_power(talker, self._rate), 1
        )
        return talker * np.float32(np.sqrt(ratio) * 10 ** (-rng.uniform(*_TALKER_DB) / 20))

    def _draw_non_speech(self, rng: Generator) -> Trial:
        length = int(_NON_SPEECH_SECONDS * self._rate)
        if len(self._noises) and rng.random() < 0.7:
            recording = self._noises[int(rng.integers(len(self._noises)))]
            sound = sample_noise_segment(recording, length, rng)
        else:
            sound = synthesize_household_noise(length, self._rate, rng)
        sound = scale_to_power(sound, 10 ** rng.uniform(4.5, 7))
        return Trial(np.clip(sound, -32768, 32767).astype(np.int16), ())
