"""Readers for speech corpora in the common layouts."""

import logging
from contextlib import suppress
from pathlib import Path

from dmhmm.formats.corpus import directories
from dmhmm.formats.corpus.kaldi import read_kaldi
from dmhmm.formats.corpus.lhotse import LHOTSE_SUFFIXES, detect_manifest_kind, read_lhotse
from dmhmm.formats.corpus.manifest import MANIFEST_SUFFIXES, make_ids_unique, read_manifest
from dmhmm.formats.corpus.recordings import find_files
from dmhmm.formats.corpus.sidecars import read_sidecar_corpus
from dmhmm.formats.corpus.sphinx import read_sphinx
from dmhmm.formats.corpus.utterance import Corpus, Utterance
from dmhmm.formats.errors import InputError, combine_errors, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text

__all__ = ["Corpus", "Utterance", "read_corpus"]

_LAYOUT_HINT = (
    "give a CSV, JSON, Lhotse or SpeechBrain manifest, a Sphinx .fileids file, a directory of "
    "recordings with a .lab, .txt or .TextGrid file beside each, a directory with a subdirectory "
    "for each word, or a Kaldi, Hugging Face, LJSpeech, LibriSpeech, Common Voice or VCTK directory"
)
#: Hugging Face's and LJSpeech's manifests.
_METADATA_NAMES = ("metadata.csv", "metadata.jsonl")
_LISTING_PATTERNS = (
    *("*.fileids", "etc/*.fileids", "*/wav.scp", "*/validated.tsv"),
    *("*.csv", "*.tsv", "*.jsonl", "*.jsonl.gz"),
)
#: Transcripts beside a recording, in formats that are not read.
_UNREAD_SIDECAR_SUFFIXES = (".json", ".srt", ".vtt", ".trn", ".wrd", ".eaf", ".cha", ".trs", ".stm")
_MAX_LOGGED_TRANSCRIPTS = 5


def read_corpus(path: str | Path, *, allow_pipes: bool = False) -> Corpus:
    """Detect the layout of the corpus at `path` and list its utterances, without decoding audio.

    `allow_pipes` lets the shell commands of Kaldi and Lhotse corpora run when the audio is read.
    """
    try:
        read_layout = _read_directory if Path(path).is_dir() else _read_file
        corpus = read_layout(Path(path), allow_pipes)
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot read it: {error.strerror}") from None
    if corpus.utterances:
        return corpus
    if corpus.problems:
        raise combine_errors(f"{path}: none of its utterances can be used:", corpus.problems)
    raise InputError(f"{path}: contains no utterances; {_LAYOUT_HINT}")


def _read_file(path: Path, allow_pipes: bool) -> Corpus:
    split_lists = directories.SPLIT_LISTS
    if path.name in split_lists and any(path.with_name(name).exists() for name in split_lists[1:]):
        return directories.read_split_list(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or directory; {_LAYOUT_HINT}")
    if path.suffix.lower() == ".fileids":
        return read_sphinx(path)
    if path.name == "wav.scp":
        return read_kaldi(path.parent, allow_pipes)
    if kind := detect_manifest_kind(path):
        return read_lhotse(path, kind, allow_pipes)
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return read_manifest(path)
    raise InputError(f"{path}: not a corpus; {_LAYOUT_HINT}")


def _read_directory(root: Path, allow_pipes: bool) -> Corpus:
    """Try the layouts that hold transcripts. Directory names are transcripts only if none does."""
    if (root / "wav.scp").exists():
        return read_kaldi(root, allow_pipes)
    for name in (*_METADATA_NAMES, "validated.tsv"):
        if (root / name).is_file():
            return read_manifest(root / name)
    if len(manifests := _find_lhotse_manifests(root)) == 1:
        return _read_file(manifests[0], allow_pipes)
    for read_layout in directories.read_librispeech, directories.read_vctk:
        if (corpus := read_layout(root)).utterances:
            return corpus
    files = find_files(root)
    if metadata := [file for file in files if file.name in _METADATA_NAMES]:
        return _read_metadata_files(root, metadata)
    listings = manifests or sorted(file for glob in _LISTING_PATTERNS for file in root.glob(glob))
    if (corpus := read_sidecar_corpus(root, files)).utterances:
        return corpus
    _raise_if_listings(root, listings)
    if (corpus := _read_parent_metadata(root)).utterances:
        return corpus
    if parquet := next((file for file in files if file.suffix == ".parquet"), None):
        raise InputError(f"{parquet}: Parquet is not read; save its table as metadata.csv")
    tables = [*root.glob("*.json"), *root.glob("*/*.[ct]sv"), *root.glob("*/*.jsonl")]
    _raise_if_listings(root, list(filter(_is_manifest, tables)))
    corpus = directories.read_word_directories(root)
    _check_no_transcript_list(root, corpus)
    _check_no_unread_sidecars(files, corpus)
    if texts := list(dict.fromkeys(" ".join(u.words) for u in corpus.utterances)):
        listed = "; ".join(texts[:_MAX_LOGGED_TRANSCRIPTS])
        message = "%s: %d directory names are read as transcripts, such as: %s"
        logging.getLogger("dmhmm").info(message, root, len(texts), listed)
    return corpus


def _raise_if_listings(root: Path, listings: list[Path]) -> None:
    raise_if_errors(
        f"{root}: pass one of these utterance lists (or move it out of a WORD/CLIP tree):",
        sorted(map(str, listings)),
    )


def _find_lhotse_manifests(root: Path) -> list[Path]:
    """Return the supervision manifests directly in `root`, or else the cut manifests."""
    files = [file for file in root.iterdir() if file.name.lower().endswith(LHOTSE_SUFFIXES)]
    supervisions = [file for file in files if "supervisions" in file.name]
    return supervisions or [file for file in files if "cuts" in file.name]


def _read_metadata_files(root: Path, files: list[Path]) -> Corpus:
    """Join the metadata files in the subdirectories of `root`, unless they are several splits."""
    parts = {part for file in files for part in file.relative_to(root.absolute()).parts}
    if len(list(filter(directories.SPLIT_NAME.fullmatch, parts))) > 1:
        _raise_if_listings(root, files)
    one_per_directory = {file.parent: file for file in files}.values()
    utterances = [u for file in one_per_directory for u in read_manifest(file).utterances]
    return Corpus(make_ids_unique(utterances), [])


def _read_parent_metadata(root: Path) -> Corpus:
    """Return the utterances under `root` of a metadata file one or two levels above it."""
    root = root.resolve()
    for file in (parent / name for parent in root.parents[:2] for name in _METADATA_NAMES):
        if _is_manifest(file):
            utterances = read_manifest(file).utterances
            return Corpus([u for u in utterances if u.audio.is_relative_to(root)], [])
    return Corpus([], [])


def _is_manifest(path: Path) -> bool:
    with suppress(InputError):
        return any(utterance.words for utterance in read_manifest(path).utterances)
    return False


def _check_no_transcript_list(root: Path, corpus: Corpus) -> None:
    """Raise InputError if a text file transcribes the recordings of word directories."""
    recordings = {name for u in corpus.utterances for name in (u.id, u.audio.stem, u.audio.name)}
    patterns = ("*.txt", "*/*.txt", "text", "*/text")
    for file in (file for pattern in patterns for file in root.glob(pattern)):
        rows = []
        with suppress(InputError):
            rows = [line.replace("|", " ").split() for _, line in enumerate_lines(read_text(file))]
        if 2 * sum(len(row) > 1 and row[0] in recordings for row in rows) > len(rows):
            raise InputError(
                f"{file}: lists transcripts in an unknown layout; "
                "make it a manifest with the columns audio and text, and pass that"
            )


def _check_no_unread_sidecars(files: list[Path], corpus: Corpus) -> None:
    """Raise InputError if the recordings of word directories have transcripts of their own."""
    stems = {u.audio.with_suffix("") for u in corpus.utterances}
    for file in files:
        if file.suffix.lower() in _UNREAD_SIDECAR_SUFFIXES and file.with_suffix("") in stems:
            raise InputError(
                f"{file}: a transcript in this format is not read; put a .lab, .txt or .TextGrid "
                "file beside each recording, or list the recordings in a manifest"
            )
