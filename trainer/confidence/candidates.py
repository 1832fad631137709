"""Decodes trials with the integer decoder, and labels each candidate that it decides on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import engine
from dmhmm.decoder.compiler import size_of
from dmhmm.decoder.scoring.dense import DenseScorer, allocate_aligned
from dmhmm.decoder.search.classifier import Classifier
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, JUNCTION, NODE_BIT
from dmhmm.formats.blob.spotting import FEATURE_Q, Feature
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.confidence.trials import TrialGroup, Words
from dmhmm.trainer.export import build_blob, get_discrete_mixtures
from dmhmm.trainer.export.search import build_search
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.graph import Graph, compile_graph
from dmhmm.trainer.graph.wake import append_wake_words
from dmhmm.trainer.model import Model

#: A trial list has many more wake words than a real blob, and must not prune more.
_WAKE_MAX_ACTIVE = 400


class Candidate(NamedTuple):
    """A hypothesis with its classifier inputs, and the transcript of its trial."""

    features: NDArray[np.float32]
    words: Words
    reference: Words
    is_correct: bool


class CandidateDecoder:
    """Decodes with any phrase list, over tables that are built once for all states. Thread-safe."""

    def __init__(self, model: Model) -> None:
        self._discrete = replace(get_discrete_mixtures(model), export_bytes=None)
        self._model = model
        states = np.r_[np.arange(model.trees.state_count), JUNCTION].astype(np.uint32)
        graph = Graph(states | np.uint32(1 << NODE_BIT), (), True, 0.0)
        self._selection = select_states(model, graph)
        self._blob = build_blob(replace(model, discrete=self._discrete), graph)
        self._scorer = DenseScorer(self._blob.acoustics)

    def decode_commands(self, group: TrialGroup) -> list[Candidate]:
        """Return the candidates of `group`. One is correct if it has all its trial's words."""
        phones, trees = self._model.phones, self._model.trees
        graph = compile_graph(
            phrase_acceptor(group.phrases), group.lexicon, phones=phones, trees=trees
        )
        return list(self._decode_group(group, graph, is_wake=False))

    def decode_wake_words(self, group: TrialGroup) -> list[Candidate]:
        """Return the candidates of `group`. One is correct if its words are in the trial."""
        if not group.phrases:
            return []
        phones, trees = self._model.phones, self._model.trees
        graph = append_wake_words(None, group.phrases, group.lexicon, phones=phones, trees=trees)
        return list(self._decode_group(group, graph, is_wake=True))

    def _decode_group(self, group: TrialGroup, graph: Graph, is_wake: bool) -> Iterator[Candidate]:
        graph = graph.renumber_states(self._selection.graph.states.astype(np.int64))
        selection = replace(self._selection, graph=graph)
        search = build_search(selection, self._discrete, self._blob.front_end)
        if is_wake:
            search = replace(search, max_active=_WAKE_MAX_ACTIVE)
        data = pack_blob(replace(self._blob, search=search))
        arena, workspace = (
            allocate_aligned(engine.get_arena_size(data)),
            self._scorer.allocate_workspace(),
        )
        engine.init_arena(arena, len(arena), data, len(data))
        engine.set_dense_tables(arena, self._scorer.tables, workspace)
        arena[: size_of(engine.Engine)].view(engine.Engine.dtype)["stream"][
            "reports_candidates"
        ] = 1
        for samples, reference in group.trials:
            found: dict[Words, list[NDArray[np.float32]]] = {}
            for labels, features in _decode_stream(arena, samples):
                words = tuple(graph.symbols[label - FIRST_WORD_LABEL].word for label in labels)
                found.setdefault(words, []).append(features)
            for words, rows in found.items():
                is_correct = _is_match(words, reference, group.lexicon, is_wake)
                if is_correct:  # the others are repeats, or matches elsewhere in the trial
                    rows = [min(rows, key=lambda features: features[Feature.PHONE_MEAN_DEFICIT])]
                yield from (Candidate(features, words, reference, is_correct) for features in rows)


def _decode_stream(
    arena: NDArray[np.uint8], samples: NDArray[np.int16]
) -> Iterator[tuple[list[int], NDArray[np.float32]]]:
    """Yield the labels and the features of each candidate in `samples`."""
    header = arena[: size_of(engine.Engine)].view(engine.Engine.dtype)[0]
    state = arena[header["classifier_offset"] :][: size_of(Classifier)].view(Classifier.dtype)[0]
    word, is_finished = np.zeros(3, np.int32), False
    while not is_finished:
        if is_finished := not len(samples):
            engine.finish_stream(arena)
        else:
            samples = samples[engine.feed_samples(arena, samples, len(samples)) :]
        labels: list[int] = []
        while engine.read_word(arena, len(labels), word):
            labels.append(int(word[0]))
        if labels:
            yield labels, state["features"] / np.float32(1 << FEATURE_Q)


def _is_match(words: Words, reference: Words, lexicon: Lexicon, is_wake: bool) -> bool:
    """Return whether `words` sound like `reference` or, for a wake word, like a part of it."""
    if is_wake:  # as "happy" is in "unhappy"
        phones, spoken = (
            "".join(f"<{p}>" for w in x for p in lexicon[w][0]) for x in (words, reference)
        )
        return phones in spoken
    return len(words) == len(reference) and all(
        set(lexicon[a]) & set(lexicon[b]) for a, b in zip(words, reference, strict=True)
    )
