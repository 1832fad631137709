"""Forced alignment: the start and end time of each word and phone of a transcript."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.errors import InputError
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.text import normalize_word
from dmhmm.formats.transcripts import Interval
from dmhmm.trainer.dataset.statistics import Aligner
from dmhmm.trainer.dataset.units import UnitInventory
from dmhmm.trainer.frontend import compute_raw_cepstra, normalize_cepstra
from dmhmm.trainer.hmm.forward_backward import make_spans
from dmhmm.trainer.hmm.graphs import build_transcript_graphs
from dmhmm.trainer.model import Model
from dmhmm.trainer.pronunciation.lookup import look_up_pronunciations

#: Bounds memory, since an utterance's whole trellis is stored.
MAX_SECONDS = 600


class Alignment(NamedTuple):
    """(label, start, end) segments, in seconds. Silence is the gaps between them."""

    words: list[Interval]
    phones: list[Interval]


class ForcedAligner:
    """A thread-safe aligner for transcripts over the vocabulary `words`."""

    def __init__(self, model: Model, words: Sequence[str], lexicon: Lexicon | None = None) -> None:
        entries = look_up_pronunciations(model, words, lexicon=lexicon, skip_unknown=True)
        self._units = UnitInventory(model.phones, model.lexicon, model.spelling, entries)
        # Squaring the likelihoods leaves nearly all the weight on the best path.
        self._aligner = Aligner(model, scale=2.0, beam=280.0)

    def align(self, samples: NDArray[np.int16], words: Sequence[str]) -> Alignment:
        """Align the transcript `words` to `samples`, which are at the model's sample rate."""
        if missing := [w for w in words if normalize_word(w) not in self._units.pronunciations]:
            raise InputError(f"no pronunciation for {', '.join(missing)}: add them with --lexicon")
        aligner = self._aligner
        if (length := len(samples) / aligner.analysis.sample_rate) > MAX_SECONDS:
            raise InputError(
                f"{length:.0f} s exceeds the limit of {MAX_SECONDS} s; split the audio"
            )
        positions, seconds = aligner.trees.states_per_phone, aligner.analysis.frame_seconds
        raw = compute_raw_cepstra(aligner.front_end, samples)
        lengths = np.array([len(raw)], np.int32)
        graphs = build_transcript_graphs(
            [self._units.get_phone_ids([normalize_word(word) for word in words])], positions
        )
        if len(raw) < graphs.get_min_frames()[0]:
            raise InputError(f"{length:.2f} s of audio is too short for its transcript")
        terms = aligner.compute_terms(normalize_cepstra(aligner.front_end, raw, lengths), lengths)
        posteriors = aligner.compute_posteriors(graphs, make_spans(lengths), terms)
        if not np.isfinite(posteriors.log_likelihoods[0]):
            raise InputError("the log-likelihood is not finite; the model file may be corrupt")
        order = np.lexsort((-posteriors.weights, posteriors.frames))
        first_indices = np.unique(posteriors.frames[order], return_index=True)[1]
        nodes = np.maximum.accumulate(posteriors.nodes[order[first_indices]])
        word_indices = graphs.words[nodes]
        phones = np.where(word_indices < 0, -1, nodes // positions * positions)
        return Alignment(
            [
                (words[word], start, end)
                for word, start, end in _find_segments(word_indices, seconds)
            ],
            [
                (self._units.phones[graphs.contexts[node, 1]], start, end)
                for node, start, end in _find_segments(phones, seconds)
            ],
        )


def _find_segments(values: NDArray[np.integer], seconds: float) -> list[tuple[int, float, float]]:
    """Return (value, start, end) for each run of equal non-negative `values`, in seconds."""
    starts = np.flatnonzero(np.diff(values, prepend=-2))
    times = np.round(np.append(starts, len(values)) * seconds, 4).tolist()
    runs = zip(values[starts].tolist(), times, times[1:], strict=False)
    return [run for run in runs if run[0] >= 0]
