"""Trains the feature network on freshly mixed scenes, by MMI and frame cross-entropy."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dmhmm.formats.files import atomic_write
from dmhmm.trainer.discriminative.optimizers import MuonOptimizer
from dmhmm.trainer.network.mixing import Minibatch, SceneMixer
from dmhmm.trainer.network.module import FeatureNetwork, clip_outliers
from dmhmm.trainer.network.records import NetworkSchedule, NetworkShape, TrainedNetwork
from dmhmm.trainer.network.sequence import (
    CHUNK_FRAMES,
    SUBSAMPLING,
    ScenePosteriors,
    StateBigram,
    count_transitions,
)

log = logging.getLogger("dmhmm")

#: A scene has this many frames with features, and then the network's lookahead.
_SCENE_FRAMES = 5 * CHUNK_FRAMES * SUBSAMPLING
_SCORED = np.s_[:, :_SCENE_FRAMES:SUBSAMPLING]
#: MMI scales log-likelihoods by this, because neighboring frames are not independent.
_ACOUSTIC_SCALE = 0.7
#: Cross-entropy trains the phone loop, and keeps each frame's scores calibrated for the confidence.
_CROSS_ENTROPY_WEIGHT = 0.3
#: Scenes are mixed for this many updates at once, which saves kernel launches on a GPU.
_UPDATES_PER_MIX = 8
_WARMUP_UPDATES = 200
#: Fractions of the training: when rounding starts, and when the matrices stop changing, so that
#: the other parameters can settle on the final 4-bit weights.
_ROUNDING_START, _MATRIX_END = 0.4, 0.97
_MOMENTUM, _MATRIX_DECAY = 0.95, 0.1
_SILENCE_WEIGHT = 0.5
#: The probability of a state in a corpus that never has it, over its pooled probability.
_MIN_PRIOR_RATIO = 0.01
_REPORT_SECONDS = 60
_VALIDATION_SCENES, _DENSITY_SCENES = 512, 16


def select_device() -> torch.device:
    """Return a CUDA device if there is one, and else the CPU."""
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class NetworkTrainer:
    """One training run.

    The cross-entropy's targets are the numerator's posteriors, except for `loop_share`, which goes
    to the phone loop's state `loop_states[state]`. That puts both kinds of state on one scale.
    The states' means start from the (state, dimension) `initial_means`, as far as those go.
    """

    def __init__(
        self,
        mixer: SceneMixer,
        shape: NetworkShape,
        schedule: NetworkSchedule,
        *,
        loop_states: NDArray[np.integer],
        loop_share: float,
        corpus_count: int,
        initial_means: NDArray[np.float32],
    ) -> None:
        torch.manual_seed(schedule.seed)
        mixer.generator.manual_seed(schedule.seed)
        self._mixer, self._schedule, self._loop_share = mixer, schedule, loop_share
        self._frame_count = (-(-_SCENE_FRAMES // shape.stride) + shape.lookahead) * shape.stride
        sample = mixer.mix_minibatch(_VALIDATION_SCENES * 4, self._frame_count)
        device = sample.states.device
        self._loop_states = torch.as_tensor(loop_states, device=device).long()
        self._cepstral_mean = sample.cepstra[sample.states > 0].mean(0)
        self._priors, self._log_priors = self._estimate_priors(sample, corpus_count)
        self._bigram = self._estimate_bigram(sample)
        self._network = FeatureNetwork(shape, sample.cepstra.shape[2], len(loop_states)).to(device)
        known = torch.as_tensor(initial_means[:, : shape.feature_count])
        self._network.means.data[:, : known.shape[1]] = known
        self._sparsity_weight = torch.zeros((), device=device)
        named = [item for item in self._network.named_parameters() if item[1].requires_grad]
        self._matrices: list[Any] = [
            parameter for name, parameter in named if name.endswith("matrix")
        ]
        others = [parameter for name, parameter in named if not name.endswith("matrix")]
        # PyTorch's Muon computes in bfloat16, which is several times slower on most CPUs.
        self._muons = [MuonOptimizer(matrix.data, momentum=_MOMENTUM) for matrix in self._matrices]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.002, fused=True)

    def train(
        self, validation_mixer: SceneMixer, checkpoint: Path, *, thread_count: int
    ) -> TrainedNetwork:
        """Train, or resume from `checkpoint`, which is rewritten at every progress report."""
        torch.set_num_threads(thread_count)
        batch_hours = self._schedule.batch_scenes * _SCENE_FRAMES * self._mixer.frame_seconds / 3600
        total = max(round(self._schedule.hours / batch_hours), 1)
        validation_mixer.generator.manual_seed(0)
        validation = validation_mixer.mix_minibatch(_VALIDATION_SCENES, self._frame_count)
        first = self._load_checkpoint(checkpoint) if checkpoint.exists() else 0
        start_time = report_time = time.monotonic()
        for update, batch in zip(range(first, total), self._generate_minibatches(), strict=False):
            self._update_parameters(batch, update, total)
            is_due = time.monotonic() - report_time > _REPORT_SECONDS
            if update + 1 == total or (is_due and (update + 1) % _UPDATES_PER_MIX == 0):
                report_time = time.monotonic()
                minutes = (report_time - start_time) / (update + 1 - first) * (total - update) / 60
                log.info(
                    "  update %d of %d: validation accuracy %.3f, density %.2f, %.0f min left",
                    *(update + 1, total, *self._validate_network(validation), minutes),
                )
                self._save_checkpoint(checkpoint, update + 1)
        return self._export_network()

    def _estimate_priors(self, sample: Minibatch, corpus_count: int) -> tuple[Tensor, Tensor]:
        """Return the (state,) priors, and the (corpus, state) log priors given to the logits."""
        counts = torch.zeros(corpus_count, len(self._loop_states), device=sample.states.device)
        weights = self._get_frame_weights(sample)
        for states, share in self._get_targets(sample.states):
            counts.index_put_((sample.corpora, states), share * weights, accumulate=True)
        priors = (counts.sum(0) + 1) / (counts.sum(0) + 1).sum()
        ratios = counts / counts.sum(1, keepdim=True).clamp(min=1) / priors
        ratios[:, 0] = 1
        return priors, priors.log() + self._schedule.balance * (ratios + _MIN_PRIOR_RATIO).log()

    def _estimate_bigram(self, sample: Minibatch) -> StateBigram:
        """Count the recordings for rare transitions, and `sample` for those that mixing adds."""
        recorded, count = self._mixer.get_recorded_states(), len(self._loop_states)
        weight = len(recorded) / sample.states.numel()
        mixed = count_transitions(sample.states, count)
        return StateBigram(count_transitions(recorded, count) + weight * mixed)

    def _get_targets(self, states: Tensor) -> list[tuple[Tensor, float]]:
        return [(states, 1 - self._loop_share), (self._loop_states[states], self._loop_share)]

    def _get_frame_weights(self, batch: Minibatch) -> Tensor:
        return torch.where(batch.states > 0, 1, _SILENCE_WEIGHT) * batch.is_labelled

    def _generate_minibatches(self) -> Iterator[Minibatch]:
        size = self._schedule.batch_scenes
        while True:
            mixed = self._mixer.mix_minibatch(size * _UPDATES_PER_MIX, self._frame_count)
            yield from map(Minibatch, *(column.split(size) for column in mixed))

    def _run_network(self, batch: Minibatch, is_rounded: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Return (scene, frame, state) logits, the mean activation, and the density in speech."""
        features, activations = self._network(batch.cepstra - self._cepstral_mean, is_rounded)
        features, corpora = (x[_SCORED].flatten(0, 1) for x in (features, batch.corpora))
        logits = self._network.compute_logits(features, corpora, self._log_priors)
        is_speech = batch.states[:_DENSITY_SCENES, :: self._network.shape.stride] > 0
        density = ((activations[:, :_DENSITY_SCENES] > 0).float().mean((0, 3)) * is_speech).sum()
        density = density / is_speech.sum().clamp(min=1)
        return logits.unflatten(0, (len(batch.states), -1)), activations.mean(), density

    def _compute_posteriors(self, logits: Tensor, batch: Minibatch) -> ScenePosteriors:
        offsets = -_ACOUSTIC_SCALE * self._priors.log()
        scores = torch.add(offsets, logits, alpha=_ACOUSTIC_SCALE)
        return self._bigram.compute_posteriors(scores, batch.states, batch.is_labelled[_SCORED])

    @torch.no_grad()
    def _compute_gradient(self, logits: Tensor, batch: Minibatch) -> Tensor:
        """Return the gradient of the loss with respect to `logits`."""
        candidates, numerator, denominator = self._compute_posteriors(logits, batch)
        weights = self._get_frame_weights(batch)[_SCORED][..., None]
        mmi_weights = batch.is_labelled[_SCORED][..., None] / weights.sum()
        weights = weights * (_CROSS_ENTROPY_WEIGHT / weights.sum())
        gradient = logits.softmax(2).mul_(weights).addcmul_(denominator, mmi_weights)
        gradient.scatter_add_(2, candidates, -numerator * mmi_weights)
        for states, share in self._get_targets(candidates):
            gradient.scatter_add_(2, states, -share * weights * numerator)
        return gradient

    @torch.no_grad()
    def _validate_network(self, batch: Minibatch) -> tuple[float, float]:
        """Return the denominator's mean posterior of the right phone state in speech, and density.

        A state is right if its phone and position are those of one of the frame's candidates.
        """
        self._network.eval()
        logits, _, density = self._run_network(batch, is_rounded=True)
        candidates, _, denominator = self._compute_posteriors(logits, batch)
        is_right = torch.zeros_like(denominator, dtype=torch.bool)
        is_right.scatter_(2, self._loop_states[candidates], True)
        accuracy = (denominator * is_right[..., self._loop_states]).sum(2)
        return float(accuracy[batch.states[_SCORED] > 0].mean()), float(density)

    def _update_parameters(self, batch: Minibatch, update: int, total: int) -> None:
        self._network.train()
        progress = update / total
        logits, mean_activation, density = self._run_network(batch, progress >= _ROUNDING_START)
        gradients = self._compute_gradient(logits, batch), self._sparsity_weight
        torch.autograd.backward((logits, mean_activation), gradients)
        # An integral controller steers the penalty towards the target density.
        correction = 0.02 * (density - self._schedule.density)
        self._sparsity_weight = (self._sparsity_weight + correction).clamp(0, 10)
        matrix_rate, self._adam.param_groups[0]["lr"] = (
            self._schedule.learning_rate
            * min((update + 1) / _WARMUP_UPDATES, 1.25 * max(1 - progress / end, 0), 1)
            for end in (_MATRIX_END, 1)
        )
        for matrix, muon in zip(self._matrices, self._muons, strict=True):
            matrix.data *= 1 - matrix_rate * _MATRIX_DECAY
            muon.update_parameters(-matrix.grad, matrix_rate)
            clip_outliers(matrix.data)
        self._adam.step()
        self._network.zero_grad()

    def _get_buffers(self) -> list[Any]:
        return [self._sparsity_weight, *(muon.mean for muon in self._muons)]

    def _save_checkpoint(self, path: Path, update_count: int) -> None:
        states = self._network.state_dict(), self._adam.state_dict()
        random_states = torch.get_rng_state(), self._mixer.generator.get_state()
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            torch.save((update_count, states, self._get_buffers(), random_states), temporary)

    def _load_checkpoint(self, path: Path) -> int:
        """Restore the training state, and return the number of updates done."""
        update_count, states, buffers, random_states = torch.load(path, map_location="cpu")
        self._network.load_state_dict(states[0])
        self._adam.load_state_dict(states[1])
        for buffer, stored in zip(self._get_buffers(), buffers, strict=True):
            buffer.copy_(stored)
        torch.set_rng_state(random_states[0])
        self._mixer.generator.set_state(random_states[1])
        log.info("  resuming after update %d", update_count)
        return update_count

    @torch.no_grad()
    def _export_network(self) -> TrainedNetwork:
        network = self._network.eval()
        sample = self._mixer.mix_minibatch(_VALIDATION_SCENES, self._frame_count)
        features = network(sample.cepstra - self._cepstral_mean, is_rounded=True)[0]
        states = sample.states[:, : features.shape[1]]
        is_kept = (states > 0) | (torch.rand_like(features[..., 0]) < 0.15)
        tensors = self._cepstral_mean, network.means, network.log_weights, self._priors
        arrays = (x.detach().cpu().numpy() for x in (*tensors, features[is_kept], states[is_kept]))
        return TrainedNetwork(network.export_layers(), *arrays)
