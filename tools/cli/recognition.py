"""Commands that decode or align speech."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dmhmm.formats.errors import InputError
from dmhmm.tools.cli import options
from dmhmm.tools.cli.console import exit_on_errors, log, print_json
from dmhmm.tools.common.outputs import check_no_overwrite, write_text


class OutputFormat(StrEnum):
    text = "text"
    json = "json"
    trn = "trn"
    ctm = "ctm"


@options.expand_decoding_options
def run_decode(
    app: options.App,
    audio: options.Audio,
    style: Annotated[
        OutputFormat, typer.Option("--format", help="How to print results.")
    ] = OutputFormat.text,
    nbest: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100,
            metavar="N",
            help="Print the N best sentences: as text, each with its rank and relative cost.",
        ),
    ] = None,
    *,
    decoding: options.DecodingOptions,
    jobs: options.Jobs = None,
) -> None:
    """Print the words of recordings.

    Results come in the order given. As text, with several files, each line starts with its file's
    name and a tab. Settings default to those in the blob.

    \b
    Example:
      dmhmm decode app.dmb clips/*.wav --format json
      dmhmm decode app.dmb clip.wav --nbest 5
    """
    from dmhmm.tools.common.result_formats import format_recording, make_recording_ids
    from dmhmm.tools.decoding import decode_recordings

    has_ids = style in (OutputFormat.trn, OutputFormat.ctm)
    if nbest and has_ids:
        raise typer.BadParameter("requires --format text or json", param_hint="--nbest")
    recognizer = decoding.load_recognizer(app)
    problems = []
    recordings = decode_recordings(recognizer, audio, nbest=nbest, jobs=jobs)
    names = make_recording_ids(audio) if has_ids else audio
    for path, name, recording in zip(audio, names, recordings, strict=True):
        if isinstance(recording, InputError):
            problems.append(recording)
            continue
        if style is OutputFormat.text and recording.result.rejected:
            log.info("%s: rejected, at confidence %.2f", path, recording.result.confidence)
        label = f"{path}\t" if style is OutputFormat.text and len(audio) > 1 else ""
        for line in format_recording(path, name, recording, style):
            print(label + line, end="")
    exit_on_errors(problems)


def run_listen(
    app: options.App,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="-",
            help="Read standard input: mono 16-bit little-endian samples at the blob's rate.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one object per result, even if rejected.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Also print partial hypotheses.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="The microphone's name or number.")
    ] = None,
    endpoint: options.Endpoint = None,
    give_up: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The silence timeout within a sentence.")
    ] = None,
    no_reject: options.NoReject = False,
    min_confidence: options.MinConfidence = None,
    wake_threshold: options.WakeThreshold = None,
) -> None:
    """Print each utterance from a microphone or a pipe as it ends.

    \b
    Example:
      dmhmm listen app.dmb --partial
      arecord -t raw -f S16_LE -r 16000 | dmhmm listen app.dmb - --json
    """
    from dmhmm.tools import listening
    from dmhmm.tools.common.result_formats import result_to_dict

    if source not in (None, "-"):
        raise InputError(f"{source}: `listen` takes - or nothing; for a file use `dmhmm decode`")
    decoding = options.DecodingOptions(no_reject, min_confidence, wake_threshold, endpoint=endpoint)
    recognizer = decoding.load_recognizer(app, give_up=give_up)
    if source:
        chunks = listening.read_pcm_chunks(sys.stdin.buffer, recognizer.sample_rate)  # type: ignore[arg-type]
    else:
        chunks = listening.read_microphone_chunks(recognizer.sample_rate, device)
    for result, is_partial in listening.listen(recognizer, chunks, partials=partial):
        if as_json:
            print_json(result_to_dict(source or "microphone", result) | {"partial": is_partial})
        elif is_partial:
            log.info("... %s", result.text)
        elif result.rejected:
            log.info("rejected, at confidence %.2f", result.confidence)
        elif result.text:
            print(result.text)


def run_align(
    model: options.Model,
    corpus: Annotated[
        Path,
        typer.Argument(metavar="CORPUS", help=f"{options.CORPUS_HELP} With --text, a recording."),
    ],
    text: Annotated[
        str | None, typer.Option(metavar="WORDS", help="The transcript of one recording.")
    ] = None,
    lexicon: options.Lexicon = None,
    phones: Annotated[bool, typer.Option("--phones", help="Print phones, not words.")] = False,
    textgrid: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each recording's words and phones for Praat."),
    ] = None,
    allow_pipes: options.AllowPipes = False,
    jobs: options.Jobs = None,
) -> None:
    """Force-align transcripts, and print the word times as CTM.

    \b
    Example:
      dmhmm align english clip.wav --text "turn on the light" --phones
      dmhmm align model.h5 corpus.csv --textgrid grids > words.ctm
    """
    from dmhmm.formats.files import track_text_inputs
    from dmhmm.formats.lexicon import read_lexicon
    from dmhmm.tools.alignment import align_recordings
    from dmhmm.tools.common.recordings import read_transcribed_audio
    from dmhmm.trainer.store import load_model

    with track_text_inputs() as inputs:
        utterances, problems = read_transcribed_audio(corpus, text, allow_pipes=allow_pipes)
        entries = read_lexicon(lexicon) if lexicon else None
    if textgrid:  # a corpus's transcripts may be TextGrids
        check_no_overwrite(textgrid.rglob("*.TextGrid"), inputs)
    for recording in align_recordings(load_model(model), utterances, lexicon=entries, jobs=jobs):
        problems += recording.problems
        print(recording.to_ctm("phones" if phones else "words"), end="")
        if textgrid and recording.tiers:
            write_text(textgrid / f"{recording.name}.TextGrid", recording.to_textgrid())
    exit_on_errors(problems)
