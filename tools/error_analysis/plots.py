"""Plots of misses against false accepts and false alarms."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.files import atomic_write
from dmhmm.tools.common.outputs import check_plot_path
from dmhmm.tools.common.thresholds import THRESHOLDS, quantize_threshold
from dmhmm.tools.error_analysis.condition import ConditionResults
from dmhmm.tools.wake_words import WakeWordCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Series(NamedTuple):
    """Rates at each of THRESHOLDS, and the threshold in use."""

    label: str
    threshold: float
    miss_percentages: NDArray[np.float64]
    false_rates: NDArray[np.float64]


def plot_curves(path: Path, conditions: Sequence[ConditionResults]) -> None:
    """Plot the curves of each condition against the threshold and as a trade-off, to `path`."""
    check_plot_path(path)
    from matplotlib.figure import Figure

    wake_word_curves = [(item.label, item.wake_words) for item in conditions if item.wake_words]
    rejection_curves = [(item.label, item.rejection) for item in conditions if item.rejection]
    row_count = bool(wake_word_curves) + bool(rejection_curves)
    figure = Figure(figsize=(13, 4 * row_count), layout="constrained")
    rows = figure.subplots(row_count, 3, squeeze=False)
    if wake_word_curves:
        series = [_summarize_wake_words(label, curve) for label, curve in wake_word_curves]
        _plot_row(rows[0], series, "--wake-threshold", "wake words", "false alarms per hour")
        rows[0, 1].set_yscale("symlog", linthresh=1)
        rows[0, 2].set_xscale("symlog", linthresh=1)
        rows[0, 1].set_ylim(bottom=-0.1)
        rows[0, 2].set_xlim(left=-0.1)
    if rejection_curves:
        series = [
            _Series(label, curve.threshold, 100 * curve.misses, 100 * curve.false_accepts)
            for label, curve in rejection_curves
        ]
        _plot_row(rows[-1], series, "--min-confidence", "commands", "false accepts, %")
    for axes in rows.flat:
        axes.grid(alpha=0.3)
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=120)


def _summarize_wake_words(label: str, curve: WakeWordCurve) -> _Series:
    points = [curve.summarize(threshold) for threshold in THRESHOLDS]
    misses, false_alarms = (
        np.array([point[key] for point in points], float)
        for key in ("miss_rate", "false_alarms_per_hour")
    )
    return _Series(label, curve.threshold, 100 * misses, false_alarms)


def _plot_row(
    row: Sequence["Axes"], series: Sequence[_Series], option: str, subject: str, false_label: str
) -> None:
    """Plot a line per series, with a marker at the threshold in use."""
    miss_axes, false_axes, trade_off_axes = row
    for label, threshold, misses, false_rates in series:
        level = quantize_threshold(threshold)
        for axes, x, y in (
            (miss_axes, THRESHOLDS, misses),
            (false_axes, THRESHOLDS, false_rates),
            (trade_off_axes, false_rates, misses),
        ):
            axes.plot(x, y, label=label, marker="o", markevery=[level])
    miss_axes.set(xlabel=option, ylabel=f"{subject} missed, %", xlim=(0, 1))
    false_axes.set(xlabel=option, ylabel=false_label, xlim=(0, 1))
    trade_off_axes.set(xlabel=false_label, ylabel=f"{subject} missed, %")
    trade_off_axes.legend(title=f"Marker: {option} {series[0].threshold:.2f}")
