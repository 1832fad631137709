import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob, section_sizes
from dmhmm.formats.errors import InputError
from dmhmm.formats.phrases import build_word_loop, phrase_acceptor
from dmhmm.trainer.compress.pools import pool_rows
from dmhmm.trainer.export import export, quantize_tables, search_graph, select_model
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.model import SearchSettings
from dmhmm.trainer.store import load_model
from tests.trainer.export.random_model import COMPONENTS, LEXICON, PHONES, build_random_model

COMMANDS = phrase_acceptor(["yes", "no go"])


@pytest.fixture(scope="module")
def model():
    return build_random_model()


def compute_float_costs(discrete, genones, leaves):
    """Return (frame, state, component) costs in nats, by the model's definition."""
    parts = zip(discrete.tables, leaves.T, strict=True)
    logs = sum(t.log_probs[t.rows][:, t.columns[leaf]].T for t, leaf in parts)
    return -(logs.reshape(len(leaves), -1, COMPONENTS)[:, genones] + discrete.log_weights)


def compute_byte_costs(acoustics, leaves):
    total = 0
    for n, (table, redirect) in enumerate(zip(acoustics.tables, acoustics.redirects, strict=True)):
        rows = table[redirect[leaves[:, n]]].astype(float)
        total += rows if acoustics.pool_index is None else rows[:, acoustics.pool_index[:, n]]
    return (
        total.reshape(len(leaves), -1, COMPONENTS)[:, acoustics.genones] + acoustics.weights
    ) / 16


def assert_same_scores(expected, actual):
    """States near each frame's best must agree, up to rounding and a constant per frame."""
    expected, actual = (-logsumexp(-costs, axis=2) for costs in (expected, actual))
    best = np.arange(len(actual)), expected.argmin(axis=1)
    expected, actual = expected - expected[best][:, None], actual - actual[best][:, None]
    assert (expected < 4).sum() > 2 * len(actual)
    assert np.abs(expected - actual)[expected < 4].max() < 0.3


def sample_leaves(discrete):
    features = np.random.default_rng(1).normal(0, 2, (200, 6)).astype(np.float32)
    return np.stack([codebook.find_leaves(features) for codebook in discrete.codebooks], axis=1)


@pytest.mark.parametrize("rows", [None, 16])
def test_export_preserves_state_scores(model, rows):
    if rows:
        model = replace(model, discrete=pool_rows(model.discrete, model.genones, rows=rows)[0])
    acoustics = export(model, COMMANDS).acoustics
    kept = select_states(model, search_graph(model, COMMANDS)).model_states
    leaves = sample_leaves(model.discrete)
    assert (acoustics.pool_index is None) == (rows is None)
    expected = compute_float_costs(model.discrete, model.genones, leaves)[:, kept]
    assert_same_scores(expected, compute_byte_costs(acoustics, leaves))
    assert np.exp(acoustics.transitions[:, 0] / -16) == pytest.approx(
        model.self_loop_probs[kept], abs=0.03
    )


def test_quantize_tables_moves_large_bias_into_tables(model):
    selection = select_states(model, search_graph(model, COMMANDS))
    plain = selection.subset_mixtures(model.discrete)
    # Half of each mixture gets 21 nats off its weight and 7 onto each table, which cancel.
    shift = np.arange(COMPONENTS, dtype=np.float32) % 2
    tables = [
        replace(t, log_probs=t.log_probs + 7 * np.resize(shift, len(t.rows))[:, None])
        for t in plain.tables
    ]
    biased = replace(plain, tables=tuple(tables), log_weights=plain.log_weights - 21 * shift + 500)
    acoustics = quantize_tables(
        biased, selection.genones, model.self_loop_probs[selection.model_states]
    )
    leaves = sample_leaves(plain)
    assert_same_scores(
        compute_float_costs(plain, selection.genones, leaves), compute_byte_costs(acoustics, leaves)
    )


def test_quantize_tables_clips_unused_outlier_weight(model):
    pooled = pool_rows(model.discrete, model.genones, rows=16)[0]
    log_weights, occupancy = pooled.log_weights.copy(), pooled.occupancy.copy()
    log_weights[0, 0], occupancy[0, 0] = 30, 0
    discrete = replace(pooled, log_weights=log_weights, occupancy=occupancy)
    weights = quantize_tables(discrete, np.sort(model.genones), model.self_loop_probs).weights
    assert np.ptp((weights / 16 + log_weights)[occupancy > 0.01]) < 0.15


def test_export_keeps_phone_loop_only_for_closed_graphs(model):
    closed, open_blob = (
        export(model, phrase_acceptor(["no"])),
        export(model, build_word_loop(["no"])),
    )
    assert (len(closed.acoustics.genones), len(open_blob.acoustics.genones)) == (8, 6)
    assert closed.search.garbage[0].tolist() == [0, 1]
    assert closed.search.closed and closed.search.min_confidence > 0
    assert not open_blob.search.garbage.size and not open_blob.search.closed


def test_exported_blob_decodes_word_boundaries(model):
    phones = [0] * 5 + [PHONES.index(phone) for phone in ("N", "OW", "G", "OW")] + [0] * 5
    states = (2 * np.array(phones)[:, None] + [0, 0, 1, 1, 1]).ravel()
    kept = select_states(model, search_graph(model, COMMANDS)).model_states
    costs = np.where(states[:, None] == kept, 0, 300).astype(np.int16)
    result = Recognizer(pack_blob(export(model, COMMANDS))).decode_scores(costs)
    hypothesis = [(w.word, round(100 * w.start), round(100 * w.end)) for w in result.words]
    assert hypothesis == [("no", 25, 35), ("go", 35, 45)]


def test_export_widens_beam_for_largest_step_cost(model):
    search = SearchSettings(language_weight=40, beam=30)
    narrow = replace(model, discrete=replace(model.discrete, search=search))
    assert export(narrow, build_word_loop(LEXICON)).search.beam_q4 > 16 * 40 * np.log(4)
    assert export(narrow, COMMANDS).search.beam_q4 == 16 * 30


def test_export_pools_to_export_rows_only_without_budget(model):
    model = replace(model, discrete=replace(model.discrete, export_rows=10))
    assert {table.shape[1] for table in export(model, COMMANDS).acoustics.tables} == {10}
    assert export(model, COMMANDS, max_flash=1 << 20).acoustics.pool_index is None


@pytest.mark.parametrize("lists", [False, True])
def test_export_respects_max_flash_down_to_reported_minimum(model, lists, caplog):
    def pack_within(max_flash):
        return pack_blob(export(model, COMMANDS, max_flash=max_flash, mixture_lists=lists))

    with pytest.raises(InputError, match="nothing fits") as error:
        pack_within(100)
    min_bytes = int(re.search(r"takes ([\d,]+) bytes", str(error.value))[1].replace(",", ""))
    with pytest.raises(InputError, match="nothing fits"):
        pack_within(min_bytes - 1)
    assert pack_within(None) and "many errors" not in caplog.text
    assert pack_within(min_bytes) and "expect many errors" in caplog.text
    for max_flash in np.linspace(min_bytes, len(pack_within(None)) - 1, 6).astype(int).tolist():
        data = pack_within(max_flash)
        assert 0.85 * max_flash < len(data) <= max_flash
        assert (Recognizer(data).blob.acoustics.mixture_lists is not None) == lists


def test_export_warns_of_missing_phone_loop(model, caplog):
    loopless = replace(model, garbage=model.garbage[:0])
    export(model, COMMANDS)
    export(loopless, build_word_loop(list(LEXICON)))
    assert not caplog.text
    export(loopless, COMMANDS)
    assert "no phone loop" in caplog.text


def test_export_falls_back_to_the_next_model_below_required_size(caplog):
    english = load_model("english")
    sizes = section_sizes(pack_blob(export(english, COMMANDS)))
    required = round(sum(sizes.values()) - 0.7 * sizes["tables"])
    padding = 8
    assert select_model(english, COMMANDS, max_flash=required + padding)[0] is english
    assert not caplog.text
    blob = export(english, COMMANDS, max_flash=required - padding)
    assert caplog.text.count("english-medium is used") == 1
    expected = export(load_model("english-medium"), COMMANDS, max_flash=required - padding)
    assert pack_blob(blob) == pack_blob(expected)


def test_select_model_keeps_model_derived_from_english():
    adapted = replace(load_model("english"), common_words=("yes",))
    assert select_model(adapted, COMMANDS, max_flash=1000)[0] is adapted
