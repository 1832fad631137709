from dataclasses import replace

import numpy as np
import pytest
import soundfile

from dmhmm.formats.corpus import Utterance, read_corpus
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.tools.comparison import compare
from dmhmm.tools.quantization_trace import STEP_NAMES, trace_quantization
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.frontend import compute_float_features


@pytest.fixture(scope="module")
def utterances(demo_corpus):
    return read_corpus(demo_corpus / "test").utterances[::10]


@pytest.fixture(scope="module")
def grammar(demo_corpus):
    return read_jsgf(demo_corpus / "commands.gram")


@pytest.fixture(scope="module")
def trace_blob(tiny_model, grammar, utterances):
    """Return a function that traces the default blob after `modify_blob`, by step name."""
    graph = search_graph(tiny_model, grammar)
    blob = build_blob(tiny_model, graph)

    def run_trace(modify_blob=lambda blob: blob, corpus=utterances):
        steps = trace_quantization(tiny_model, graph, modify_blob(blob), corpus, jobs=1)
        return {step.name: step for step in steps}

    return run_trace


def test_feature_snr_equals_direct_computation(tiny_model, trace_blob, utterances):
    samples = utterances[0].read(tiny_model.analysis.sample_rate)
    features = compute_float_features(tiny_model.analysis, tiny_model.transform, samples)
    variance = error = 0
    for codebook in tiny_model.discrete.codebooks:
        points = features[:, codebook.dims]
        variance += np.square(points - points.mean(axis=0)).sum()
        error += np.square(points - codebook.centroids[codebook.find_leaves(features)]).sum()
    step = trace_blob(corpus=utterances[:1])["vector quantization"]
    assert step.feature_snr_db == pytest.approx(10 * np.log10(variance / error), abs=0.01)


def test_integer_steps_lose_less_than_vector_quantization(trace_blob):
    steps = trace_blob()
    assert tuple(steps) == STEP_NAMES
    assert steps["integer cepstra"].feature_snr_db > steps["vector quantization"].feature_snr_db
    assert 0 < steps["integer transform"].changed_leaves < 0.2
    assert 0 < steps["8-bit costs"].score_error < steps["vector quantization"].score_error
    assert steps["8-bit costs"].feature_snr_db is None


def corrupt_tables(blob):
    tables = tuple(np.ascontiguousarray(table[::-1]) for table in blob.acoustics.tables)
    return replace(blob, acoustics=replace(blob.acoustics, tables=tables))


def corrupt_dct(blob):
    return replace(blob, front_end=replace(blob.front_end, dct=-blob.front_end.dct))


def corrupt_matrix(blob):
    return replace(blob, front_end=replace(blob.front_end, matrix=-blob.front_end.matrix))


@pytest.mark.parametrize(
    ("modify_blob", "name"),
    [
        (corrupt_tables, "table clustering"),
        (corrupt_dct, "integer cepstra"),
        (corrupt_matrix, "integer transform"),
    ],
)
def test_trace_attributes_a_fault_to_its_step(trace_blob, modify_blob, name):
    steps, expected = trace_blob(modify_blob), trace_blob()
    for earlier in STEP_NAMES[: STEP_NAMES.index(name)]:
        assert steps[earlier] == expected[earlier]
    assert steps[name].changed_best_states > 0.5 > expected[name].changed_best_states
    assert steps[name].wer > expected[name].wer + 0.3


def test_steps_match_decoder_rows_with_missing_and_short_audio(
    tiny_model, grammar, utterances, tmp_path
):
    soundfile.write(tmp_path / "short.wav", np.zeros(10, np.int16), 16000)
    extra = [
        Utterance(name, tmp_path / f"{name}.wav", ("stop",), "x") for name in ("short", "none")
    ]
    comparison = compare(tiny_model, [*utterances, *extra], grammar, jobs=1)
    rows = {row.name: row.errors.wer for row in comparison.rows}
    steps = {step.name: step.wer for step in comparison.steps}
    assert steps["vector quantization"] == rows["float tables"] > 0
    assert steps["table clustering"] == rows["8-bit tables"]
