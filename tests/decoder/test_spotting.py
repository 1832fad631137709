"""The always-on search and its classifier, on external scores with known state sequences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from dmhmm.decoder import Recognizer, engine
from dmhmm.decoder.compiler import enable_checks, size_of
from dmhmm.decoder.search.classifier import (
    Classifier,
    compute_logit,
    convert_to_confidence,
)
from dmhmm.decoder.search.external_scores import search_integers
from dmhmm.decoder.search.frame_history import FrameHistory, measure_levels, reset_history
from dmhmm.formats.blob import pack_blob, unpack_blob
from dmhmm.formats.blob.spotting import ConfidenceTables, Feature, WakeTable, WakeWord
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.confidence.classifier import compute_logits, get_default_weights
from dmhmm.trainer.graph import compile_graph
from dmhmm.trainer.graph.wake import append_wake_words
from dmhmm.trainer.trees.decision_trees import build_monophone_trees
from tests.decoder.blobs import (
    add_random_spotting,
    make_blob,
    make_random_acoustics,
    make_random_blob,
    make_speech_samples,
)

#: Each letter is a phone of two states, and "_" is silence.
PHONES = "_abcdefghijklmnopqrstuvwxyz"
STATES = np.arange(2 * len(PHONES), dtype=np.int32).reshape(-1, 2)
PHONE_FRAMES, MISMATCH_COST = 6, 160
PAUSE = "_" * 10
COMMANDS = ["start pump", "two hours", "two hours more"]


def make_spotter(commands=COMMANDS, wake_words=(), decoys=None, **settings):
    """Return a recognizer whose words are spelled by their letters, with the default weights."""
    trees = build_monophone_trees(*STATES.shape)
    acceptor = phrase_acceptor(commands) if isinstance(commands, list) else commands
    phrases = [text.split() for text in wake_words]
    words = [arc.symbol.word for arc in acceptor.arcs if arc.symbol] if acceptor else []
    lexicon = {word: (tuple(word),) for word in words + " ".join(wake_words).split()}
    graph = acceptor and compile_graph(acceptor, lexicon, phones=PHONES, trees=trees, decoys=decoys)
    defaults = {"min_confidence": 128, "silence_states": 2, "closed": True, "garbage_penalty_q4": 0}
    if wake_words:
        graph = append_wake_words(graph, phrases, lexicon, phones=PHONES, trees=trees)
        entries = [WakeWord(" ".join(phrase.words), phrase.label, 0) for phrase in graph.phrases]
        defaults |= {"wake_threshold": 128, "wake_timeout_frames": 100}
        defaults["wake_table"] = WakeTable(graph.entry_node, 8, tuple(entries))
    weights = np.rint(256 * get_default_weights()).astype(np.int16)
    defaults |= {"confidence": ConfidenceTables(32, 1100, 256, weights), "symbols": graph.symbols}
    acoustics = make_random_acoustics(np.random.default_rng(0), states=STATES.size)
    acoustics = replace(acoustics, transitions=np.full((STATES.size, 2), 11, np.uint8))
    blob = make_blob(acoustics, graph.cells, 0, garbage=STATES, **defaults | settings)
    return Recognizer(pack_blob(blob))


def make_costs(text):
    """Return costs that favour the letters of `text`, with a scratch row. Spaces take no time."""
    path = np.repeat(STATES[[PHONES.index(c) for c in text.replace(" ", "")]], PHONE_FRAMES // 2)
    costs = np.full((len(path) + 1, STATES.size), MISMATCH_COST, np.int16)
    costs[np.arange(len(path)), path] = 0
    return costs


def list_results(recognizer, text):
    """Return each result as (text or None if rejected, wake word index, start, end, decided at)."""
    arena, costs, results, is_done = recognizer._arena, make_costs(text), [], False
    stream = arena[: size_of(engine.Engine)].view(engine.Engine.dtype)["stream"]
    recognizer.reset()
    while not is_done:
        is_done = search_integers(arena, costs, len(costs) - 1)
        if stream["result"]["ready"].item():
            word, words = np.zeros(3, np.int32), []
            while engine.read_word(arena, len(words), word):
                words.append(word.tolist())
            names = [recognizer.blob.search.symbols[label - 2].word for label, *_ in words]
            span = (words[0][1], words[-1][2]) if words else (None, None)
            name = None if stream["result"]["rejected"].item() else " ".join(names)
            results.append((name, engine.get_wake_word(arena), *span, stream["frame_index"].item()))
    return results


def list_texts(recognizer, text):
    return [result[0] for result in list_results(recognizer, text)]


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [
        ("start pump", ["start pump"]),
        (f"{PAUSE}start __ pump{PAUSE}two hours{PAUSE}", ["start pump", "two hours"]),
        (f"two hours more{PAUSE}", ["two hours more"]),
        (f"two hours ____ more{PAUSE}", ["two hours more"]),
        (f"qwlkjfg{PAUSE}start pump{PAUSE}", [None, "start pump"]),
        (f"stoop pump{PAUSE}", [None]),
        (f"dont start pump{PAUSE}", [None]),
        (f"two hours and ten{PAUSE}", [None]),
        (f"start{PAUSE * 2}", [None]),
        (f"start{PAUSE}two hours{PAUSE}", ["two hours"]),
    ],
)
def test_search_accepts_only_whole_commands(spoken, expected):
    assert list_texts(make_spotter(), spoken) == expected


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [("start pump", "start pump"), ("stort pump", None), ("stort fan", "stort fan")],
)
def test_decoy_rejects_a_near_miss_unless_it_is_listed(spoken, expected):
    commands, decoys = ["start pump", "start fan", "stort fan"], {"start": (tuple("stort"),)}
    assert list_texts(make_spotter(commands, min_confidence=1), "stort pump") == ["start pump"]
    recognizer = make_spotter(commands, decoys=decoys, min_confidence=1)
    assert list_texts(recognizer, spoken + PAUSE * 3) == [expected]


def test_decoy_gives_its_word_with_rejection_off():
    recognizer = make_spotter(decoys={"start": (tuple("stort"),)}, min_confidence=0)
    assert list_texts(recognizer, "stort pump") == ["start pump"]


def test_decoy_label_needs_a_confidence_section():
    blob = make_spotter(decoys={"start": (tuple("stort"),)}).blob
    search = replace(blob.search, confidence=None)
    with pytest.raises(InputError, match="graph"):
        Recognizer(pack_blob(replace(blob, search=search)))
    Recognizer(pack_blob(replace(blob, search=replace(search, graph=search.unmark_decoys()))))


def test_command_has_exact_times_and_is_decided_at_the_endpoint():
    start, end = 10 * PHONE_FRAMES, 19 * PHONE_FRAMES
    results = list_results(make_spotter(), f"{PAUSE}start pump{PAUSE}")
    assert results == [("start pump", -1, start, end, end + 30)]


def test_features_match_the_known_alignment():
    recognizer = make_spotter(min_confidence=1)
    assert list_texts(recognizer, "stbrt __ pump") == ["start pump"]
    header = recognizer._arena[: size_of(engine.Engine)].view(engine.Engine.dtype)
    state = recognizer._arena[header["classifier_offset"].item() :][: size_of(Classifier)]
    features = state.view(Classifier.dtype)["features"].ravel() / 64
    # The six frames of "b" cost 10 nats each, in whichever phones absorb them.
    assert features[Feature.TOTAL_DEFICIT] == pytest.approx(60 / 64, abs=0.02)
    assert features[Feature.FRAME_MEAN_DEFICIT] == pytest.approx(60 / 54, abs=0.02)
    assert features[Feature.WORST_PHONE_MEAN] == pytest.approx(10 / 4, abs=0.02)
    assert features[Feature.INVERSE_PHONE_COUNT] == pytest.approx(4 / 9, abs=0.02)
    assert features[Feature.SPEECH_FRAMES] == 54 / 64
    assert features[Feature.PAUSE_FRAMES] == 12 / 32
    assert not features[Feature.SYLLABLE_BEFORE :].any()


def test_integer_classifier_matches_float_arithmetic():
    data = pack_blob(add_random_spotting(make_random_blob()))
    weights = unpack_blob(data).search.confidence.weights / 256
    for features in np.random.default_rng(0).integers(-300, 300, (50, len(Feature)), np.int16):
        for is_wake_word in (False, True):
            expected = compute_logits(weights[int(is_wake_word)], features[None] / 64)[0]
            assert compute_logit(data, features, is_wake_word) / 256 == pytest.approx(
                expected, abs=0.02
            )
    logits = np.arange(-3000, 3000, 7)
    actual = [convert_to_confidence(int(logit)) for logit in logits]
    np.testing.assert_allclose(actual, 255 * expit(logits / 256), atol=0.9)


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [
        (f"start pump{PAUSE}", []),
        (f"hey jarvis start pump{PAUSE}", ["hey jarvis", "start pump"]),
        (f"qwlkj computer{PAUSE}two hours{PAUSE}two hours{PAUSE}", ["computer", "two hours"]),
        (f"computer{PAUSE * 2}start pump{PAUSE}", ["computer"]),
        (f"computer{PAUSE}qwlkj{PAUSE * 2}", ["computer", None]),
    ],
)
def test_wake_word_gates_one_command_until_the_timeout(spoken, expected):
    assert list_texts(make_spotter(wake_words=["computer", "hey jarvis"]), spoken) == expected


def test_wake_word_is_reported_inside_speech_after_its_delay():
    recognizer = make_spotter(None, ["computer", "hey jarvis"])
    start, end = 5 * PHONE_FRAMES, 14 * PHONE_FRAMES
    assert list_results(recognizer, "qwlkj hey jarvis qwlkj") == [
        ("hey jarvis", 1, start, end, end + 8)
    ]
    assert recognizer.blob.search.wake_words == ("computer", "hey jarvis")
    assert not recognizer.blob.search.has_commands


def test_zero_wake_timeout_opens_the_gate():
    recognizer = make_spotter(wake_words=["computer"], wake_timeout_frames=0)
    assert list_texts(recognizer, f"start pump{PAUSE}") == ["start pump"]


def test_times_stay_exact_in_speech_longer_than_the_record_clock():
    letters = "qwlkj" * 2400  # 72,000 frames with no pause
    with enable_checks():
        results = list_results(make_spotter(None, ["computer"]), f"{letters}computer{PAUSE}")
    start = len(letters) * PHONE_FRAMES
    assert [result[:4] for result in results] == [("computer", 0, start, start + 8 * PHONE_FRAMES)]


def test_long_sentence_of_a_looping_grammar_loses_no_word():
    arcs = [Arc(state, 1, Symbol(word), 0.0) for state in (0, 1) for word in ("four", "six")]
    words = ["four", "six", "six"] * 50
    texts = list_texts(make_spotter(WordAcceptor(arcs, {1: 0.0}, True)), " ".join(words) + PAUSE)
    assert len(texts) > 1
    assert " ".join(texts).split() == words


@pytest.mark.parametrize("has_classifier", [False, True])
def test_unfinished_sentence_is_completed_without_rejection(has_classifier):
    settings = {"min_confidence": 0, "beam_q4": 300} | (
        {} if has_classifier else {"confidence": None}
    )
    recognizer = make_spotter(["open the garage door now", "shut"], **settings)
    for spoken in ("open the", f"open the{PAUSE * 2}"):
        result = recognizer.decode_scores(make_costs(spoken)[:-1])
        assert (result.text, result.confidence) == ("open the garage door now", 0)


@pytest.mark.parametrize("wake_words", [(), ("hey",)])
def test_results_do_not_depend_on_chunk_size_or_scorer(wake_words):
    data = pack_blob(
        add_random_spotting(make_random_blob(endpoint_frames=3), wake_words=wake_words)
    )
    samples = make_speech_samples(4)
    expected = list(Recognizer(data).listen([samples]))
    assert any(result.words for result in expected)
    assert list(Recognizer(data, expand=False).listen(np.array_split(samples, 457))) == expected


def test_levels_match_the_high_passed_magnitude_in_decibels():
    rng, hop = np.random.default_rng(0), 240
    gains = np.repeat(10 ** rng.uniform(1, 3.8, 40), hop)
    samples = (rng.normal(size=len(gains)) * gains + 500).astype(np.int16)
    history = np.zeros(1, FrameHistory.dtype)
    reset_history(history, hop)
    for chunk in np.array_split(samples, 17):
        measure_levels(history, chunk, len(chunk), hop)
    sums = np.abs(lfilter([1, -1], [1, -15 / 16], samples)).reshape(-1, hop).sum(axis=1)
    np.testing.assert_allclose(history["levels"].ravel()[:40] + 0.7, 6 * np.log2(sums), atol=1)
