"""A recognition task on the validation speakers, used to select hyperparameters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer, Result
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.errors import InputError
from dmhmm.formats.phrases import build_word_loop, phrase_acceptor
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.shards import read_shard
from dmhmm.trainer.dataset.statistics import FeatureExtractor
from dmhmm.trainer.evaluation.error_rates import ErrorCounts, score_transcripts
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import Model
from dmhmm.trainer.reference import gaussian_decoder

#: Limits the vocabulary to a size typical of a device.
_MAX_WORDS = 300
_MAX_HOURS = 0.4


class ValidationTask:
    """Validation utterances, and a uniform word loop over the training vocabulary."""

    def __init__(self, model: Model, data: Dataset) -> None:
        if not data.held_out:
            raise InputError("this stage needs held-out speakers: remove its `everyone` key")
        self._workers = data.workers.without_cluster()
        vocabulary: dict[str, None] = {}
        self.references: list[tuple[str, ...]] = []
        cepstra, extractor, seconds = [], FeatureExtractor(model), 0.0
        for shard in data.held_out:
            speech = read_shard(shard.path)
            parts = np.split(extractor.compute_cepstra(speech), np.cumsum(speech.lengths)[:-1])
            for utterance, part in zip(shard.utterances, parts, strict=True):
                extended = vocabulary | dict.fromkeys(utterance.words)
                if len(part) and (len(extended) <= _MAX_WORDS or not self.references):
                    vocabulary = extended
                    self.references.append(utterance.words)
                    cepstra.append(part)
                    seconds += len(part) * model.analysis.frame_seconds
            if seconds > _MAX_HOURS * 3600:
                break
        self.cepstra = np.concatenate(cepstra)
        self.lengths = np.array([len(part) for part in cepstra], np.int32)
        extra_words = [word for word in data.units.pronunciations if word not in vocabulary]
        words = [*vocabulary, *extra_words[: max(_MAX_WORDS - len(vocabulary), 0)]]
        #: The cost, in nats, of each word of the loop.
        self.word_cost = math.log(len(words) + 1)
        self.lexicon = {word: data.units.pronunciations[word] for word in words}
        self.graph = search_graph(model, build_word_loop(sorted(words)), lexicon=self.lexicon)

    def score_as_commands(self, model: Model) -> "ValidationResult":
        """Score with the 8-bit tables and a phrase list of the references, with a phone loop."""
        phrases = phrase_acceptor(filter(None, self.references))
        return self._score_with_blob(model, search_graph(model, phrases, lexicon=self.lexicon))

    def score_with_tables(self, model: Model) -> "ValidationResult":
        """Score with the 8-bit tables and the word loop."""
        return self._score_with_blob(model, self.graph)

    def _score_with_blob(self, model: Model, graph: Graph) -> "ValidationResult":
        blob = build_blob(model, graph)
        leaves = FeatureExtractor(model).compute_leaves(self.cepstra, self.lengths)
        costs = DenseScorer(blob.acoustics).score_frames(leaves)
        return self._build_result(Recognizer(pack_blob(blob), reject=False, expand=False), costs)

    def score_with_gaussians(self, model: Model) -> "ValidationResult":
        """Score with the float Gaussians and the word loop."""
        decoder = gaussian_decoder(model, self.graph)
        features = FeatureExtractor(model).compute_features(self.cepstra, self.lengths)
        return self._build_result(decoder.recognizer, decoder.compute_costs(features))

    def _build_result(self, recognizer: Recognizer, costs: NDArray) -> "ValidationResult":
        """Split the concatenated (frame, state) `costs` by utterance."""
        return ValidationResult(self, recognizer, np.split(costs, np.cumsum(self.lengths)[:-1]))


class ValidationResult:
    """One model's state costs on a validation task, decodable with any search settings."""

    def __init__(self, task: ValidationTask, recognizer: Recognizer, costs: list[NDArray]) -> None:
        self.task, self._recognizer, self._costs = task, recognizer, costs

    def decode_utterances(self, settings: dict[str, float]) -> list[Result]:
        """Decode each utterance; `settings` are keywords of `Recognizer.adjust`."""
        recognizer = self._recognizer.copy()
        recognizer.adjust(**settings)
        return [recognizer.decode_scores(costs) for costs in self._costs]

    def decode_hypotheses(self, settings: Sequence[dict[str, float]]) -> list[list[str]]:
        """Return the hypothesis of each utterance, for each entry of `settings`."""
        runs = self.task._workers.map(self.decode_utterances, settings)
        return [[result.text for result in results] for results in runs]

    def count_errors(self) -> ErrorCounts:
        """Count word errors with the model's own search settings."""
        return score_transcripts(self.task.references, self.decode_hypotheses([{}])[0])
