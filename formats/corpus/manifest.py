"""Manifests: a row of a table, or a JSON object, for each utterance."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from dmhmm.formats.audio import AUDIO_SUFFIXES, read_audio_info
from dmhmm.formats.corpus.recordings import list_search_directories, resolve_audio_path
from dmhmm.formats.corpus.utterance import Corpus, Utterance, parse_seconds, parse_span
from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text
from dmhmm.formats.table import Row, find_table, normalize_heading, split_rows
from dmhmm.formats.text import normalize_transcript

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")

#: The accepted headings of each field, in order of precedence.
_HEADINGS = {
    "audio": "audio audiofilepath audiopath audiofile wav wavfilename wavpath path filepath file "
    "filename audiofilename recording",
    "text": "text transcript transcription sentence words wrd normalizedtext rawtext phrase "
    "word label",
    "speaker": "speaker speakerid speakername spk spkid clientid",
    "id": "id utteranceid uttid",
    "start": "start starttime offset begin",
    "end": "end endtime stop",
    "duration": "duration",
    "slots": "slots",
    "intent": "intent",
    "recording": "recordingid",
}
#: Beside a column with such a heading, `label` may be a class and not the transcript.
_POSSIBLE_TEXT_HEADING = re.compile(r"\w*(?:transcri\w+|text|sentence|utterance|caption)(?<!id)")
_OBJECT_HINT = 'write {"audio": ..., "text": ...}'
_SLOT_HEADING = re.compile(r"slots?\s*[:.]\s*(.+)", re.IGNORECASE)
#: SpeechBrain's placeholder for the corpus's directory: $data_root/ or {data_root}/.
_ROOT_PLACEHOLDER = re.compile(r"(?:\$\w+|\$?\{\w+\})[/\\]+(.*)")

#: A line number and its values by heading, or that line's error message.
_Record = tuple[int, dict[str, Any] | str]


def read_manifest(path: Path) -> Corpus:
    """Read a manifest. Paths resolve against its directory, clips/ or wavs/ there, or the CWD."""
    text = read_text(path)
    is_json = "json" in path.suffix.lower() or text.lstrip().startswith("{")
    records = list(_parse_json_records(text) if is_json else _parse_table_records(text, path))
    directories = [path.parent, path.parent / "clips", path.parent / "wavs", Path()]
    transcribed = any(
        "text" in _match_headings(record) for _, record in records if isinstance(record, dict)
    )
    _check_label_is_transcript(next((r for _, r in records if isinstance(r, dict)), {}), path)
    utterances, errors = [], []
    for line, record in records:
        try:
            if isinstance(record, str):
                raise ValueError(record)
            utterances.append(_build_utterance(record, directories, transcribed))
        except ValueError as error:
            errors.append(f"{path}:{line}: {error}")
    raise_if_errors(f"{path}: some entries cannot be read:", errors)
    return Corpus(make_ids_unique(utterances), [])


def _match_headings(headings: Iterable[str]) -> dict[str, str]:
    """Map each field of `_HEADINGS` to its heading. A unit, as in "start (s)", is ignored."""
    return _match_heading_tuple(tuple(headings))


@lru_cache(maxsize=64)
def _match_heading_tuple(headings: tuple[str, ...]) -> dict[str, str]:
    keys = {normalize_heading(heading.replace("(s)", "")): heading for heading in headings}
    return {
        field: keys[name]
        for field, names in _HEADINGS.items()
        for name in reversed(names.split())
        if name in keys
    }


def _check_label_is_transcript(headings: Iterable[str], path: Path) -> None:
    if normalize_heading(label := _match_headings(headings).get("text", "")) != "label":
        return
    for heading in headings:
        if _POSSIBLE_TEXT_HEADING.fullmatch(normalize_heading(heading)):
            raise InputError(
                f"{path}: '{label}' or '{heading}' may be the transcript; rename that one to text"
            )


def _is_header(cells: list[str]) -> bool:
    fields = _match_headings(cells)
    has_slots = "slots" in fields or any(_SLOT_HEADING.match(cell.strip(' "')) for cell in cells)
    return "audio" in fields and ("text" in fields or "intent" in fields or has_slots)


def _parse_table_records(text: str, path: Path) -> Iterable[_Record]:
    table = find_table(text, str(path), _is_header)
    if not table:
        yield from _parse_file_list(text, path)
        return
    header = table[0].cells
    keys = Counter(normalize_heading(heading) for heading in header)
    known_headings = _match_headings(header).values()
    if duplicates := [name for name in known_headings if keys[normalize_heading(name)] > 1]:
        raise InputError(
            f"{path}:{table[0].line}: two columns are named {duplicates[0]}; rename one"
        )
    for line, cells in table[1:]:
        if any(cells[len(header) :]):
            yield line, "more cells than headings; quote any cell that contains the delimiter"
        elif cells != header:  # concatenated files repeat the header
            yield line, dict(zip(header, cells, strict=False))


def _parse_file_list(text: str, path: Path) -> Iterable[_Record]:
    """Parse LJSpeech's headerless ID|TEXT|NORMALIZED, or ID|TEXT with a SPEAKER on either side."""
    rows = split_rows(text.removeprefix("sep=|"), "|", str(path)) if "|" in text else []
    rows = [Row(line, cells if any(cells[3:]) else cells[:3]) for line, cells in rows]
    if not rows or len(rows[0].cells) not in (2, 3):
        raise InputError(f"{path}: no header row; start with a line such as audio,text,speaker")
    pairs = [cells[1:] for _, cells in rows if len(cells) == 3]
    has_speakers_last = _are_speakers_last(pairs)
    has_speakers_first = len({first for first, _ in pairs}) < len(pairs) and all(
        len(first.split()) == 1
        and last
        and normalize_transcript(first) != normalize_transcript(last)
        for first, last in pairs
    )
    has_speakers = has_speakers_first or has_speakers_last
    for line, (name, *cells) in rows:
        if len(cells) not in (1, 2):
            yield line, "expected ID|TEXT or ID|TEXT|NORMALIZED TEXT"
            continue
        if has_speakers_last:
            cells.reverse()
        speaker = cells[0] if has_speakers and len(cells) == 2 else path.absolute().parent.name
        yield line, {"audio": name, "text": cells[-1] or cells[0], "speaker": speaker}


def _are_speakers_last(pairs: list[list[str]]) -> bool:
    """Return whether `pairs` are TEXT|SPEAKER: one word after several, or a number after text."""
    text_count = sum(
        len(first.split()) > 1 or (last.isdecimal() and not first.isdecimal())
        for first, last in pairs
    )
    return all(len(last.split()) == 1 for _, last in pairs) and 2 * text_count > len(pairs)


def _parse_json_records(text: str) -> Iterable[_Record]:
    """Yield the objects of JSON Lines, of one JSON array, or of SpeechBrain's {ID: OBJECT}."""
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        if isinstance(document, dict) and not _is_header(list(document)):
            for key, item in document.items():
                yield 1, {"ID": key} | item if isinstance(item, dict) else _OBJECT_HINT
            return
    is_array = text.lstrip().startswith("[")
    for line, chunk in [(1, text)] if is_array else enumerate_lines(text):
        try:
            value = json.loads(chunk)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large")
            error_line = line + getattr(error, "lineno", 1) - 1
            yield error_line, f"not JSON ({cause}); write one object per line"
            continue
        for item in value if is_array else [value]:
            yield line, item if isinstance(item, dict) else _OBJECT_HINT


def _build_utterance(
    record: dict[str, Any], directories: list[Path], transcribed: bool
) -> Utterance:
    values = {field: record[heading] for field, heading in _match_headings(record).items()}
    slots = _parse_slots(values.pop("slots", None), record)
    has_sample_offsets = _has_sample_offsets(record)
    if isinstance(source := values.get("audio"), dict):  # Hugging Face's and SpeechBrain's objects
        values["audio"] = source.get("path") or source.get("file")
        if has_sample_offsets := "file" in source:
            values |= {"start": source.get("start"), "end": source.get("stop"), "duration": None}
    cells = {key: _parse_cell(key, value) for key, value in values.items() if value is not None}
    if not cells.get("audio"):
        raise ValueError("no recording; fill in 'audio'")
    if "text" not in cells and (transcribed or (slots is None and "intent" not in cells)):
        raise ValueError("no transcript; add 'text', empty for non-speech")
    audio = _resolve_recording(cells["audio"], directories)
    start, end = _convert_sample_span(cells, audio) if has_sample_offsets else _parse_times(cells)
    words = normalize_transcript(cells.get("text", ""))
    speaker = cells.get("speaker") or cells["audio"]
    utterance = Utterance(cells.get("id") or audio.stem, audio, words, speaker, start, end, slots)
    return replace(
        utterance, intent=cells.get("intent") or None, recording=cells.get("recording") or None
    )


def _resolve_recording(name: str, directories: list[Path]) -> Path:
    """Resolve `name`, which may lack its suffix or start with a placeholder for a directory."""
    if match := _ROOT_PLACEHOLDER.fullmatch(name):
        root = os.environ.get("DATA_ROOT")
        name, directories = (
            match[1],
            [Path(root)] if root else list_search_directories(directories[0]),
        )
    suffixes = (
        [""] if Path(name).suffix.lower() in AUDIO_SUFFIXES else ["", ".wav", ".flac", ".mp3"]
    )
    paths = [resolve_audio_path(name + suffix, directories) for suffix in suffixes]
    return next(filter(os.path.isfile, paths), paths[0])


def _parse_times(cells: dict[str, str]) -> tuple[float, float | None]:
    start, end = parse_span(cells.get("start", ""), cells.get("end", ""))
    # Without a start time, the duration is only metadata, and is often rounded.
    if end is None and cells.get("start") and cells.get("duration"):
        return parse_span(str(start), str(start + parse_seconds(cells["duration"])))
    return start, end


def _has_sample_offsets(record: dict[str, Any]) -> bool:
    """Return whether `record` is SpeechBrain's, whose `start` and `stop` count samples."""
    if not {"ID", "wav", "start", "stop"} <= record.keys():
        return False
    start, stop = (parse_seconds(str(record[key] or 0)) for key in ("start", "stop"))
    duration = parse_seconds(str(record.get("duration") or record.get("length") or 0))
    return start == stop or stop - start > 100 * (duration or 10)


def _convert_sample_span(cells: dict[str, str], audio: Path) -> tuple[float, float | None]:
    """Return `start` and `end` in seconds. Equal values mean from there to the end."""
    start, end = cells.get("start") or "0", cells.get("end") or "-1"
    first, last = parse_span(start, "-1" if end == start else end)
    with suppress(InputError):  # reading the utterance reports the error
        if rate := read_audio_info(audio).rate:
            return first / rate, last and last / rate
    return 0.0, None


def _parse_cell(field: str, value: object) -> str:
    if field == "text" and isinstance(value, list):
        return " ".join(_parse_cell("word", word) for word in value)
    if isinstance(value, list | dict) or re.search("[\0\ud800-\udfff]", str(value)):
        raise ValueError(f"'{field}' must be plain text or a number")
    return str(value).strip()


def _parse_slots(value: object, record: dict[str, Any]) -> dict[str, str] | None:
    """Merge a `slots` object with the slot:NAME columns, omitting empty values."""
    columns = {match[1]: record[key] for key in record if (match := _SLOT_HEADING.fullmatch(key))}
    if value is None and not columns:
        return None
    try:
        named = json.loads(value or "{}") if isinstance(value, str) else value or {}
    except (ValueError, RecursionError):
        named = None
    if not isinstance(named, dict):
        raise ValueError('write slots as a JSON object, such as {"size": "large"}')
    labels = {name: _parse_cell(name, v) for name, v in (named | columns).items() if v is not None}
    return {name: label for name, label in labels.items() if label}


def make_ids_unique(utterances: list[Utterance]) -> list[Utterance]:
    """Append a numeric suffix to duplicate ids, such as those of one recording's segments."""
    id_counts = Counter(utterance.id for utterance in utterances)
    suffixes: Counter[str] = Counter()
    unique = []
    for utterance in utterances:
        key = utterance.id
        while id_counts[utterance.id] > 1 and key in id_counts:
            suffixes[utterance.id] += 1
            key = f"{utterance.id}-{suffixes[utterance.id]}"
        unique.append(replace(utterance, id=key))
    return unique
