"""Commands that compare decoders and model variants."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmhmm.tools.cli import options
from dmhmm.tools.cli.console import exit_on_errors, log, print_fields, print_json, print_table

if TYPE_CHECKING:
    from dmhmm.tools.comparison import Comparison

#: `compare` prints this many of the utterances that differ. Its JSON has them all.
MAX_PRINTED_DIFFERENCES = 10


def run_compare(
    model: options.Model,
    corpus: options.Corpus,
    grammar: options.Grammar = None,
    lm: options.LanguageModel = None,
    phrases: options.Phrases = None,
    intents: options.Intents = None,
    lexicon: options.Lexicon = None,
    max_flash: options.MaxFlash = None,
    as_json: options.Json = False,
    allow_pipes: options.AllowPipes = False,
    jobs: options.Jobs = None,
) -> None:
    """Compare WER and speed at each step from float Gaussians to the integer decoder.

    Rejection is off, so that the rows are comparable.

    \b
    Example:
      dmhmm compare model.h5 test.csv --grammar commands.gram
    """
    from dmhmm.formats.corpus import read_corpus
    from dmhmm.formats.lexicon import read_lexicon
    from dmhmm.tools.comparison import compare
    from dmhmm.tools.vocabulary import read_words
    from dmhmm.trainer.store import load_model

    acceptor = read_words(grammar=grammar, lm=lm, phrases=phrases, intents=intents)
    utterances, problems = read_corpus(corpus, allow_pipes=allow_pipes)
    entries = read_lexicon(lexicon) if lexicon else None
    comparison = compare(
        load_model(model), utterances, acceptor, lexicon=entries, max_flash=max_flash, jobs=jobs
    )
    problems += comparison.rows[0].evaluation.problems
    if as_json:
        print_json(comparison.to_dict() | {"problems": problems})
    else:
        print_comparison(comparison)
    exit_on_errors(problems)


def run_sweep(
    corpora: options.Corpora,
    test: Annotated[Path, typer.Option(metavar="CORPUS", help="The corpus to score on.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For sweep.csv and report.html.")
    ],
    grammar: options.Grammar = None,
    lm: options.LanguageModel = None,
    phrases: options.Phrases = None,
    intents: options.Intents = None,
    lexicon: options.TrainingLexicon = None,
    recipe: options.Recipe = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run only this: stages, bits, discretisation, clustering, shortlists or budget. "
            "May be repeated.",
        ),
    ] = None,
    peers: Annotated[
        Path | None, typer.Option(metavar="X.csv", help="Peers to plot, as name,bytes,wer.")
    ] = None,
    seed: options.Seed = 0,
    allow_pipes: options.AllowPipes = False,
    jobs: options.Jobs = None,
) -> None:
    """Train many variants of a model, and report size against accuracy.

    \b
    Example:
      dmhmm sweep train.csv --test test.csv --lm task.arpa --lexicon words.dict -o sweep
    """
    from dmhmm.tools.common.outputs import check_no_overwrite
    from dmhmm.tools.common.training_inputs import iterate_training_inputs
    from dmhmm.tools.sweep import EXPERIMENTS, sweep
    from dmhmm.tools.vocabulary import read_words

    acceptor = read_words(grammar=grammar, lm=lm, phrases=phrases, intents=intents)
    outputs = [output / "sweep.csv", output / "report.html"]
    inputs = iterate_training_inputs([*corpora, test], recipe=recipe, allow_pipes=allow_pipes)
    check_no_overwrite(outputs, chain([lexicon, peers], acceptor.source_paths, inputs))
    points = sweep(
        corpora,
        test,
        acceptor,
        output,
        lexicon=lexicon,
        recipe=recipe or "mixtures",
        experiments=only or EXPERIMENTS,
        peers=peers,
        allow_pipes=allow_pipes,
        seed=seed,
        jobs=jobs,
    )
    rows = [
        [f"{p.experiment}: {p.series}, {p.setting}", f"{p.size_bytes:,}", f"{100 * p.wer:.1f}"]
        for p in points
    ]
    print_table(["Variant", "Bytes", "WER %"], rows)
    log.info("Wrote %s and %s", *outputs)


def print_comparison(comparison: "Comparison") -> None:
    record = comparison.to_dict()
    rows = [
        [
            row["name"],
            f"{100 * row['wer']:.2f}",
            "{:+.2f} to {:+.2f}".format(*(100 * end for end in row["paired_interval"])) * (i > 0),
            f"{row['xcpurt']:.5f}",
            f"{row['bytes']:,}",
            str(row["differing"]) * (i > 0),
        ]
        for i, row in enumerate(record["decoders"])
    ]
    print_table(["Decoder", "WER %", "Change, 95%", "xcpuRT", "Bytes", "Differ"], rows)
    print(
        f"\n{record['words']:,} words in {record['utterances']:,} utterances. Changes and"
        " differences are against the first row.\nxcpuRT is CPU seconds per second of audio."
    )
    _print_quantization_steps(comparison)
    for difference in record["differences"][:MAX_PRINTED_DIFFERENCES]:
        print(f"\n{difference['id']}")
        print_fields({"reference": difference["said"], **difference["heard"]}, indent=2)
    if (omitted_count := len(record["differences"]) - MAX_PRINTED_DIFFERENCES) > 0:
        print(f"\n{omitted_count} more utterances differ; `dmhmm compare --json` lists them.")


def _print_quantization_steps(comparison: "Comparison") -> None:
    rows = [
        [
            step.name,
            "" if step.feature_snr_db is None else f"{step.feature_snr_db:.1f}",
            "" if step.changed_leaves is None else f"{100 * step.changed_leaves:.1f}",
            f"{step.score_error:.2f}",
            f"{100 * step.changed_best_states:.1f}",
            f"{100 * step.wer:.2f}",
        ]
        for step in comparison.steps
    ]
    print()
    print_table(["Step", "SNR dB", "Leaves %", "Score error", "Best state %", "WER %"], rows)
    print(
        "\nEach step against the one above: the features' SNR, the leaves that change, the RMS\n"
        "change of the scores in nats, and the frames whose best state changes."
    )
