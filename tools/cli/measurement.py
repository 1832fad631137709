"""The command that measures a blob's accuracy and speed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmhmm.tools.cli import options
from dmhmm.tools.cli.console import exit_on_errors, print_fields, print_json, print_table

if TYPE_CHECKING:
    from dmhmm.tools.assessment import Assessment
    from dmhmm.tools.error_analysis.tables import Table

#: Without --alignments, confusions and groups are truncated to this many rows.
MAX_PRINTED_ROWS = 10


@options.expand_decoding_options
def run_evaluate(
    app: options.App,
    corpus: options.Corpus,
    slots: Annotated[
        Path | None,
        typer.Option(
            metavar="X.json",
            help='Slots by utterance id, as {"ID": {"SLOT": "value"}}. CORPUS may then be a '
            "plain directory of recordings.",
        ),
    ] = None,
    out_of_grammar: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="Recordings with no command or wake word. May be repeated."
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="X.png", help="Plot misses against false accepts or alarms."),
    ] = None,
    alignments: Annotated[
        bool,
        typer.Option("--alignments", help="Print each error's alignment, and untruncated tables."),
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="X.html", help="Write a page with the audio of each error."),
    ] = None,
    noise: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Recordings of noise, or one, to add at each --snr."),
    ] = None,
    snr: Annotated[
        list[float] | None,
        typer.Option(metavar="DB", help="Also evaluate at this SNR. May be repeated."),
    ] = None,
    as_json: options.Json = False,
    *,
    decoding: options.DecodingOptions,
    allow_pipes: options.AllowPipes = False,
    jobs: options.Jobs = None,
) -> None:
    """Measure a blob's errors and speed on a corpus.

    A recording that cannot be read counts as errors, is reported, and sets the exit status to 1.

    \b
    Example:
      dmhmm evaluate app.dmb test.csv --report errors.html
      dmhmm evaluate app.dmb test.csv --noise kitchen.wav --snr 20 --snr 10
      dmhmm evaluate app.dmb test.csv --out-of-grammar others --plot rejection.png
      dmhmm evaluate wake.dmb recordings --out-of-grammar television --plot wake.png
    """
    from dmhmm.tools.assessment import assess_corpus
    from dmhmm.tools.common.outputs import check_no_overwrite

    check_no_overwrite(filter(None, (plot, report)), [app])
    recognizer = decoding.load_recognizer(app)
    assessment = assess_corpus(
        recognizer,
        corpus,
        slots=slots,
        out_of_grammar=out_of_grammar or (),
        noise=noise,
        snrs=snr or (),
        plot=plot,
        report=report,
        allow_pipes=allow_pipes,
        jobs=jobs,
    )
    if as_json:
        print_json(assessment.to_dict())
    else:
        _print_assessment(assessment, alignments)
    exit_on_errors(assessment.problems)


def _print_assessment(assessment: "Assessment", with_alignments: bool) -> None:
    """Print the details of the clean condition, or with alignments of all, then the SNR table."""
    from dmhmm.tools.error_analysis import tables

    for condition in assessment.conditions[: None if with_alignments else 1]:
        if condition.noise:
            print(f"\nWith noise at {condition.label}\n")
        for item in condition.analysis.utterances if with_alignments else ():
            if item.has_error:
                print(tables.format_error(item), end="\n\n")
        for counts in filter(None, (condition.evaluation.words, condition.evaluation.slots)):
            print(counts)
        print_fields(tables.list_summary_fields(condition.evaluation))
        for table in tables.build_breakdown_tables(condition.analysis):
            _print_titled_table(table, None if with_alignments else MAX_PRINTED_ROWS)
        for table in tables.build_curve_tables(condition):
            _print_titled_table(table)
    if len(assessment.conditions) > 1:
        _print_titled_table(tables.build_noise_table(assessment.conditions))


def _print_titled_table(table: "Table", max_rows: int | None = None) -> None:
    rows = table.rows[:max_rows]
    print(f"\n{table.title}" + f" ({len(rows)} of {len(table.rows):,})" * (rows != table.rows))
    print_table(table.headings, rows, label_columns=table.label_columns)
