"""Discriminative training of the quantized tables, with early stopping on held-out speakers."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, cast

import numpy as np

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.discriminative.basis import Basis
from dmhmm.trainer.discriminative.criteria import Criterion
from dmhmm.trainer.discriminative.feature_augmentation import FeatureAugmentation
from dmhmm.trainer.discriminative.supervision import Chunk, build_supervision, load_chunks
from dmhmm.trainer.discriminative.table_network import TableNetwork
from dmhmm.trainer.discriminative.table_training import TableTrainer
from dmhmm.trainer.discriminative.training_loop import TrainingLoop
from dmhmm.trainer.export import get_discrete_mixtures
from dmhmm.trainer.model import Model

log = logging.getLogger("dmhmm")

#: A hybrid criterion switches once the gradient norm changes by less than this over so many epochs.
_CONVERGENCE_TOLERANCE, _CONVERGENCE_EPOCHS = 0.1, 5
_EARLY_STOPPING_EPOCHS = 3
_VALIDATION_HOURS = 0.5


def train_discriminatively(
    model: Model,
    data: Dataset,
    *,
    criterion: Literal["lattice-free", "ml", "mmi", "mmse", "ml/mmse", "mmi/mmse"] = "lattice-free",
    epochs: int = 4,
    learning_rate: float = 0.007,
    batch_seconds: float = 120.0,
    acoustic_scale: float = 0.2,
    boost: float = 0.1,
    cross_entropy_weight: float = 0.0,
    quadratic_step_scale: float = 0.5,
    cell_step_scale: float = 0.0,
    damping: float = 0.02,
    frequency_warp: float = 0.4,
    cepstral_offset: float = 0.3,
    bigram_flattening: float = 0.0,
    fixed_alignments: bool = False,
    interpolation_weight: float = 1.0,
) -> Model:
    """Train tables, weights and transitions by gradient ascent, keeping tying and quantization.

    "lattice-free" is LF-MMI; the other criteria treat each transcript as a class. Returns the epoch
    with the best held-out MMI (the last, with no held-out set), its change scaled by
    `interpolation_weight`. `fixed_alignments` aligns with the initial model, since over many steps
    silence absorbs word boundaries. `damping` is Adam's epsilon, in frames.
    """
    by_class, workers = criterion != "lattice-free", data.workers.without_cluster()
    phases = cast(list[Criterion], criterion.split("/") if by_class else ["mmi"])
    make_basis = partial(Basis, quadratic_scale=quadratic_step_scale, cell_scale=cell_step_scale)
    basis = make_basis(get_discrete_mixtures(model), model.self_loop_probs)
    initial = TableNetwork(model, basis.apply_offsets(np.zeros(basis.size, np.float32)))
    supervision = build_supervision(
        model,
        data,
        by_class=by_class,
        flattening=bigram_flattening,
        scale=acoustic_scale,
        boost=boost,
        cross_entropy_weight=cross_entropy_weight,
    )
    batch_frames = batch_seconds / model.analysis.frame_seconds
    epoch_steps = sum(sum(shard.lengths) for shard in data.shards) / max(batch_frames, 1)
    make_trainer = partial(
        TableTrainer,
        model,
        supervision=replace(supervision, alignment_network=initial if fixed_alignments else None),
        epsilon=damping * acoustic_scale,
        averaging_steps=epoch_steps * max(epochs / 8, 0.5),
    )
    held_out = data.get_held_out_subset()
    shards = held_out.select_subset(hours=_VALIDATION_HOURS).shards if data.held_out else ()
    held_out_chunks = list(load_chunks(model, data, shards, supervision, None, 0))

    def compute_held_out_mmi(network: TableNetwork) -> float:
        """Return MMI per sample, which is far less noisy than the held-out error rate."""
        totals = np.zeros(2)
        for objective in workers.map(
            supervision.compute_objective, held_out_chunks, network, "mmi"
        ):
            totals += objective.value, objective.sample_count
        return totals[0] / max(totals[1], 1)

    def get_learning_rate(_: int, progress: float) -> float:
        return learning_rate * (0.55 + 0.45 * math.cos(math.pi * min(progress, 1)))

    trainer, gradient_norms = make_trainer(basis, phases.pop(0)), []
    augmentation = FeatureAugmentation(frequency_warp, cepstral_offset)
    best_model, best_mmi, best_epoch, switch_epoch = model, compute_held_out_mmi(initial), 0, 0
    if data.held_out:
        log.info("  held-out MMI %.4f", best_mmi)
    for epoch in range(1, epochs + 1):
        order = np.random.default_rng((data.seed, epoch)).permutation(len(data.shards))
        shards = tuple(data.shards[i] for i in order)
        chunks = load_chunks(model, data, shards, supervision, augmentation, epoch)
        objective = TrainingLoop(trainer, workers, get_learning_rate).run_steps(
            (batch, (epoch - 1 + index / epoch_steps) / epochs)
            for index, batch in enumerate(_batch_chunks(chunks, batch_frames))
        )
        network = trainer.build_network(interpolation_weight * trainer.mean_offsets)
        mmi = compute_held_out_mmi(network)
        suffix = f", held-out MMI {mmi:.4f}" if data.held_out else ""
        log.info("  epoch %d: %s %.4f%s", epoch, trainer.criterion.upper(), objective, suffix)
        if mmi >= best_mmi:
            best_model, best_mmi, best_epoch = network.build_model(), mmi, epoch
        gradient_norms.append(float(np.linalg.norm(trainer.gradient_sum)))
        trainer.gradient_sum[:] = 0
        if phases and _has_converged(gradient_norms):
            log.info("  the gradient norm has converged: switching to %s", phases[0].upper())
            basis, switch_epoch = make_basis(network.discrete, network.self_loop_probs), epoch
            trainer = make_trainer(basis, phases.pop(0))
        elif not phases and epoch - max(best_epoch, switch_epoch) >= _EARLY_STOPPING_EPOCHS:
            break
    return replace(
        best_model, discrete=replace(get_discrete_mixtures(best_model), best_epoch=best_epoch)
    )


def _batch_chunks(chunks: Iterable[Chunk], min_frames: float) -> Iterator[list[Chunk]]:
    batch: list[Chunk] = []
    for chunk in chunks:
        batch.append(chunk)
        if sum(len(item.leaves) for item in batch) >= min_frames:
            yield batch
            batch = []
    if batch:
        yield batch


def _has_converged(gradient_norms: list[float]) -> bool:
    """Return whether the per-epoch gradient norm has stopped changing, relative to the first."""
    if len(gradient_norms) <= _CONVERGENCE_EPOCHS:
        return False
    change = abs(gradient_norms[-1] - gradient_norms[-1 - _CONVERGENCE_EPOCHS])
    return change < _CONVERGENCE_TOLERANCE * gradient_norms[0]
