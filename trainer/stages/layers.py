"""Trains TDNN features that need only one Gaussian per state."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.discriminative.feature_augmentation import FeatureAugmentation
from dmhmm.trainer.discriminative.minibatches import (
    FRAME_BATCH_SHAPE,
    SEQUENCE_BATCH_SHAPE,
    AlignedDataset,
)
from dmhmm.trainer.discriminative.softmax import DEFAULT_LOGIT_SCALE, convert_to_gaussians
from dmhmm.trainer.discriminative.supervision import build_denominator_graph
from dmhmm.trainer.discriminative.tdnn import LayerShape, Tdnn, compute_context
from dmhmm.trainer.discriminative.tdnn_criteria import FrameCriterion, SequenceCriterion
from dmhmm.trainer.discriminative.tdnn_training import TdnnTrainer
from dmhmm.trainer.model import Model

_SEQUENCE_RATE_FACTOR = 0.2


def train_layers(
    model: Model,
    data: Dataset,
    *,
    kernel_sizes: tuple[int, ...] = (3, 3, 3, 3, 1),
    dilations: tuple[int, ...] = (1, 1, 2, 3, 1),
    layer_widths: tuple[int, ...] = (64, 64, 64, 80, 96),
    dims: int = 32,
    alignment_source: Literal["own", "original"] = "own",
    epochs: int = 8,
    max_hours: float = 100.0,
    sequence_fraction: float = 0.15,
    min_sequence_words: int = 0,
    acoustic_scale: float = 0.5,
    cross_entropy_weight: float = 0.1,
    learning_rate: float = 0.008,
    frequency_warp: float = 0.5,
    cepstral_offset: float = 0.15,
    max_tempo: float = 1.0,
    corpus_prior_weight: float = 0.0,
    l1_penalty: float = 0.0005,
    logit_scale: float = DEFAULT_LOGIT_SCALE,
) -> Model:
    """Replace the transform with a TDNN trained on the model's state alignments.

    Cross-entropy training lasts `epochs`, or `max_hours` of audio if that is less. LF-MMI then
    lasts `sequence_fraction` of that. Acoustic scores are `logit_scale` times the logits.
    """
    shapes = list(map(LayerShape._make, zip(kernel_sizes, dilations, layer_widths, strict=True)))
    rng, context = np.random.default_rng(data.seed), compute_context(shapes)
    dataset = AlignedDataset(model, data, context, by_original=alignment_source == "original")
    frame_criterion = FrameCriterion(model, dataset.compute_state_weights(), corpus_prior_weight)
    sample = dataset.sample_minibatches(rng)
    cepstra = np.concatenate([batch.cepstra for batch in sample], axis=1)
    output_count = frame_criterion.output_count
    network = Tdnn(shapes, dims, output_count, cepstra.reshape(-1, cepstra.shape[2]), rng)
    epoch_count = dataset.limit_epochs(epochs, max_hours)
    augmentation = FeatureAugmentation(frequency_warp, cepstral_offset)
    source = partial(dataset.iterate_epoch, augmentation=augmentation, rng=rng)
    make_trainer = partial(TdnnTrainer, network, workers=data.workers, l1_penalty=l1_penalty)

    trainer = make_trainer(frame_criterion)
    frame_source = partial(source, *FRAME_BATCH_SHAPE, tempo=max_tempo)
    trainer.run_epochs(frame_source, epoch_count, learning_rate)
    priors = (trainer.target_counts + 1) / (trainer.target_counts + 1).sum()
    log_priors = np.log(priors).astype(np.float32)
    if sequence_fraction:
        bigram = build_denominator_graph(model, data, 0.0)
        starts = priors[: len(bigram.states)].astype(np.float32)
        bigram = bigram._replace(graphs=bigram.graphs._replace(starts=starts))
        sequence_criterion = SequenceCriterion(
            frame_criterion,
            bigram,
            model.self_loop_probs,
            log_priors,
            acoustic_scale,
            cross_entropy_weight,
            min_sequence_words,
        )
        # Tempo perturbation skips states, which no path of the bigram can do.
        make_trainer(sequence_criterion).run_epochs(
            partial(source, *SEQUENCE_BATCH_SHAPE, tempo=1),
            epoch_count * sequence_fraction,
            learning_rate * _SEQUENCE_RATE_FACTOR,
        )

    states, softmax = len(model.self_loop_probs), logit_scale * network.parameters[-1]
    features = np.hstack([network.compute_logits(batch.cepstra)[1][-2] for batch in sample])
    transform, gaussians = convert_to_gaussians(
        network.build_transform(),
        features.reshape(-1, dims),
        softmax[:-1, :states],
        (softmax[-1] - logit_scale * log_priors)[:states],
        priors[:states],
    )
    genones = np.arange(states, dtype=np.int32)
    return replace(model, transform=transform, gaussians=gaussians, genones=genones, discrete=None)
