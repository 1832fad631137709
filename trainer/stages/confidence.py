"""The stage that trains the confidence classifiers and the calibration of wake words."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.blob.layout import Setting
from dmhmm.formats.blob.spotting import FEATURE_COUNT
from dmhmm.formats.errors import InputError
from dmhmm.trainer.confidence import false_alarms
from dmhmm.trainer.confidence.candidates import Candidate, CandidateDecoder
from dmhmm.trainer.confidence.classifier import compute_logits, fit_classifier, get_default_weights
from dmhmm.trainer.confidence.trials import Recording, TrialGenerator, Words, align_recording
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.statistics import FeatureExtractor
from dmhmm.trainer.evaluation.forced_alignment import ForcedAligner
from dmhmm.trainer.export import get_discrete_mixtures, quantize_tables
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.export.wake_words import compute_phrase_features
from dmhmm.trainer.frontend import compute_raw_cepstra, normalize_cepstra
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import ConfidenceModel, Model

log = logging.getLogger("dmhmm")

#: Scores are scaled so that, in speech, the mean phone costs this many nats more than the best.
_NORMALIZED_CONTRAST = 10.0
_SCALE_RECORDINGS = 40
_LIST_SIZE = 40
_WAKE_LIST_SIZE, _WAKE_GROUP_SECONDS = 40, 90.0
#: More augmented copies of one recording add little.
_MAX_COPIES = 8
#: A negative example with a lower untrained logit teaches nothing.
_MIN_LOGIT = -25.0
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.15, 0.8
_IMPOSTOR_LISTS = 12


def train_confidence(
    model: Model,
    data: Dataset,
    *,
    trial_count: int = 600,
    wake_hours: float = 0.1,
    speech_penalty: float = 2.0,
    entry_beam: float = 70.0,
    max_active: int = 128,
    min_confidence: float = 0.5,
    max_false_reject_rate: float = 0.08,
    max_false_accept_rate: float = 1.0,
) -> Model:
    """Train on the decoder's hypotheses for `trial_count` commands and `wake_hours` of speech.

    A model that has a confidence keeps it as the prior. The threshold is `min_confidence`, or lower
    if that would reject more than `max_false_reject_rate` of the correct, augmented commands.
    It is then raised if it accepts more than `max_false_accept_rate` of reversed speech.
    """
    if not data.held_out:
        raise InputError("this stage needs held-out speakers: remove its `everyone` key")
    model = add_phone_loop(model)
    recordings = _align_held_out(model, data, max(trial_count, round(wake_hours * 900)))
    if not model.garbage.size or not recordings:
        log.warning("No confidence is trained: it needs a phone loop and held-out words")
        return model
    prior = get_discrete_mixtures(model).confidence or _build_default_confidence(model, data)
    scale = _NORMALIZED_CONTRAST / _measure_contrast(model, recordings[:_SCALE_RECORDINGS])
    confidence = replace(
        prior,
        score_scale=scale,
        speech_penalty=speech_penalty,
        entry_beam=entry_beam,
        max_active=max_active,
    )
    model = _set_confidence(model, confidence, min_confidence)
    rate, lexicon = model.analysis.sample_rate, data.units.pronunciations
    generator = TrialGenerator(
        recordings, lexicon, [*data.noises, *data.music], data.impulse_responses, rate
    )
    decoder, workers = CandidateDecoder(model), data.workers.without_cluster()

    def decode_commands(index: int) -> list[Candidate]:
        rng = np.random.default_rng([data.seed, 0, index])
        return decoder.decode_commands(generator.draw_commands(_LIST_SIZE, rng))

    def decode_wake_words(index: int) -> tuple[list[Words], list[Candidate]]:
        rng = np.random.default_rng([data.seed, 1, index])
        group = generator.draw_wake_words(_WAKE_GROUP_SECONDS, _WAKE_LIST_SIZE, rng)
        return group.phrases, decoder.decode_wake_words(group)

    list_count = -(-min(trial_count, _MAX_COPIES * len(recordings)) // _LIST_SIZE)
    commands = [c for part in workers.map(decode_commands, range(list_count)) for c in part]
    seconds = _MAX_COPIES * sum(len(recording.samples) for recording in recordings) / rate
    group_count = round(min(wake_hours * 3600, seconds) / _WAKE_GROUP_SECONDS)
    wake_groups = list(workers.map(decode_wake_words, range(group_count)))
    detections = [candidate for _, part in wake_groups for candidate in part]
    weights = [
        _fit_weights(prior.weights[0], commands, uses_context=True),
        _fit_weights(prior.weights[1], detections, uses_context=False),
    ]
    confidence = replace(confidence, weights=np.array(weights, np.float32))
    phrases = [phrase for group_phrases, _ in wake_groups for phrase in group_phrases]
    confidence = _fit_wake_calibration(confidence, data, phrases, detections)
    threshold = _select_threshold(weights[0], commands, min_confidence, max_false_reject_rate)
    if max_false_accept_rate < 1:
        rngs = (np.random.default_rng([data.seed, 2, index]) for index in range(_IMPOSTOR_LISTS))
        groups = (generator.draw_impostors(_LIST_SIZE, rng) for rng in rngs)
        impostors = [c for part in workers.map(decoder.decode_commands, groups) for c in part]
        threshold = _raise_threshold(threshold, weights[0], impostors, max_false_accept_rate)
    return _set_confidence(model, confidence, threshold)


def add_phone_loop(model: Model) -> Model:
    """Give a context-independent model with no phone loop a loop of its own states."""
    is_small = len(model.phones) <= Setting.GARBAGE_PHONES.limits[1]
    if model.garbage.size or len(model.trees.columns) or not is_small:
        return model
    return replace(model, garbage=~model.trees.roots.astype(np.int32))


def _set_confidence(model: Model, confidence: ConfidenceModel, threshold: float) -> Model:
    discrete = get_discrete_mixtures(model)
    search = replace(discrete.search, min_confidence=threshold)
    return replace(model, discrete=replace(discrete, confidence=confidence, search=search))


def _align_held_out(model: Model, data: Dataset, max_count: int) -> list[Recording]:
    originals = (shard for shard in data.held_out if not shard.copy)
    utterances = [u for shard in originals for u in shard.utterances if u.words][:max_count]
    lexicon = {word: data.units.pronunciations[word] for u in utterances for word in u.words}
    aligner, rate = ForcedAligner(model, list(lexicon), lexicon), model.analysis.sample_rate
    recordings = data.workers.without_cluster().map(align_recording, utterances, aligner, rate)
    return [recording for recording in recordings if recording]


def _get_phone_sequence(data: Dataset, words: Words) -> list[int]:
    return [
        phone for variants in data.units.get_phone_ids(words) for phone in min(variants, key=len)
    ]


def _build_default_confidence(model: Model, data: Dataset) -> ConfidenceModel:
    transcripts = sorted(data.get_unique_transcripts())
    sequences = (_get_phone_sequence(data, words) for words in transcripts if words)
    return ConfidenceModel(
        get_default_weights().astype(np.float32),
        false_alarms.estimate_bigram_costs(sequences, len(model.phones)).astype(np.float32),
        false_alarms.DEFAULT_FALSE_ALARM_WEIGHTS.astype(np.float32),
        false_alarms.DEFAULT_DETECTION_WEIGHTS.astype(np.float32),
    )


def _measure_contrast(model: Model, recordings: Sequence[Recording]) -> float:
    """Return the mean cost in nats of the phone loop's speech states above the best, in speech."""
    extractor, discrete = FeatureExtractor(model), get_discrete_mixtures(model)
    parts = [
        compute_raw_cepstra(extractor.front_end, recording.samples) for recording in recordings
    ]
    lengths = np.array([len(part) for part in parts], np.int32)
    cepstra = normalize_cepstra(extractor.front_end, np.concatenate(parts), lengths)
    graph = Graph(np.zeros(0, np.uint32), (), True, 0.0)
    selection = select_states(model, graph)
    self_loop_probs = model.self_loop_probs[selection.model_states]
    tables = quantize_tables(
        selection.subset_mixtures(discrete), selection.genones, self_loop_probs
    )
    costs = DenseScorer(tables).score_frames(extractor.compute_leaves(cepstra, lengths))
    silence, speech = costs[:, selection.garbage[0]], costs[:, selection.garbage[1:].ravel()]
    excess = (speech.mean(axis=1) - speech.min(axis=1))[speech.min(axis=1) < silence.min(axis=1)]
    return max(float(excess.sum()) / max(len(excess), 1) / STEPS_PER_NAT, 1.0)


def _stack_features(candidates: Sequence[Candidate]) -> np.ndarray:
    return np.array([candidate.features for candidate in candidates]).reshape(-1, FEATURE_COUNT)


def _fit_weights(
    prior: np.ndarray, candidates: Sequence[Candidate], uses_context: bool
) -> np.ndarray:
    features, labels = (
        _stack_features(candidates),
        np.array([c.is_correct for c in candidates], bool),
    )
    # A correct candidate with such a logit has a wrong transcript or alignment.
    kept = compute_logits(prior, features) > _MIN_LOGIT
    return fit_classifier(prior, features[kept], labels[kept], uses_context=uses_context)


def _select_threshold(
    weights: np.ndarray, candidates: Sequence[Candidate], max_threshold: float, max_rate: float
) -> float:
    confidences = expit(compute_logits(weights, _stack_features(candidates)))
    labels = np.array([candidate.is_correct for candidate in candidates], bool)
    lowest = float(np.quantile(confidences[labels], max_rate)) if labels.any() else max_threshold
    threshold = min(max(lowest, _MIN_THRESHOLD), max_threshold)
    log.info(
        "  confidence threshold %.2f: accepts %d of %d correct and %d of %d wrong hypotheses",
        threshold, (confidences[labels] >= threshold).sum(), labels.sum(),
        (confidences[~labels] >= threshold).sum(), (~labels).sum(),
    )  # fmt: skip
    return threshold


def _raise_threshold(
    threshold: float, weights: np.ndarray, impostors: Sequence[Candidate], max_rate: float
) -> float:
    """Return the lowest threshold from `threshold` that accepts `max_rate` of impostor trials."""
    confidences = np.sort(expit(compute_logits(weights, _stack_features(impostors))))[::-1]
    excess = confidences[int(max_rate * _IMPOSTOR_LISTS * _LIST_SIZE) :]
    threshold = max(threshold, min(float(excess.max(initial=0)), _MAX_THRESHOLD))
    log.info("  confidence threshold %.2f, to reject unknown words", threshold)
    return threshold


def _fit_wake_calibration(
    confidence: ConfidenceModel,
    data: Dataset,
    phrases: Sequence[Words],
    detections: Sequence[Candidate],
) -> ConfidenceModel:
    """Fit the regressions, given that each of `phrases` was searched in one group of trials."""
    if not detections:
        return confidence
    features = {
        words: compute_phrase_features(_get_phone_sequence(data, words), confidence.bigram_costs)
        for words in phrases
    }
    rows = np.array([features[candidate.words] for candidate in detections])
    logits = compute_logits(confidence.weights[1], _stack_features(detections))
    labels = np.array([candidate.is_correct for candidate in detections], bool)
    searched = np.array([features[words] for words in phrases])
    hours = np.full(len(phrases), _WAKE_GROUP_SECONDS / 3600)
    rate_weights = false_alarms.fit_false_alarm_rate(
        confidence.false_alarm_weights, searched, hours, rows[~labels], logits[~labels]
    )
    detection_weights = false_alarms.fit_detection_logit(
        confidence.detection_weights, rows[labels], logits[labels]
    )
    return replace(
        confidence,
        false_alarm_weights=rate_weights.astype(np.float32),
        detection_weights=detection_weights.astype(np.float32),
    )
