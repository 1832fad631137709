"""Coffee orders: clean, in noise, in rooms, beside a talker, after a loud sound or a wake word."""

import numpy as np

from benchmarks.english import signals
from benchmarks.english.metrics import Metric, compute_rate
from benchmarks.english.scoring import check_accepted, check_correct, measure_latency
from benchmarks.english.signals import SAMPLE_RATE
from benchmarks.english.workload import DEMAND_ENVIRONMENTS, WAKE_WORDS, read_clips
from dmhmm.decoder import Recognizer
from dmhmm.tools.common.recordings import read_recordings
from dmhmm.tools.mixing import NoiseCondition

SNRS_DB = range(6, 25, 3)
TALKER_LEVELS_DB = (15, 20, 30, 40)
#: Training uses no impulse response whose path contains one of these.
HELD_OUT_ROOMS = ("Hotels", "Old Home", "Colleges")
RT60_RANGE = 0.5, 0.85
#: The longest pauses within an order and within a wake word, in seconds.
ORDER_PAUSE, WAKE_WORD_PAUSE = 1.0, 0.3
LOUD_SOUND_SECONDS = 6


def mix_orders(orders, noises, snr_db):
    condition = NoiseCondition(noises, snr_db, SAMPLE_RATE)
    return ((order, condition.apply(samples, order.id)) for order, samples in orders)


def measure_clean(workload):
    blob = workload.export_coffee_grammar()
    recognizer, orders = Recognizer(blob), workload.orders
    yield Metric("blob", len(blob) / 1024, "KiB", maximum=256)
    yield compute_rate("understood", check_correct(recognizer, orders), minimum=0.99)
    unrejected = check_correct(Recognizer(blob, reject=False), orders)
    yield compute_rate("understood, with rejection off", unrejected)
    sentences = read_clips(workload.select_items(workload.sentences, 300))
    yield compute_rate("unrelated sentences accepted", check_accepted(recognizer, sentences))
    yield from measure_latency(recognizer, [samples for _, samples in orders])


def measure_dishwashing(workload):
    noise = read_recordings(workload.corpora / "speech_commands/noise/doing_the_dishes.opus")
    yield from _measure_noises(workload, {"dishwashing": read_clips(noise)[0]}, min_mean=0.975)


def measure_demand(workload):
    noises = {f"environment {i}": workload.demand_noises[i] for i in DEMAND_ENVIRONMENTS}
    yield from _measure_noises(workload, noises, min_mean=0.96)


def _measure_noises(workload, noises, min_mean):
    recognizer, orders = Recognizer(workload.export_coffee_grammar()), workload.orders
    is_correct = np.array(  # (noise, SNR, order)
        [
            [check_correct(recognizer, mix_orders(orders, [noise], snr)) for snr in SNRS_DB]
            for noise in noises.values()
        ]
    )
    yield compute_rate("understood, mean of 6 to 24 dB", is_correct.flat, minimum=min_mean)
    for snr, flags in zip(SNRS_DB, is_correct.swapaxes(0, 1), strict=True):
        yield compute_rate(f"at {snr} dB", flags.flat, minimum=0.93 if snr == 6 else None)
    if len(noises) > 1:
        for name, flags in zip(noises, is_correct, strict=True):
            yield compute_rate(f"in {name}", flags.flat)


def measure_reverberation(workload):
    recognizer, all_flags = Recognizer(workload.export_coffee_grammar()), []
    directory = workload.large_corpora / "impulse_responses"
    for path in sorted(directory.rglob("*.wav")):
        if not any(name in str(path.relative_to(directory)) for name in HELD_OUT_ROOMS):
            continue
        response = signals.read_impulse_response(path)
        if RT60_RANGE[0] <= (rt60 := signals.estimate_rt60(response)) <= RT60_RANGE[1]:
            orders = ((u, signals.apply_reverberation(x, response)) for u, x in workload.orders)
            flags = check_correct(recognizer, orders)
            all_flags += flags
            yield compute_rate(f"{path.stem}, RT60 {rt60:.2f} s", flags)
    yield compute_rate("understood", all_flags, minimum=0.92)


def measure_talker(workload):
    recognizer, all_flags = Recognizer(workload.export_coffee_grammar()), []
    for level in TALKER_LEVELS_DB:
        flags = check_correct(recognizer, mix_orders(workload.orders, workload.talkers, level))
        all_flags += flags
        yield compute_rate(f"{level} dB down", flags)
    yield compute_rate("understood", all_flags, minimum=0.92)


def measure_loud_sounds(workload):
    """Each sound peaks at full scale, and ends 1 s before the speech starts."""
    recognizer, rng = Recognizer(workload.export_coffee_grammar()), np.random.default_rng(0)
    length, orders = LOUD_SOUND_SECONDS * SAMPLE_RATE, []
    for order, samples in workload.orders:
        start, _ = signals.find_speech_span(samples, ORDER_PAUSE)
        orders.append((order, np.pad(samples, (SAMPLE_RATE, 0))[start:]))
    sounds = {
        "an alarm": [signals.synthesize_alarm(LOUD_SOUND_SECONDS, rng) for _ in orders],
        "a sound event": [
            np.resize(np.trim_zeros(event), length) for event in workload.read_sound_events()
        ],
        "music": [np.resize(track[len(track) // 2 :], length) for track in workload.read_music()],
    }
    baseline = compute_rate("understood, without a sound", check_correct(recognizer, orders))
    yield baseline
    for name, clips in sounds.items():
        loud = [signals.scale_to_peak(clip, signals.FULL_SCALE) for clip in clips]
        pairs = (
            (order, np.concatenate([loud[index % len(loud)], samples]))
            for index, (order, samples) in enumerate(orders)
        )
        yield compute_rate(
            f"after {name}", check_correct(recognizer, pairs), minimum=baseline.value
        )


def measure_gated_orders(workload):
    """A wake word and then an order at its level, by different speakers; a talker 20 dB down."""
    pauses = {"in one breath": 0.0, "after 2 s": 2.0}
    flags, ungated = {name: [] for name in pauses}, []
    for wake_word in WAKE_WORDS:
        blob = workload.export_coffee_grammar(wake_words=[wake_word])
        recognizer, clips = Recognizer(blob), workload.read_wake_word_clips(wake_word)
        for name, seconds in pauses.items():
            orders = [
                (order, prepend_wake_word(samples, clips[index % len(clips)], seconds))
                for index, (order, samples) in enumerate(workload.orders)
            ]
            flags[name] += check_correct(recognizer, mix_orders(orders, workload.talkers, 20))
        mixes = (samples for _, samples in mix_orders(workload.orders, workload.talkers, 20))
        ungated += check_accepted(recognizer, mixes)
    for name in pauses:
        yield compute_rate(f"understood, {name}", flags[name], minimum=0.9)
    yield compute_rate("accepted without the wake word", ungated, maximum=0)


def prepend_wake_word(order, wake_clip, pause_seconds):
    speech = signals.trim_to_speech(order, ORDER_PAUSE)
    word = signals.match_level(signals.trim_to_speech(wake_clip, WAKE_WORD_PAUSE), speech)
    pause = signals.make_silence(pause_seconds)
    return signals.convert_to_int16(np.concatenate([word, pause, speech]))
