"""Each target's variants of the cepstra and network kernels match the host's."""

import numpy as np
import pytest

from dmhmm.decoder.frontend.batch import pack_validated_section
from dmhmm.decoder.frontend.cepstra import compute_frame_cepstra
from dmhmm.decoder.frontend.network import NetworkWorkspace, get_history_words, run_network
from dmhmm.formats.blob.front_end import FFT_SIZE, MAX_CEPSTRA
from dmhmm.tools.firmware import TARGETS
from dmhmm.tools.firmware.core import Core
from dmhmm.tools.firmware.image import link_image
from tests.decoder.test_network import make_tables

ENTRIES = {"compute_cepstra": compute_frame_cepstra, "run_step": run_network}
pytestmark = pytest.mark.parametrize("target", ["cortex-m0", "cortex-m3", "cortex-m4", "rv32imc"])


def call_on_core(core, name, constant, *buffers, flag=()):
    """Call `name` on copies of `buffers`, and return their contents afterwards."""
    addresses = [core.allocate_memory(buffer.nbytes) for buffer in buffers]
    for address, buffer in zip(addresses, buffers, strict=True):
        core.write_memory(address, buffer.tobytes())
    table = core.allocate_memory(constant.nbytes, constant.tobytes())
    core.call_function(name, table, *addresses, *flag)
    pairs = zip(addresses, buffers, strict=True)
    return [np.frombuffer(core.read_memory(at, item.nbytes), item.dtype) for at, item in pairs]


def test_cepstra_match_host(target):
    core, rng = Core(link_image(ENTRIES, TARGETS[target])), np.random.default_rng(0)
    section = pack_validated_section(make_tables())
    frames = [rng.integers(-limit, limit, FFT_SIZE + 2) for limit in (2, 300, 32768)]
    for samples in np.int16([*frames, np.resize([32767, -32768], FFT_SIZE + 2)]):
        workspace, expected = np.ones(FFT_SIZE, np.int32), np.zeros(MAX_CEPSTRA, np.int16)
        actual = call_on_core(core, "compute_cepstra", section, samples, workspace, expected)[-1]
        compute_frame_cepstra(section, samples, workspace, expected)
        assert actual.tolist() == expected.tolist()
        assert expected.any()


@pytest.mark.parametrize("has_random_words", [False, True])
def test_network_matches_host(target, has_random_words):
    core, rng = Core(link_image(ENTRIES, TARGETS[target])), np.random.default_rng(0)
    table = make_tables().network.copy()
    if has_random_words:  # the last layer's filters, scales and weights, at any magnitude
        table[-380:] = rng.integers(-(2**31), 2**31, 380)
    workspace = np.zeros(1, NetworkWorkspace.dtype)
    history = np.ones(get_history_words(table), np.int32)
    for step in range(8):
        workspace["values"] = rng.integers(-127, 128, workspace["values"].shape)
        actual = call_on_core(core, "run_step", table, workspace, history, flag=[step == 0])
        run_network(table, workspace, history, step == 0)
        assert actual[0]["values"][0, :24].tolist() == workspace["values"][0, :24].tolist()
        assert actual[1].tolist() == history.tolist()
