"""The model and audio that the benchmarks share, and the table of xcpuRT that ends a run."""

from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from benchmarks.speech import read_speech
from dmhmm.decoder import Recognizer
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.arpa import read_arpa
from dmhmm.tools.vocabulary import save_blob
from dmhmm.trainer.evaluation.error_rates import score_transcripts
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.store import load_model
from dmhmm.trainer.train import train
from tests.conftest import corpora  # noqa: F401

MAX_FLASH = 128 * 1024
_NOTES = {"wer": "  WER {:.2%}", "peak_mib": "  {:.0f} MiB"}
_ROWS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    add_option = parser.getgroup("dmhmm").addoption
    add_option("--model", help="by default `english` for xcpurt; else an AN4 model is trained")
    add_option("--mixtures", help="an AN4 model of the recipe mixtures; by default it is trained")
    add_option("--rounds", type=int, default=5, help="timings to take the best of")
    add_option("--blob", type=Path, help="xcpurt: decode with this blob instead of exporting one")
    add_option("--corpus", type=Path, help="xcpurt: the transcribed speech to decode")
    for name in ("grammar", "lm", "phrases", "intents", "lexicon"):
        add_option(f"--{name}", type=Path, help="xcpurt: as for `dmhmm export`")


def pytest_collection_modifyitems(config, items):
    """Deselect the float decoders if there is a blob without its model."""
    if config.option.blob and not config.option.model:
        config.hook.pytest_deselected(items=[i for i in items if "float_model" in i.fixturenames])
        items[:] = [item for item in items if "float_model" not in item.fixturenames]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """End the run with the message of an invalid input, instead of a traceback per benchmark."""
    try:
        return (yield)
    except InputError as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)


def load_or_train_an4_model(directory, path, recipe):
    if path:
        return load_model(path)
    corpus, lexicon = directory / "an4/etc/an4_train.fileids", directory / "an4/etc/an4.dic"
    return train([corpus], lexicon=lexicon, recipe=recipe, max_flash=MAX_FLASH)


@pytest.fixture(scope="session")
def model(corpora, pytestconfig):  # noqa: F811
    return load_or_train_an4_model(corpora, pytestconfig.getoption("model"), "default")


@pytest.fixture(scope="session")
def mixtures(corpora, pytestconfig):  # noqa: F811
    """A model of eight components a state and no layers, and its graph."""
    model = load_or_train_an4_model(corpora, pytestconfig.getoption("mixtures"), "mixtures")
    return model, search_graph(model, read_arpa(corpora / "an4/etc/an4.lm"))


@pytest.fixture(scope="session")
def graph(model, corpora):  # noqa: F811
    return search_graph(model, read_arpa(corpora / "an4/etc/an4.lm"))


@pytest.fixture(scope="session")
def blob_path(model, graph, tmp_path_factory):
    path = tmp_path_factory.mktemp("blob") / "an4.dmb"
    save_blob(build_blob(model, graph, max_flash=MAX_FLASH), path)
    return path


@pytest.fixture(scope="session")
def recognizer(blob_path):
    return Recognizer(blob_path)


@pytest.fixture(scope="session")
def speech(corpora):  # noqa: F811
    """AN4's test set."""
    return read_speech(corpora / "an4/etc/an4_test.fileids", 16000)


@pytest.fixture(scope="session")
def max_wer():
    return 0.25


@pytest.fixture
def time_transcription(run_timed, benchmark, speech, max_wer):
    """Time a function that transcribes `speech`, record its WER, and return its hypotheses."""

    def measure_transcription(transcribe_audio, seconds=speech.seconds, **keywords):
        hypotheses = run_timed(transcribe_audio, seconds, **keywords)
        wer = benchmark.extra_info["wer"] = score_transcripts(speech.transcripts, hypotheses).wer
        assert wer < max_wer
        return hypotheses

    return measure_transcription


@pytest.fixture
def time_decoder(time_transcription, speech):
    """Time a decoder's `decode` on each whole clip of `speech`."""
    return lambda decoder: time_transcription(
        lambda: [decoder.decode(clip).text for clip in speech.clips]
    )


@pytest.fixture
def run_timed(benchmark, pytestconfig):
    """Time a function on one core, after a run to warm up, and return its result.

    With `audio_seconds`, the best time less any `loading_seconds` becomes the xcpuRT.
    """

    def time_function(function, audio_seconds=None, *, loading_seconds=0.0):
        with threadpool_limits(1):
            rounds = pytestconfig.getoption("rounds")
            result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
        if audio_seconds and benchmark.stats:
            best = benchmark.stats.stats.min - loading_seconds
            benchmark.extra_info["xcpurt"] = best / audio_seconds
        if benchmark.stats:
            row = (
                benchmark.name.removeprefix("test_"),
                benchmark.stats.stats.min,
                benchmark.extra_info,
            )
            pytestconfig.stash.setdefault(_ROWS, {}).setdefault(benchmark.group, []).append(row)
        return result

    return time_function


def pytest_terminal_summary(terminalreporter, config):
    for group, rows in config.stash.get(_ROWS, {}).items():
        terminalreporter.section(f"{group}: best time, and its ratio to the first")
        values = [info.get("xcpurt", seconds) for _, seconds, info in rows]
        for value, (name, _, info) in zip(values, rows, strict=True):
            formatted = f"{value:.6f} xcpuRT" if "xcpurt" in info else f"{value:6.2f} s"
            notes = "".join(
                template.format(info[key]) for key, template in _NOTES.items() if key in info
            )
            terminalreporter.line(f"{name:46} {formatted} {value / values[0]:7.2f}x{notes}")
