"""The confidence stage, its regressions, and the export of wake words and confusable commands."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.spotting import Feature
from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor
from dmhmm.formats.phrases import build_word_loop, phrase_acceptor
from dmhmm.trainer.confidence import classifier, false_alarms
from dmhmm.trainer.confidence.candidates import Candidate
from dmhmm.trainer.export import export
from dmhmm.trainer.export.confusions import is_free_form
from dmhmm.trainer.export.wake_words import calibrate_threshold
from dmhmm.trainer.stages.confidence import _raise_threshold
from dmhmm.trainer.store import load_model


@pytest.fixture(scope="module")
def english():
    return load_model("english")


@pytest.fixture(scope="module")
def clips(demo_corpus):
    utterances = read_corpus(demo_corpus / "test").utterances[:40]
    return [(" ".join(utterance.words), utterance.read(16000)) for utterance in utterances]


def count_accepted(model, texts, clips):
    """Return the fractions of listed clips that are recognized and of other clips accepted."""
    recognizer = Recognizer(pack_blob(export(model, phrase_acceptor(texts))))
    results = [(text, recognizer.decode(samples).text) for text, samples in clips]
    listed = [actual == text for text, actual in results if text in texts]
    return np.mean(listed), np.mean([bool(actual) for text, actual in results if text not in texts])


def test_trained_model_accepts_listed_and_rejects_other_commands(tiny_model, clips):
    correct, false_accepts = count_accepted(tiny_model, sorted(dict(clips))[::2], clips)
    assert correct >= 0.8
    assert false_accepts <= 0.25


def test_raise_threshold_limits_accepted_impostors():
    weights, features = np.zeros((1, len(Feature))), np.zeros((480, len(Feature)), np.float32)
    weights[0, 0], features[:, 0] = 1, logit(np.linspace(0.001, 0.7, 480))
    impostors = [Candidate(row, ("yes",), (), False) for row in features]
    assert _raise_threshold(0.5, weights, impostors, 0.1) == pytest.approx(0.63, abs=0.005)
    assert _raise_threshold(0.5, weights, impostors, 0.5) == 0.5
    assert _raise_threshold(0.5, weights, [], 0.1) == 0.5


def test_fit_classifier_recovers_probabilities_and_stays_monotonic():
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 2, (6000, len(Feature)))
    features[:, Feature.CONSTANT] = 1
    logits = 2 - 2 * features[:, Feature.WORST_PHONE] + 0.5 * features[:, Feature.CONTRAST]
    labels = rng.random(len(logits)) < expit(logits)
    prior = classifier.get_default_weights()[1]
    weights = classifier.fit_classifier(prior, features, labels, uses_context=False)
    fitted = classifier.compute_logits(weights, features)
    assert np.abs(expit(fitted) - expit(logits)).mean() < 0.06
    assert not weights[:, Feature.SYLLABLE_BEFORE :].any()
    features[:, Feature.WORST_PHONE] += 1
    assert (classifier.compute_logits(weights, features) <= fitted).all()


def test_fit_false_alarm_rate_recovers_a_poisson_process():
    rng, expected = np.random.default_rng(0), np.array([1.5, -2.5, 0.5, 1.3])
    phrases = np.c_[np.ones(3000), rng.normal(0, 0.5, (3000, 2))]
    alarms = np.repeat(
        phrases, rng.poisson(np.exp(phrases @ expected[:3] + expected[3]) / 2), axis=0
    )
    logits = rng.exponential(1 / expected[3], len(alarms)) - 1
    prior, hours = false_alarms.DEFAULT_FALSE_ALARM_WEIGHTS, np.full(3000, 0.5)
    actual = false_alarms.fit_false_alarm_rate(prior, phrases, hours, alarms, logits)
    np.testing.assert_allclose(actual, expected, atol=0.08)


def test_calibrated_threshold_gives_one_false_alarm_in_two_and_a_half_hours(english):
    confidence = replace(
        english.discrete.confidence,
        false_alarm_weights=np.array([2.0, 0, 0, 1.0]),
        detection_weights=np.array([9.0, 0, 0]),
    )
    assert calibrate_threshold(confidence, [1, 2, 3]) == pytest.approx((2 + np.log(2.5), 0.4))
    undetectable = replace(confidence, detection_weights=np.array([1.0, 0, 0]))
    assert calibrate_threshold(undetectable, [1, 2, 3]) == pytest.approx((1.0, np.e))


def test_wake_word_is_found_inside_synthetic_sentences(english, clips):
    phrase = " ".join(max(dict(clips), key=len).split()[-2:])
    data = pack_blob(export(english, None, wake_words=["porcupine", phrase]))
    recognizer = Recognizer(data)
    found = [(text, recognizer.decode(samples).text) for text, samples in clips]
    assert len(data) <= 128 * 1024
    # A near miss with the same last word, such as "forty percent", may be detected.
    assert {result for text, result in found if phrase.split()[-1] not in text} == {""}
    assert {result for text, result in found if phrase in text} == {phrase}


def test_export_warns_only_of_weak_wake_words(english, caplog):
    export(english, None, wake_words=["hey jarvis", "snow leopard"])
    assert not caplog.text
    export(english, None, wake_words=["people", "ooh"])
    assert '"people" is too common' in caplog.text
    assert '"ooh" is too short' in caplog.text


@pytest.mark.parametrize(
    ("acceptor", "options", "message"),
    [
        (None, {}, "nothing to recognise"),
        (None, {"wake_words": ["?"]}, "has no word"),
        (None, {"wake_words": ["jarvis"], "wake_threshold": 1.5}, "wake_threshold is 1.5"),
        (None, {"wake_words": ["jarvis"], "wake_timeout": 0}, "wake_timeout is 0"),
        (build_word_loop(["yes"]), {"wake_words": ["jarvis"]}, "not a language model"),
    ],
)
def test_export_rejects_invalid_wake_options(english, acceptor, options, message):
    with pytest.raises(InputError, match=message):
        export(english, acceptor, **options)


def test_export_stores_wake_settings(english):
    options = {"wake_words": ["Jarvis", "jarvis"], "wake_threshold": 0.8, "wake_timeout": 3}
    search = Recognizer(
        pack_blob(export(english, phrase_acceptor(["stop"]), **options))
    ).blob.search
    assert (search.wake_words, search.wake_threshold, search.wake_timeout_frames) == (
        ("Jarvis",),
        204,
        200,
    )


def test_export_reports_confusable_commands(english, caplog):
    export(english, phrase_acceptor(["open the door", "close the door", "play music"]))
    assert not caplog.text
    export(
        english,
        phrase_acceptor(["turn right", "turn write", "fan on", "van on", "light", "lights"]),
    )
    assert '"turn right" and "turn write" sound the same' in caplog.text
    assert '"fan on" and "van on" differ only in F against V' in caplog.text
    assert '"light" and "lights" differ only by S' in caplog.text


def test_flash_error_states_the_true_minimum(english):
    words = [
        "red",
        "green",
        "blue",
        "yellow",
        "purple",
        "orange",
        "silver",
        "golden",
        "kitchen",
        "garage",
    ]
    acceptor = phrase_acceptor([f"{a} {b}" for a in words for b in words if a < b])
    with pytest.raises(InputError, match=r"at least \d+K") as error:
        export(english, acceptor, max_flash=1000)
    minimum = 1024 * int(str(error.value).split("at least ")[1].split("K")[0])
    assert len(pack_blob(export(english, acceptor, max_flash=minimum))) <= minimum
    with pytest.raises(InputError, match="nothing fits"):
        export(english, acceptor, max_flash=minimum - 1024)


def test_only_loops_and_large_grammars_are_free_form():
    def build_chain(length):
        arcs = [Arc(i, i + 1, Symbol(word), 0.0) for i in range(length) for word in "abcd"]
        return WordAcceptor(arcs, {length: 0.0}, closed=True)

    assert not is_free_form(build_chain(5))  # 1,024 sentences
    assert is_free_form(build_chain(6))
    assert is_free_form(replace(build_word_loop(["a"]), closed=True))
    assert not is_free_form(phrase_acceptor([[f"a{i}", "b"] for i in range(3000)]))


@pytest.mark.parametrize("talker_db", [20, 35])
def test_commands_are_recognized_over_a_quieter_talker(english, clips, talker_db):
    commands, others = clips[:12], [samples for _, samples in clips[12:]]
    talker = np.concatenate([x[np.flatnonzero(np.abs(x) > 500)[0] :] for x in others]).astype(float)
    recognizer = Recognizer(pack_blob(export(english, phrase_acceptor(list(dict(commands))))))
    clean = mixed = 0
    for index, (text, samples) in enumerate(commands):
        padded, noise = np.pad(samples, 16000), talker[40000 * index :][: len(samples) + 32000]
        gain = np.abs(padded).max() / np.abs(noise).max() * 10 ** (-talker_db / 20)
        clean += recognizer.decode(padded).text == text
        mixed += text in recognizer.decode((0.9 * (padded + gain * noise)).astype(np.int16)).text
    assert mixed >= clean - 2 >= 6
