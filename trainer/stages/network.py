"""Trains a streaming feature network, and the tables on its features, from a model's alignments."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import MAX_NETWORK_CONTEXT
from dmhmm.formats.blob.network import MAX_RESIDUAL_DELAY, WEIGHTS_PER_WORD
from dmhmm.trainer.compress.codebooks import design_codebooks
from dmhmm.trainer.compress.discretization import discretize_gaussians
from dmhmm.trainer.dataset.cache import get_cache_path
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.discriminative.softmax import DEFAULT_LOGIT_SCALE
from dmhmm.trainer.discriminative.tdnn_criteria import PHONE_LOOP_WEIGHT, get_loop_states
from dmhmm.trainer.frontend import Analysis, Network, NetworkLayer, Transform
from dmhmm.trainer.hashing import compute_digest, hash_source_files
from dmhmm.trainer.model import DiscreteMixtures, Gaussians, Model
from dmhmm.trainer.network.extraction import (
    SpectrogramExtractor,
    extract_noise_bank,
    extract_speech_bank,
)
from dmhmm.trainer.network.records import NetworkSchedule, NetworkShape, TrainedNetwork

log = logging.getLogger("dmhmm")

MEL_BANDS, CEPSTRA = 32, 24
#: The normalization recovers from a sound 30 dB above the speech in a second.
_PEAK_DECAY_DB_PER_SECOND = 30.0
#: Speech at an SNR of 6 dB raises c0 by little more than this.
_GATE_DB = 4.5
#: Table clustering weighs each state by its prior, times this many frames.
_OCCUPANCY_FRAMES = 1e6


def train_network(
    model: Model,
    data: Dataset,
    *,
    channels: int = 192,
    blocks: int = 7,
    stride: int = 3,
    lookahead: int = 3,
    dims: int = 40,
    feature_bits: int = 5,
    scene_hours: float = 1000.0,
    batch_scenes: int = 32,
    learning_rate: float = 0.006,
    density: float = 0.3,
    corpus_prior_weight: float = 0.5,
) -> Model:
    """Replace the front end, Gaussians and tables of `model`, keeping its trees and frame rate."""
    from dmhmm.trainer.network.mixing import SceneMixer
    from dmhmm.trainer.network.training import NetworkTrainer, select_device

    extractor = SpectrogramExtractor(make_network_analysis(model), model.trees.states_per_phone)
    speech, held_out = (
        extract_speech_bank(model, part, extractor) for part in (data, data.get_held_out_subset())
    )
    noise, device = extract_noise_bank(data, extractor), select_device()
    log.info("  %d words; training on the %s", len(speech.bounds) // 2, device.type)
    shape = NetworkShape(channels, blocks, stride, lookahead, dims)
    schedule = NetworkSchedule(
        scene_hours, batch_scenes, learning_rate, density, corpus_prior_weight, data.seed
    )
    source = hash_source_files("trainer/network/*.py")
    key = compute_digest(source, shape, schedule, device.type, *speech, *noise)
    trainer = NetworkTrainer(
        SceneMixer(speech, noise, extractor.setup, device),
        shape,
        schedule,
        loop_states=get_loop_states(model),
        loop_share=PHONE_LOOP_WEIGHT,
        corpus_count=1 + int(max(speech.corpora.max(), held_out.corpora.max())),
        initial_means=_get_initial_means(model),
    )
    trained = trainer.train(
        SceneMixer(held_out, noise, extractor.setup, device),
        get_cache_path("checkpoints", key).with_suffix(".pt"),
        thread_count=data.workers.jobs,
    )
    return build_network_model(model, shape, trained, feature_bits, data.seed)


def find_setting_errors(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield what prevents the stage from running with `settings`, by recipe key."""
    stride, lookahead = settings["stride"], settings["lookahead"]
    if not find_spec("torch"):
        yield 'needs PyTorch: install dmhmm with the extra "torch"'
    if settings["channels"] % WEIGHTS_PER_WORD or stride * settings["dims"] % WEIGHTS_PER_WORD:
        yield f"channels, and stride times dims, must be multiples of {WEIGHTS_PER_WORD}"
    if (lookahead + 1) * stride > MAX_NETWORK_CONTEXT + 1:
        yield f"(lookahead + 1) times stride must be at most {MAX_NETWORK_CONTEXT + 1}"
    if lookahead > MAX_RESIDUAL_DELAY * settings["blocks"]:
        yield f"lookahead must be at most {MAX_RESIDUAL_DELAY} times blocks"


def _get_initial_means(model: Model) -> NDArray[np.float32]:
    """Return the means of a model that a softmax trained, which already place similar states."""
    means = model.gaussians.means[model.genones, 0]
    if model.transform.layers:
        return means / np.float32(np.sqrt(DEFAULT_LOGIT_SCALE))
    return means if model.transform.network else means[:, :0]


def make_network_analysis(model: Model) -> Analysis:
    """Return a network's cepstral analysis, with the frames of `model`."""
    old = model.analysis
    return Analysis(
        *(old.sample_rate, old.hop_ms, old.window_ms, MEL_BANDS, CEPSTRA),
        gate_db=_GATE_DB,
        peak_decay_db_per_second=_PEAK_DECAY_DB_PER_SECOND,
    )


def build_network_model(
    model: Model, shape: NetworkShape, trained: TrainedNetwork, feature_bits: int, seed: int
) -> Model:
    """Return `model` with the `trained` network, and a table of `feature_bits` for each feature."""
    layers, dims = tuple(NetworkLayer(**layer) for layer in trained.layers), shape.feature_count
    network = Network(shape.stride, shape.lookahead, layers)
    matrix, bias = np.zeros((dims, 0), np.float32), np.zeros(dims, np.float32)
    # Training has one class for all of silence.
    silence_count, states = model.trees.states_per_phone, np.arange(len(trained.means))
    classes = np.where(states < silence_count, 0, states)
    means, log_weights = trained.means[classes, None], trained.log_weights[classes, None]
    gaussians = Gaussians(means, np.ones_like(means), log_weights, shared_dims=dims)
    occupancy = _OCCUPANCY_FRAMES * trained.priors[classes, None]
    occupancy[:silence_count] /= silence_count
    codebooks = design_codebooks(
        trained.features, trained.states, subvectors=dims, bits=feature_bits * dims, seed=seed
    )
    tables = discretize_gaussians(gaussians, codebooks)
    return replace(
        model,
        analysis=replace(make_network_analysis(model), prior_mean=trained.cepstral_mean),
        transform=Transform(network.context, matrix, bias, network=network),
        gaussians=gaussians,
        genones=states.astype(np.int32),
        discrete=DiscreteMixtures(codebooks, tables, log_weights, occupancy),
    )
