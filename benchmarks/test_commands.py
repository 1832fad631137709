"""`decode` on one core and on two, by the wall clock, from the start of Python."""

import pytest

from benchmarks.scaling import make_command, measure_command


@pytest.fixture
def time_command(run_timed, benchmark):
    """Time a command, and record its peak memory."""

    def run_command(*arguments):
        _, mebibytes = run_timed(lambda: measure_command(make_command(*arguments)))
        benchmark.extra_info["peak_mib"] = mebibytes

    return run_command


@pytest.mark.benchmark(group="cores")
@pytest.mark.parametrize("jobs", [1, 2])
def test_decode_a_corpus(time_command, blob_path, speech, jobs):
    """Five hours: AN4's test set fifty times."""
    time_command("decode", blob_path, *speech.paths * 50, "--jobs", jobs)


@pytest.mark.benchmark(group="cores, on LibriSpeech")
@pytest.mark.parametrize("jobs", [1, 2])
def test_decode_longer_files(time_command, blob_path, corpora, jobs):
    """Five hours of Opus: dev-clean."""
    paths = sorted((corpora / "librispeech/dev-clean").rglob("*.opus"))
    if not paths:
        pytest.skip(f"needs librispeech/dev-clean in {corpora}")
    time_command("decode", blob_path, *paths, "--jobs", jobs)
