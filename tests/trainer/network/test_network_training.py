"""The PyTorch network and scene mixer against the front end, and the stage end to end."""

import numpy as np
import pytest
import soundfile

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.corpus import read_corpus
from dmhmm.tools.evaluation import evaluate
from dmhmm.tools.vocabulary import read_words
from dmhmm.trainer.export import export
from dmhmm.trainer.frontend import (
    Analysis,
    Network,
    NetworkLayer,
    float_cepstra,
    normalize_float_cepstra,
)
from dmhmm.trainer.network.bank import (
    STEPS_PER_NAT,
    AlignedSpectrogram,
    build_noise_bank,
    build_speech_bank,
)
from dmhmm.trainer.network.extraction import SpectrogramExtractor
from dmhmm.trainer.network.records import NetworkSchedule, NetworkShape
from dmhmm.trainer.recipes.loading import load_recipe
from dmhmm.trainer.store import load_model, save_model
from dmhmm.trainer.train import train
from tests.decoder.blobs import make_speech_samples
from tests.trainer.small_training import LEXICON

torch = pytest.importorskip("torch", reason="needs the torch extra")

from dmhmm.trainer.network import training  # noqa: E402
from dmhmm.trainer.network.mixing import SceneMixer  # noqa: E402
from dmhmm.trainer.network.module import FeatureNetwork  # noqa: E402

ANALYSIS = Analysis(hop_ms=15, mel_bands=32, cepstra=24, peak_decay_db_per_second=30.0)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(training, "_VALIDATION_SCENES", 32)
    monkeypatch.setattr(training, "_WARMUP_UPDATES", 10)


def make_mixer():
    """Mix words that are each one steady band, whose state is that band's index."""
    extractor, rng = SpectrogramExtractor(ANALYSIS, 2), np.random.default_rng(0)
    utterances = []
    for bands in rng.choice([6, 12, 18], (20, 3)):
        states = np.repeat(np.r_[0, bands[:2], 1, bands[2], 0], 15).astype(np.int16)
        words = np.repeat([-1, 0, 1, -1, 2, -1], 15).astype(np.int16)
        is_loud = (np.abs(np.arange(32) - states[:, None]) < 2) & (words >= 0)[:, None]
        utterances.append(AlignedSpectrogram(np.uint8(90 * is_loud), states, words, 0))
    speech = build_speech_bank(utterances, extractor.setup.band_weights)
    noise = build_noise_bank([(1, [np.full((50, 32), 40, np.uint8)]), (1, [])])
    return SceneMixer(speech, noise, extractor.setup, torch.device("cpu"))


def test_cepstra_of_stored_spectrogram_match_float_front_end():
    samples = make_speech_samples()
    samples = np.int16(samples * (20_000 / np.abs(samples).max()))
    spectrogram = SpectrogramExtractor(ANALYSIS, 2).compute_spectrogram(samples)
    power = (np.exp(spectrogram / np.float32(2 * STEPS_PER_NAT)) - 1) ** 2
    actual = make_mixer().compute_cepstra(torch.as_tensor(power)[None])[0].numpy()
    expected = normalize_float_cepstra(ANALYSIS, float_cepstra(ANALYSIS, samples))
    assert np.sqrt(np.mean((actual - expected) ** 2)) < 0.3 < expected.std() / 5


def test_mixer_labels_follow_the_audio():
    mixer = make_mixer()
    mixer.generator.manual_seed(0)
    batch = mixer.mix_minibatch(64, 200)
    logs = batch.cepstra[..., 1:-1].numpy() @ np.linalg.pinv(ANALYSIS.dct[1:-1]).T
    logs -= np.median(logs, axis=1, keepdims=True)
    states = batch.states.numpy()
    assert set(states.flat) == {0, 6, 12, 18}
    loudest = np.array([6, 12, 18])[logs[..., [6, 12, 18]].argmax(axis=2)]
    assert (loudest == states)[states > 0].mean() > 0.85
    assert batch.is_labelled[batch.states > 0].all() and not batch.is_labelled.all()


@pytest.mark.parametrize(("stride", "lookahead"), [(3, 3), (2, 5)])
def test_exported_layers_compute_the_module_features(stride, lookahead):
    torch.manual_seed(0)
    module = FeatureNetwork(NetworkShape(32, 2, stride, lookahead, 8), 24, 5)
    cepstra = 3 * torch.randn(4, 60, 24)
    with torch.no_grad():
        for _ in range(100):  # estimates the batch normalization's statistics
            module(cepstra, is_rounded=True)
        expected = module.eval()(cepstra, is_rounded=True)[0][0].numpy()
    network = Network(stride, lookahead, tuple(NetworkLayer(**x) for x in module.export_layers()))
    network.validate(24, 8)
    error = network.compute_features(cepstra[0].numpy())[: len(expected)] - expected
    assert error.std() < 0.15 * expected.std()


def test_interrupted_training_resumes_to_the_same_network(tmp_path, monkeypatch):
    def run_training(name):
        trainer = training.NetworkTrainer(
            make_mixer(),
            NetworkShape(16, 1, 3, 1, 8),
            NetworkSchedule(0.05, 2, 0.01, 0.3, 0.5, seed=0),
            loop_states=np.arange(19),
            loop_share=0.25,
            corpus_count=1,
            initial_means=np.zeros((19, 0), np.float32),
        )
        return trainer.train(make_mixer(), tmp_path / name, thread_count=1)

    expected, save = run_training("whole.pt"), training.NetworkTrainer._save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "_REPORT_SECONDS", -1)
        patch.setattr(training.NetworkTrainer, "_save_checkpoint", save_and_stop)
        run_training("parts.pt")
    resumed = run_training("parts.pt")
    assert np.array_equal(resumed.means, expected.means)
    assert np.array_equal(resumed.layers[1]["weights"], expected.layers[1]["weights"])


def test_network_stage_trains_a_model_that_recognizes(tiny_model, demo_corpus, tmp_path):
    rng = np.random.default_rng(0)
    room = rng.standard_normal(4000) * np.exp(-np.arange(4000) / 500)
    for name, signal in {"rooms": room, "music": np.sin(np.arange(32_000) / 5)}.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "a.wav", signal / 5, 16_000)
    network = {"channels": 48, "blocks": 2, "dims": 16, "scene_hours": 2, "batch_scenes": 6}
    overrides = {
        "stages": ["network", "reestimate_tables"],
        "network": network | {"rate": 0.02, "density": 0.5},
    }
    model = train(
        [demo_corpus / "train"],
        lexicon=LEXICON,
        recipe=load_recipe("quick", overrides),
        start_from=tiny_model,
        jobs=1,
        music=tmp_path / "music",
        impulse_responses=tmp_path / "rooms",
    )
    save_model(model, tmp_path / "model.h5")
    words = read_words(grammar=demo_corpus / "commands.gram")
    data = pack_blob(export(load_model(tmp_path / "model.h5"), words))
    recognizer = Recognizer(data, reject=False, language_weight=2)
    assert data[4] == 3
    assert evaluate(recognizer, read_corpus(demo_corpus / "test").utterances).words.wer < 0.25
