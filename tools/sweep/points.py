"""Sweep measurements and their CSV format."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

#: The header of sweep.csv: one column for each field of `Point`, in order, then `best`.
CSV_HEADER = (
    "experiment,series,setting,x,wer,wer_low,wer_high,change_low,change_high,size_bytes,integer,"
    "entropy_increase,active_states,xcpurt,best\n"
)


@dataclass(frozen=True)
class Point:
    """Measurements of one variant. Rates are fractions."""

    experiment: str
    series: str
    #: The varied parameter, as a label and as the plotted value.
    setting: str
    x: float
    wer: float
    #: The 95% interval of the WER, and of the WER minus that of the experiment's first point.
    wer_low: float
    wer_high: float
    change_low: float
    change_high: float
    #: The whole blob; for float Gaussians, one that held them in place of its tables.
    size_bytes: int
    integer: bool
    #: Mutual information lost to clustering, in nats per frame, averaged over the subvectors.
    entropy_increase: float | None
    active_states: float
    xcpurt: float


def find_pareto_front(points: Sequence[Point]) -> list[Point]:
    """Return, by rising size, the integer blobs that are more accurate than every smaller one."""
    best: list[Point] = []
    for point in sorted((p for p in points if p.integer), key=lambda p: (p.size_bytes, p.wer)):
        if point.wer < (best[-1].wer if best else math.inf):
            best.append(point)
    return best


def format_csv(points: Sequence[Point]) -> str:
    """Return one CSV row per point. The last column marks the Pareto front."""
    best = find_pareto_front(points)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([*map(_format_cell, astuple(point)), point in best] for point in points)
    return CSV_HEADER + text.getvalue()


def _format_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # escapes a stage name that a spreadsheet would evaluate as a formula
    return f"{value:.6g}" if isinstance(value, float) else value
