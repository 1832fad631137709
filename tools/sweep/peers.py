"""Other recognisers' figures, to draw beside a sweep's."""

import math
from pathlib import Path
from typing import NamedTuple

from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.formats.files import read_text
from dmhmm.formats.table import find_table, normalize_heading

_COLUMNS = ("name", "bytes", "wer")


class Peer(NamedTuple):
    name: str
    size_bytes: int
    wer: float


def read_peers(path: Path) -> list[Peer]:
    """Read a table with the columns name, bytes and wer. A WER is written 7.2% or 0.072."""
    rows = find_table(
        read_text(path),
        str(path),
        lambda cells: set(_COLUMNS) <= set(map(normalize_heading, cells)),
    )
    if not rows:
        raise InputError(f"{path}: expected a header row with the columns {', '.join(_COLUMNS)}")
    keys = list(map(normalize_heading, rows[0].cells))
    peers, errors = [], []
    for line, cells in rows[1:]:
        try:
            name, size, wer = (cells[keys.index(column)] for column in _COLUMNS)
            peers.append(Peer(name, _parse_size(size), _parse_rate(wer)))
        except (ValueError, IndexError):
            errors.append(f"line {line}: {', '.join(cells)}")
    if errors:
        raise combine_errors(f"{path}: invalid rows; expected the form Kaldi,644000,7.2%", errors)
    return peers


def _parse_size(text: str) -> int:
    if not 0 < (size := int(text)) < 1 << 50:
        raise ValueError(text)
    return size


def _parse_rate(text: str) -> float:
    percent = text.endswith("%")
    rate = float(text.removesuffix("%").replace(",", ".")) / (100 if percent else 1)
    if not (math.isfinite(rate) and rate >= 0 and (percent or rate <= 1)):
        raise ValueError(text)
    return rate
