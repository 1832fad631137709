"""Float reference decoders: the float front end and float scores, with the integer search.

They score every state for a block of frames at once, with BLAS and sparse products.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dmhmm.decoder import Recognizer, Result
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob import pack_blob, section_sizes
from dmhmm.formats.blob.contents import STEPS_PER_NAT, Blob
from dmhmm.formats.blob.layout import COMPONENT_GROUP_SIZE
from dmhmm.trainer.compress.shortlists import gaussian_shortlists
from dmhmm.trainer.export import build_blob, get_discrete_mixtures
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.frontend import Codebook, compute_float_features
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import DiscreteMixtures, Gaussians, Model, Table

Floats = NDArray[np.float32]
#: From (frame, feature) features to (frame, state) costs in Q4 nats, up to a constant per frame.
Scorer = Callable[[Floats], NDArray]

#: Values in one block's (component, frame) array: few enough to stay in the CPU's cache.
_BLOCK_VALUES = 1 << 18
_MIN_BLOCK_FRAMES = 64
#: Log-likelihoods are clamped to this range, and log weights to this minimum, so that no product
#: overflows float32 or is subnormal. A component is never more than 120 nats behind the best.
_MIN_LOG_LIKELIHOOD, _MAX_LOG_LIKELIHOOD, _MIN_LOG_WEIGHT = -40, 80, -45


@dataclass(frozen=True)
class FloatDecoder:
    """A decoder with float scores. Adjust its search settings through `recognizer`."""

    model: Model
    recognizer: Recognizer
    compute_costs: Scorer
    #: The size of a blob that stored this decoder's float parameters, at four bytes each.
    size_bytes: int

    @property
    def sample_rate(self) -> int:
        return self.recognizer.sample_rate

    def decode(self, samples: NDArray[np.int16]) -> Result:
        features = compute_float_features(self.model.analysis, self.model.transform, samples)
        return self.recognizer.decode_scores(self.compute_costs(features))

    def copy(self) -> "FloatDecoder":
        """Return a decoder for another thread."""
        return replace(self, recognizer=self.recognizer.copy())


def gaussian_decoder(
    model: Model, graph: Graph, *, shortlists: Codebook | None = None
) -> FloatDecoder:
    """Build a decoder that scores all Gaussians, or a shortlist per leaf of `shortlists`."""
    selection = select_states(model, graph)
    gaussians, genones = selection.subset_gaussians(model.gaussians), selection.genones
    shared_dims, means = gaussians.shared_dims, gaussians.means
    variance_count = means[..., shared_dims:].size + shared_dims
    size = 4 * (means.size + variance_count + gaussians.log_weights.size)
    if shortlists is None:
        scorer = build_gaussian_scorer(gaussians, genones)
    else:
        lists = gaussian_shortlists(gaussians, genones, shortlists)
        scorers = [build_gaussian_scorer(gaussians, genones, listed) for listed in lists]
        scorer = _build_shortlist_scorer(shortlists, scorers, len(genones))
        size += np.packbits(lists).size
    uniform = _build_uniform_mixtures(model, _build_minimal_codebooks(), gaussians)
    size += _count_front_end_bytes(model, () if shortlists is None else (shortlists,))
    return _build_decoder(model, graph, uniform, scorer, size)


def table_decoder(model: Model, graph: Graph) -> FloatDecoder:
    """Build a decoder that scores the discrete mixtures before quantization and pooling."""
    selection = select_states(model, graph)
    discrete = selection.subset_mixtures(get_discrete_mixtures(model))
    mixture = _MixtureWeights(discrete.log_weights, selection.genones)
    rows = np.concatenate([t.log_probs[t.rows].T[t.columns] for t in discrete.tables])
    rows[: len(discrete.tables[0].columns)] += mixture.biases
    row_offsets = np.cumsum([0, *(len(table.columns) for table in discrete.tables[:-1])])

    def score_components(leaves: NDArray[np.uint8]) -> Floats:
        starts = np.arange(0, leaves.size + 1, leaves.shape[1])
        indicator = np.ones(leaves.size, np.float32), (leaves + row_offsets).ravel(), starts
        return (csr_array(indicator, (len(leaves), len(rows))) @ rows).T

    def compute_costs(features: Floats) -> Floats:
        return mixture.compute_costs(score_components, _quantize_features(discrete, features))

    float_count = discrete.log_weights.size + sum(table.log_probs.size for table in discrete.tables)
    indices = sum(2 * len(t.rows) for t in discrete.tables if len(t.log_probs) < len(t.rows))
    uniform = _build_uniform_mixtures(model, discrete.codebooks, discrete)
    size = 4 * float_count + indices + _count_front_end_bytes(model, discrete.codebooks)
    return _build_decoder(model, graph, uniform, compute_costs, size)


def byte_decoder(model: Model, blob: Blob) -> FloatDecoder:
    """Build a decoder with the float front end and the 8-bit tables of `blob`, from `model`."""
    data, scorer = pack_blob(blob), DenseScorer(blob.acoustics)
    discrete = get_discrete_mixtures(model)
    recognizer = Recognizer(data, expand=False)
    size = len(data) - section_sizes(data)["front_end"]
    size += _count_front_end_bytes(model, discrete.codebooks)
    return FloatDecoder(
        model, recognizer, lambda x: scorer.score_frames(_quantize_features(discrete, x)), size
    )


class _MixtureWeights:
    """Sums the likelihoods of the `listed` (genone, component) pairs, or all, into state costs."""

    def __init__(
        self,
        log_weights: Floats,
        genones: NDArray[np.int32],
        listed: NDArray[np.bool_] | None = None,
    ) -> None:
        states, components = log_weights.shape
        # Fold each component's maximum weight into its likelihood, so an unused one is never best.
        biases = np.full((genones.max() + 1, components), -1e4, np.float32)
        np.maximum.at(biases, genones, log_weights)
        weights = np.exp(np.maximum(log_weights - biases[genones], _MIN_LOG_WEIGHT))
        columns = genones[:, None] * components + np.arange(components)
        starts = np.arange(0, weights.size + 1, components)
        matrix = csr_array((weights.ravel(), columns.ravel(), starts), (states, biases.size))
        indices = np.arange(biases.size) if listed is None else np.flatnonzero(listed)
        #: To be added to the listed components' log-likelihoods.
        self.biases = biases.ravel()[indices]
        self._weights = matrix[:, indices]

    def compute_costs(
        self, log_likelihoods: Callable[[NDArray], Floats], frames: NDArray
    ) -> Floats:
        """Return (frame, state) costs; `log_likelihoods` maps frames to (component, frame)."""
        costs = np.empty((len(frames), self._weights.shape[0]), np.float32)
        step = max(_BLOCK_VALUES // len(self.biases), _MIN_BLOCK_FRAMES)
        for start in range(0, len(frames), step):
            scores = np.ascontiguousarray(log_likelihoods(frames[start : start + step]))
            scores -= scores.max(axis=0) - _MAX_LOG_LIKELIHOOD
            np.exp(np.maximum(scores, _MIN_LOG_LIKELIHOOD, out=scores), out=scores)
            costs[start : start + step] = np.log(self._weights @ scores).T
        return STEPS_PER_NAT * (_MAX_LOG_LIKELIHOOD - costs)


def build_gaussian_scorer(
    gaussians: Gaussians, genones: NDArray[np.int32], listed: NDArray[np.bool_] | None = None
) -> Scorer:
    """Return a scorer of the `listed` (genone, component) Gaussians, or of them all."""
    if listed is None:
        listed = np.ones(gaussians.means.shape[:2], np.bool_)
    mixture = _MixtureWeights(gaussians.log_weights, genones, listed)
    means, precisions = gaussians.means[listed], 1 / gaussians.variances[listed]
    constants = (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(axis=1) / 2
    columns = -precisions / 2, means * precisions, constants + mixture.biases
    matrix = np.column_stack(columns).astype(np.float32)

    def score_components(features: Floats) -> Floats:
        return matrix @ np.hstack([features**2, features, np.ones_like(features[:, :1])]).T

    return lambda features: mixture.compute_costs(score_components, features)


def _build_shortlist_scorer(codebook: Codebook, scorers: list[Scorer], states: int) -> Scorer:
    def compute_costs(features: Floats) -> Floats:
        costs = np.empty((len(features), states), np.float32)
        regions = codebook.find_leaves(features)
        for region in np.unique(regions):
            mask = regions == region
            costs[mask] = scorers[region](features[mask])
        return costs

    return compute_costs


def _quantize_features(discrete: DiscreteMixtures, features: Floats) -> NDArray[np.uint8]:
    return np.stack([codebook.find_leaves(features) for codebook in discrete.codebooks], axis=1)


def _count_front_end_bytes(model: Model, codebooks: tuple[Codebook, ...]) -> int:
    """Return the float32 size of the analysis tables, the transform and the trees' planes."""
    analysis = model.analysis
    tables = analysis.window, analysis.floors, analysis.dct, analysis.initial_mean
    planes = tuple((codebook.normals, codebook.offsets) for codebook in codebooks)
    count = _count_array_values((tables, planes, astuple(model.transform)))
    return 4 * (count + int(np.count_nonzero(analysis.filters)))


def _count_array_values(value: object) -> int:
    """Return the total size of the arrays in `value`, which may be nested tuples."""
    if isinstance(value, tuple):
        return sum(map(_count_array_values, value))
    return value.size if isinstance(value, np.ndarray) else 0


def _build_minimal_codebooks() -> tuple[Codebook, ...]:
    """Return the smallest set of codebooks that a blob can hold: one, with two leaves."""
    ones = np.ones((2, 1), np.float32)
    return (Codebook(np.zeros(1, np.int32), ones[:1], ones[0], ones),)


def _build_uniform_mixtures(
    model: Model, codebooks: tuple[Codebook, ...], parent: Gaussians | DiscreteMixtures
) -> DiscreteMixtures:
    """Return placeholder mixtures that carry the search settings of `parent` into a blob."""
    rows = np.zeros((model.genones.max() + 1) * COMPONENT_GROUP_SIZE, np.int32)
    tables = tuple(
        Table(np.zeros((1, 1), np.float32), rows, np.zeros(len(codebook.centroids), np.uint8))
        for codebook in codebooks
    )
    weights = np.zeros((len(model.genones), COMPONENT_GROUP_SIZE), np.float32)
    confidence = parent.confidence if isinstance(parent, DiscreteMixtures) else None
    return DiscreteMixtures(
        codebooks, tables, weights, weights, parent.search, confidence=confidence
    )


def _build_decoder(
    model: Model, graph: Graph, uniform: DiscreteMixtures, scorer: Scorer, float_bytes: int
) -> FloatDecoder:
    data = pack_blob(build_blob(replace(model, discrete=uniform), graph))
    sizes = section_sizes(data)
    replaced = sum(sizes[name] for name in ("front_end", "tables", "weights", "pool_index"))
    size = len(data) - replaced + float_bytes
    return FloatDecoder(model, Recognizer(data, expand=False), scorer, size)
