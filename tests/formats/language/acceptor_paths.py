"""Brute-force path enumeration of a WordAcceptor."""

import heapq
import itertools
import math
from collections import defaultdict


def enumerate_symbol_paths(acceptor, max_words):
    """Map each accepted sequence of up to max_words symbols to its best path's probability."""
    outgoing = defaultdict(list)
    for arc in acceptor.arcs:
        outgoing[arc.source].append(arc)
    queue, visited, found = [(0.0, 0, ())], set(), {}
    while queue:
        cost, state, symbols = heapq.heappop(queue)
        if (state, symbols) in visited:
            continue
        visited.add((state, symbols))
        if state in acceptor.finals:
            found[symbols] = max(found.get(symbols, 0), math.exp(-cost - acceptor.finals[state]))
        for _, target, symbol, arc_cost in outgoing[state]:
            extended = (*symbols, symbol) if symbol else symbols
            if len(extended) <= max_words:
                heapq.heappush(queue, (cost + arc_cost, target, extended))
    return found


def enumerate_sentences(acceptor, max_words=6):
    """Map each accepted sentence's text to its best path's probability."""
    paths = sorted(enumerate_symbol_paths(acceptor, max_words).items(), key=lambda item: item[1])
    return {" ".join(symbol.word for symbol in symbols): p for symbols, p in paths}


def list_word_sequences(words, max_words):
    return [s for n in range(max_words + 1) for s in itertools.product(words, repeat=n)]
