"""File input and output for `export`: reading a vocabulary and writing a blob."""

from dataclasses import replace
from pathlib import Path

from dmhmm.decoder.search.confidence import MAX_CONFIDENCE
from dmhmm.formats.blob import Blob, pack_blob
from dmhmm.formats.errors import InputError
from dmhmm.formats.files import atomic_write
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.language.arpa import read_arpa
from dmhmm.formats.phrases import read_phrases


def read_words(
    *,
    grammar: Path | None = None,
    lm: Path | None = None,
    phrases: Path | None = None,
    intents: Path | None = None,
) -> WordAcceptor:
    """Read a word acceptor from exactly one JSGF grammar, ARPA model, phrase list or intent file.

    Its `source_paths` are the files that were read, including imported grammars.
    """
    if sum(path is not None for path in (grammar, lm, phrases, intents)) != 1:
        raise InputError(
            "give exactly one of --grammar X.gram, --lm X.arpa, --phrases X.txt "
            "and --intents X.yaml"
        )
    # The parser libraries are imported on demand, to keep start-up short.
    if grammar is not None:
        from dmhmm.formats.language.jsgf import read_jsgf

        return read_jsgf(grammar)
    if intents is not None:
        from dmhmm.formats.language.intents import read_intents

        return read_intents(intents)
    if phrases is not None:
        return replace(read_phrases(phrases), source_paths=(Path(phrases),))
    assert lm is not None
    return read_arpa(lm)


def save_blob(blob: Blob, path: Path, *, min_confidence: float | None = None) -> int:
    """Write `blob` atomically, optionally overriding its threshold. Return its size in bytes."""
    if min_confidence is not None:
        level = round(min_confidence * MAX_CONFIDENCE)
        blob = replace(blob, search=replace(blob.search, min_confidence=level))
    with atomic_write(path) as temporary:
        return temporary.write_bytes(pack_blob(blob))
