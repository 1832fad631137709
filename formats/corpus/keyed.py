"""Files with an utterance's id at the start of each line."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text


class Entry(NamedTuple):
    line: int
    value: str


def read_keyed_file(path: Path) -> dict[str, Entry]:
    """Read `ID VALUE` lines into a mapping from id to entry."""
    lines = enumerate_lines(read_text(path))
    rows = ((line_number, line.split(maxsplit=1)) for line_number, line in lines)
    return index_by_id(path, ((key, Entry(line, "".join(rest))) for line, (key, *rest) in rows))


def index_by_id(path: Path, entries: Iterable[tuple[str, Entry]]) -> dict[str, Entry]:
    """Index the `entries` of `path` by id. A repeated id must have the same value."""
    index: dict[str, Entry] = {}
    errors = []
    for key, entry in entries:
        first = index.setdefault(key, entry)
        if first.value != entry.value:
            errors.append(f"{path}:{entry.line}: '{key}' is also on line {first.line}")
    raise_if_errors(f"{path}: duplicate ids; delete or rename one of each:", errors)
    return index
