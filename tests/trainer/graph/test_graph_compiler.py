"""The compiled graph against brute-force enumeration of sentences, states, boundaries and costs."""

import itertools
import math

import numpy as np
import pytest

from dmhmm.formats.blob import graph as cell
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor
from dmhmm.formats.phrases import build_word_loop, phrase_acceptor
from dmhmm.trainer.graph import compile_graph
from dmhmm.trainer.trees import build_monophone_trees

PHONES = ("<sil>", "a", "b", "c")
LEXICON = {
    "o": (("a",),),
    "oh": (("a",), ("a", "c")),
    "ab": (("a", "b"),),
    "cab": (("c", "a", "b"), ("c", "b")),
    "ba": (("b", "a"),),
}
PAUSE = Symbol("<pause>")


class RandomTrees:
    """Ties each phone's contexts at random, which is harder on the compiler than real trees."""

    def __init__(self, seed, states_per_phone, variants=3):
        self.states_per_phone = states_per_phone
        self.state_count = len(PHONES) * states_per_phone * variants
        shape = (len(PHONES),) * 3 + (4, states_per_phone)
        self.table = np.random.default_rng(seed).integers(variants, size=shape)
        first = np.arange(self.state_count, step=variants).reshape(len(PHONES), 1, 1, -1)
        self.table += first
        self.table[:, 0] = np.arange(states_per_phone)

    def lookup_states(self, contexts):
        return self.table[tuple(contexts.T)]


def read_nodes(cells):
    """Return {address: (label, state, [(cost, target)])}."""
    nodes, addresses = {}, [i for i, value in enumerate(cells) if value >> cell.NODE_BIT]
    for here, following in itertools.pairwise([*addresses, len(cells)]):
        value = cells[here]
        arcs = [(c >> cell.COST_SHIFT, c & cell.TARGET_MASK) for c in cells[here + 1 : following]]
        arcs += [(0, following)] * (value >> cell.FALLTHROUGH_BIT & 1)
        nodes[here] = (value >> cell.LABEL_SHIFT & cell.LABEL_MASK, value & cell.STATE_MASK, arcs)
    return nodes


def enumerate_graph_paths(graph, max_states):
    """Map each sentence of (symbol, its states) to its least cost, checking the format's rules."""
    nodes = read_nodes(graph.cells.tolist())
    assert nodes[len(graph.cells) - 1] == (cell.NO_LABEL, cell.JUNCTION, [])
    names = [None, PAUSE, *graph.symbols]
    paths = {}

    def walk(address, done, name, states, budget, cost):
        label, state, arcs = nodes[address]
        if label:
            assert name is None or name is names[label] is PAUSE
            name = names[label]
        if state == cell.WORD_END:
            assert name is not None and states
            done, name, states = (*done, (name, states)), None, ()
        elif state == cell.FINAL:
            assert name is None and not states
            paths[done] = min(cost, paths.get(done, math.inf))
        elif state != cell.JUNCTION:
            states, budget = (*states, state), budget - 1
        for step, target in arcs if budget >= 0 else ():
            assert target > address or min(state, nodes[target][1]) < cell.MAX_STATES
            walk(target, done, name, states, budget, cost + step)

    walk(0, (), None, (), max_states, 0)
    return paths


def enumerate_sentences(acceptor, max_words):
    """Map each sentence to its least cost in nats, by relaxing until nothing changes."""
    best, pending = {(0, ()): 0.0}, [(0, ())]
    while pending:
        state, words = key = pending.pop()
        for arc in acceptor.arcs:
            after = (arc.target, (*words, arc.symbol) if arc.symbol else words)
            is_improved = best[key] + arc.cost < best.get(after, math.inf)
            if arc.source == state and len(after[1]) <= max_words and is_improved:
                best[after] = best[key] + arc.cost
                pending.append(after)
    costs = {}
    for (state, words), cost in best.items():
        if state in acceptor.finals:
            costs[words] = min(cost + acceptor.finals[state], costs.get(words, math.inf))
    return costs


def enumerate_pronunciations(words, budget):
    """Yield every pronunciation of `words`, with optional silence, of at most `budget` phones."""
    for repeats in range(budget + 1):
        pause = [(PAUSE, ("<sil>",) * repeats)] if repeats else []
        if not words:
            yield pause
            continue
        for phones in LEXICON[words[0].word]:
            for rest in enumerate_pronunciations(words[1:], budget - repeats - len(phones)):
                yield [*pause, (words[0], phones), *rest]


def enumerate_expected_paths(acceptor, trees, max_phones):
    paths = {}
    for words, cost in (enumerate_sentences(acceptor, max_phones) | {(): 0.0}).items():
        for parts in filter(None, enumerate_pronunciations(words, max_phones)):
            row = [0, *(PHONES.index(phone) for _, phones in parts for phone in phones), 0]
            contexts = zip(row, row[1:], row[2:], strict=False)
            path = []
            for symbol, phones in parts:
                word_positions = [(i == 0) + 2 * (i == len(phones) - 1) for i in range(len(phones))]
                states = trees.lookup_states(
                    np.array([(*next(contexts), position) for position in word_positions])
                )
                path.append((symbol, tuple(states.ravel().tolist())))
            paths[tuple(path)] = 16 * cost
    return paths


def check_graph(acceptor, trees, max_phones=5):
    graph = compile_graph(acceptor, LEXICON, phones=PHONES, trees=trees)
    found = enumerate_graph_paths(graph, max_phones * trees.states_per_phone)
    expected = enumerate_expected_paths(acceptor, trees, max_phones)
    silent = {path for path in found if all(symbol is PAUSE for symbol, _ in path)}
    assert {found[path] for path in silent} == {0}
    # Nonempty sentences may share a constant cost offset. A homophone may be omitted only if
    # another has an equal or lower cost.
    best_found, best_expected = group_by_states(found), group_by_states(expected)
    assert best_found.keys() == best_expected.keys()
    spoken_sounds = best_found.keys() - group_by_states(dict.fromkeys(silent, 0)).keys()
    (cost_offset,) = {best_expected[sound] - best_found[sound] for sound in spoken_sounds}
    assert all(found[path] + cost_offset >= expected[path] for path in found.keys() - silent)
    return cost_offset


def group_by_states(paths):
    best = {}
    for path, cost in paths.items():
        sound = tuple(states for _, states in path)
        best[sound] = min(cost, best.get(sound, math.inf))
    return best


def make_random_acceptor(rng, closed):
    """Costs are multiples of 1/16, so sums are exact. Backoff arcs lead only to later states."""
    symbols = [None, None, *map(Symbol, LEXICON), Symbol("ab", ("slot",))]
    arcs = [Arc(0, 3, Symbol("o"), 1.0)]
    for _ in range(rng.integers(3, 10)):
        source, target = rng.integers(4, size=2).tolist()
        symbol = symbols[rng.integers(len(symbols))]
        if closed or symbol or source < target:
            arcs.append(Arc(source, target, symbol, rng.integers(40) / 16))
    return WordAcceptor(arcs, {3: 0.5, int(rng.integers(3)): 0.25}, closed)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_compile_graph_matches_path_enumeration(seed, closed):
    acceptor = make_random_acceptor(np.random.default_rng(seed), closed)
    cost_offset = check_graph(acceptor, RandomTrees(seed, states_per_phone=1 + seed % 3))
    assert closed or cost_offset == 0


def test_compile_graph_preserves_costs_with_negative_backoffs():
    o, ab = Symbol("o"), Symbol("ab")
    arcs = [Arc(0, 1, None, 0.5), Arc(1, 2, o, 2.0), Arc(1, 1, ab, 1.0), Arc(2, 2, o, 0.25)]
    acceptor = WordAcceptor([*arcs, Arc(2, 1, None, -1.5)], {1: 2.0}, closed=False)
    assert check_graph(acceptor, RandomTrees(0, 2)) == 0


def test_compile_graph_accepts_nondeterminizable_grammar():
    o, ab, ba = map(Symbol, ["o", "ab", "ba"])
    arcs = [Arc(0, 1, o, 0), Arc(0, 2, o, 0), Arc(1, 1, o, 1.0), Arc(2, 2, o, 0.5)]
    arcs += [Arc(1, 3, ab, 0), Arc(2, 3, ba, 0)]
    assert check_graph(WordAcceptor(arcs, {3: 0}, closed=True), RandomTrees(0, 2), 6) == 0


def test_compile_graph_avoids_exponential_determinization():
    o, ab = Symbol("o"), Symbol("ab")
    arcs = [Arc(0, 0, o, 0), Arc(0, 0, ab, 0), Arc(0, 1, o, 0)]
    arcs += [Arc(n, n + 1, symbol, 0) for n in range(1, 40) for symbol in (o, ab)]
    acceptor = WordAcceptor(arcs, {40: 0}, closed=True)
    graph = compile_graph(acceptor, LEXICON, phones=PHONES, trees=build_monophone_trees(4, 2))
    assert len(graph.cells) < 2000


def test_compile_graph_gives_phrases_zero_entry_cost():
    graph = compile_graph(
        phrase_acceptor(["o ab", "ba", "cab"]), LEXICON, phones=PHONES, trees=RandomTrees(0, 2)
    )
    assert set(enumerate_graph_paths(graph, 8).values()) == {0}


@pytest.mark.parametrize(("common_words", "winner"), [((), "oh"), (("ab", "o", "oh"), "o")])
def test_compile_graph_prefers_frequent_homophone(common_words, winner):
    trees = build_monophone_trees(4, 1)
    graph = compile_graph(
        build_word_loop(["oh", "o"]), LEXICON, phones=PHONES, trees=trees, common_words=common_words
    )
    words = {
        (symbol.word, states) for path in enumerate_graph_paths(graph, 2) for symbol, states in path
    }
    assert {word for word in words if word[1][0]} == {(winner, (1,)), ("oh", (1, 3))}


def test_compile_graph_disambiguates_homophones_by_context():
    acceptor = phrase_acceptor(["o ab", "oh ba"])
    graph = compile_graph(acceptor, LEXICON, phones=PHONES, trees=RandomTrees(0, 1))
    hypotheses = {
        tuple(s.word for s, _ in path if s is not PAUSE) for path in enumerate_graph_paths(graph, 3)
    }
    assert hypotheses == {(), ("o", "ab"), ("oh", "ba")}


def test_compile_graph_shares_prefixes_and_suffixes():
    lexicon = {"x": (tuple("aaabccc"),), "y": (tuple("aaaaccc"),)}
    graph = compile_graph(
        build_word_loop(lexicon), lexicon, phones=PHONES, trees=build_monophone_trees(4, 1)
    )
    assert np.bincount(graph.states)[1:].tolist() == [4, 1, 3]


def test_compile_graph_rejects_oversized_epsilon_closure():
    arcs = [Arc(n, n + 1, symbol, 0) for n in range(3000) for symbol in (Symbol("o"), None)]
    with pytest.raises(InputError, match="too large"):
        compile_graph(
            WordAcceptor(arcs, {3000: 0}, True), LEXICON, phones=PHONES, trees=RandomTrees(0, 1)
        )


@pytest.mark.parametrize(
    "acceptor",
    [
        WordAcceptor([], {}, True),
        WordAcceptor([Arc(0, 0, None, 0)], {0: 0}, True),
        WordAcceptor([Arc(0, 1, Symbol("o"), 0)], {2: 0}, True),
        WordAcceptor([Arc(0, 1, None, 0), Arc(1, 2, None, 0), Arc(2, 1, None, 0)], {}, True),
    ],
)
def test_compile_graph_rejects_empty_language(acceptor):
    with pytest.raises(InputError, match="nothing to recognise"):
        compile_graph(acceptor, LEXICON, phones=PHONES, trees=RandomTrees(0, 1))
