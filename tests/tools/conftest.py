import json
from typing import NamedTuple

import pytest
import soundfile

from dmhmm.formats.corpus import read_corpus
from dmhmm.tools.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Clip(NamedTuple):
    path: object
    text: str
    samples: object


@pytest.fixture
def dmhmm(capsys):
    """Run a command in this process. An exception that would show a traceback fails the test."""

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def clips(demo_corpus, tiny_blob_path, tmp_path_factory):
    """WAV files of six commands that the tiny blob recognizes correctly."""
    from dmhmm.decoder import Recognizer

    directory, recognizer, found = (
        tmp_path_factory.mktemp("clips é"),
        Recognizer(tiny_blob_path),
        [],
    )
    for utterance in read_corpus(demo_corpus / "test").utterances[::7]:
        samples, text = utterance.read(16000), " ".join(utterance.words)
        if recognizer.decode(samples).text == text and len(utterance.words) > 2:
            found.append(Clip(directory / f"{utterance.id}.wav", text, samples))
            soundfile.write(found[-1].path, samples, 16000)
    assert len(found) >= 6
    return found[:6]


@pytest.fixture
def write_manifest(tmp_path):
    """Write a JSON Lines corpus of (audio, text) pairs or of whole objects."""

    def write_rows(rows):
        rows = [row if isinstance(row, dict) else {"audio": row[0], "text": row[1]} for row in rows]
        path = tmp_path / "corpus.jsonl"
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
        return path

    return write_rows


@pytest.fixture(scope="session")
def wake_blob_path(tiny_model, demo_corpus, clips, tmp_path_factory):
    """The demo's grammar, behind a wake word that is the text of the first clip."""
    from dmhmm.tools.vocabulary import read_words, save_blob
    from dmhmm.trainer.export import export

    acceptor = read_words(grammar=demo_corpus / "commands.gram")
    path = tmp_path_factory.mktemp("wake") / "app.dmb"
    save_blob(export(tiny_model, acceptor, wake_words=[clips[0].text]), path)
    return path


@pytest.fixture(scope="session")
def wake_stream(clips):
    """The wake word of `wake_blob_path` and then a command, each followed by silence."""
    import numpy as np

    silence = np.zeros(24_000, np.int16)
    return np.concatenate([clips[0].samples, silence, clips[1].samples, silence])
