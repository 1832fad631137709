"""Commands that create and inspect models and blobs."""

from pathlib import Path
from typing import Annotated

import typer

from dmhmm.formats.errors import InputError
from dmhmm.tools.cli import device, options
from dmhmm.tools.cli.console import log, print_fields, print_json
from dmhmm.tools.cli.experiments import print_comparison
from dmhmm.tools.common.outputs import check_no_overwrite, check_output
from dmhmm.trainer.bundled import BUNDLED_MODELS


def run_demo_command(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Keep model.h5 and app.dmb here."),
    ] = None,
    recipe: options.Recipe = None,
    jobs: options.Jobs = None,
) -> None:
    """Train, export and decode on bundled synthetic speech, with no network.

    \b
    Example:
      dmhmm demo
    """
    from dmhmm.tools.demo import run_demo

    if output:
        for name in ("model.h5", "app.dmb"):
            check_output(output / name, recipe)
    comparison = run_demo(output, recipe=recipe, jobs=jobs)
    print("Commands in unseen voices, decoded with integers only:\n")
    for item in comparison.rows[-1].evaluation.decoded[::20]:
        slots = ", ".join(f"{name}={value}" for name, value in (item.slots or {}).items())
        print(f"  reference   {' '.join(item.utterance.words)}")
        print(f"  hypothesis  {item.text}" + (f"  ({slots})" if slots else ""))
    print()
    print_comparison(comparison)
    print("\nThis speech is synthetic: its WER does not predict the WER on real speech.")


def run_train(
    corpora: options.Corpora,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL.h5", help="The model to write.")
    ],
    lexicon: options.TrainingLexicon = None,
    recipe: options.Recipe = None,
    max_flash: options.MaxFlash = None,
    noise: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recordings of noise to add to the speech.")
    ] = None,
    music: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recordings of music to add to the speech.")
    ] = None,
    rooms: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Room impulse responses to convolve the speech with."),
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Adapt this model, or `english`.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")
    ] = None,
    seed: options.Seed = 0,
    allow_pipes: options.AllowPipes = False,
    jobs: options.Jobs = None,
) -> None:
    """Train a model on recordings and their transcripts.

    A run that was interrupted resumes from its last finished stage.

    \b
    Example:
      dmhmm train corpus.csv --lexicon words.dict --max-flash 128K -o model.h5
    """
    from dmhmm.tools.common.training_inputs import iterate_training_inputs
    from dmhmm.trainer.store import load_model, save_model
    from dmhmm.trainer.train import train

    check_output(output, lexicon, start_from, *BUNDLED_MODELS.values())
    inputs = iterate_training_inputs(
        corpora, recipe=recipe, audio_directories=[noise, music, rooms], allow_pipes=allow_pipes
    )
    check_no_overwrite([output], inputs)
    model = train(
        corpora,
        lexicon=lexicon,
        recipe=recipe,
        max_flash=max_flash,
        noise=noise,
        music=music,
        impulse_responses=rooms,
        start_from=load_model(start_from) if start_from else None,
        scheduler=scheduler,
        seed=seed,
        jobs=jobs,
        allow_pipes=allow_pipes,
    )
    save_model(model, output)
    log.info("Wrote %s", output)


def run_export(
    model: options.Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="APP.dmb", help="The blob to write.")
    ],
    grammar: options.Grammar = None,
    lm: options.LanguageModel = None,
    phrases: options.Phrases = None,
    intents: options.Intents = None,
    wake_word: Annotated[
        list[str] | None,
        typer.Option(metavar="PHRASE", help="Accept commands only after this. May be repeated."),
    ] = None,
    wake_threshold: options.WakeThreshold = None,
    wake_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The time for a command to start. Default: 5."),
    ] = None,
    lexicon: options.Lexicon = None,
    max_flash: options.MaxFlash = None,
    min_confidence: options.MinConfidence = None,
    mixture_lists: Annotated[
        bool, typer.Option("--mixture-lists", help="Store shortlists, to score fewer components.")
    ] = False,
) -> None:
    """Export a blob for wake words, phrases, intents, a grammar or an n-gram model.

    With wake words alone, the blob only detects them.

    \b
    Example:
      dmhmm export english --phrases commands.txt --max-flash 96K -o app.dmb
      dmhmm export english --intents home.yaml --wake-word "hey computer" -o app.dmb
    """
    if not (wake_word or grammar or lm or phrases or intents):
        raise InputError(
            "give --wake-word PHRASE, or exactly one of --phrases X.txt, --intents X.yaml, "
            "--grammar X.gram and --lm X.arpa, or both"
        )
    if not wake_word and (wake_threshold, wake_timeout) != (None, None):
        raise InputError("--wake-threshold and --wake-timeout require --wake-word PHRASE")
    from dmhmm.formats.lexicon import read_lexicon
    from dmhmm.tools.vocabulary import read_words, save_blob
    from dmhmm.trainer.export import export
    from dmhmm.trainer.export.search import WAKE_TIMEOUT_SECONDS
    from dmhmm.trainer.store import load_model

    check_output(output, model, grammar, lm, phrases, intents, lexicon, *BUNDLED_MODELS.values())
    acceptor = None
    if grammar or lm or phrases or intents:
        acceptor = read_words(grammar=grammar, lm=lm, phrases=phrases, intents=intents)
        check_no_overwrite([output], acceptor.source_paths)
    blob = export(
        load_model(model),
        acceptor,
        lexicon=read_lexicon(lexicon) if lexicon else None,
        max_flash=max_flash,
        mixture_lists=mixture_lists,
        wake_words=wake_word or (),
        wake_threshold=wake_threshold,
        wake_timeout=WAKE_TIMEOUT_SECONDS if wake_timeout is None else wake_timeout,
    )
    size = save_blob(blob, output, min_confidence=min_confidence)
    log.info("Wrote %s: %s bytes", output, f"{size:,}")


def run_inspect(
    source: Annotated[
        str, typer.Argument(metavar="APP.dmb|MODEL", help="A blob, a model or `english`.")
    ],
    as_json: options.Json = False,
    target: Annotated[
        str | None,
        typer.Option(metavar="CORE", help=f"Estimate cycles, clock and buffer on {device.CORES}."),
    ] = None,
    clock: device.Clock = None,
) -> None:
    """Show a blob's bytes by section and the RAM it needs, or a model's shape.

    \b
    Example:
      dmhmm inspect app.dmb
      dmhmm inspect app.dmb --target cortex-m0 --clock 48
    """
    from dmhmm.tools.inspection import describe

    record = describe(source, target=target, clock_mhz=clock)
    if as_json:
        print_json(record)
    else:
        print_fields(record if target is None else device.format_real_time_fields(record))
