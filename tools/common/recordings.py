"""Readers for the tools' inputs beyond `read_corpus`: loose recordings and slot labels."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.audio import AUDIO_SUFFIXES, read_audio
from dmhmm.formats.corpus import Corpus, Utterance, read_corpus
from dmhmm.formats.corpus.recordings import list_audio_files
from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.formats.files import read_text
from dmhmm.formats.text import normalize_transcript

_LISTING_NAMES = ("wav.scp", "metadata.csv", "metadata.jsonl")
_SIDECAR_SUFFIXES = (".lab", ".txt", ".textgrid")


class _CommandLabels(NamedTuple):
    intent: str | None
    slots: dict[str, str]


def read_recordings(path: Path) -> list[Utterance]:
    """List the recording at `path`, or all recordings under it recursively, without transcripts."""
    if path.is_file():
        files = [path]
    else:
        directories = [path, *sorted(path.glob("**/*/"))]
        files = [file for directory in directories for file in list_audio_files(directory)]
    if not files:
        raise InputError(f"{path}: no recordings found; expected an audio file or a directory")
    return [Utterance(file.stem, file, (), file.stem) for file in files]


def is_untranscribed(path: Path) -> bool:
    """Return whether `path` is a recording, or a directory of recordings with no transcripts."""
    if not (files := list_audio_files(path)):
        return path.suffix.lower() in AUDIO_SUFFIXES and path.is_file()
    names = {file.name.lower() for file in path.iterdir()}
    sidecars = (file.stem.lower() + suffix for file in files for suffix in _SIDECAR_SUFFIXES)
    return names.isdisjoint([*_LISTING_NAMES, *sidecars])


def read_audio_files(
    paths: Sequence[str], sample_rate: int
) -> tuple[list[str], list[NDArray[np.int16]], list[str]]:
    """Return the readable `paths`, their samples, and an error message for each other path."""
    readable, recordings, problems = [], [], []
    for path in paths:
        try:
            recordings.append(read_audio(path, sample_rate))
            readable.append(path)
        except InputError as error:
            problems.append(str(error))
    return readable, recordings, problems


def read_transcribed_audio(path: Path, text: str | None, *, allow_pipes: bool = False) -> Corpus:
    """Read the corpus at `path` or, given its transcript `text`, the single recording there."""
    if text is not None:
        return Corpus([Utterance(path.stem, path, normalize_transcript(text), path.stem)], [])
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(f'{path}: a single recording requires its transcript: --text "..."')
    return read_corpus(path, allow_pipes=allow_pipes)


def read_labeled_corpus(
    path: Path, slots: Path | None = None, *, allow_pipes: bool = False
) -> Corpus:
    """Read a corpus. With `slots`, a JSON file keyed by id, `path` needs no transcripts."""
    if slots is None and path.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(f"{path}: is a recording; expected a corpus, which also has transcripts")
    if slots is None:
        return read_corpus(path, allow_pipes=allow_pipes)
    labels = _read_slots(slots)
    if is_untranscribed(path):
        utterances, problems = Corpus(read_recordings(path), [])
    else:
        utterances, problems = read_corpus(path, allow_pipes=allow_pipes)
    ids = {utterance.id for utterance in utterances}
    if not ids & labels.keys():
        raise InputError(f"{slots}: no key matches {path}, which has ids like {min(ids)}")
    problems += [f"{slots}: no entry for {key}" for key in sorted(ids - labels.keys())]
    # Labels without audio are kept, so that they count as errors.
    utterances += [Utterance(key, path / key, (), key) for key in labels if key not in ids]
    for index, utterance in enumerate(utterances):
        if label := labels.get(utterance.id):
            intent = label.intent or utterance.intent
            utterances[index] = replace(utterance, slots=label.slots, intent=intent)
    return Corpus([u for u in utterances if u.words or u.id in labels], problems)


def _read_slots(path: Path) -> dict[str, _CommandLabels]:
    hint = 'write {"ID": {"SLOT": "value", ...}, ...}'
    try:
        labels = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON ({error.msg}); {hint}") from None
    except RecursionError:
        labels = None
    if not isinstance(labels, dict):
        raise InputError(f"{path}: not a JSON object; {hint}")
    entries = {key: _parse_labels(entry) for key, entry in labels.items()}
    if invalid_ids := [key for key, entry in entries.items() if entry is None]:
        raise combine_errors(f"{path}: invalid entries; {hint}", invalid_ids)
    return {key: entry for key, entry in entries.items() if entry}


def _parse_labels(entry: object) -> _CommandLabels | None:
    """Parse an object of slots, or one with `intent` and `slots`. Return None if invalid."""
    intent = None
    if isinstance(entry, dict) and isinstance(entry.get("slots"), dict):
        intent, entry = entry.get("intent"), entry["slots"]
    if not (isinstance(entry, dict) and isinstance(intent, str | None)):
        return None
    if not all(isinstance(value, str | int | float) for value in entry.values()):
        return None
    return _CommandLabels(intent, {name: str(value) for name, value in entry.items()})
