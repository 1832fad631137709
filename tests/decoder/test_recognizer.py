"""`Recognizer` on audio: chunking, streaming, silence and invalid arguments."""

import io
import logging
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from dmhmm.decoder import Recognizer, Result, Word, join_results
from dmhmm.decoder.compiler import enable_checks
from dmhmm.formats.blob import pack_blob, unpack_blob
from dmhmm.formats.errors import InputError
from dmhmm.trainer.frontend import Analysis, Codebook, Transform, quantize_front_end
from tests.decoder.blobs import (
    make_blob,
    make_random_acoustics,
    make_random_blob,
    make_speech_samples,
    make_word_graph,
)

RATE = 16_000


@pytest.fixture(scope="module")
def burst_blob():
    """A blob that maps low energy to silence (state 0) and high energy to the word w0."""
    analysis = Analysis(prior_frames=4096, prior_energy_frames=4096, mean_frames=4096)
    transform = Transform(0, np.eye(1, 13, dtype=np.float32), np.zeros(1, np.float32))
    codebook = Codebook(np.int32([0]), np.float32([[1]]), np.float32([-2]), np.float32([[-4], [0]]))
    acoustics = replace(
        make_random_acoustics(np.random.default_rng(0), [2], states=2, genones=2, components=4),
        redirects=(np.uint8([0, 1]),),
        tables=(np.uint8([[0, 90], [90, 0]]),),
        pool_index=np.repeat(np.uint16([[0], [1]]), 4, axis=0),
        genones=np.uint16([0, 1]),
        transitions=np.uint8([[2, 30], [2, 30]]),
    )
    blob = make_blob(acoustics, make_word_graph([[1, 1]], [0]), 1, closed=True, min_confidence=1)
    return pack_blob(replace(blob, front_end=quantize_front_end(analysis, transform, (codebook,))))


def make_bursts(starts, seconds):
    """Return `seconds` of low-level noise with a 0.3 s noise burst at each of `starts`."""
    gain = np.full(round(seconds * RATE), 3.0)
    for start in starts:
        gain[round(start * RATE) : round((start + 0.3) * RATE)] = 5000
    return (gain * np.random.default_rng(0).standard_normal(len(gain))).astype(np.int16)


def split_chunks(samples, size):
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def pair_with_costs(results):
    return [(result, result.cost) for result in results]


@pytest.mark.parametrize("tables", [{}, {"rows": None, "lists": True}, {"rows": 300}])
def test_results_are_independent_of_chunking_and_scorer(tables):
    blob = pack_blob(make_random_blob(tables=tables, max_active=20, endpoint_frames=2))
    samples, dense, pooled = (
        make_speech_samples(6),
        Recognizer(blob),
        Recognizer(blob, expand=False),
    )
    expected = pair_with_costs(dense.listen([samples]))
    assert any(result.words for result, _ in expected)
    for size in 7, 160, 401, 70_000:
        assert pair_with_costs(dense.listen(split_chunks(samples, size))) == expected
        assert pair_with_costs(pooled.listen(split_chunks(samples, size))) == expected


def test_finish_matches_decode_and_resets_stream(burst_blob):
    samples, recognizer = make_bursts([0.5, 2, 3.6], 3.9), Recognizer(burst_blob)
    expected = recognizer.decode(samples)
    assert expected.text == "w0 w0 w0"
    for _ in range(2):
        for chunk in split_chunks(samples, 333):
            recognizer.feed(chunk)
            recognizer.partial()
        assert recognizer.finish() == expected
    recognizer.feed(samples[:12345])
    assert recognizer.copy().finish() == Result()
    assert recognizer.decode(samples) == expected


def test_result_latency_and_partial_hypothesis(burst_blob):
    recognizer, partial, ended = Recognizer(burst_blob), [], []
    for chunk_count, chunk in enumerate(split_chunks(make_bursts([1], 3), 160), 1):
        ended += [(chunk_count / 100, result.text) for result in recognizer.feed(chunk)]
        partial.append(recognizer.partial().text)
    ((result_time, text),) = ended
    assert text == "w0"
    assert 1.3 + 0.3 <= result_time < 1.3 + 0.35
    assert (partial[90], partial[125], partial[200]) == ("", "w0", "")


@pytest.mark.parametrize(("loop", "texts"), [(True, ["w0 w0"]), (False, ["w0", "w0"])])
def test_resumed_speech_extends_only_continuable_sentence(burst_blob, loop, texts):
    blob = unpack_blob(burst_blob)
    analysis = Analysis(prior_frames=4096, prior_energy_frames=4096, mean_frames=4096)
    transform = Transform(7, np.eye(1, 15 * 13, 7 * 13, dtype=np.float32), np.zeros(1, np.float32))
    codebook = Codebook(np.int32([0]), np.float32([[1]]), np.float32([-2]), np.float32([[-4], [0]]))
    graph = make_word_graph([[1, 1]], None if loop else [0])
    search, front_end = (
        replace(blob.search, graph=graph),
        quantize_front_end(analysis, transform, (codebook,)),
    )
    data = pack_blob(replace(blob, search=search, front_end=front_end))
    recognizer = Recognizer(data, endpoint_seconds=0.3)
    assert [result.text for result in recognizer.listen([make_bursts([1, 1.67], 3)])] == texts
    assert [result.text for result in recognizer.listen([make_bursts([1, 1.8], 3)])] == ["w0", "w0"]


def test_endpoint_adds_three_frames_for_continuable_sentence(burst_blob):
    blob, times = unpack_blob(burst_blob), []
    for sentence in [0], None:
        search = replace(blob.search, graph=make_word_graph([[1, 1]], sentence), closed=True)
        recognizer = Recognizer(pack_blob(replace(blob, search=search)))
        has_result = [
            bool(recognizer.feed(chunk)) for chunk in split_chunks(make_bursts([1], 3), 160)
        ]
        times.append(has_result.index(True))
    assert times[1] - times[0] == 3


def test_search_skips_inactive_frames_and_keeps_onsets(burst_blob):
    starts = [0, 0.63, 10, 10.61, 20]
    recognizer = Recognizer(burst_blob, endpoint_seconds=0.25)
    words = recognizer.decode(make_bursts(starts, 30)).words
    assert np.allclose([word.start for word in words], starts, atol=0.03)
    assert np.allclose([word.end - 0.3 for word in words], starts, atol=0.03)
    assert recognizer.frames < 100 * len(starts)


def test_ten_hour_stream_keeps_times_and_bounds_memory(burst_blob, caplog):
    recognizer, samples = Recognizer(burst_blob), make_bursts([1, 20], 60)
    for minute in range(600):
        starts = [result.words[0].start - 60 * minute for result in recognizer.feed(samples)]
        assert starts == pytest.approx([1, 20], abs=0.03)
    with caplog.at_level(logging.WARNING):
        assert len(recognizer.finish().words) == 1000
    assert "first 200 utterances" in caplog.text


def test_frame_index_wraps_without_overflow(burst_blob):
    with enable_checks():
        recognizer = Recognizer(burst_blob)
        recognizer._stream["frame_index"] = 2**30 - 110
        (result,) = recognizer.feed(make_bursts([1], 2))
    assert result.words[0][1:] == pytest.approx((2**30 / 100 - 0.1, 0.2), abs=0.03)


@pytest.mark.parametrize("length", [0, 1, 300, RATE])
def test_decode_returns_no_words_for_digital_silence(length):
    assert Recognizer(pack_blob(make_random_blob())).decode(np.zeros(length, np.int16)) == Result()


def test_rejection_can_be_adjusted_or_disabled():
    blob, samples = pack_blob(make_random_blob(min_confidence=255)), make_speech_samples()
    rejected, accepted = (
        Recognizer(blob, reject=reject).decode(samples) for reject in (True, False)
    )
    assert (rejected.rejected, rejected.text, rejected.words) == (True, "", ())
    assert accepted.words and accepted.confidence == rejected.confidence
    assert Recognizer(blob, min_confidence=accepted.confidence).copy().decode(samples) == accepted
    assert join_results([rejected, accepted, rejected]) == accepted


def test_decode_does_not_overflow_at_format_limits():
    rng = np.random.default_rng(0)
    transform = Transform(0, rng.standard_normal((40, 13), np.float32), np.zeros(40, np.float32))
    codebooks = tuple(
        Codebook(np.int32([dim]), np.float32([[1]]), np.float32([0]), np.float32([[-1], [1]]))
        for dim in range(40)
    )
    acoustics = make_random_acoustics(
        rng, [2] * 40, states=16381, genones=9, components=128, max_cost=256
    )
    for table in acoustics.tables:
        table[:, 1:] = 255
    acoustics.weights[::2], acoustics.transitions[::2] = 255, 255
    words = rng.integers(16381, size=(50, 2))
    extremes = {"language_weight_q4": 1023, "beam_q4": 16383, "garbage_penalty_q4": 8191}
    graph, garbage = make_word_graph(words, cost=250), rng.integers(16381, size=(256, 32))
    samples = np.r_[rng.choice([-32768, 32767], 1200), np.full(400, -32768)].astype(np.int16)
    for penalty in -8191, 8191:
        blob = make_blob(acoustics, graph, 50, garbage=garbage, word_penalty_q4=penalty, **extremes)
        data = pack_blob(
            replace(blob, front_end=quantize_front_end(Analysis(), transform, codebooks))
        )
        expected = pair_with_costs([Recognizer(data).decode(samples)])
        with enable_checks():
            for expand in True, False:
                recognizer = Recognizer(data, expand=expand)
                assert pair_with_costs([recognizer.decode(samples)]) == expected
                assert recognizer.frames > 0


def test_recognizer_is_thread_safe_shared_or_copied():
    recognizer = Recognizer(pack_blob(make_random_blob()))
    clips = [make_speech_samples(1, seed) for seed in range(4)] * 10
    expected = pair_with_costs(map(recognizer.decode, clips))
    with ThreadPoolExecutor(4) as pool:
        assert pair_with_costs(pool.map(recognizer.decode, clips)) == expected
        assert (
            pair_with_costs(pool.map(lambda clip: recognizer.copy().decode(clip), clips))
            == expected
        )


def test_decode_accepts_only_lossless_sample_formats(burst_blob):
    samples, recognizer = make_bursts([0.2], 1), Recognizer(burst_blob)
    forms = samples.tolist(), samples.tobytes(), samples[:, None], samples.astype(">i2")
    for form in *forms, np.repeat(samples, 2)[::2]:
        assert recognizer.decode(form) == recognizer.decode(samples)
    for form in samples / 32768, np.c_[samples, samples], samples.astype(int) << 16:
        with pytest.raises(InputError, match="one channel of int16"):
            recognizer.decode(form)


@pytest.mark.parametrize(
    "setting", [{"beam": 1e6}, {"beam": np.nan}, {"max_active": 3}, {"min_confidence": 50}]
)
def test_recognizer_names_out_of_range_setting(burst_blob, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Recognizer(burst_blob, **setting)


def test_signal_onset_starts_search_without_active_frames(burst_blob):
    blob = unpack_blob(burst_blob)
    high_gate_blob = replace(blob, front_end=replace(blob.front_end, gate=1 << 19))
    recognizer = Recognizer(pack_blob(high_gate_blob))
    assert recognizer.decode(make_bursts([0], 1)).text == "w0"
    assert list(recognizer.listen([make_bursts([2], 3)])) == []
    searched = recognizer.frames
    recognizer.decode(np.full(RATE, 100, np.int16))
    assert recognizer.frames == searched


def test_digital_silence_does_not_set_noise_floor(burst_blob):
    recognizer, gap = Recognizer(burst_blob), np.zeros(RATE, np.int16)
    assert list(recognizer.listen([gap, make_bursts([], 6)])) == []
    assert recognizer.frames < 100  # of 700: only the signal onset starts a search


def test_adjust_lists_valid_settings_for_unknown_keyword(burst_blob):
    with pytest.raises(TypeError, match="'bean' is not a setting; expected language_weight, "):
        Recognizer(burst_blob).adjust(bean=1)


def test_concurrent_listen_calls_keep_their_own_streams(burst_blob):
    recognizer = Recognizer(burst_blob)
    clips = [make_bursts([0.5 + 0.1 * index, 2], 3) for index in range(4)]
    expected = [list(recognizer.listen([clip])) for clip in clips]
    barrier = threading.Barrier(len(clips), timeout=60)

    def yield_in_lockstep(clip):
        for chunk in split_chunks(clip, 4000):
            barrier.wait()
            yield chunk

    with ThreadPoolExecutor(len(clips)) as pool:
        results = pool.map(lambda clip: list(recognizer.listen(yield_in_lockstep(clip))), clips)
        assert list(results) == expected


def test_decode_leaves_a_suspended_listen_call_intact(burst_blob):
    recognizer, samples = Recognizer(burst_blob), make_bursts([1, 3], 5)
    expected = recognizer.decode_utterances(samples)
    stream = recognizer.listen(split_chunks(samples, 160))
    first = next(stream)
    assert recognizer.decode_utterances(samples) == expected == [first, *stream]
    assert len(expected) == 2


def test_adjust_reaches_a_second_listen_call(burst_blob):
    recognizer, chunks = Recognizer(burst_blob), split_chunks(make_bursts([0.5, 2, 2.9], 4), 160)
    first, second = recognizer.listen(chunks), recognizer.listen(chunks)
    assert next(first) == next(second)
    recognizer.adjust(endpoint_seconds=1.0, give_up_seconds=1.0)
    remaining = list(second)
    assert remaining == list(first) != list(Recognizer(burst_blob).listen(chunks))[1:]


def test_recognizer_pickles_with_its_settings():
    recognizer = Recognizer(pack_blob(make_random_blob()), max_active=20, word_penalty=3)
    restored, samples = pickle.loads(pickle.dumps(recognizer)), make_speech_samples()
    assert restored.settings == recognizer.settings
    assert pair_with_costs(restored.listen([samples])) == pair_with_costs(
        recognizer.listen([samples])
    )


def test_decode_reads_memoryviews_as_raw_samples(burst_blob):
    samples, recognizer = make_bursts([0.2], 1), Recognizer(burst_blob)
    expected = recognizer.decode(samples)
    for form in memoryview(samples), memoryview(samples.tobytes()), bytearray(samples.tobytes()):
        assert recognizer.decode(form) == expected != Result()
    for form in samples.view(np.uint8), samples.view(np.int8), samples.tobytes()[:-1]:
        with pytest.raises(InputError, match="one channel of int16"):
            recognizer.decode(form)


@pytest.mark.parametrize(
    "file_format", ["WAV", "RF64", "AIFF", "FLAC", "OGG", "NIST", "AU", "CAF", "W64"]
)
def test_decode_refuses_the_bytes_of_an_audio_file(burst_blob, file_format):
    file = io.BytesIO()
    soundfile.write(file, make_bursts([0.2], 1), RATE, format=file_format)
    for form in file.getvalue(), file.getbuffer():
        with pytest.raises(InputError, match="bytes of an audio file"):
            Recognizer(burst_blob).decode(form)


def test_join_results_takes_the_first_command_after_a_wake_word():
    wake = Result("hey", (Word("hey", 0, 1),), 0.9, wake_word="hey")
    first = Result("a", (Word("a", 1, 2),), 0.8, slots={"x": "a"}, intent="A", values={"x": 1})
    second = Result("b", (Word("b", 3, 4),), 0.7, slots={"x": "b"}, intent="B", values={"x": 2})
    joined = join_results([wake, Result(rejected=True), first, second])
    words = (*wake.words, *first.words, *second.words)
    assert joined == replace(first, text="hey a b", words=words, confidence=0.7, wake_word="hey")
