"""Arguments and options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dmhmm.formats.errors import InputError

if TYPE_CHECKING:
    from dmhmm.decoder import Recognizer

_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?) *(?:([KM])i?)?B?", re.IGNORECASE)
_UNITS = {"": 1, "K": 1024, "M": 1024 * 1024}


def parse_size(text: str) -> int:
    """Turn 65536, 64K, 64KiB or 1.5M into bytes."""
    match = _SIZE.fullmatch(text.strip())
    if not match or not (size := int(float(match[1]) * _UNITS[(match[2] or "").upper()])):
        raise typer.BadParameter(f"'{text}' is not a size; expected such as 65536, 128K or 1.5M")
    return size


App = Annotated[Path, typer.Argument(metavar="APP.dmb", help="A blob that `export` wrote.")]
Audio = Annotated[
    list[str], typer.Argument(metavar="AUDIO", help="Recordings, at any sample rate.")
]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A file that `train` wrote, or `english`.")
]
CORPUS_HELP = (
    "A manifest (CSV, JSON Lines, Sphinx, Lhotse) or a directory (Kaldi, LibriSpeech, audio "
    "beside transcripts, one subdirectory per word). The layout is detected."
)
Corpus = Annotated[Path, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)]
Corpora = Annotated[list[Path], typer.Argument(metavar="CORPUS", help=CORPUS_HELP)]

Grammar = Annotated[Path | None, typer.Option(metavar="X.gram", help="A JSGF grammar.")]
LanguageModel = Annotated[
    Path | None, typer.Option("--lm", metavar="X.arpa", help="An ARPA n-gram model.")
]
Phrases = Annotated[
    Path | None, typer.Option(metavar="X.txt", help="One phrase per line, or a CSV table of them.")
]
Intents = Annotated[
    Path | None,
    typer.Option(metavar="X.yaml", help="Home Assistant sentence templates or a Rhino context."),
]
Lexicon = Annotated[
    Path | None,
    typer.Option(metavar="DICT", help="Pronunciations that add to the model's and override them."),
]
TrainingLexicon = Annotated[
    Path | None,
    typer.Option(metavar="DICT", help="Pronunciations. Without them, letters are the units."),
]
Recipe = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE.toml", help="The stages of training and their settings."),
]
MaxFlash = Annotated[
    int | None,
    typer.Option(parser=parse_size, metavar="SIZE", help="The maximum blob size, such as 128K."),
]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Workers. Default: one per core.")
]
Seed = Annotated[
    int, typer.Option(min=0, metavar="N", help="The same seed and data give the same model.")
]
AllowPipes = Annotated[
    bool, typer.Option("--allow-pipes", help="Run the shell commands in a Kaldi wav.scp.")
]

NoReject = Annotated[
    bool, typer.Option("--no-reject", help="Give the nearest sentence for any speech.")
]
MinConfidence = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="X", help="Reject results below this confidence."),
]
WakeThreshold = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="X", help="Ignore wake words below this confidence."),
]
Beam = Annotated[float | None, typer.Option(metavar="NATS", help="The pruning beam width.")]
LanguageWeight = Annotated[
    float | None, typer.Option(metavar="X", help="The scale of language model costs.")
]
WordPenalty = Annotated[
    float | None, typer.Option(metavar="NATS", help="Higher gives fewer insertions.")
]
Endpoint = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="The silence timeout after a sentence.")
]


@dataclass(frozen=True)
class DecodingOptions:
    """The options that override a blob's search settings. None keeps the blob's."""

    no_reject: NoReject = False
    min_confidence: MinConfidence = None
    wake_threshold: WakeThreshold = None
    beam: Beam = None
    language_weight: LanguageWeight = None
    word_penalty: WordPenalty = None
    endpoint: Endpoint = None

    def load_recognizer(self, app: Path, *, give_up: float | None = None) -> "Recognizer":
        """Open the blob `app` with these settings."""
        from dmhmm.decoder import Recognizer

        recognizer = Recognizer(
            app,
            reject=not self.no_reject,
            min_confidence=self.min_confidence,
            wake_threshold=self.wake_threshold,
            beam=self.beam,
            language_weight=self.language_weight,
            word_penalty=self.word_penalty,
            endpoint_seconds=self.endpoint,
            give_up_seconds=give_up,
        )
        if self.wake_threshold is not None and not recognizer.blob.search.wake_words:
            raise InputError(
                f"--wake-threshold: {app} has no wake word; export it with --wake-word"
            )
        return recognizer


def expand_decoding_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of DecodingOptions in place of the keyword `decoding` of `command`."""
    fields = inspect.signature(DecodingOptions).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, original in inspect.signature(command).parameters.items()
        for parameter in (fields.values() if name == "decoding" else [original])
    ]

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        decoding = DecodingOptions(**{name: arguments.pop(name) for name in fields})
        command(**arguments, decoding=decoding)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_command
