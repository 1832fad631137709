"""Pins the command names, JSON keys and CSV columns that users' programs read."""

import pytest

from dmhmm.tools.cli.application import COMMANDS
from dmhmm.tools.sweep import Point
from dmhmm.tools.sweep.points import format_csv

UTTERANCE_KEYS = "text words confidence rejected slots wake_word intent values"
RESULT_KEYS = f"audio {UTTERANCE_KEYS}"
COMMON_INSPECT_KEYS = """kind sample_rate frame_seconds layer_units states genones components
    subvectors table_rows table_columns settings"""
COMMON_SETTINGS = "language_weight word_penalty beam max_active garbage_penalty min_confidence"


def assert_keys(record, expected):
    assert sorted(record) == sorted(expected.split())


def test_command_names_are_stable():
    expected = "demo train export inspect decode listen align evaluate compare sweep"
    assert_keys(COMMANDS, f"{expected} firmware emulate")


def test_decode_keys_are_stable(dmhmm, tiny_blob_path, clips):
    (record,) = dmhmm("decode", tiny_blob_path, clips[0].path, "--format", "json").records
    assert_keys(record, f"{RESULT_KEYS} utterances")
    assert_keys(record["words"][0], "word start end")
    assert_keys(record["utterances"][0], UTTERANCE_KEYS)


def test_nbest_keys_are_stable(dmhmm, tiny_blob_path, clips):
    (record,) = dmhmm("decode", tiny_blob_path, clips[0].path, "--format=json", "--nbest=2").records
    for nbest in (record["nbest"], record["utterances"][0]["nbest"]):
        assert_keys(nbest[1], "text cost slots intent values")


def test_evaluate_keys_are_stable(dmhmm, tiny_blob_path, clips, write_manifest):
    path = clips[0].path
    corpus = write_manifest([{"audio": path, "text": clips[0].text, "slots": {"room": "hall"}}])
    result = dmhmm("evaluate", tiny_blob_path, corpus, "--out-of-grammar", path, "--json")
    (record,) = result.records
    assert_keys(
        record,
        """utterances words insertions deletions substitutions wer correctness accuracy
        sentence_error wer_interval slot_error understood rejected audio_seconds xcpurt
        active_states problems min_confidence misses false_accepts false_accepts_per_hour trade_off
        confusions intent_confusions speakers intents alignments""",
    )
    point_keys = "min_confidence misses false_accepts false_accepts_per_hour"
    assert_keys(record["trade_off"][0], point_keys)
    assert_keys(record["speakers"][str(path)], "utterances correct rejected words errors wer")
    assert_keys(
        record["alignments"][0],
        """id audio speaker reference hypothesis alignment errors correct confidence rejected
        reference_intent intent reference_slots slots""",
    )


def test_inspect_blob_keys_are_stable(dmhmm, tiny_blob_path):
    (record,) = dmhmm("inspect", tiny_blob_path, "--json").records
    blob_keys = "blob_bytes sections arena_bytes garbage_phones graph_cells words slots"
    blob_keys += " wake_words intents"
    assert_keys(record, f"{COMMON_INSPECT_KEYS} {blob_keys}")
    assert_keys(record["settings"], f"{COMMON_SETTINGS} endpoint_seconds give_up_seconds")


def test_inspect_model_keys_are_stable(dmhmm):
    (record,) = dmhmm("inspect", "english", "--json").records
    assert_keys(record, f"{COMMON_INSPECT_KEYS} dimensions phones lexicon_words spelling")
    assert_keys(record["settings"], COMMON_SETTINGS)


def test_emulate_keys_are_stable(dmhmm, tiny_blob_path, clips):
    pytest.importorskip("unicorn")
    (record,) = dmhmm("emulate", tiny_blob_path, clips[0].path, "--json").records
    assert_keys(
        record,
        """target audio_seconds instructions_per_audio_second stage_instructions_per_audio_second
        function_instructions_per_audio_second worst_frame_instructions worst_finish_instructions
        init_instructions ram_bytes arena_bytes stack_bytes code_bytes blob_bytes bit_exact
        cycles_per_audio_second worst_frame_cycles min_clock_hz clock_hz buffer_samples results""",
    )
    assert_keys(record["results"][0], RESULT_KEYS)


def test_sweep_csv_columns_are_stable():
    row = {
        "experiment": "bits",
        "series": "tables",
        "setting": "2 bits",
        "x": 2,
        "wer": 0.2,
        "wer_low": 0.1,
        "wer_high": 0.3,
        "change_low": -0.4,
        "change_high": 0.5,
        "size_bytes": 600,
        "integer": True,
        "entropy_increase": 0.7,
        "active_states": 80,
        "xcpurt": 0.009,
    }
    expected = [",".join([*row, "best"]), ",".join([*map(str, row.values()), "True"])]
    assert format_csv([Point(**row)]).splitlines() == expected
