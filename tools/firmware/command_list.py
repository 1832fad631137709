"""Recovers the sentences that a blob accepts from its search graph, for display."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from dmhmm.decoder import Recognizer, Result
from dmhmm.formats.blob import graph

MAX_SENTENCES = 2000
#: The limit on the prefixes of the graph's sentences, which include decoys that are not listed.
_MAX_PREFIXES = 30_000
#: A longer sentence indicates a loop.
_MAX_WORDS = 100

_Sentence = tuple[int, ...]


class CommandList(NamedTuple):
    """(text, intent) entries: every sentence, examples of each word, or an n-gram model's words."""

    kind: Literal["complete", "examples", "vocabulary"]
    entries: list[tuple[str, str | None]]


class _WordGraph(NamedTuple):
    """A nondeterministic acceptor of word labels, whose start state is 0."""

    #: The (label, target) arcs of each state.
    arcs: dict[int, list[tuple[int, int]]]
    finals: set[int]


def list_commands(recognizer: Recognizer) -> CommandList:
    """List the commands of the blob, or examples if it has more than `MAX_SENTENCES`."""
    search = recognizer.blob.search
    if not search.has_commands:
        return CommandList("complete", [])
    if not search.closed:
        words = sorted({symbol.word for symbol in search.symbols}, key=str.casefold)
        return CommandList("vocabulary", [(word, None) for word in words])
    word_graph = _extract_word_graph(search.unmark_decoys().tolist())
    if (sentences := _enumerate_sentences(word_graph)) is not None:
        accepted = list(islice(_interpret_sentences(recognizer, sentences), MAX_SENTENCES + 1))
        if len(accepted) <= MAX_SENTENCES:
            return CommandList("complete", _list_entries(accepted))
    examples, covered = [], set[tuple[str | None, str]]()
    for result in _interpret_sentences(recognizer, _generate_examples(word_graph)):
        if not (usages := {(result.intent, word.word) for word in result.words}) <= covered:
            examples.append(result)
            covered |= usages
    return CommandList("examples", _list_entries(examples))


def _interpret_sentences(
    recognizer: Recognizer, sentences: Iterable[_Sentence]
) -> Iterator[Result]:
    """Yield the results of `sentences`, without the graph's decoys for out-of-range numbers."""
    return (result for result in map(recognizer.interpret_labels, sentences) if not result.rejected)


def _list_entries(results: list[Result]) -> list[tuple[str, str | None]]:
    entries = {result.text: result.intent for result in results}
    return sorted(entries.items(), key=lambda entry: entry[0].casefold())


def _extract_word_graph(cells: list[int]) -> _WordGraph:
    """Return the graph between the WORD_END nodes of `cells`, without pauses."""
    successors = _decode_successors(cells)
    words = _WordGraph({}, set())
    pending = [0]
    while pending:
        if (state := pending.pop()) in words.arcs:
            continue
        arcs, visited = set(), set()
        stack = [(node, graph.NO_LABEL) for node in (successors[state] if state else [0])]
        while stack:
            node, label = stack.pop()
            label = cells[node] >> graph.LABEL_SHIFT & graph.LABEL_MASK or label
            if (node, label) in visited:
                continue
            visited.add((node, label))
            kind = cells[node] & graph.STATE_MASK
            if kind == graph.FINAL:
                words.finals.add(state)
            if kind == graph.WORD_END and label >= graph.FIRST_WORD_LABEL:
                arcs.add((label, node))
            else:
                label = graph.NO_LABEL if kind == graph.WORD_END else label
                stack += [(successor, label) for successor in successors[node]]
        words.arcs[state] = sorted(arcs)
        pending += [target for _, target in arcs]
    return words


def _decode_successors(cells: list[int]) -> dict[int, list[int]]:
    successors: dict[int, list[int]] = {}
    node = 0
    for index, cell in enumerate(cells):
        if not cell >> graph.NODE_BIT:
            successors[node].append(cell & graph.TARGET_MASK)
            continue
        if index and cells[node] >> graph.FALLTHROUGH_BIT & 1:
            successors[node].append(index)
        node, successors[index] = index, []
    return successors


def _enumerate_sentences(words: _WordGraph) -> list[_Sentence] | None:
    """Return every non-empty sentence, or None if they have over `_MAX_PREFIXES` prefixes."""
    sentences = []
    queue: deque[tuple[_Sentence, set[int]]] = deque([((), {0})])
    prefix_count = 0
    while queue:
        prefix, states = queue.popleft()
        if prefix and states & words.finals:
            sentences.append(prefix)
        targets = defaultdict(set)
        for state in states:
            for label, target in words.arcs[state]:
                targets[label].add(target)
        queue += [((*prefix, label), reached) for label, reached in targets.items()]
        prefix_count += len(targets)
        if prefix_count > _MAX_PREFIXES or len(prefix) > _MAX_WORDS:
            return None
    return sentences


def _generate_examples(words: _WordGraph) -> Iterator[_Sentence]:
    """Yield the shortest sentence through each arc, shortest first."""
    incoming = defaultdict(list)
    for source, arcs in words.arcs.items():
        for label, target in arcs:
            incoming[target].append((label, source))
    prefixes = _find_shortest_paths(words.arcs, [0])
    suffixes = _find_shortest_paths(incoming, sorted(words.finals))
    sentences = {
        (*prefixes[source], label, *reversed(suffixes[target]))
        for source, arcs in words.arcs.items()
        for label, target in arcs
        if target in suffixes
    }
    yield from sorted(sentences, key=lambda sentence: (len(sentence), sentence))


def _find_shortest_paths(
    arcs: dict[int, list[tuple[int, int]]], origins: list[int]
) -> dict[int, _Sentence]:
    paths: dict[int, _Sentence] = dict.fromkeys(origins, ())
    queue = deque(origins)
    while queue:
        state = queue.popleft()
        for label, target in arcs[state]:
            if target not in paths:
                paths[target] = (*paths[state], label)
                queue.append(target)
    return paths
