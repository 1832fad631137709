"""A self-contained HTML report with the audio of each error."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from string import Template

import numpy as np
import soundfile
from numpy.typing import NDArray

from dmhmm.formats.files import atomic_write, read_text
from dmhmm.tools.error_analysis import tables
from dmhmm.tools.error_analysis.breakdown import AlignedUtterance
from dmhmm.tools.error_analysis.condition import ConditionResults
from dmhmm.tools.error_analysis.excerpts import list_excerpts
from dmhmm.tools.mixing import read_samples
from dmhmm.trainer.evaluation.word_alignment import WordPair

#: The audio before and after the words of a false accept or a false alarm.
DETECTION_CONTEXT_SECONDS = 1.5

_TEMPLATE = Path(__file__).parent / "data" / "report.html"
_MAX_OPEN_TABLE_ROWS = 15


def write_report(
    path: Path, conditions: Sequence[ConditionResults], *, title: str, sample_rate: int
) -> None:
    """Write the tables and errors of `conditions` to `path`, with the decoder's input as FLAC."""
    header, footer = read_text(_TEMPLATE).split("$body")
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace") as file,
    ):
        file.write(Template(header).substitute(title=escape(title)))
        if len(conditions) > 1:
            links = (f'<a href="#c{i}">{item.label}</a>' for i, item in enumerate(conditions))
            file.write(f"<nav>{' '.join(links)}</nav>")
            file.write(_render_table(tables.build_noise_table(conditions)))
        for index, condition in enumerate(conditions):
            heading = f"With noise at {condition.label}" if condition.noise else "Results"
            file.write(f'<h2 id="c{index}">{heading}</h2>\n')
            file.writelines(_render_condition(condition, sample_rate))
        file.write(footer)


def _render_condition(condition: ConditionResults, sample_rate: int) -> Iterator[str]:
    fields = tables.list_summary_fields(condition.evaluation).items()
    yield f"<dl>{''.join(f'<dt>{name}</dt><dd>{value}</dd>' for name, value in fields)}</dl>"
    yield from map(_render_table, tables.build_curve_tables(condition))
    yield from map(_render_table, tables.build_breakdown_tables(condition.analysis))

    utterances = condition.analysis.utterances
    errors = [item for item in utterances if item.has_error]
    yield f"<h3>Errors: {len(errors):,} of {len(utterances):,} utterances</h3>\n"
    for item in errors:
        yield from _render_error(item, condition, sample_rate)

    for heading, curve in (
        ("False alarms", condition.wake_words),
        ("False accepts", condition.rejection),
    ):
        if not curve or not curve.detections:
            continue
        yield f"<h3>{heading}: {len(curve.detections):,}</h3>\n"
        for utterance, detections in groupby(curve.detections, lambda item: item.utterance):
            samples = read_samples(utterance, sample_rate, condition.noise)
            for _, result in detections:
                start, end = result.words[0].start, result.words[-1].end
                details = f"at {start:.1f} s, confidence {result.confidence:.2f}"
                span = max(start - DETECTION_CONTEXT_SECONDS, 0), end + DETECTION_CONTEXT_SECONDS
                yield _render_heading(str(utterance.audio), details)
                yield _render_alignment([(None, word.word) for word in result.words])
                yield _render_audio(samples, sample_rate, *span) + "</article>\n"


def _render_error(
    item: AlignedUtterance, condition: ConditionResults, sample_rate: int
) -> Iterator[str]:
    decoded, utterance = item.decoded, item.decoded.utterance
    details = [f"speaker {utterance.speaker}"] * condition.analysis.has_speaker_labels
    details += ["rejected"] * decoded.is_rejected
    details += [f"confidence {decoded.result.confidence:.2f}"] if decoded.result else []
    yield _render_heading(utterance.id, ", ".join(details))
    if not item.pairs and decoded.text:
        yield f"<p>{escape(decoded.text)}</p>"
    if rows := tables.list_labels(item):
        yield _render_cells(tables.Table("", ["label", "reference", "hypothesis"], rows, 3))
    if decoded.problem:
        yield f'{_render_alignment(item.pairs)}<p class="D">{escape(decoded.problem)}</p>'
    else:
        samples, excerpts = (
            read_samples(utterance, sample_rate, condition.noise),
            list_excerpts(item),
        )
        for pairs, start, end in excerpts:
            if end - start < decoded.audio_seconds:
                yield f"<p>{start:.1f} to {end:.1f} s</p>"
            yield _render_alignment(pairs) + _render_audio(samples, sample_rate, start, end)
    yield "</article>\n"


def _render_heading(name: str, details: str) -> str:
    return f"<article><h4>{escape(name)} <small>{escape(details)}</small></h4>\n"


def _render_alignment(pairs: Sequence[WordPair]) -> str:
    columns = [
        f'<span class="{tables.get_error_type(pair)}">'
        + " ".join(f"<bdi>{escape(word or tables.GAP)}</bdi>" for word in pair)
        + "</span>"
        for pair in pairs
    ]
    legend = "<span><b>REF</b> <b>HYP</b></span>"
    return f'<div class="alignment">{legend} {" ".join(columns)}</div>\n' if columns else ""


def _render_audio(samples: NDArray[np.int16], sample_rate: int, start: float, end: float) -> str:
    excerpt = samples[round(start * sample_rate) : round(end * sample_rate)]
    if not len(excerpt):
        return "<p>The recording is empty.</p>"
    buffer = io.BytesIO()
    soundfile.write(buffer, excerpt, sample_rate, format="FLAC")
    source = f"data:audio/flac;base64,{b64encode(buffer.getvalue()).decode()}"
    return f'<audio controls preload="none" src="{source}"></audio>'


def _render_table(table: tables.Table) -> str:
    state = " open" * (len(table.rows) <= _MAX_OPEN_TABLE_ROWS)
    summary = f"<summary>{escape(table.title)}</summary>"
    return f"<details{state}>{summary}{_render_cells(table)}</details>\n"


def _render_cells(table: tables.Table) -> str:
    def render_row(cells: Sequence[str], tag: str) -> str:
        classes = ["label" if i < table.label_columns else "number" for i in range(len(cells))]
        return "<tr>{}</tr>\n".format(
            "".join(
                f'<{tag} class="{name}">{escape(cell)}</{tag}>'
                for name, cell in zip(classes, cells, strict=True)
            )
        )

    rows = "".join(render_row(row, "td") for row in table.rows)
    return f"<table>{render_row(table.headings, 'th')}{rows}</table>"
