"""Mutation fuzzing of blobs, with the checksum recomputed after each mutation.

For a long run: python -m tests.decoder.fuzzing 100000
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from dmhmm.decoder import Recognizer
from dmhmm.decoder.compiler import enable_checks
from dmhmm.decoder.validate import validate
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.container import write_checksum
from dmhmm.formats.blob.layout import SETTING_MAXIMA, SETTING_MINIMA, Header, Section
from dmhmm.formats.blob.status import StatusCode
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor, attach_intents
from tests.decoder.blobs import add_random_spotting, make_random_blob, make_speech_samples
from tests.intents.sentences import CompiledGrammar

BOUNDARY_VALUES = [0, 1, -1, 2, 4, 255, 256, 16381, 16382, 16383, 65535, 2**22, 2**31 - 1, -(2**31)]


def add_intents(blob):
    """Return `blob` with two intents, in which any sequence of its words fills two slots."""
    words = [symbol.word for symbol in blob.search.symbols]
    arcs = [
        Arc(source, 1 + index % 2, Symbol(word, (f"slot{index % 2}",)), 0.0)
        for source in range(3)
        for index, word in enumerate(words)
    ]
    acceptor = WordAcceptor(arcs, {1: 0.0, 2: 0.0}, closed=True)
    graph = CompiledGrammar(attach_intents(acceptor, {1: "even", 2: "odd"})).graph
    search = replace(blob.search, symbols=graph.symbols, intent_table=graph.intent_table)
    return replace(blob, search=search)


def generate_mutants(count, seed=0):
    """Yield `count` blobs with one to three bits, bytes or words changed, across all sections."""
    rng = np.random.default_rng(seed)
    table_shapes = (
        {},
        {"rows": None, "lists": True},
        {"rows": 260, "components": 4},
        {"components": 1},
    )
    blobs = [
        make_random_blob(
            i, tables={"genones": 6, **shape}, max_active=16 << i, closed=i % 2, layered=i == 3
        )
        for i, shape in enumerate(table_shapes)
    ]
    blobs += [
        add_random_spotting(replace(blobs[0], search=replace(blobs[0].search, endpoint_frames=4)))
    ]
    blobs += [add_random_spotting(blobs[3], wake_words=["hey", "hello there"])]
    blobs += [add_intents(blobs[4])]
    parents = [pack_blob(blob) for blob in blobs]
    for _ in range(count):
        parent = parents[rng.integers(len(parents))]
        header = np.frombuffer(parent, "<i4")
        header_bytes = int(header[Header.SECTIONS])  # the offset of the first section
        table = header[Header.SECTIONS : header_bytes // 4].reshape(-1, 2).tolist()
        extents = [*table, (0, header_bytes)]
        weighted_sections = [i for i, (_, size) in enumerate(extents) if size]
        weighted_sections += [*[Section.GRAPH] * 6, *[Section.SETTINGS] * 2]
        weighted_sections += [
            i for i in weighted_sections if Section.CONFIDENCE <= i < len(table)
        ] * 2
        data = np.frombuffer(parent, np.uint8).copy()
        for _ in range(rng.integers(1, 4)):
            section = weighted_sections[rng.integers(len(weighted_sections))]
            start, size = extents[section]
            offset = start + int(rng.integers(max(size, 1)))
            word, mutation = data.view("<i4")[offset // 4 :], rng.integers(5)
            if mutation == 0:
                data[offset] ^= 1 << int(rng.integers(8))
            elif mutation == 1:
                data[offset] = rng.integers(256)
            elif mutation == 2:
                word[0] = BOUNDARY_VALUES[rng.integers(len(BOUNDARY_VALUES))]
            elif section == Section.SETTINGS:
                word[0] = (SETTING_MINIMA if mutation == 3 else SETTING_MAXIMA)[
                    (offset - start) // 4
                ]
            else:
                word[0] = data.view("<i4")[(start + rng.integers(max(size, 1))) // 4]
        yield write_checksum(data.tobytes())


def run_fuzzer(count, seed=0):
    """Validate `count` mutants and decode the valid ones in checked mode. Count each status."""
    status_counts, samples = Counter(), make_speech_samples(0.6)
    with enable_checks():
        for data in generate_mutants(count, seed):
            status = StatusCode(validate(data, len(data)))
            status_counts[status] += 1
            if status == StatusCode.OK:
                dense, pooled = (
                    Recognizer(data, expand=expand).decode(samples) for expand in (1, 0)
                )
                assert (dense, dense.cost) == (pooled, pooled.cost)
    return status_counts


if __name__ == "__main__":
    for status_code, occurrences in run_fuzzer(int(sys.argv[1]), seed=1).most_common():
        print(f"{occurrences:7} {status_code.name}")
