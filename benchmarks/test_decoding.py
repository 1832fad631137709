"""AN4's test set from samples to words, beside the peers."""

import timeit

import pytest

from benchmarks.clock import get_cpu_seconds
from benchmarks.peers import Kaldi, PocketSphinx
from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.trainer.export import build_blob
from dmhmm.trainer.reference import gaussian_decoder

whole = pytest.mark.benchmark(group="whole clips", timer=get_cpu_seconds)
streamed = pytest.mark.benchmark(group="10 ms chunks", timer=get_cpu_seconds)


@pytest.fixture(scope="module")
def chunked(speech):
    return speech.split_chunks()


@pytest.fixture(scope="module")
def gaussians(model, graph):
    return gaussian_decoder(model, graph)


@whole
def test_dmhmm(time_transcription, recognizer, speech):
    time_transcription(lambda: [recognizer.decode(clip).text for clip in speech.clips])


@whole
def test_float_gaussians(time_transcription, gaussians, speech):
    time_transcription(lambda: [gaussians.decode(clip).text for clip in speech.clips])


@whole
def test_float_gaussian_mixtures(time_transcription, mixtures, speech):
    decoder = gaussian_decoder(*mixtures)
    time_transcription(lambda: [decoder.decode(clip).text for clip in speech.clips])


@whole
def test_table_mixtures(time_transcription, mixtures, speech):
    decoder = Recognizer(pack_blob(build_blob(*mixtures)))
    time_transcription(lambda: [decoder.decode(clip).text for clip in speech.clips])


@whole
def test_pocketsphinx(time_transcription, corpora, speech):
    peer, clips = PocketSphinx(corpora), [clip.tobytes() for clip in speech.clips]
    time_transcription(lambda: [peer.transcribe([clip]) for clip in clips])


@whole
def test_kaldi(time_transcription, corpora, speech, tmp_path):
    peer = Kaldi(corpora, speech.clips, tmp_path)
    # Starting five programs and loading the model are not decoding: subtract a run on one clip.
    loading = min(
        timeit.repeat(lambda: peer.transcribe(1), timer=get_cpu_seconds, number=1, repeat=3)
    )
    seconds = speech.seconds - len(speech.clips[0]) / 16000
    time_transcription(lambda: peer.transcribe(len(speech.clips)), seconds, loading_seconds=loading)


@streamed
def test_dmhmm_streaming(time_transcription, recognizer, chunked):
    def transcribe_audio(chunks):
        recognizer.reset()
        for chunk in chunks:
            recognizer.feed(chunk)
        return recognizer.finish().text

    time_transcription(lambda: [transcribe_audio(chunks) for chunks in chunked])


@streamed
def test_pocketsphinx_streaming(time_transcription, corpora, chunked):
    peer, clips = PocketSphinx(corpora), [[c.tobytes() for c in chunks] for chunks in chunked]
    time_transcription(lambda: [peer.transcribe(chunks) for chunks in clips])
