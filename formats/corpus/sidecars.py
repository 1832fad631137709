"""Recordings with a transcript file beside each, as the Montreal Forced Aligner reads them."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dmhmm.formats.audio import AUDIO_SUFFIXES
from dmhmm.formats.corpus.manifest import make_ids_unique
from dmhmm.formats.corpus.utterance import Corpus, Utterance, parse_span
from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text, record_text_input
from dmhmm.formats.text import normalize_transcript

#: In order of precedence. The third is LibriTTS's.
_TRANSCRIPT_SUFFIXES = (".lab", ".textgrid", ".normalized.txt", ".txt")
_NON_TRANSCRIPT_NAME = re.compile(r"readme|licen[cs]e|copying|.*\.(original|trans)$", re.IGNORECASE)
#: A tier of an aligner's output: "words", or "SPEAKER - words".
_ALIGNMENT_TIER = re.compile(r"(?:(.+) - )?(word|phone|syllable)s?", re.IGNORECASE)
#: Tier names that do not name a speaker.
_GENERIC_TIER = re.compile(
    r"(utterance|sentence|phrase|transcript(ion)?|text|speech|ort(ho|hography)?)s?|", re.IGNORECASE
)
_SILENCE_LABELS = frozenset({"sil", "sp", "spn", "pau"})
_AUDACITY_LABEL = re.compile(r"(\d+(?:[.,]\d+)?)\t(\d+(?:[.,]\d+)?)(?:\t(.*))?")
#: Decimal times before a tab or a delimiter, or a subtitle's cue. Neither occurs in plain text.
_TIME_SPAN = re.compile(r'(?:"?\d+[.,]\d+"?(?:[\t;,]|$)){2}|[\d:.,]+ --> ')
#: HTK's labels and TIMIT's transcripts start with two integer times.
_TIMED_LABEL = re.compile(r"\d+\s+\d{4,}\s+(.+)")
#: On the only line of a file, these are spoken numbers: "555 1234 please".
_LEADING_NUMBERS = re.compile(r"(?!0\s)\d+\s+\d{4,5}\s")


class _Segment(NamedTuple):
    text: str
    start: float = 0.0
    end: float | None = None
    speaker: str | None = None


def read_sidecar_corpus(root: Path, files: list[Path]) -> Corpus:
    """Pair the recordings among `files`, which lie under `root`, with their transcripts.

    The corpus is empty if no recording has one.
    """
    root = root.absolute()
    recordings = {
        _get_key(file, file.suffix): file for file in files if file.suffix.lower() in AUDIO_SUFFIXES
    }
    transcripts = _index_transcripts(files)
    paired_types = {
        (file.parent, file.suffix) for key, file in transcripts.items() if key in recordings
    }
    if not paired_types:
        return Corpus([], [])
    transcripts = {
        key: file
        for key, file in transcripts.items()
        if key in recordings
        or file.suffix.lower() != ".txt"
        or ((file.parent, file.suffix) in paired_types and not _NON_TRANSCRIPT_NAME.match(key.name))
    }
    name_counts = Counter(key.name for key in transcripts)
    utterances, errors = [], []
    for key, transcript in sorted(transcripts.items()):
        audio = recordings.pop(key, key.with_name(f"{key.name}.wav"))
        name = key.name if name_counts[key.name] == 1 else key.relative_to(root).as_posix()
        default_speaker = name if key.parent == root else key.parent.name
        try:
            segments = _read_segments(transcript)
        except InputError as error:
            errors.append(str(error))
            continue
        whole = Utterance(name, audio, (), default_speaker)
        for text, start, end, speaker in segments:
            words, speaker = normalize_transcript(text), speaker or default_speaker
            utterances.append(replace(whole, words=words, speaker=speaker, start=start, end=end))
    raise_if_errors(f"{root}: some transcripts cannot be read:", errors)
    problems = [
        f"{file}: no .lab, .txt or .TextGrid file beside it" for file in recordings.values()
    ]
    return Corpus(make_ids_unique(utterances), problems)


def _get_key(file: Path, suffix: str) -> Path:
    return file.with_name(unicodedata.normalize("NFC", file.name[: -len(suffix)]))


def _strip_audio_suffix(key: Path) -> Path:
    """Pair clip.wav.txt, as well as clip.txt, with clip.wav."""
    return key.with_suffix("") if key.suffix.lower() in AUDIO_SUFFIXES else key


def _index_transcripts(files: list[Path]) -> dict[Path, Path]:
    transcripts: dict[Path, Path] = {}
    for suffix in _TRANSCRIPT_SUFFIXES:
        for file in files:
            name = file.name.lower()
            if name.endswith(suffix) and not (
                suffix == ".txt" and name.endswith(".normalized.txt")
            ):
                transcripts.setdefault(_strip_audio_suffix(_get_key(file, suffix)), file)
    return transcripts


def _read_segments(path: Path) -> list[_Segment]:
    if path.suffix.lower() == ".textgrid":
        return _read_textgrid(path)
    numbered_lines = list(enumerate_lines(read_text(path)))
    lines = [line for _, line in numbered_lines]
    if any(map(_TIME_SPAN.match, lines)):
        return _parse_audacity_labels(numbered_lines, path)
    labels = list(filter(None, map(_TIMED_LABEL.fullmatch, lines)))
    if len(labels) == len(lines) and not (len(lines) == 1 and _LEADING_NUMBERS.match(lines[0])):
        return [_Segment(_join_labels([label[1] for label in labels]))]
    return [_Segment(" ".join(lines))]


def _parse_audacity_labels(lines: list[tuple[int, str]], path: Path) -> list[_Segment]:
    segments = []
    for number, line in lines:
        if line.startswith("\\\t"):  # the frequency range of the label above
            continue
        try:
            if not (label := _AUDACITY_LABEL.fullmatch(line)):
                raise ValueError("expected START, END and TEXT with tabs, or a file with no times")
            segments.append(_Segment(label[3] or "", *parse_span(label[1], label[2])))
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    return segments


def _join_labels(labels: list[str]) -> str:
    return " ".join(label for label in labels if label.lower() not in _SILENCE_LABELS)


def _read_textgrid(path: Path) -> list[_Segment]:
    """Return an utterance for each labelled interval, or for each word tier of an alignment."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    record_text_input(path)
    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", duplicateNamesMode="rename")
    except (PraatioException, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path}: not a TextGrid ({error}); in Praat, use 'Save as text file'"
        ) from None
    tiers = [t for t in grid.tiers if t.tierType == "IntervalTier" and t.name.lower() != "notes"]
    word_tiers = [
        (match[1], tier.entries)
        for tier in tiers
        if (match := _ALIGNMENT_TIER.fullmatch(tier.name)) and match[2].lower() == "word"
    ]
    segments = [
        _Segment(label, start, end, None if is_generic else tier.name)
        for tier in tiers
        if (is_generic := _GENERIC_TIER.fullmatch(tier.name))
        or not (word_tiers or _ALIGNMENT_TIER.fullmatch(tier.name))
        for start, end, label in tier.entries
    ]
    if not segments and len(word_tiers) == 1:
        [(speaker, entries)] = word_tiers
        return [_Segment(_join_labels([entry.label for entry in entries]), speaker=speaker)]
    segments = segments or _split_turns(word_tiers)
    if not segments and (not tiers or any(tier.entries for tier in tiers)):
        raise InputError(f"{path}: no interval tier of utterances or words; add one")
    return sorted(segments, key=lambda segment: segment.start) or [_Segment("")]


def _split_turns(
    word_tiers: list[tuple[str | None, list[tuple[float, float, str]]]],
) -> list[_Segment]:
    """Join each run of one speaker's words into an utterance."""
    words = sorted(
        (start, end, label, speaker or "")
        for speaker, entries in word_tiers
        for start, end, label in entries
        if _join_labels([label])
    )
    turns: list[_Segment] = []
    for start, end, label, speaker in words:
        if turns and turns[-1].speaker == speaker:
            turns[-1] = turns[-1]._replace(text=f"{turns[-1].text} {label}", end=end)
        else:
            turns.append(_Segment(label, start, end, speaker))
    return turns
