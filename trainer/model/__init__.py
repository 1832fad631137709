"""The floating-point acoustic model, which is independent of any grammar.

Shapes use S states, G genones of K components, D feature dimensions and L subvectors. Component k
of genone g has index `g * K + k`.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.frontend import Analysis, Codebook, Transform
from dmhmm.trainer.trees import Trees

#: Phone 0. Its states have the lowest indices and are context-independent.
SILENCE = "<sil>"


@dataclass(frozen=True)
class SearchSettings:
    """Search parameters tuned for a model's scores. Penalties and the beam are in nats."""

    language_weight: float = 8.0
    word_penalty: float = 0.0
    beam: float = 120.0
    max_active: int = 512
    garbage_penalty: float = 5.0
    min_confidence: float = 0.5


@dataclass(frozen=True)
class ConfidenceModel:
    """The always-on search's classifiers and settings, and the calibration of wake words."""

    #: (2, unit, feature), for commands and for wake words.
    weights: NDArray[np.float32]
    #: (phone, next phone) bigram costs in nats, from which a wake phrase's features are computed.
    bigram_costs: NDArray[np.float32]
    #: Weights of those features, then a slope: the log of the false alarms in an hour of speech is
    #: the weighted sum, less the slope times the threshold on the logit.
    false_alarm_weights: NDArray[np.float32]
    #: Weights of those features for the median logit of a spoken wake word.
    detection_weights: NDArray[np.float32]
    #: Multiplies score differences into the units of the classifiers and the next two settings.
    score_scale: float = 1.0
    #: The background model's extra cost for a frame of speech.
    speech_penalty: float = 2.0
    #: Paths that cost this much more than the background model are pruned.
    entry_beam: float = 70.0
    #: Replaces `SearchSettings.max_active` for a grammar or a phrase list.
    max_active: int = 128


@dataclass(frozen=True)
class Gaussians:
    """The diagonal-covariance Gaussian mixtures from which the tables are derived."""

    means: NDArray[np.float32]  # (G, K, D)
    variances: NDArray[np.float32]  # (G, K, D)
    log_weights: NDArray[np.float32]  # (S, K)
    search: SearchSettings = field(default_factory=SearchSettings)
    #: The number of trailing dimensions in which all Gaussians share one variance.
    shared_dims: int = 0


@dataclass(frozen=True)
class Table:
    """The discrete distributions of one subvector."""

    #: (rows, columns). Each row's probabilities sum to one.
    log_probs: NDArray[np.float32]
    #: (G * K,) the row of each component. Tied components share a row.
    rows: NDArray[np.int32]
    #: (leaves,) the column of each leaf. Merged leaves share a column.
    columns: NDArray[np.uint8]


@dataclass(frozen=True)
class DiscreteMixtures:
    """The discrete mixtures that export quantizes."""

    codebooks: tuple[Codebook, ...]
    tables: tuple[Table, ...]
    #: (S, K). After gradient training these are free biases, and need not sum to one.
    log_weights: NDArray[np.float32]
    #: (S, K) occupancy in frames. A row's counts are its probabilities times this occupancy.
    occupancy: NDArray[np.float32]
    search: SearchSettings = field(default_factory=SearchSettings)
    #: With no flash budget, export pools a small vocabulary's tables to these rows. 0 keeps all.
    export_rows: int = 0
    #: The flash budget used in training, which is export's default `max_flash`.
    export_bytes: int | None = None
    #: The epoch of the last discriminative training with the best validation score.
    best_epoch: int | None = None
    #: With None, a blob has no wake words, and its commands need a pause on each side.
    confidence: ConfidenceModel | None = None


@dataclass(frozen=True)
class Model:
    """All trained parameters."""

    analysis: Analysis
    transform: Transform
    phones: tuple[str, ...]
    lexicon: Lexicon
    #: Source of out-of-lexicon pronunciations: "lexicon" (none), "letters" or "english".
    spelling: str
    trees: Trees
    #: (S,) the genone of each state, in any order.
    genones: NDArray[np.int32]
    #: (S,) each state's self-loop probability.
    self_loop_probs: NDArray[np.float32]
    #: (phone, position) context-independent phone-loop states. Row 0 is silence. May be empty.
    garbage: NDArray[np.int32]
    gaussians: Gaussians
    discrete: DiscreteMixtures | None = None
    #: Training words by descending frequency. Of equally likely homophones, export keeps the first.
    common_words: tuple[str, ...] = ()
    #: The ids of training utterances whose transcripts did not match their audio.
    excluded_ids: tuple[str, ...] = ()
    #: Set by `load_model` for a bundled model. It is not stored, and `replace` resets it.
    bundled_name: str | None = field(default=None, init=False)
