"""Corpora labelled by directory structure: LibriSpeech, VCTK, and one directory per word."""

import re
from collections import defaultdict
from pathlib import Path

from dmhmm.formats.corpus.keyed import read_keyed_file
from dmhmm.formats.corpus.recordings import list_audio_files
from dmhmm.formats.corpus.utterance import Corpus, Utterance
from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text
from dmhmm.formats.text import normalize_transcript

#: Speech Commands' lists. It publishes none for training, which is every clip not in the others.
SPLIT_LISTS = ("training_list.txt", "validation_list.txt", "testing_list.txt")
_VCTK_AUDIO_DIRECTORIES = ("wav48_silence_trimmed", "wav48", "wav16", "wav")
SPLIT_NAME = re.compile(r"train(ing)?|test(ing)?|dev|val(id|idation)?|eval", re.IGNORECASE)
#: The names of splits, audio directories and numbered speakers.
_STRUCTURAL_NAME = re.compile(
    rf"{SPLIT_NAME.pattern}|data|audios?|wav(s|\d+)?|clips|recordings"
    r"|(speaker|spk|id|[ps])[-_ ]?\d+",
    re.IGNORECASE,
)


def read_librispeech(root: Path) -> Corpus:
    """Read every SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt under the root."""
    utterances, problems = [], []
    # Depth by depth, as "**" does not follow symlinks to directories.
    for listing in sorted(
        f for depth in range(5) for f in root.glob("*/" * depth + "[!.]*.trans.txt")
    ):
        chapter = listing.absolute().parent
        files = {file.stem: file for file in list_audio_files(chapter)}
        for key, (_, text) in read_keyed_file(listing).items():
            audio = files.pop(key, chapter / f"{key}.flac")
            utterances.append(Utterance(key, audio, normalize_transcript(text), key.split("-")[0]))
        problems += [f"{file}: it has no line in {listing}" for file in files.values()]
    return Corpus(utterances, problems)


def read_vctk(root: Path) -> Corpus:
    """Read txt/SPEAKER/ID.txt and wav48*/SPEAKER/ID[_mic1], given their parent or the latter."""
    root = root.absolute()
    candidates = [root / name for name in _VCTK_AUDIO_DIRECTORIES]
    audio_root = (
        root
        if root.name in _VCTK_AUDIO_DIRECTORIES
        else next(filter(Path.is_dir, candidates), None)
    )
    if audio_root is None or not (text_root := audio_root.parent / "txt").is_dir():
        return Corpus([], [])
    recordings = {
        (file.parent.name, file.stem.removesuffix("_mic1")): file
        for directory in sorted(audio_root.iterdir())
        for file in list_audio_files(directory)
        if not file.stem.endswith("_mic2")  # the same speech through another microphone
    }
    utterances = []
    for text in sorted(text_root.glob("*/[!.]*.txt")):
        speaker, key = text.parent.name, text.stem
        audio = recordings.pop((speaker, key), audio_root / speaker / f"{key}.wav")
        utterances.append(Utterance(key, audio, normalize_transcript(read_text(text)), speaker))
    problems = [f"{file}: it has no transcript in {text_root}" for file in recordings.values()]
    return Corpus(utterances, problems)


def read_split_list(path: Path) -> Corpus:
    """Read the clips of one of `SPLIT_LISTS` from the word directories beside it."""

    def read_ids(file: Path) -> dict[str, str]:
        return {name.rpartition(".")[0]: name for _, name in enumerate_lines(read_text(file))}

    utterances = {u.id: u for u in read_word_directories(path.parent).utterances}
    if path.name == SPLIT_LISTS[0] and not path.exists():
        excluded = {key for name in SPLIT_LISTS[1:] for key in read_ids(path.with_name(name))}
        return Corpus([u for key, u in utterances.items() if key not in excluded], [])
    selected = []
    for key, name in sorted(read_ids(path).items()):
        missing = Utterance(
            key, path.absolute().parent / name, _parse_phrase(Path(name).parent), key
        )
        selected.append(utterances.get(key, missing))
    return Corpus(selected, [])


def read_word_directories(root: Path) -> Corpus:
    """Read `root`/WORD/CLIP. A directory named turn_on or "turn on" contains that phrase.

    Directories that start with "_" or ".", such as _background_noise_, are skipped.
    """
    entries = sorted(root.absolute().iterdir())
    directories = [entry for entry in entries if entry.is_dir() and entry.name[0] not in "._"]
    clips = {directory: list_audio_files(directory) for directory in directories}
    empty = [directory for directory in directories if not clips[directory]]
    raise_if_errors(
        f"{root}: recordings are nested deeper than WORD/CLIP; pass one of these directories, "
        "or list the recordings in a manifest:",
        [str(directory) for directory in empty if any(map(list_audio_files, directory.iterdir()))],
    )
    files = [file for directory in directories for file in clips[directory]]
    if files and all(_STRUCTURAL_NAME.fullmatch(path.name) for path in directories if clips[path]):
        raise InputError(
            f"{root}: no transcripts found, and '{files[0].parent.name}' does not look like one; "
            "put a .lab or .txt file beside each recording, or list the recordings in a manifest"
        )
    ids = [f"{file.parent.name}/{file.stem}" for file in files]
    if len(set(ids)) < len(ids):
        ids = [f"{file.parent.name}/{file.name}" for file in files]
    words = {path: _parse_phrase(path) for path in directories}
    utterances = [
        Utterance(key, file, words[file.parent], speaker)
        for key, file, speaker in zip(ids, files, _infer_speakers(files) or ids, strict=True)
    ]
    problems = [f"{path}: contains no recordings" for path in empty]
    if files:
        problems += [f"{file}: not in a word directory" for file in list_audio_files(root)]
    return Corpus(utterances, problems)


def _parse_phrase(directory: Path) -> tuple[str, ...]:
    return normalize_transcript(directory.name.replace("_", " "))


def _infer_speakers(files: list[Path]) -> list[str] | None:
    """Infer speaker ids from names like ann_3.wav or yes_ann_3.wav, or return None.

    The speaker field is not the last, has several values, and has one that occurs under two words.
    """
    if all("_nohash_" in file.stem for file in files):  # Speech Commands
        return [file.stem.partition("_nohash_")[0] for file in files]
    parts = [file.stem.split("_")[:-1] for file in files]
    one_word = len({file.parent for file in files}) == 1
    for index in range(2):
        names = [part[index] if len(part) > index else "" for part in parts]
        speaker_words = defaultdict(set)
        for name, file in zip(names, files, strict=True):
            if name:
                speaker_words[name].add(file.parent)
        is_shared = one_word or any(len(words) > 1 for words in speaker_words.values())
        if len(speaker_words) > 1 and is_shared:
            return [name or file.stem for name, file in zip(names, files, strict=True)]
    return None
