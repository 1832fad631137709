"""Pin the external names of the blob format and their order."""

from dataclasses import fields

from dmhmm.formats.blob.front_end import TABLE_DTYPES, FrontEnd
from dmhmm.formats.blob.layout import SETTING_NAMES, Section, Setting


def test_section_names_and_indices_are_stable():
    expected = """settings front_end subvectors redirects tables pool_index mixture_lists genones
        weights transitions garbage graph symbol_index symbols confidence wake_words intents"""
    assert {int(s): s.external_name for s in Section} == dict(enumerate(expected.split()))


def test_setting_names_and_indices_are_stable():
    expected = """language_weight_q4 word_penalty_q4 beam_q4 max_active garbage_penalty_q4
        min_confidence endpoint_frames give_up_frames closed silence_states states genones
        components index_bytes garbage_phones garbage_positions emitting_nodes frameless_nodes
        symbols wake_threshold wake_timeout_frames"""
    assert {int(s): SETTING_NAMES[s] for s in Setting} == dict(enumerate(expected.split()))


def test_front_end_setting_and_table_order_is_stable():
    settings = """sample_rate hop context first_bin gate noise_start noise_rise prior_energy_frames
        prior_frames mean_frames"""
    tables = """window:<i2 mel_widths:u1 mel_weights:u1 floors:<i4 dct:<i2 prior_mean:<i2 matrix:i1
        shifts:u1 shapes:u1 nodes:<i2 layers:<i4 weights:u1 biases:<i4 network:<i4"""
    assert [f"{name}:{dtype}" for name, dtype in TABLE_DTYPES.items()] == tables.split()
    assert [field.name for field in fields(FrontEnd)] == [*settings.split(), *TABLE_DTYPES]
