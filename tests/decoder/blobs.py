"""Small blobs built without a trainer, from random tables and explicitly listed graph nodes."""

from dataclasses import replace
from functools import cache

import numpy as np

from dmhmm.formats.blob import AcousticTables, Blob, SearchNetwork
from dmhmm.formats.blob.graph import (
    COST_SHIFT,
    FALLTHROUGH_BIT,
    FINAL,
    FIRST_WORD_LABEL,
    JUNCTION,
    LABEL_SHIFT,
    NODE_BIT,
    PAUSE_LABEL,
    WORD_END,
)
from dmhmm.formats.blob.spotting import FEATURE_COUNT, ConfidenceTables, WakeTable, WakeWord
from dmhmm.formats.language.acceptor import Symbol
from dmhmm.trainer.frontend import quantize_front_end
from tests.decoder.front_ends import (
    LAYERS,
    make_random_front_end_parts,
    round_to_int16,
    synthesize_speech,
)


@cache
def make_front_end(layered=False):
    return quantize_front_end(
        *(
            make_random_front_end_parts(context=6, layers=LAYERS)
            if layered
            else make_random_front_end_parts()
        )
    )


def make_speech_samples(seconds=2.0, seed=0):
    return round_to_int16(8000 * synthesize_speech(seconds, seed=seed))


def make_random_acoustics(
    rng, leaf_counts=None, *, states=40, genones=25, components=8, rows=16, lists=False, max_cost=60
):
    """Return random tables. `rows=None` disables pooling."""
    leaf_counts = leaf_counts or make_front_end().leaf_counts
    total = genones * components
    columns = [int(rng.integers(max(count // 2, 1), count + 1)) for count in leaf_counts]
    sizes = [total if rows is None else rows - i % 3 for i in range(len(columns))]
    index = np.stack([rng.integers(size, size=total) for size in sizes], axis=1)
    return AcousticTables(
        redirects=tuple(
            rng.integers(n, size=count, dtype=np.uint8)
            for n, count in zip(columns, leaf_counts, strict=True)
        ),
        tables=tuple(
            rng.integers(max_cost, size=shape, dtype=np.uint8)
            for shape in zip(columns, sizes, strict=True)
        ),
        pool_index=None if rows is None else index.astype(np.uint16),
        genones=np.sort(rng.integers(genones, size=states)).astype(np.uint16),
        weights=rng.integers(max_cost, size=(states, components), dtype=np.uint8),
        transitions=rng.integers(1, 30, size=(states, 2), dtype=np.uint8),
        mixture_lists=rng.random((columns[0], genones, components)) < 0.4 if lists else None,
    )


def encode_graph(nodes):
    """Encode (state, label, falls_through, [(node index, cost), ...]) tuples and the last cell."""
    nodes = [*nodes, (JUNCTION, 0, False, [])]
    starts = np.cumsum([0] + [1 + len(arcs) for *_, arcs in nodes])
    cells = []
    for state, label, falls_through, arcs in nodes:
        cells.append(
            1 << NODE_BIT | label << LABEL_SHIFT | falls_through << FALLTHROUGH_BIT | int(state)
        )
        cells += [int(cost) << COST_SHIFT | int(starts[target]) for target, cost in arcs]
    return np.array(cells, np.uint32)


def make_word_graph(words, sentence=None, cost=16):
    """Return a loop over `words` (lists of states), or the one `sentence` of word indices.

    State 0 is silence. Each sentence position is a junction, an optional pause and then its words.
    """
    positions = [range(len(words))] if sentence is None else [*([word] for word in sentence), []]
    nodes, ends = [], []
    for position, candidates in enumerate(positions):
        junction = len(nodes)
        node_type = FINAL if position == len(positions) - 1 else JUNCTION
        arcs = [(junction + 1, 0)]
        nodes += [(node_type, 0, False, arcs), (0, PAUSE_LABEL, True, []), (WORD_END, 0, False, [])]
        ends.append((junction + 2, position))
        for word in candidates:
            arcs.append((len(nodes), cost))
            labels = [FIRST_WORD_LABEL + word] + [0] * len(words[word])
            nodes += [(state, labels[i], True, []) for i, state in enumerate(words[word])]
            ends.append((len(nodes), position + (sentence is not None)))
            nodes.append((WORD_END, 0, False, []))
    # Non-emitting arcs must lead forward, so word ends lead to copies of the junctions at the end.
    junctions = [node for node in nodes if node[0] in (FINAL, JUNCTION)]
    for node, position in ends:
        nodes[node][3].append((len(nodes) + position, 0))
    return encode_graph(nodes + junctions)


def make_blob(acoustics, graph, words, *, garbage=None, layered=False, **settings):
    search = {
        "silence_states": 1,
        "language_weight_q4": 32,
        "word_penalty_q4": 8,
        "beam_q4": 1500,
        "max_active": 200,
        "garbage_penalty_q4": 80,
        "min_confidence": 0,
        "endpoint_frames": 30,
        "give_up_frames": 80,
        "symbols": tuple(Symbol(f"w{word}") for word in range(words)),
    }
    garbage = np.zeros((0, 0)) if garbage is None else garbage
    return Blob(
        make_front_end(layered),
        acoustics,
        SearchNetwork(graph=graph, garbage=np.array(garbage, np.uint16), **search | settings),
    )


def make_random_blob(seed=0, words=12, *, tables=None, **settings):
    """Return a blob with a loop over `words` random words and a phone loop."""
    rng = np.random.default_rng(seed)
    acoustics = make_random_acoustics(rng, **tables or {})
    states = len(acoustics.genones)
    graph = make_word_graph(
        [rng.integers(1, states, size=rng.integers(2, 7)) for _ in range(words)]
    )
    garbage = np.vstack([[0, 0], rng.integers(1, states, size=(6, 2))])
    return make_blob(acoustics, graph, words, garbage=garbage, **settings)


def add_random_spotting(blob, seed=0, wake_words=()):
    """Return `blob` with random classifiers, and wake words on the labels of its first words."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(-60, 60, size=(2, 3, FEATURE_COUNT), dtype=np.int16)
    weights[:, 0, 0] = 2000
    search = replace(blob.search, closed=True, min_confidence=60)
    search = replace(search, confidence=ConfidenceTables(32, 1200, 200, weights))
    if wake_words:
        entries = [WakeWord(text, FIRST_WORD_LABEL + i, 50) for i, text in enumerate(wake_words)]
        entry_node = int(np.flatnonzero(search.graph >> NODE_BIT)[3])
        table = WakeTable(entry_node, 3, tuple(entries))
        search = replace(search, wake_table=table, wake_threshold=60, wake_timeout_frames=20)
    return replace(blob, search=search)
