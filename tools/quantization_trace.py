"""The effect of each quantization step on the features, the leaves, the scores and the WER."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob import Blob, pack_blob
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.tools.common.batch import run_batch
from dmhmm.trainer import frontend
from dmhmm.trainer.evaluation.error_rates import score_transcripts
from dmhmm.trainer.export import get_discrete_mixtures, quantize_tables
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import Model
from dmhmm.trainer.reference import gaussian_decoder, table_decoder

#: Each step includes those before it. The first starts from float Gaussians.
STEP_NAMES = (
    "vector quantization",
    "8-bit costs",
    "table clustering",
    "integer cepstra",
    "integer transform",
)
#: Score errors are measured on the states within this many nats of a frame's best state.
SCORE_RANGE_NATS = 10


@dataclass(frozen=True)
class QuantizationStep:
    """Differences from the previous step. A field is None if the step cannot affect it."""

    name: str
    #: The features' variance over their squared error. It is also None if the error is 0.
    feature_snr_db: float | None
    #: The fraction of (frame, subvector) leaves that change.
    changed_leaves: float | None
    #: The RMS change of the state costs in nats, after subtracting each frame's mean change.
    score_error: float
    #: The fraction of frames whose best state is no longer among the best.
    changed_best_states: float
    wer: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "feature_snr_db": self.feature_snr_db,
            "changed_leaves": self.changed_leaves,
            "score_error": self.score_error,
            "changed_best_states": self.changed_best_states,
            "wer": self.wer,
        }


class _StepOutput(NamedTuple):
    #: (frame, state), in Q4 nats.
    costs: NDArray
    leaves: NDArray[np.uint8] | None
    #: The (frame, feature) values before and after the step, if it changes them.
    features: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None


class _Sums(NamedTuple):
    """Statistics of one step that add up over utterances."""

    feature_variance: float
    feature_error: float
    changed_leaves: float
    leaf_count: float
    score_error: float
    score_count: float
    changed_best_states: float
    frame_count: float


def trace_quantization(
    model: Model,
    graph: Graph,
    blob: Blob,
    utterances: Sequence[Utterance],
    *,
    jobs: int | None = None,
) -> list[QuantizationStep]:
    """Measure each of STEP_NAMES for `blob`, which was built from `model` and `graph`."""
    pipeline = _StepPipeline(model, graph, blob)

    def trace_utterance(search: Recognizer, utterance: Utterance) -> tuple[NDArray, list[str]]:
        outputs = pipeline.compute_outputs(utterance.read(search.sample_rate))
        sums = np.array([_compare_outputs(*pair) for pair in pairwise(outputs)])
        return sums, [search.decode_scores(output.costs).text for output in outputs[1:]]

    recognizer = Recognizer(pack_blob(blob), reject=False)
    unreadable = np.zeros((len(STEP_NAMES), len(_Sums._fields))), [""] * len(STEP_NAMES)
    traces = [
        unreadable if isinstance(trace, InputError) else trace
        for trace in run_batch(trace_utterance, utterances, create_state=recognizer.copy, jobs=jobs)
    ]
    totals = np.sum([sums for sums, _ in traces], axis=0).tolist()
    references = [utterance.words for utterance in utterances]
    return [
        _summarize_step(name, _Sums(*sums), score_transcripts(references, texts).wer)
        for name, sums, *texts in zip(STEP_NAMES, totals, *(t for _, t in traces), strict=True)
    ]


class _StepPipeline:
    def __init__(self, model: Model, graph: Graph, blob: Blob) -> None:
        selection = select_states(model, graph)
        discrete = selection.subset_mixtures(get_discrete_mixtures(model))
        self_loop_probs = model.self_loop_probs[selection.model_states]
        self._model, self._front_end, self._codebooks = model, blob.front_end, discrete.codebooks
        self._score_gaussians = gaussian_decoder(model, graph).compute_costs
        self._score_float_tables = table_decoder(model, graph).compute_costs
        self._unclustered = DenseScorer(
            quantize_tables(discrete, selection.genones, self_loop_probs)
        )
        self._clustered = DenseScorer(blob.acoustics)

    def compute_outputs(self, samples: NDArray[np.int16]) -> list[_StepOutput]:
        """Return the output of the float Gaussians, then that of each of STEP_NAMES."""
        model, front_end, score_leaves = self._model, self._front_end, self._clustered.score_frames
        features = frontend.compute_float_features(model.analysis, model.transform, samples)
        leaves = self._find_leaves(features)

        raw = frontend.compute_raw_cepstra(front_end, samples)
        lengths = np.array([len(raw)], np.int32)
        cepstra = frontend.normalize_cepstra(front_end, raw, lengths)
        scaled = cepstra / np.float32(frontend.CEPSTRA_SCALE)
        mixed_features = model.transform.compute_features(scaled, lengths)
        mixed_leaves = self._find_leaves(mixed_features)
        integer_leaves = frontend.compute_leaves(front_end, cepstra, lengths)

        dims = np.concatenate([codebook.dims for codebook in self._codebooks])
        quantized = features[:, dims], self._get_centroids(leaves)
        # The integer front end outputs only leaves, so their centroids stand for its features.
        centroids = self._get_centroids(mixed_leaves), self._get_centroids(integer_leaves)
        return [
            _StepOutput(self._score_gaussians(features), None),
            _StepOutput(self._score_float_tables(features), leaves, quantized),
            _StepOutput(self._unclustered.score_frames(leaves), leaves),
            _StepOutput(score_leaves(leaves), leaves),
            _StepOutput(score_leaves(mixed_leaves), mixed_leaves, (features, mixed_features)),
            _StepOutput(score_leaves(integer_leaves), integer_leaves, centroids),
        ]

    def _find_leaves(self, features: NDArray[np.float32]) -> NDArray[np.uint8]:
        return np.stack([codebook.find_leaves(features) for codebook in self._codebooks], axis=1)

    def _get_centroids(self, leaves: NDArray[np.uint8]) -> NDArray[np.float32]:
        pairs = zip(self._codebooks, leaves.T, strict=True)
        return np.hstack([codebook.centroids[column] for codebook, column in pairs])


def _compare_outputs(before: _StepOutput, after: _StepOutput) -> _Sums:
    frame_count = len(before.costs)
    variance = error = changed_leaves = leaf_count = 0.0
    if after.features is not None and frame_count:
        reference, quantized = after.features
        variance = frame_count * float(reference.var(axis=0).sum())
        error = float(np.square(quantized - reference).sum())
        if before.leaves is not None:
            changed_leaves, leaf_count = np.sum(before.leaves != after.leaves), before.leaves.size

    old, new = (output.costs / np.float32(STEPS_PER_NAT) for output in (before, after))
    is_competitive = old <= old.min(axis=1, keepdims=True) + SCORE_RANGE_NATS
    change = new - old
    change -= change.mean(axis=1, keepdims=True, where=is_competitive)
    is_changed = new[np.arange(frame_count), old.argmin(axis=1)] > new.min(axis=1)
    score_sums = np.square(change[is_competitive]).sum(), is_competitive.sum(), is_changed.sum()
    return _Sums(variance, error, changed_leaves, leaf_count, *score_sums, frame_count)


def _summarize_step(name: str, sums: _Sums, wer: float) -> QuantizationStep:
    ratio = sums.feature_variance / sums.feature_error if sums.feature_error else 0
    return QuantizationStep(
        name,
        feature_snr_db=10 * float(np.log10(ratio)) if ratio else None,
        changed_leaves=sums.changed_leaves / sums.leaf_count if sums.leaf_count else None,
        score_error=(sums.score_error / max(sums.score_count, 1)) ** 0.5,
        changed_best_states=sums.changed_best_states / max(sums.frame_count, 1),
        wer=wer,
    )
