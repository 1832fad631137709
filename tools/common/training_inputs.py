"""The files that training reads, so that a command can refuse to overwrite them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.files import track_text_inputs
from dmhmm.tools.common.recordings import read_recordings
from dmhmm.trainer.recipes.loading import load_recipe


def iterate_training_inputs(
    corpora: Sequence[Path],
    *,
    recipe: str | None = None,
    audio_directories: Iterable[Path | None] = (),
    allow_pipes: bool = False,
) -> Iterator[Path]:
    """Yield the transcripts, recordings and recipe files. Nothing is read until iteration."""
    with track_text_inputs() as text_paths:
        if recipe:
            load_recipe(recipe)
        utterances = [u for path in corpora for u in read_corpus(path, allow_pipes=allow_pipes)[0]]
    utterances += [u for path in audio_directories if path for u in read_recordings(path)]
    yield from {*corpora, *text_paths, *(utterance.audio for utterance in utterances)}
