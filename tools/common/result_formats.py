"""A recogniser's results as lines of text, JSON, trn or ctm."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dmhmm.decoder import Result
from dmhmm.formats.transcripts import format_ctm, format_trn

if TYPE_CHECKING:
    from dmhmm.decoder.nbest import Hypothesis


class DecodedRecording(NamedTuple):
    """A file's joined `result` and its `utterances`, with their n-best lists if requested."""

    result: Result
    utterances: list[Result]
    nbest: "list[Hypothesis] | None" = None
    utterance_nbest: "Sequence[list[Hypothesis]]" = ()


def result_to_dict(audio: str | Path, result: Result) -> dict[str, Any]:
    """Return the object that `listen --json` and `emulate --json` print for a result."""
    return {"audio": str(audio), **_format_result_fields(result)}


def recording_to_dict(audio: str | Path, recording: DecodedRecording) -> dict[str, Any]:
    """Return the object that `decode --format json` prints."""
    record = result_to_dict(audio, recording.result)
    utterances = [_format_result_fields(result) for result in recording.utterances]
    if recording.nbest is not None:
        all_hypotheses = (recording.nbest, *recording.utterance_nbest)
        for fields, hypotheses in zip((record, *utterances), all_hypotheses, strict=True):
            fields["nbest"] = [_format_hypothesis_fields(item) for item in hypotheses]
    return record | {"utterances": utterances}


def _format_hypothesis_fields(hypothesis: "Hypothesis") -> dict[str, Any]:
    return {
        "text": hypothesis.text,
        "cost": round(hypothesis.cost, 2),
        "slots": hypothesis.slots,
        "intent": hypothesis.intent,
        "values": hypothesis.values,
    }


def _format_result_fields(result: Result) -> dict[str, Any]:
    return {
        "text": result.text,
        "words": [
            {"word": word.word, "start": round(word.start, 3), "end": round(word.end, 3)}
            for word in result.words
        ],
        "confidence": round(result.confidence, 3),
        "rejected": result.rejected,
        "slots": result.slots,
        "wake_word": result.wake_word,
        "intent": result.intent,
        "values": result.values,
    }


def format_recording(
    audio: str | Path, name: str, recording: DecodedRecording, output_format: str
) -> list[str]:
    """Return the lines for one recording, whose id in trn and ctm is `name`."""
    if output_format == "json":
        return [json.dumps(recording_to_dict(audio, recording), ensure_ascii=False) + "\n"]
    if output_format == "trn":
        return [format_trn(name, recording.result.text.split())]
    if output_format == "ctm":
        return [format_ctm(name, item.words, item.confidence) for item in recording.utterances]
    if recording.nbest:
        return [
            f"{rank}\t{hypothesis.cost:.1f}\t{hypothesis.text}\n"
            for rank, hypothesis in enumerate(recording.nbest, 1)
        ]
    return [recording.result.text + "\n"]


def make_recording_ids(paths: Sequence[str | Path]) -> list[str]:
    """Return the files' stems or, if those collide, their paths relative to the common root."""
    files = [Path(path).absolute() for path in paths]
    root = os.path.commonpath([file.parent for file in files])
    relative = [file.relative_to(root).as_posix() for file in files]
    for names in ([file.stem for file in files], [name.rpartition(".")[0] for name in relative]):
        if len(set(names)) == len(set(files)) and all(names):
            return names
    return relative
