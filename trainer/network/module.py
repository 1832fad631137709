"""The streaming feature network in PyTorch, with the decoder's rounding in its forward pass."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dmhmm.formats.blob.network import (
    ACTIVATION_Q,
    FILTER_TAPS,
    MAX_ACTIVATION,
    NIBBLE_ZERO,
    NO_RESIDUAL,
    RESIDUAL_Q,
)
from dmhmm.trainer.network.records import NetworkShape

#: The step of a row of 4-bit weights over its RMS. It minimises the error for Gaussian weights.
_WEIGHT_STEP = 0.34
#: Cepstra have a standard deviation of about 3.
_INPUT_SCALE = 1 / 3
#: The tree quantizers' error, over a feature's standard deviation.
_FEATURE_NOISE = 0.07
#: A state's log weight stays within this many nats of zero, so that a byte holds it.
_MAX_LOG_WEIGHT = 4.0


def _fake_quantize(values: Tensor, fraction_bits: int, low: int, is_rounded: bool) -> Tensor:
    """Clamp to `low` to MAX_ACTIVATION steps, and round with a straight-through gradient."""
    step = 2.0**-fraction_bits
    values = functional.hardtanh(values, low * step, MAX_ACTIVATION * step)
    if is_rounded:  # several times faster on a CPU than PyTorch's fake quantization
        values.data.mul_(1 / step).round_().mul_(step)
    return values


def _compute_weight_steps(matrix: Tensor) -> Tensor:
    return _WEIGHT_STEP * matrix.square().mean(1, keepdim=True).sqrt()


def clip_outliers(matrix: Tensor) -> None:
    """Keep each weight of `matrix` within half a step of the 4-bit range, in place."""
    steps = _compute_weight_steps(matrix)
    matrix.clamp_(-(NIBBLE_ZERO + 0.5) * steps, (NIBBLE_ZERO - 0.5) * steps)


class _Projection(nn.Module):
    """An affine map of (scene, step, channel) whose rows are rounded to 4 bits."""

    def __init__(self, input_count: int, output_count: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(output_count, input_count) * input_count**-0.5)
        self.bias = nn.Parameter(torch.zeros(output_count))

    def quantize_rows(self) -> tuple[Tensor, Tensor]:
        """Return the (output, input) integer weights and the (output, 1) steps."""
        matrix = self.matrix.detach()
        steps = _compute_weight_steps(matrix)
        return (matrix / steps).round().clamp(-NIBBLE_ZERO, NIBBLE_ZERO - 1), steps

    def forward(self, values: Tensor, is_rounded: bool) -> Tensor:
        matrix: Tensor = self.matrix
        if is_rounded:
            matrix = matrix + (torch.mul(*self.quantize_rows()) - matrix).detach()
        return functional.linear(values, matrix, self.bias)


class _Block(nn.Module):
    """A causal depthwise filter, a rectifier and a projection, plus a delayed residual."""

    def __init__(self, channels: int, output_count: int, residual_delay: int) -> None:
        super().__init__()
        self.residual_delay = residual_delay
        filters = 0.3 * torch.randn(channels, 1, FILTER_TAPS)
        filters[..., -1 - max(residual_delay, 0)] += 0.5
        self.filters = nn.Parameter(filters)
        # The scale is fixed, so that a penalty on the activations can only make them sparser.
        self.norm = nn.BatchNorm2d(channels, momentum=0.02)
        self.norm.weight.requires_grad_(False)
        nn.init.constant_(self.norm.bias, -0.3)
        self.projection = _Projection(channels, output_count)

    def forward(self, values: Tensor, is_rounded: bool) -> tuple[Tensor, Tensor]:
        """Return the outputs and the rectified activations."""
        channels, _, taps = self.filters.shape
        values = _fake_quantize(values, RESIDUAL_Q, -MAX_ACTIVATION, is_rounded)
        history = torch.cat([values[:, :1].expand(-1, taps - 1, -1), values], 1)
        image = history[:, None].permute(0, 3, 1, 2)  # channels-last, which has fast kernels
        filtered = self.norm(functional.conv2d(image, self.filters[:, None], groups=channels))
        activations = _fake_quantize(
            filtered.permute(0, 2, 3, 1)[:, 0], ACTIVATION_Q, 0, is_rounded
        )
        outputs = self.projection(activations, is_rounded)
        if self.residual_delay != NO_RESIDUAL:
            outputs = outputs + history.narrow(1, taps - 1 - self.residual_delay, values.shape[1])
        return outputs, activations


class FeatureNetwork(nn.Module):
    """Maps cepstra to features, and features to a logit for each state's unit Gaussian."""

    def __init__(self, shape: NetworkShape, cepstrum_count: int, state_count: int) -> None:
        super().__init__()
        self.shape = shape
        self.first = _Projection(shape.stride * cepstrum_count, shape.channels)
        # The first blocks share the lookahead, so that residuals stay aligned with the labels.
        delays = [len(range(index, shape.lookahead, shape.blocks)) for index in range(shape.blocks)]
        sizes = [(shape.channels, delay) for delay in delays]
        sizes.append((shape.stride * shape.feature_count, NO_RESIDUAL))
        self.blocks = nn.ModuleList(
            _Block(shape.channels, output_count, delay) for output_count, delay in sizes
        )
        self.means = nn.Parameter(0.1 * torch.randn(state_count, shape.feature_count))
        self.raw_log_weights = nn.Parameter(torch.zeros(state_count))

    @property
    def log_weights(self) -> Tensor:
        return _MAX_LOG_WEIGHT * torch.tanh(self.raw_log_weights / _MAX_LOG_WEIGHT)

    def forward(self, cepstra: Tensor, is_rounded: bool) -> tuple[Tensor, Tensor]:
        """Return (scene, frame, feature) features, and (block, scene, step, channel) activations.

        The last `lookahead` steps of (scene, frame, cepstrum) `cepstra` have no features.
        """
        values = _fake_quantize(cepstra, RESIDUAL_Q, -MAX_ACTIVATION, is_rounded) * _INPUT_SCALE
        values = values.reshape(len(values), -1, self.first.matrix.shape[1])
        values, activations = self.first(values, is_rounded), []
        for block in self.blocks:
            values, rectified = block(values, is_rounded)
            activations.append(rectified)
        features = values[:, self.shape.lookahead :].reshape(len(values), -1, self.means.shape[1])
        if self.training:
            scales = features.square().mean((0, 1)) - features.mean((0, 1)).square()
            features = features + torch.randn_like(features) * (_FEATURE_NOISE * scales.sqrt())
        return features, torch.stack(activations)

    def compute_logits(self, features: Tensor, corpora: Tensor, log_priors: Tensor) -> Tensor:
        """Return (frame, state) logits, given each frame's corpus and (corpus, state) priors."""
        offsets = log_priors + self.log_weights - self.means.square().sum(1) / 2
        indicators = corpora[:, None] == torch.arange(len(log_priors), device=corpora.device)
        return torch.cat([features, indicators], 1) @ torch.cat([self.means.T, offsets])

    @torch.no_grad()
    def export_layers(self) -> list[dict[str, Any]]:
        """Return the fields of each `NetworkLayer`, with batch normalization folded in."""

        def export_layer(
            projection: _Projection, scale: float, filters: Tensor, bias: Tensor, delay: int
        ) -> dict[str, Any]:
            weights, steps = projection.quantize_rows()
            tensors = {
                "filters": filters,
                "filter_bias": bias,
                "weights": weights.to(torch.int8),
                "scales": steps[:, 0] * scale,
                "bias": projection.bias,
            }
            arrays = {name: x.detach().cpu().contiguous().numpy() for name, x in tensors.items()}
            return arrays | {"residual_delay": delay}

        no_filters = torch.zeros(0, self.first.matrix.shape[1])
        layers = [export_layer(self.first, _INPUT_SCALE, no_filters, torch.zeros(0), NO_RESIDUAL)]
        block: Any
        for block in self.blocks:
            gains = (block.norm.running_var + block.norm.eps).rsqrt()
            bias = block.norm.bias - block.norm.running_mean * gains
            filters = block.filters[:, 0].T * gains
            layers.append(export_layer(block.projection, 1, filters, bias, block.residual_delay))
        return layers
