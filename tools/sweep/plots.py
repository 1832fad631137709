"""A sweep's plots, as SVG."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from dmhmm.tools.sweep.experiments import UNCLUSTERED
from dmhmm.tools.sweep.peers import Peer
from dmhmm.tools.sweep.points import Point, find_pareto_front

WER, SIZE = "WER, %", "Size, KiB"
ENTROPY, ACTIVE, SPEED = "Entropy increase, nats", "Active states per frame", "xcpuRT"
_METRICS: dict[str, Callable[[Point], float]] = {
    WER: lambda point: 100 * point.wer,
    SIZE: lambda point: point.size_bytes / 1024,
    ENTROPY: lambda point: point.entropy_increase or 0.0,
    ACTIVE: lambda point: point.active_states,
    SPEED: lambda point: point.xcpurt,
}
_MARKERS = "osD^v<>PX"
_MAX_COLUMNS = 3


def plot_pareto_front(points: Sequence[Point], peers: Sequence[Peer]) -> bytes:
    """Plot WER against size for every point, and mark the Pareto front."""
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    size, wer = _METRICS[SIZE], _METRICS[WER]
    experiments = dict.fromkeys(p.experiment for p in points)
    for experiment, marker in zip(experiments, _MARKERS, strict=False):
        blobs = [p for p in points if p.experiment == experiment and p.integer]
        axes.scatter([*map(size, blobs)], [*map(wer, blobs)], 22, marker=marker, label=experiment)
    if floats := [point for point in points if not point.integer]:
        axes.plot([*map(size, floats)], [*map(wer, floats)], "x", c="grey", label="float Gaussians")
    front = find_pareto_front(points)
    style: dict[str, Any] = {"linewidth": 1, "markersize": 11, "markerfacecolor": "none"}
    sizes, wers = [*map(size, front)], [*map(wer, front)]
    axes.step(sizes, wers, "ko-", where="post", label="Pareto front", **style)
    for peer in peers:
        position = peer.size_bytes / 1024, 100 * peer.wer
        axes.plot(*position, "k*", markersize=12)
        axes.annotate(
            peer.name, position, (0, 8), textcoords="offset points", ha="center", parse_math=False
        )
    axes.set(xscale="log", xmargin=0.1, xlabel=SIZE, ylabel=WER)
    axes.xaxis.set_major_locator(LogLocator(2))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    _limit_wer_axis(axes, [*map(wer, points)], [100 * peer.wer for peer in peers])
    return _render_svg(figure, axes)


def plot_experiment(points: Sequence[Point], x_label: str | None, metrics: Sequence[str]) -> bytes:
    """Plot each metric against `Point.x`. Without `x_label`, the settings label the ticks."""
    column_count = min(len(metrics), _MAX_COLUMNS)
    row_count = -(-len(metrics) // column_count)
    figure = Figure(figsize=(10, 3.4 * row_count), layout="constrained")
    names = [name for name in dict.fromkeys(p.series for p in points) if name != UNCLUSTERED]
    for number, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(row_count, column_count, number, ylabel=metric, xlabel=x_label)
        for name, marker in zip(names, _MARKERS, strict=False):
            line = [point for point in points if point.series in (UNCLUSTERED, name)]
            xs = [point.x for point in line]
            axes.plot(xs, [*map(_METRICS[metric], line)], marker=marker, ms=4, label=name)
            if metric == WER and len(names) <= 2:
                low, high = [100 * p.wer_low for p in line], [100 * p.wer_high for p in line]
                axes.fill_between(xs, low, high, alpha=0.15)
        if x_label is None:
            ticks = {point.x: point.setting for point in points}
            axes.set_xticks([*ticks], [*ticks.values()], rotation=40, ha="right", parse_math=False)
        elif all(float(point.x).is_integer() for point in points):
            axes.set_xticks(sorted({point.x for point in points}))
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)
        axes.grid(alpha=0.3)
    return _render_svg(figure, axes)


def _limit_wer_axis(axes: Axes, wers: list[float], peer_wers: list[float]) -> None:
    """Limit the y axis to exclude WERs above three times the lower quartile."""
    top = max(3 * sorted(wers)[len(wers) // 4], 5, *peer_wers)
    axes.set_ylim(0, 1.15 * max(value for value in [*wers, *peer_wers, 1] if value <= top))
    axes.grid(alpha=0.3)


def _render_svg(figure: Figure, legend_axes: Axes) -> bytes:
    handles, labels = legend_axes.get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    data = io.BytesIO()
    figure.savefig(data, format="svg", metadata={"Date": None})
    return data.getvalue()
