"""Kaldi data directories: wav.scp and text, and optionally segments and utt2spk."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dmhmm.formats.corpus.keyed import read_keyed_file
from dmhmm.formats.corpus.recordings import list_search_directories, resolve_audio_path
from dmhmm.formats.corpus.utterance import Corpus, Utterance, parse_span
from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.text import normalize_transcript


class _Segment(NamedTuple):
    recording: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None


def read_kaldi(directory: Path, allow_pipes: bool) -> Corpus:
    """Read a data directory. Paths resolve against it, its two nearest ancestors, then the CWD."""
    scp, text, utt2spk = directory / "wav.scp", directory / "text", directory / "utt2spk"
    recordings = read_keyed_file(scp)
    if not allow_pipes:
        raise_if_errors(
            f"{scp}: some entries are shell commands, and none was run; "
            "if you trust them, give --allow-pipes:",
            [
                f"{scp}:{line}: {value}"
                for line, value in recordings.values()
                if value.endswith("|")
            ],
        )
    transcripts = read_keyed_file(text)
    speakers = read_keyed_file(utt2spk) if utt2spk.exists() else {}
    listing = directory / "segments" if (directory / "segments").exists() else scp
    segments: dict[str, _Segment] = (
        {key: _Segment(key) for key in recordings} if listing == scp else _read_segments(listing)
    )
    roots = list_search_directories(directory)
    sources = {
        key: (scp, value[:-1].strip())
        if value.endswith("|")
        else (resolve_audio_path(value, roots), None)
        for key, (_, value) in recordings.items()
    }

    problems = [
        f"{listing}: '{key}' has no line in {text}" for key in segments if key not in transcripts
    ]
    utterances = []
    for key, (line, transcript) in transcripts.items():
        recording, start, end, channel = segments.get(key, _Segment(key))
        if key in segments and recording in sources:
            audio, command = sources[recording]
        else:
            problems.append(
                f"{text}:{line}: '{key}' has no recording in {scp if key in segments else listing}"
            )
            audio, command = directory / f"{key} (no recording)", None
        speaker = speakers[key].value if key in speakers else recording
        words = normalize_transcript(transcript)
        utterance = Utterance(key, audio, words, speaker, start, end, command=command)
        utterances.append(replace(utterance, recording=recording, channel=channel))
    return Corpus(utterances, problems)


def _read_segments(path: Path) -> dict[str, _Segment]:
    segments = {}
    errors = []
    for key, (line, value) in read_keyed_file(path).items():
        fields = value.split()
        try:
            channel = int(fields.pop()) if len(fields) == 4 and fields[3].isdecimal() else None
            if len(fields) != 3:
                raise ValueError(f"it has {len(fields) + 1} fields")
            segments[key] = _Segment(fields[0], *parse_span(fields[1], fields[2]), channel)
        except ValueError as error:
            errors.append(f"{path}:{line}: {error}")
    raise_if_errors(f"{path}: write each line as UTTERANCE RECORDING START END [CHANNEL]:", errors)
    return segments
