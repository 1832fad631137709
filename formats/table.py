"""Parse delimited spreadsheet exports, allowing blank rows and a title above the header."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from dmhmm.formats.errors import InputError
from dmhmm.formats.text import normalize_word

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50


class Row(NamedTuple):
    line: int
    cells: list[str]


def normalize_heading(heading: str) -> str:
    """Return a heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize_word(heading))


def split_rows(text: str, delimiter: str, source: str, first_line: int = 1) -> list[Row]:
    """Return the non-blank rows of `text` with stripped cells, numbered from `first_line`."""
    # Tab-separated files (Common Voice's, for one) are often unquoted, with literal quotes.
    unquoted = delimiter in "\t|" and any(
        not re.fullmatch(r'"(?:[^"]|"")*" *', cell)
        for cell in re.split(f"[\n{delimiter}]", text)
        if cell.startswith('"')
    )
    reader = csv.reader(
        io.StringIO(re.sub(rf'(?m)" +(?=[{delimiter}]|$)', '"', text)),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    rows = []
    line = first_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(line, [cell.strip() for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}:{line}: cannot parse this row ({error}); "
            'close each quote, and write a quote inside a cell as ""'
        ) from None
    return rows


def find_table(text: str, source: str, is_header: Callable[[list[str]], bool]) -> list[Row]:
    """Return the first row that satisfies `is_header` and all rows below it, or []."""
    lines = text.split("\n")
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if is_header(line.split(delimiter)):
                rows = split_rows("\n".join(lines[index:]), delimiter, source, index + 1)
                if rows and is_header(rows[0].cells):  # false if the delimiter was quoted
                    return rows
    return []
