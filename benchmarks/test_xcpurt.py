"""xcpuRT of the integer and float decoders: whole clips, 10 ms chunks, and each stage.

Without options, it uses the bundled English model on the demo's synthetic speech and grammar.
"""

import numpy as np
import pytest

from benchmarks.clock import get_cpu_seconds
from benchmarks.speech import read_speech
from dmhmm.decoder import Recognizer
from dmhmm.decoder.scoring import DenseScorer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.lexicon import read_lexicon
from dmhmm.tools.demo import CORPUS
from dmhmm.tools.vocabulary import read_words
from dmhmm.trainer import frontend
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.reference import gaussian_decoder, table_decoder
from dmhmm.trainer.store import load_model

whole = pytest.mark.benchmark(group="xcpuRT, whole clips", timer=get_cpu_seconds)
streaming = pytest.mark.benchmark(group="xcpuRT, streaming", timer=get_cpu_seconds)
# Each stage processes every frame, so they sum to more than the whole, which skips silence.
stage = pytest.mark.benchmark(group="xcpuRT, stages", timer=get_cpu_seconds)


@pytest.fixture(scope="module")
def float_model(pytestconfig):
    """The model and its graph. Tests that use it are deselected by --blob without --model."""
    model, lexicon = load_model(pytestconfig.option.model or "english"), pytestconfig.option.lexicon
    words = {key: pytestconfig.getoption(key) for key in ("grammar", "lm", "phrases", "intents")}
    words = {key: path for key, path in words.items() if path}
    if not (words or pytestconfig.option.corpus):
        words = {"grammar": CORPUS / "commands.gram"}
    acceptor = read_words(**words)
    return model, search_graph(model, acceptor, lexicon=lexicon and read_lexicon(lexicon))


@pytest.fixture(scope="module")
def recognizer(pytestconfig, request):
    path = pytestconfig.option.blob
    return Recognizer(path or pack_blob(build_blob(*request.getfixturevalue("float_model"))))


@pytest.fixture(scope="module")
def speech(pytestconfig, recognizer):
    return read_speech(pytestconfig.option.corpus or CORPUS / "test", recognizer.sample_rate)


@pytest.fixture(scope="module")
def max_wer(pytestconfig):
    """The user's own blob, model or corpus may have any WER."""
    names = ("blob", "model", "corpus", "grammar", "lm", "phrases", "intents")
    return np.inf if any(map(pytestconfig.getoption, names)) else 0.25


@pytest.fixture(scope="module")
def gaussians(float_model):
    return gaussian_decoder(*float_model)


def compute_cepstra(front_end, clip):
    raw = frontend.compute_raw_cepstra(front_end, clip)
    lengths = np.array([len(raw)], np.int32)
    return frontend.normalize_cepstra(front_end, raw, lengths), lengths


@pytest.fixture(scope="module")
def leaves(recognizer, speech):
    front_end = recognizer.blob.front_end
    return [
        frontend.compute_leaves(front_end, *compute_cepstra(front_end, x)) for x in speech.clips
    ]


def compute_float_cepstra(analysis, clip):
    cepstra = frontend.normalize_float_cepstra(analysis, frontend.float_cepstra(analysis, clip))
    return cepstra, np.array([len(cepstra)], np.int32)


@pytest.fixture(scope="module")
def features(float_model, speech):
    model = float_model[0]
    return [
        frontend.compute_float_features(model.analysis, model.transform, x) for x in speech.clips
    ]


@whole
def test_integer(time_decoder, recognizer):
    time_decoder(recognizer)


@whole
def test_float_gaussians(time_decoder, gaussians):
    time_decoder(gaussians)


@whole
def test_float_tables(time_decoder, float_model):
    time_decoder(table_decoder(*float_model))


@streaming
def test_integer_in_10_ms_chunks(time_transcription, recognizer, speech):
    clips = speech.split_chunks()
    texts = time_transcription(lambda: [join_text(recognizer.listen(chunks)) for chunks in clips])
    assert texts == [join_text(recognizer.listen([clip])) for clip in speech.clips]


@streaming
def test_float_gaussians_frame_by_frame(time_transcription, gaussians, speech):
    """A lower bound: frames are scored singly, but the float front end needs a whole clip."""
    analysis, transform = gaussians.model.analysis, gaussians.model.transform

    def transcribe_clip(clip):
        frames = frontend.compute_float_features(analysis, transform, clip)
        costs = [gaussians.compute_costs(frames[i : i + 1]) for i in range(max(len(frames), 1))]
        return gaussians.recognizer.decode_scores(np.concatenate(costs)).text

    time_transcription(lambda: [transcribe_clip(clip) for clip in speech.clips])


def join_text(results):
    return " ".join(result.text for result in results if result.words)


@stage
def test_integer_cepstra(run_timed, recognizer, speech):
    front_end = recognizer.blob.front_end
    run_timed(lambda: [compute_cepstra(front_end, clip) for clip in speech.clips], speech.seconds)


@stage
def test_integer_transform_and_trees(run_timed, recognizer, speech):
    front_end = recognizer.blob.front_end
    clips = [compute_cepstra(front_end, clip) for clip in speech.clips]
    run_timed(lambda: [frontend.compute_leaves(front_end, *clip) for clip in clips], speech.seconds)


@stage
def test_integer_scoring(run_timed, recognizer, leaves, speech):
    scorer = DenseScorer(recognizer.blob.acoustics)
    run_timed(lambda: [len(scorer.score_frames(frames)) for frames in leaves], speech.seconds)


@stage
def test_integer_search(time_transcription, recognizer, leaves):
    clips = list(map(DenseScorer(recognizer.blob.acoustics).score_frames, leaves))
    time_transcription(lambda: [recognizer.decode_scores(costs).text for costs in clips])


@stage
def test_float_cepstra(run_timed, float_model, speech):
    analysis = float_model[0].analysis
    run_timed(lambda: [compute_float_cepstra(analysis, x) for x in speech.clips], speech.seconds)


@stage
def test_float_transform(run_timed, float_model, speech):
    model = float_model[0]
    clips = [compute_float_cepstra(model.analysis, clip) for clip in speech.clips]
    run_timed(lambda: [model.transform.compute_features(*clip) for clip in clips], speech.seconds)


@stage
def test_float_scoring(run_timed, gaussians, features, speech):
    run_timed(lambda: [len(gaussians.compute_costs(frames)) for frames in features], speech.seconds)


@stage
def test_float_search(time_transcription, gaussians, features):
    clips = list(map(gaussians.compute_costs, features))
    time_transcription(lambda: [gaussians.recognizer.decode_scores(costs).text for costs in clips])
