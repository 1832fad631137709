"""Fine-tunes a trained model's TDNN layers or feature network on new speakers and rooms."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.discriminative.feature_augmentation import FeatureAugmentation
from dmhmm.trainer.discriminative.minibatches import FRAME_BATCH_SHAPE, AlignedDataset
from dmhmm.trainer.discriminative.network_adaptation import AdaptableNetwork
from dmhmm.trainer.discriminative.softmax import DEFAULT_LOGIT_SCALE, convert_to_softmax
from dmhmm.trainer.discriminative.tdnn import Tdnn
from dmhmm.trainer.discriminative.tdnn_criteria import FrameCriterion
from dmhmm.trainer.discriminative.tdnn_training import TdnnTrainer
from dmhmm.trainer.model import Model

log = logging.getLogger("dmhmm")

#: The probability mass added to the state priors, uniformly.
_PRIOR_SMOOTHING = 0.05
#: A feature network's chunks are longer than its memory, and its few parameters need larger steps.
_NETWORK_BATCH_SHAPE, _NETWORK_RATE_FACTOR = (128, 6), 4


def adapt_layers(
    model: Model,
    data: Dataset,
    *,
    epochs: int = 6,
    max_hours: float = 20.0,
    learning_rate: float = 0.002,
    frequency_warp: float = 0.5,
    cepstral_offset: float = 0.15,
    l1_penalty: float = 0.001,
) -> Model:
    """Fine-tune the layers under frozen Gaussians and tables, if held-out cross-entropy improves.

    The softmax bias is given the new data's state priors, so that the layers do not learn them.
    """
    if not model.transform.is_nonlinear or (model.gaussians.variances != 1).any():
        log.info("  the model has no layers that can be adapted")
        return model
    rng, context = np.random.default_rng(data.seed), model.transform.context
    shape, logit_scale = FRAME_BATCH_SHAPE, DEFAULT_LOGIT_SCALE
    if model.transform.network:
        shape, logit_scale = _NETWORK_BATCH_SHAPE, 1
        learning_rate *= _NETWORK_RATE_FACTOR
    dataset = AlignedDataset(model, data, context, by_original=True)
    criterion = FrameCriterion(model, dataset.compute_state_weights(), 0)
    sample, output_count = dataset.sample_minibatches(rng, shape), criterion.output_count
    counts = sum(map(criterion.count_targets, sample), np.zeros(output_count))
    softmax = convert_to_softmax(model.gaussians, output_count) / np.float32(logit_scale)
    softmax[-1] += np.log(counts / counts.sum() + _PRIOR_SMOOTHING / len(counts))
    cepstra = np.hstack([batch.cepstra for batch in sample])
    network = (
        AdaptableNetwork(model.transform, softmax)
        if model.transform.network
        else Tdnn.from_transform(model.transform, softmax, cepstra)
    )
    held_out = AlignedDataset(model, data.get_held_out_subset(), context, by_original=True)
    batches = held_out.sample_minibatches(rng, shape)

    def compute_held_out_objective() -> float:
        value = sum(criterion(batch, network.compute_logits(batch.cepstra)[0]) for batch in batches)
        return value / max(sum(float(batch.weights.sum()) for batch in batches), 1)

    before = compute_held_out_objective()
    augmentation = FeatureAugmentation(frequency_warp, cepstral_offset)
    source = partial(dataset.iterate_epoch, *shape, augmentation, 1, rng)
    trainer = TdnnTrainer(network, criterion, data.workers, l1_penalty, freeze_softmax=True)
    trainer.run_epochs(source, dataset.limit_epochs(epochs, max_hours), learning_rate)
    after = compute_held_out_objective()
    log.info("  held-out log-posterior: %.3f before, %.3f after", before, after)
    return replace(model, transform=network.build_transform()) if after > before else model
