"""The decoder against `reference_decoder`, which implements the documented arithmetic."""

from pathlib import Path

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from tests.decoder.blobs import (
    encode_graph,
    make_blob,
    make_random_acoustics,
    make_random_blob,
    make_speech_samples,
)
from tests.decoder.reference_decoder import ReferenceDecoder
from tests.decoder.test_search import make_saturated_search

STORED = Path(__file__).parents[1] / "stored"
TABLE_SHAPES = [{}, {"rows": None, "lists": True}, {"rows": 300}, {"components": 1}]


def compare_decoders(data, samples):
    """Assert that both decoders give equal results, and return the word count."""
    recognizer, actual = Recognizer(data), []
    for result in recognizer.listen([samples]):
        words = [
            (word, round(start / recognizer.frame_seconds), round(end / recognizer.frame_seconds))
            for word, start, end in result.words
        ]
        actual.append((words, round(255 * result.confidence), result.rejected, 16 * result.cost))
    expected = [
        ([] if is_rejected else words, confidence, is_rejected, cost)
        for words, confidence, is_rejected, cost in ReferenceDecoder(data).decode_samples(samples)
    ]
    assert actual == expected
    return sum(len(words) for words, *_ in actual)


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_reference_decoder_matches_on_stored_blobs(version):
    speech_samples = read_audio(STORED / version / "synthetic.flac", 16000)
    noise = np.random.default_rng(0).normal(0, 30, 24000).astype(np.int16)
    silence, fragment = np.zeros(9000, np.int16), speech_samples[: len(speech_samples) // 4]
    samples = np.r_[
        silence, speech_samples, noise, fragment, noise, make_speech_samples(1), silence, fragment
    ]
    assert compare_decoders((STORED / version / "app.dmb").read_bytes(), samples) > 0


@pytest.mark.parametrize("seed", range(4))
def test_reference_decoder_matches_on_word_loops(seed):
    settings = {"max_active": 16 << seed, "endpoint_frames": 2, "closed": seed % 2}
    blob = make_random_blob(seed, 40, tables=TABLE_SHAPES[seed], layered=seed > 1, **settings)
    assert compare_decoders(pack_blob(blob), make_speech_samples(3, seed)) > 0


def test_reference_decoder_matches_on_random_graphs_with_full_lists():
    word_count = 0
    for seed in range(24):
        rng = np.random.default_rng(seed)
        nodes, settings = make_saturated_search(rng, closed=seed % 2, max_silence_states=7)
        settings.update(give_up_frames=25, min_confidence=int(seed % 3 == 0))
        blob = make_blob(make_random_acoustics(rng, states=14), encode_graph(nodes), 3, **settings)
        word_count += compare_decoders(pack_blob(blob), make_speech_samples(2, seed))
    assert word_count > 200
