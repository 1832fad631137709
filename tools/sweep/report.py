"""A sweep report, as a self-contained HTML page."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from dmhmm.tools.sweep import plots
from dmhmm.tools.sweep.peers import Peer
from dmhmm.tools.sweep.plots import ACTIVE, ENTROPY, SIZE, SPEED, WER
from dmhmm.tools.sweep.points import Point, find_pareto_front


class _Section(NamedTuple):
    title: str
    text: str
    x_label: str | None
    metrics: tuple[str, ...]


_SECTIONS = {
    "stages": _Section(
        "By training stage",
        "The recipe, stopped after each stage. Gaussians decode until there are tables.",
        None,
        (WER, SIZE),
    ),
    "bits": _Section(
        "By bits per subvector",
        "Codebooks of each size, then three discrete iterations, with no clustering.",
        "Mean bits per subvector",
        (WER, SIZE, SPEED),
    ),
    "discretisation": _Section(
        "Early against late discretisation",
        "Early is as soon as there are genones. Late is after the recipe's continuous stages and "
        "three more iterations. A leaf gets the Gaussian's mass in its cell, or the density at "
        "its centroid.",
        "Discrete iterations",
        (WER,),
    ),
    "clustering": _Section(
        "By clustering ratio",
        "Clustering follows one discrete iteration, and two more follow it. The ratio is the "
        "fraction of table entries removed; InfoRet stops at a given information loss. Entropy "
        "increase is the mutual information lost between leaf and component, averaged over the "
        "subvectors. All keep the search settings of the unclustered tables.",
        "Clustering ratio",
        (WER, SIZE, ENTROPY, ACTIVE, SPEED),
    ),
    "budget": _Section(
        "By flash budget at export",
        "The recipe's own model, shrunk from its stored counts with no more training.",
        "Budget, as a fraction of the whole blob",
        (WER, SIZE),
    ),
    "shortlists": _Section(
        "Shortlists and mixture lists",
        "Scoring all components, or those listed for the frame's region. Mixture lists save work "
        "on a device; a desktop scores whole rows at once.",
        None,
        (WER, SPEED),
    ),
}
_COLUMNS: dict[str, Callable[[Point], str]] = {
    "Series": lambda p: p.series,
    "Setting": lambda p: p.setting,
    "KiB": lambda p: f"{p.size_bytes / 1024:.1f}",
    "WER %": lambda p: f"{100 * p.wer:.1f}",
    "95% interval": lambda p: f"{100 * p.wer_low:.1f} to {100 * p.wer_high:.1f}",
    "Active states": lambda p: f"{p.active_states:.0f}",
    "xcpuRT": lambda p: f"{p.xcpurt:.5f}",
}
_CHANGE: dict[str, Callable[[Point], str]] = {
    "WER minus first row's": lambda p: f"{100 * p.change_low:+.1f} to {100 * p.change_high:+.1f}"
}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dmhmm sweep</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
img { width: 100% }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem }
dt { font-weight: 600 }
dd { margin: 0; overflow-wrap: anywhere }
summary { cursor: pointer }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px; white-space: nowrap }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: right }
tr > :nth-child(-n + 2) { text-align: left }
.best { background: #e6f4ea; font-weight: 600 }
</style>
<h1>dmhmm sweep</h1>"""


def format_report(
    points: Sequence[Point],
    peers: Sequence[Peer],
    metadata: Mapping[str, str],
    problems: Sequence[str],
) -> str:
    """Return the page: the run's `metadata`, the Pareto front, then each experiment."""
    best = find_pareto_front(points)
    front_columns = {**_COLUMNS, "Series": lambda p: f"{p.experiment}: {p.series}"}
    terms = (f"<dt>{escape(term)}<dd>{escape(value)}" for term, value in metadata.items())
    parts = [
        _HEAD,
        f"<dl>{''.join(terms)}</dl>",
        "<h2>Size against accuracy</h2>",
        "<p>A ringed blob is more accurate than every smaller one. The minimum of noisy WERs"
        " is biased low, so confirm a choice on other speakers. The worst recognisers"
        " may lie above the plot; the tables have them all.</p>",
        _format_image(plots.plot_pareto_front(points, peers), "WER against size"),
        _format_table(best, front_columns, []),
    ]
    for name in dict.fromkeys(point.experiment for point in points):
        title, text, x_label, metrics = _SECTIONS[name]
        experiment_points = [point for point in points if point.experiment == name]
        parts += [
            f"<h2>{title}</h2><p>{text}</p>",
            _format_image(plots.plot_experiment(experiment_points, x_label, metrics), title),
            "<details><summary>Figures, with the Pareto front in bold</summary>",
            _format_table(experiment_points, _COLUMNS | _CHANGE, best),
            "</details>",
        ]
    if problems:
        items = "".join(f"<li>{escape(problem)}" for problem in problems)
        parts.append(f"<h2>Problems in the test corpus</h2><ul>{items}</ul>")
    return "\n".join([*parts, "</html>\n"])


def _format_image(svg: bytes, title: str) -> str:
    return f'<img alt="Plot: {title}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'


def _format_table(
    points: Sequence[Point],
    columns: Mapping[str, Callable[[Point], str]],
    highlighted: Sequence[Point],
) -> str:
    rows = ["<tr>" + "".join(f"<th>{heading}" for heading in columns)]
    for point in points:
        cells = "".join(f"<td>{escape(cell(point))}" for cell in columns.values())
        rows.append(('<tr class="best">' if point in highlighted else "<tr>") + cells)
    return f'<div class="scroll"><table>{"".join(rows)}</table></div>'
