"""CMU Sphinx corpora: etc/NAME.fileids, etc/NAME.transcription and wav/."""

import re
from collections import Counter
from functools import cache
from pathlib import Path, PurePosixPath

from dmhmm.formats.corpus.keyed import Entry, index_by_id
from dmhmm.formats.corpus.recordings import list_audio_files
from dmhmm.formats.corpus.utterance import Corpus, Utterance
from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text
from dmhmm.formats.text import normalize_transcript, normalize_word

_TRANSCRIPT = re.compile(r"(.*)\(([^()]+)\)")


def read_sphinx(fileids: Path) -> Corpus:
    """Join the listed recordings to their transcripts by id: the whole path, or its last part."""
    text_path = fileids.with_suffix(".transcription")
    transcripts = _read_transcription(text_path)
    names: dict[PurePosixPath, int] = {}
    for line, file_id in enumerate_lines(read_text(fileids)):
        names.setdefault(PurePosixPath(file_id.replace("\\", "/")), line)
    name_counts = Counter(normalize_word(name.name) for name in names)
    directory = fileids.absolute().parent
    roots = [directory.parent / "wav", directory / "wav", directory, directory.parent]

    @cache
    def index_recordings(directory: PurePosixPath) -> dict[str, Path]:
        files = [file for root in reversed(roots) for file in list_audio_files(root / directory)]
        return {normalize_word(key): file for file in files for key in (file.stem, file.name)}

    utterances, problems = [], []
    unused = dict(transcripts)
    for name, line in names.items():
        path_key, name_key = normalize_word(str(name)), normalize_word(name.name)
        utterance_id = name.name if name_counts[name_key] == 1 else str(name)
        key = path_key if path_key in transcripts else normalize_word(utterance_id)
        if key not in transcripts:
            problems.append(f"{fileids}:{line}: '{utterance_id}' has no transcript in {text_path}")
            continue
        unused.pop(key, None)
        audio = index_recordings(name.parent).get(name_key, roots[0] / f"{name}.wav")
        words = normalize_transcript(transcripts[key].value)
        utterances.append(Utterance(utterance_id, audio, words, _infer_speaker(name)))
    problems += [
        f"{text_path}:{line}: '{key}' is not listed in {fileids}"
        for key, (line, _) in unused.items()
    ]
    return Corpus(utterances, problems)


def _read_transcription(path: Path) -> dict[str, Entry]:
    entries, errors = [], []
    for line_number, line in enumerate_lines(read_text(path)):
        if match := _TRANSCRIPT.fullmatch(line):
            key = normalize_word(match[2].strip().replace("\\", "/"))
            entries.append((key, Entry(line_number, match[1])))
        else:
            errors.append(f"{path}:{line_number}: {line}")
    raise_if_errors(f"{path}: end each line with its id, as in HELLO WORLD (id):", errors)
    return index_by_id(path, entries)


def _infer_speaker(name: PurePosixPath) -> str:
    """Return the parent directory's name, else the middle of AN4's an251-fash-b, else a prefix."""
    if name.parent.name:
        return name.parent.name
    if an4 := re.fullmatch(r"c?[ae]n\d+-(\w+)-b", name.name):
        return an4[1]
    return re.split("[-_]", name.name)[0] or name.name
