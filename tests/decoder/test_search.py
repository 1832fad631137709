"""The search on external scores: against exhaustive search, and at its capacity limits."""

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.decoder.compiler import enable_checks
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.graph import (
    FINAL,
    FIRST_WORD_LABEL,
    JUNCTION,
    MAX_STATES,
    PAUSE_LABEL,
    WORD_END,
)
from dmhmm.formats.language.acceptor import Symbol
from tests.decoder.blobs import encode_graph, make_blob, make_random_acoustics, make_word_graph

WORDS = [[1, 2], [3, 4, 5], [6, 7, 8, 9, 10, 11, 12, 13]]
MISMATCH_COST = 120


def make_recognizer(graph, words, states=14, seed=0, **settings):
    acoustics = make_random_acoustics(np.random.default_rng(seed), states=states)
    return Recognizer(pack_blob(make_blob(acoustics, graph, words, **settings)))


def make_costs(*parts, states=14, words=WORDS):
    """Return costs that favour `parts`: word indices (3 frames per state) or lists of states."""
    path = np.concatenate([np.repeat(words[p], 3) if isinstance(p, int) else p for p in parts])
    costs = np.full((len(path), states), 100 + MISMATCH_COST, np.int16)
    costs[np.arange(len(path)), path] = 100
    return costs


def make_pause(frames):
    return [0] * frames


def get_word_frames(result):
    return [(word, round(100 * start), round(100 * end)) for word, start, end in result.words]


def make_random_nodes(rng, count=12):
    """Return a random valid graph whose paths end with state 13, a word end and a final node."""
    states = [JUNCTION, *rng.choice([JUNCTION, WORD_END, -1, -1, -1], count - 1), 13]
    states = [rng.integers(13) if state < 0 else state for state in states]
    nodes = []
    for node, state in enumerate(states[:-1]):
        targets = [t for t in range(count + 1) if t > node or min(state, states[t]) < MAX_STATES]
        arcs = [(target, rng.integers(200)) for target in rng.choice(targets, rng.integers(3))]
        label = rng.choice([0, 0, PAUSE_LABEL, *range(FIRST_WORD_LABEL, FIRST_WORD_LABEL + 3)])
        nodes.append((state, int(label), bool(rng.random() < 0.7 or not arcs), arcs))
    return [
        *nodes,
        (13, FIRST_WORD_LABEL, True, []),
        (WORD_END, 0, True, []),
        (FINAL, 0, False, []),
    ]


def enumerate_paths(nodes, blob, costs):
    """Yield the cost and the words of every complete path through `nodes`."""
    transitions, search = blob.acoustics.transitions.astype(int), blob.search

    def enter_node(node, frame, cost, label, start, words):
        state, node_label, _, _ = nodes[node]
        label = node_label or label
        if state == FINAL and frame == len(costs):
            yield cost, words
        if state == WORD_END and label:
            if label != PAUSE_LABEL:
                cost += search.word_penalty_q4
                words = [*words, (f"w{label - FIRST_WORD_LABEL}", start, frame)]
            label, start = 0, frame
        if state >= MAX_STATES:
            yield from exit_node(node, frame, cost, label, start, words)
            return
        for end in range(frame, len(costs)):
            cost += costs[end, state]
            yield from exit_node(node, end + 1, cost + transitions[state, 1], label, start, words)
            cost += transitions[state, 0]

    def exit_node(node, frame, cost, *rest):
        _, _, falls_through, arcs = nodes[node]
        for target, arc_cost in [*arcs, *[(node + 1, 0)] * falls_through]:
            yield from enter_node(
                target, frame, cost + arc_cost * search.language_weight_q4 // 16, *rest
            )

    return enter_node(0, 0, 0, 0, 0, [])


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_search_without_pruning_matches_exhaustive_search(dtype):
    compared = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        nodes = make_random_nodes(rng)
        settings = {"language_weight_q4": 23, "word_penalty_q4": int(rng.integers(-60, 60))}
        search = make_recognizer(
            encode_graph(nodes), 3, beam_q4=16383, silence_states=0, **settings
        )
        costs = rng.uniform(-300, 300, (5, 14)).astype(dtype)
        costs[-1, :13] = 30000
        paths = list(enumerate_paths(nodes, search.blob, costs.astype(float)))
        best = min((cost for cost, _ in paths), default=np.inf)
        if best < 20000:
            result = search.decode_scores(costs)
            assert abs(16 * result.cost - best) < (0.01 if dtype is np.int16 else 1.01), seed
            assert get_word_frames(result) in [words for cost, words in paths if cost < best + 0.01]
            compared += 1
    assert compared > 100


def test_search_reports_word_frames_and_penalizes_only_words():
    costs = make_costs(make_pause(7), 1, 0, make_pause(11), 2, make_pause(5))
    search = make_recognizer(make_word_graph(WORDS), 3, word_penalty_q4=0)
    unpenalized = search.decode_scores(costs)
    assert get_word_frames(unpenalized) == [("w1", 7, 16), ("w0", 16, 22), ("w2", 33, 57)]
    search.adjust(word_penalty=2)
    assert search.decode_scores(costs).cost == unpenalized.cost + 3 * 2


def test_result_slots_contain_tagged_words():
    symbols = Symbol("größe"), Symbol("very", ("size",)), Symbol("big", ("size", "last"))
    result = make_recognizer(make_word_graph(WORDS), 3, symbols=symbols).decode_scores(
        make_costs(0, 1, 2)
    )
    assert result.text == "größe very big"
    assert result.slots == {"size": "very big", "last": "big"}


@pytest.mark.parametrize("closed", [False, True])
def test_flush_completes_truncated_last_word(closed):
    graph = make_word_graph(WORDS, [0, 2] if closed else None)
    search = make_recognizer(graph, 3, closed=closed, min_confidence=1)
    assert get_word_frames(search.decode_scores(make_costs(0, 2)[:-7])) == [
        ("w0", 0, 6),
        ("w2", 6, 23),
    ]


@pytest.mark.parametrize("silence", [0, 10, 200])
@pytest.mark.parametrize("sentence", [[1, 2], [1, 0]])
def test_closed_grammar_rejects_incomplete_sentence(sentence, silence):
    words = [[1, 2, 6, 7], *WORDS[1:]]
    search = make_recognizer(make_word_graph(words, sentence), 3, closed=True, min_confidence=1)
    ending = [make_pause(silence)] if silence else []
    assert search.decode_scores(make_costs(*sentence, *ending, words=words)).confidence == 1
    result = search.decode_scores(make_costs(1, *ending))
    assert (result.text, result.rejected, result.confidence) == ("", True, 0)


@pytest.mark.parametrize(("frames", "text"), [(2, "w1"), (4, "")])
def test_finalize_tolerates_short_trailing_insertion(frames, text):
    nodes = [(JUNCTION, 0, True, [])]
    for word, states in enumerate([[3], [4], [5] * 30], 1):  # w1 [w2 w3]
        nodes += [(state, FIRST_WORD_LABEL + word, True, []) for state in states]
        nodes += [(WORD_END, 0, True, []), (0, PAUSE_LABEL, True, []), (WORD_END, 0, True, [])]
    nodes[4] = (WORD_END, 0, True, [(len(nodes), 0)])
    search = make_recognizer(
        encode_graph([*nodes, (FINAL, 0, False, [])]), 4, closed=True, min_confidence=1
    )
    costs = make_costs([3] * 9, make_pause(5), [4] * frames, make_pause(20))
    costs[costs > 100] = 100 + 18 * 16
    assert search.decode_scores(costs).text == text


def test_endpoint_of_incomplete_sentence_uses_longer_timeout():
    search = make_recognizer(make_word_graph(WORDS, [1, 2]), 3, closed=True, min_confidence=1)
    assert search.decode_scores(make_costs(1, make_pause(70), 2)).text == "w1 w2"
    assert search.decode_scores(make_costs(1, make_pause(90), 1, 2)).words[0].start == 0.99
    twice = search.decode_scores(make_costs(1, 2, make_pause(31), 1, 2))
    assert get_word_frames(twice) == [("w1", 0, 9), ("w2", 9, 33), ("w1", 64, 73), ("w2", 73, 97)]


def test_endpoint_is_immediate_without_continuation():
    search = make_recognizer(make_word_graph(WORDS, [1]), 3, closed=True, min_confidence=1)
    _, middle, last = WORDS[1]
    costs = make_costs(1, make_pause(33), 1)
    # For 28 frames the best token is in the word's middle state, from which no path completes.
    costs[6:9, middle], costs[9:37, middle], costs[9:42, last] = 110, 80, 3000
    assert get_word_frames(search.decode_scores(costs)) == [("w1", 0, 9), ("w1", 42, 51)]


def test_confidence_falls_with_mismatch_but_ignores_earlier_noise():
    garbage = np.arange(14)[:, None]
    search = make_recognizer(
        make_word_graph(WORDS, [2]), 3, garbage=garbage, closed=True, min_confidence=128
    )

    def get_confidence(*parts):
        return search.decode_scores(make_costs(*parts)).confidence

    clean = get_confidence(make_pause(20), 2, make_pause(20))
    assert clean > 0.5
    assert (
        get_confidence(make_pause(20), np.repeat([6, 7, 1, 2, 3, 11, 12, 13], 3), make_pause(20))
        < clean - 0.03
    )
    assert get_confidence(make_pause(20), 1, 2, make_pause(20)) < clean - 0.03
    assert get_confidence(make_pause(20), 2, 1, make_pause(20)) < clean - 0.03
    assert get_confidence(1, 1, 1, make_pause(300), 2, make_pause(20)) == pytest.approx(
        clean, abs=0.02
    )


@pytest.mark.parametrize("word", [0, 150, 299])
def test_histogram_pruning_keeps_best_tokens_in_any_order(word):
    words = [[state, 301] for state in range(1, 301)]
    costs = make_costs(word, 299 - word, states=302, words=words)
    costs += np.random.default_rng(0).integers(MISMATCH_COST // 2, size=costs.shape, dtype=np.int16)
    with enable_checks():
        search = make_recognizer(
            make_word_graph(words), 300, states=302, max_active=16, beam_q4=16383
        )
        assert search.decode_scores(costs).text == f"w{word} w{299 - word}"
    assert search.active_states == 16 * search.frames


def test_arena_size_is_bounded_for_large_graphs():
    sizes = [
        make_recognizer(make_word_graph([[1, 2, 3]] * n), n).arena_bytes for n in (3, 1000, 10_000)
    ]
    assert sizes[0] < sizes[1] == sizes[2]


def test_stable_words_cover_long_utterance():
    reference = np.random.default_rng(0).integers(3, size=1500).tolist()
    ends = np.cumsum([3 * len(WORDS[word]) for word in reference]).tolist()
    with enable_checks():
        result = make_recognizer(make_word_graph(WORDS), 3).decode_scores(make_costs(*reference))
    expected = zip([f"w{word}" for word in reference], [0, *ends], ends, strict=False)
    assert get_word_frames(result) == list(expected)


def test_full_record_pool_prunes_highest_cost_paths():
    """Forty disjoint loops each keep a long history. The last has the lowest cost."""
    nodes = [(JUNCTION, 0, False, [(1 + 4 * loop, 40 - loop) for loop in range(40)])]
    for loop in range(40):
        nodes += [(1, FIRST_WORD_LABEL + loop, True, []), (2, 0, True, []), (WORD_END, 0, True, [])]
        nodes += [(FINAL, 0, False, [(1 + 4 * loop, 40 - loop)])]
    with enable_checks():
        search = make_recognizer(encode_graph(nodes), 40, beam_q4=16383, max_active=80)
        assert search.decode_scores(make_costs(*[0] * 300)).text.split() == ["w39"] * 300
    assert search.active_states < 20 * search.frames


def test_search_does_not_overflow_without_endpoint():
    costs = np.full((20_000, 14), 32767, np.int16)
    costs[:, 13] = -32767
    with enable_checks():
        search = make_recognizer(
            make_word_graph([[1, 2]]), 1, garbage=[[0], [13]], silence_states=0
        )
        assert search.decode_scores(costs).confidence == 0
    assert search.frames == len(costs)


def make_saturated_search(rng, *, closed, max_silence_states):
    """Return random nodes and settings, with a start node whose fan-out can exceed max_active."""
    settings = {
        "max_active": int(rng.integers(16, 60)),
        "beam_q4": int(rng.choice([300, 16383])),
        "word_penalty_q4": int(rng.choice([-8191, -200, 0])),
        "language_weight_q4": int(rng.choice([0, 16])),
        "silence_states": int(rng.integers(max_silence_states + 1)),
        "endpoint_frames": int(rng.integers(1, 20)),
        "closed": closed,
        "garbage": [[0, 1], [2, 3]],
    }
    nodes = make_random_nodes(rng, int(rng.integers(20, 400)))
    nodes[0][3].extend((node, 0) for node in range(1, len(nodes), 2))
    return nodes, settings


def test_search_on_random_graphs_stays_in_bounds_and_time_order():
    word_count = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        nodes, settings = make_saturated_search(rng, closed=seed % 2, max_silence_states=4)
        with enable_checks():
            search = make_recognizer(encode_graph(nodes), 3, **settings)
            words = search.decode_scores(rng.integers(200, size=(600, 14))).words
        times = [time for word in words for time in word[1:]]
        assert times == sorted(times), seed
        assert max(times, default=0) <= 6
        word_count += len(words)
    assert word_count > 1000
