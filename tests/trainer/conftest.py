import pytest

# As in tests/conftest.py, the fixtures import lazily.


@pytest.fixture
def new_cache(tmp_path_factory, monkeypatch):
    """A function that switches to a cache with no features or checkpoints, and returns it."""
    from dmhmm.formats.files import get_cache_directory

    kernels = get_cache_directory() / "kernels"
    kernels.mkdir(exist_ok=True)

    def switch_cache():
        directory = tmp_path_factory.mktemp("cache")
        (directory / "kernels").symlink_to(kernels)
        monkeypatch.setenv("DMHMM_CACHE", str(directory))
        return directory

    return switch_cache


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """Ten synthetic speakers of the demo corpus, with one WAV file per utterance."""
    from tests.trainer.small_training import copy_speech

    return copy_speech(tmp_path_factory.mktemp("speech"), speakers=10)
