from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from dmhmm.formats.phrases import build_word_loop
from dmhmm.trainer.compress.shortlists import gaussian_shortlists
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.frontend import Layer, Transform
from dmhmm.trainer.model import SearchSettings
from dmhmm.trainer.reference import byte_decoder, gaussian_decoder, table_decoder
from tests.trainer.export.random_model import DIMS, LEXICON, build_random_model
from tests.trainer.export.test_export import compute_float_costs

FEATURES = np.random.default_rng(2).normal(0, 2, (4000, DIMS)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return build_random_model()


@pytest.fixture(scope="module")
def graph(model):
    return search_graph(model, build_word_loop(LEXICON))


def subtract_min_cost(costs):
    return costs - costs.min(axis=1, keepdims=True)


@pytest.mark.parametrize("listed", [False, True])
def test_gaussian_decoder_matches_scipy(model, graph, listed):
    selection, codebook = select_states(model, graph), model.discrete.codebooks[0]
    kept, genones = selection.subset_gaussians(model.gaussians), selection.genones
    logs = norm.logpdf(FEATURES[:, None, None], kept.means, np.sqrt(kept.variances)).sum(axis=3)
    if listed:
        logs[
            ~gaussian_shortlists(kept, genones, codebook)[codebook.find_leaves(FEATURES)]
        ] = -np.inf
    expected = subtract_min_cost(-logsumexp(logs[:, genones] + kept.log_weights, axis=2))
    decoder = gaussian_decoder(model, graph, shortlists=codebook if listed else None)
    assert (
        np.abs(subtract_min_cost(decoder.compute_costs(FEATURES) / 16) - expected)[
            expected < 35
        ].max()
        < 0.01
    )


def test_table_and_byte_decoders_match_definition(model, graph):
    leaves = np.stack(
        [codebook.find_leaves(FEATURES) for codebook in model.discrete.codebooks], axis=1
    )
    costs = compute_float_costs(model.discrete, model.genones, leaves)[
        :, select_states(model, graph).model_states
    ]
    expected = subtract_min_cost(-logsumexp(-costs, axis=2))
    actual = subtract_min_cost(table_decoder(model, graph).compute_costs(FEATURES) / 16)
    assert np.abs(actual - expected)[expected < 35].max() < 0.01
    rounded = subtract_min_cost(
        byte_decoder(model, build_blob(model, graph)).compute_costs(FEATURES) / 16
    )
    assert np.abs(rounded - expected)[expected < 4].max() < 0.5


def test_gaussian_decoder_uses_gaussian_settings_without_tables(model, graph):
    gaussians = replace(model.gaussians, search=SearchSettings(language_weight=3))
    decoder = gaussian_decoder(replace(model, gaussians=gaussians, discrete=None), graph)
    assert decoder.recognizer.blob.search.language_weight_q4 == 48


def test_float_decoders_accept_any_audio_length(model, graph):
    noise = np.random.default_rng(3).integers(-9000, 9000, 16000).astype(np.int16)
    decoders = [
        byte_decoder(model, build_blob(model, graph)),
        table_decoder(model, graph),
        gaussian_decoder(model, graph),
    ]
    assert decoders[0].size_bytes < decoders[1].size_bytes
    for decoder in decoders:
        assert decoder.decode(noise[:0]).text == decoder.decode(noise[:50]).text == ""
        assert decoder.copy().decode(noise) == decoder.decode(noise)


def test_size_bytes_counts_four_bytes_per_layer_weight(model, graph):
    def add_layer(unit_count):
        """Insert a layer of `unit_count` units between the cepstra and the transform."""
        matrix = np.ones((unit_count, model.analysis.cepstra), np.float32)
        layer = Layer(1, 1, matrix, matrix[:, 0])
        bias = model.transform.bias
        transform = Transform(0, np.ones((len(bias), unit_count), np.float32), bias, (layer,))
        return replace(model, transform=transform)

    added_count = 32 * (model.analysis.cepstra + 1 + len(model.transform.bias))
    for build in (
        lambda variant: gaussian_decoder(variant, graph),
        lambda variant: table_decoder(variant, graph),
        lambda variant: byte_decoder(variant, build_blob(variant, graph)),
    ):
        assert build(add_layer(64)).size_bytes - build(add_layer(32)).size_bytes == 4 * added_count
