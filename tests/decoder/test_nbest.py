import itertools

import numpy as np
import pytest

from dmhmm.decoder import Recognizer, Result, Word
from dmhmm.decoder.compiler import enable_checks
from dmhmm.decoder.nbest import NBestDecoder, NBestList
from dmhmm.decoder.nbest.search import NBestSearch
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from tests.decoder.blobs import make_word_graph

ARC_COST, LANGUAGE_WEIGHT_Q4, WORD_PENALTY = 16, 32, 5


def compute_sentence_cost(sentence, costs, transitions):
    """Force-align `sentence`, a list of state lists, with optional silence around each word."""
    frame_count = len(costs)

    def pass_state(entry, state):
        """Map the best cost by entry time to the best cost by exit time."""
        exits, inside = np.full(frame_count + 1, np.inf), np.inf
        for frame in range(frame_count):
            inside = min(entry[frame], inside + transitions[state, 0]) + costs[frame, state]
            exits[frame + 1] = inside + transitions[state, 1]
        return exits

    def pass_optional_silence(entry):
        for _ in range(frame_count):
            entry = np.minimum(entry, pass_state(entry, 0))
        return entry

    best = pass_optional_silence(np.array([0] + [np.inf] * frame_count))
    for word in sentence:
        best = best + ARC_COST * LANGUAGE_WEIGHT_Q4 // 16 + WORD_PENALTY
        for state in word:
            best = pass_state(best, state)
        best = pass_optional_silence(best)
    return best[-1]


def make_search(words, transitions, count, max_active=1000):
    return NBestSearch(
        make_word_graph(words, cost=ARC_COST),
        transitions,
        count=count,
        language_weight_q4=LANGUAGE_WEIGHT_Q4,
        word_penalty_q4=WORD_PENALTY,
        max_active=max_active,
    )


@pytest.mark.parametrize(("seed", "count"), [(0, 1), (1, 5), (2, 12), (3, 200)])
def test_search_matches_enumeration_of_all_sentences(seed, count):
    rng = np.random.default_rng(seed)
    words = [rng.integers(1, 8, size=length) for length in (2, 2, 3)]
    transitions = rng.integers(1, 30, size=(8, 2), dtype=np.uint8)
    costs = rng.integers(400, size=(9, 8), dtype=np.int16)
    sentences = [s for length in range(5) for s in itertools.product(range(3), repeat=length)]
    expected = {
        s: compute_sentence_cost([words[w] for w in s], costs, transitions) for s in sentences
    }
    expected_costs = sorted(cost for cost in expected.values() if cost < np.inf)[:count]

    with enable_checks():
        search = make_search(words, transitions, count)
        found = search.search(costs)
        assert search.search(costs) == found
    offset = expected_costs[0] - found[0].cost
    assert [cost + offset for _, cost in found] == expected_costs
    for labels, cost in found:
        assert expected[tuple(label - FIRST_WORD_LABEL for label in labels)] == cost + offset


@pytest.fixture(scope="module")
def recordings(demo_corpus):
    return [u.read(16000) for u in read_corpus(demo_corpus / "test").utterances[::5]]


def test_decode_starts_with_one_best_and_ranks_distinct_sentences(tiny_blob_path, recordings):
    recognizer = Recognizer(tiny_blob_path)
    decoder, agreements = NBestDecoder(recognizer, 4), []
    for samples in recordings:
        result, hypotheses = recognizer.decode(samples), decoder.decode(samples)
        assert len({hypothesis.text for hypothesis in hypotheses}) == 4
        costs = [hypothesis.cost for hypothesis in hypotheses]
        assert costs[0] == 0 and costs[1:] == sorted(costs[1:])
        if result.text:
            assert (hypotheses[0].text, hypotheses[0].slots) == (result.text, result.slots)
            agreements.append(costs[1] > 0)
        assert all(hypothesis.intent for hypothesis in hypotheses)
    assert np.mean(agreements) >= 0.9


def test_decode_gives_nearest_sentences_of_rejected_utterance(tiny_blob_path, recordings):
    default, strict = Recognizer(tiny_blob_path), Recognizer(tiny_blob_path, min_confidence=1.0)
    samples = next(x for x in recordings if default.decode(x).text and strict.decode(x).rejected)
    assert NBestDecoder(strict, 3).decode(samples)[0].text == default.decode(samples).text


def test_decode_utterances_is_independent_of_chunk_size(tiny_blob_path, recordings):
    samples = np.concatenate([np.pad(clip, (0, 24000)) for clip in recordings[:3]])
    decoder = NBestDecoder(Recognizer(tiny_blob_path), 3)
    lists = decoder.decode_utterances([samples])
    assert [item.result for item in lists] == decoder.recognizer.decode_utterances(samples)
    assert sum(item.hypotheses[1].cost > 0 for item in lists if item.result.text) == 3
    chunked = decoder.copy().decode_utterances(np.array_split(samples, 701))
    assert [item.hypotheses for item in chunked] == [item.hypotheses for item in lists]


def test_decode_returns_no_hypothesis_for_empty_audio(tiny_blob_path):
    assert NBestDecoder(Recognizer(tiny_blob_path), 3).decode(np.zeros(0, np.int16)) == []


def test_join_lists_matches_sorted_product(tiny_blob_path):
    rng, lists = np.random.default_rng(0), []
    for index in range(4):
        costs = [0.0, *sorted(rng.random(3))]
        texts = [f"u{index}r{rank}" for rank in range(4)]
        results = [Result(t, (Word(t, 0, 1),), cost=c) for t, c in zip(texts, costs, strict=True)]
        lists.append(NBestList(results[0], results))
    products = itertools.product(*(item.candidates for item in lists))
    expected = sorted(products, key=lambda results: sum(result.cost for result in results))[:7]
    lists.insert(2, NBestList(Result(rejected=True), lists[0].candidates))
    joined = NBestDecoder(Recognizer(tiny_blob_path), 7).join_lists(lists)
    assert [h.text for h in joined.hypotheses] == [" ".join(r.text for r in p) for p in expected]


def test_nbest_decoder_rejects_invalid_count(tiny_blob_path):
    with pytest.raises(InputError, match="count: 0"):
        NBestDecoder(Recognizer(tiny_blob_path), 0)
