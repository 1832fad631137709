"""Results go to standard output. Progress, warnings and errors go to standard error."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import typer

log = logging.getLogger("dmhmm")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return label + record.getMessage()


@contextmanager
def configure_console() -> Iterator[None]:
    """Log to stderr, and make stdout line-buffered UTF-8 so that pipes get results at once."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    handler, level = logging.StreamHandler(), log.level
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def exit_on_errors(problems: Sequence[object]) -> None:
    """Log each of `problems`, and exit with status 1 if there are any."""
    for problem in problems:
        log.error("%s", problem)
    if problems:
        raise typer.Exit(1)


def print_json(record: object) -> None:
    print(json.dumps(record, ensure_ascii=False))


def print_fields(fields: Mapping[str, object], *, indent: int = 0) -> None:
    """Print one name and value per line, with nested mappings indented."""
    width = max(map(len, fields))
    for name, value in fields.items():
        label = " " * indent + name.replace("_", " ").ljust(width)
        if isinstance(value, Mapping):
            print(label.rstrip())
            print_fields(value, indent=indent + 2)
        else:
            print(f"{label}  {_format_value(value)}".rstrip())


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, label_columns: int = 1
) -> None:
    """Print a table, left-aligning the first `label_columns` and never truncating cells."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, heading in enumerate(headings):
        table.add_column(heading, justify="left" if column < label_columns else "right")
    for row in rows:
        table.add_row(*row)
    Console(width=1000, markup=False, emoji=False, highlight=False).print(table)


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
