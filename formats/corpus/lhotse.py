"""Lhotse manifests: cuts, or recordings with supervisions, as JSON or JSON Lines, or gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from dmhmm.formats.corpus.manifest import make_ids_unique
from dmhmm.formats.corpus.recordings import list_search_directories, resolve_audio_path
from dmhmm.formats.corpus.utterance import Corpus, Utterance, parse_span
from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text, record_text_input
from dmhmm.formats.text import normalize_transcript

LHOTSE_SUFFIXES = (".jsonl.gz", ".json.gz", ".jsonl", ".json")
_CUT_KEY = re.compile(r'"(supervisions|tracks)"\s*:\s*\[')
_RECORDING_KEY = re.compile(r'"sources"\s*:\s*\[')
_SUPERVISION_KEY = re.compile(r'"recording_id"\s*:')
#: Transforms that change neither the times nor the words.
_NEUTRAL_TRANSFORMS = ("Resample", "Volume")


class _Source(msgspec.Struct):
    type: str
    channels: list[int]
    source: str


class _Recording(msgspec.Struct):
    id: str
    sources: list[_Source]
    transforms: list[dict[str, Any]] | None = None


class _Supervision(msgspec.Struct):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | int | None = None


class _Cut(msgspec.Struct):
    recording: _Recording
    #: The supervisions' times are relative to this one.
    start: float
    supervisions: list[_Supervision] = []


def detect_manifest_kind(path: Path) -> str | None:
    """Return "cuts", "recordings" or "supervisions" if `path` is a Lhotse manifest."""
    if not path.name.lower().endswith(LHOTSE_SUFFIXES) or not path.is_file():
        return None
    text = _read_manifest_text(path)
    if _CUT_KEY.search(text):
        return "cuts"
    if _RECORDING_KEY.search(text) and '"sampling_rate"' in text:
        return "recordings"
    return "supervisions" if "supervisions" in path.name and _SUPERVISION_KEY.search(text) else None


def read_lhotse(path: Path, kind: str, allow_pipes: bool) -> Corpus:
    """Read the manifest of `kind` at `path`, with its counterpart unless it holds cuts."""
    if kind == "cuts":
        cuts = _parse_manifest(path, _Cut)
        entries = [(s, cut.recording, cut.start) for cut in cuts for s in cut.supervisions]
        problems = [
            f"{path}: a cut of '{c.recording.id}' has no supervision"
            for c in cuts
            if not c.supervisions
        ]
    else:
        recordings = _parse_manifest(_find_counterpart(path, kind, "recordings"), _Recording)
        supervisions = _parse_manifest(_find_counterpart(path, kind, "supervisions"), _Supervision)
        by_id = {recording.id: recording for recording in recordings}
        entries = [(s, by_id.get(s.recording_id), 0.0) for s in supervisions]
        unused = by_id.keys() - {supervision.recording_id for supervision in supervisions}
        problems = [f"{path}: '{key}' has no supervision" for key in sorted(unused)]
    utterances, errors = {}, []
    for supervision, recording, offset in entries:
        if supervision.text is None:
            problems.append(f"{path}: '{supervision.id}' has no text")
            continue
        if recording is None:
            problems.append(f"{path}: '{supervision.id}' has no recording")
        try:
            utterance = _build_utterance(supervision, recording, offset, path)
        except ValueError as error:
            errors.append(f"{path}: '{supervision.id}': {error}")
            continue
        if utterance.command and not allow_pipes:
            errors.append(
                f"{path}: `{utterance.command}` was not run; if you trust it, give --allow-pipes"
            )
        # A supervision is repeated in each cut that it overlaps.
        utterances[utterance.id, utterance.recording, round(utterance.start, 3)] = utterance
    raise_if_errors(f"{path}: some entries cannot be read:", list(dict.fromkeys(errors)))
    return Corpus(make_ids_unique(list(utterances.values())), problems)


def _find_counterpart(path: Path, kind: str, expected_kind: str) -> Path:
    if kind == expected_kind:
        return path
    stem = re.sub(r"\.jsonl?(\.gz)?$", "", path.name).replace(kind, expected_kind)
    candidates = [path.with_name(stem + suffix) for suffix in LHOTSE_SUFFIXES]
    if found := [file for file in candidates if file != path and file.exists()]:
        return found[0]
    raise InputError(
        f"{path}: no Lhotse {expected_kind} manifest beside it; the two names must differ only "
        "in 'recordings' and 'supervisions'"
    )


def _read_manifest_text(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path)
    record_text_input(path)
    try:
        return gzip.decompress(path.read_bytes()).decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not gzipped UTF-8 text ({error}); copy it again") from None


def _parse_manifest(path: Path, record_type: type) -> list[Any]:
    text = _read_manifest_text(path)
    is_array = text.lstrip().startswith("[")
    chunks: Iterator[tuple[int, str]] = iter([(1, text)]) if is_array else enumerate_lines(text)
    records: list[Any] = []
    errors = []
    for line, chunk in chunks:
        try:
            value = json.loads(chunk)
            records += [
                msgspec.convert(item, record_type) for item in (value if is_array else [value])
            ]
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            errors.append(f"{path}:{line}: {error}")
    raise_if_errors(
        f"{path}: invalid Lhotse entries; mixed, padded and feature-only cuts need `save_audios`:",
        errors,
    )
    return records


def _build_utterance(
    supervision: _Supervision, recording: _Recording | None, offset: float, path: Path
) -> Utterance:
    first = round(offset + supervision.start, 8)
    start, end = parse_span(str(first), str(first + supervision.duration))
    key = supervision.recording_id
    speaker = key if supervision.speaker is None else str(supervision.speaker)
    words = normalize_transcript(supervision.text or "")
    audio = path.parent / f"{key} (no recording)"
    utterance = Utterance(supervision.id, audio, words, speaker, start, end, recording=key)
    if recording is None:
        return utterance
    for transform in recording.transforms or []:
        if transform.get("name") not in _NEUTRAL_TRANSFORMS:
            raise ValueError(f"transform {transform.get('name')} is not applied; use `save_audios`")
    channels = (
        supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    )
    source = next((s for s in recording.sources if set(channels) & set(s.channels)), None)
    if source is None:
        raise ValueError(f"recording '{key}' has no source for channel {supervision.channel}")
    if len(channels) == 1 < len(source.channels):
        utterance = replace(utterance, channel=source.channels.index(channels[0]))
    if source.type == "command":
        return replace(utterance, audio=path, command=source.source)
    if source.type != "file":
        raise ValueError(f"source type '{source.type}' is not read; expected 'file' or 'command'")
    directories = list_search_directories(path.parent)
    return replace(utterance, audio=resolve_audio_path(source.source, directories))
