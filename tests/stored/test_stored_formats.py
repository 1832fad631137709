"""Files of each released format version, which every later release must load completely.

They were trained on the demo's synthetic speech. Do not regenerate them.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.trainer.export import export
from dmhmm.trainer.store import load_model


@pytest.fixture(params=["version-1", "version-2", "version-3"])
def stored(request):
    directory = Path(__file__).parent / request.param
    expected = json.loads((directory / "expected.json").read_text("utf-8"))
    return directory, read_audio(directory / "synthetic.flac", 16000), expected


@pytest.mark.parametrize("expand", [True, False])
def test_stored_blob_reproduces_expected_results(stored, expand):
    directory, samples, expected = stored
    result = Recognizer(directory / "app.dmb", expand=expand).decode(samples)
    assert [[word.word, word.start, word.end] for word in result.words] == expected["words"]
    assert (result.slots, result.cost) == (expected["slots"], expected["cost"])
    if "intent" in expected:
        assert (result.intent, result.values) == (expected["intent"], expected["values"])


def test_stored_model_loads_completely_and_exports(stored):
    directory, samples, expected = stored
    model = load_model(directory / "model.h5")
    arrays = {
        "means": model.gaussians.means,
        "variances": model.gaussians.variances,
        "matrix": model.transform.matrix,
        "stay": model.self_loop_probs,
        "weights": model.discrete.log_weights,
        "occupancy": model.discrete.occupancy,
        "tables": np.concatenate([table.log_probs.ravel() for table in model.discrete.tables]),
    }
    for index, layer in enumerate(model.transform.layers or ()):
        arrays[f"layer {index}"] = np.c_[layer.matrix, layer.bias]
    for index, layer in enumerate(
        model.transform.network.layers if model.transform.network else ()
    ):
        arrays[f"network {index}"] = np.append(layer.weights * layer.scales[:, None], layer.filters)
    if model.discrete.confidence:
        arrays["confidence"] = model.discrete.confidence.weights
    sums = {name: np.abs(array).sum(dtype=float) for name, array in arrays.items()}
    assert sums == pytest.approx(expected["sums"], rel=1e-9)
    assert len(model.lexicon) == expected["lexicon_words"]
    blob = pack_blob(export(model, read_jsgf(directory / "commands.gram")))
    result = Recognizer(blob).decode(samples)
    assert (result.text, result.slots) == (expected["text"], expected["slots"])
