"""The front end of `reference_decoder`, following docs/front-end.md."""

import struct
from types import SimpleNamespace

import numpy as np

TABLE_DTYPES = {
    "window": "<i2", "mel_widths": "u1", "mel_weights": "u1", "floors": "<i4", "dct": "<i2",
    "prior_mean": "<i2", "matrix": "i1", "shifts": "u1", "shapes": "u1", "nodes": "<i2",
    "layers": "<i4", "weights": "u1", "biases": "<i4",
}  # fmt: skip


def clamp(value, limit):
    return max(-limit, min(value, limit))


def compute_abs1(values):
    return np.where(values < 0, -values - 1, values)


def compute_magnitudes(values):
    """Return the 256 bin magnitudes of 512 block-scaled `values`. Floats hold exact integers."""
    blocks, angles = (values[:256] + 1j * values[256:])[None], np.array([0.25])
    for _ in range(4):
        twiddles = np.round(4096 * np.exp(2j * np.pi * np.outer(angles / 4, range(4))))
        products = (blocks.reshape(len(angles), 4, -1) * twiddles[..., None] + 2048 + 2048j) / 4096
        a, b, c, d = (np.floor(products.real) + 1j * np.floor(products.imag)).transpose(1, 0, 2)
        outputs = [a + c + b + d, a - c + 1j * (b - d), a + c - b - d, a - c - 1j * (b - d)]
        angles = (np.add.outer(angles, range(4)) / 4).ravel()
        blocks = np.stack(outputs, axis=1).reshape(len(angles), -1)
    spectrum = blocks[np.argsort(np.minimum(angles, 1 - angles)), 0]
    real, imaginary = compute_abs1(np.int64([spectrum.real, spectrum.imag]))
    total, gap = real + imaginary, compute_abs1(real - imaginary)
    return (179 * total + 37 * gap + np.maximum(71 * gap - 31 * total, 0) + 320) >> 8


class FrontEnd:
    def __init__(self, section):
        settings = struct.unpack_from("<11i", section)
        _, self.hop, self.context, self.first_bin, self.gate, self.noise_start = settings[:6]
        self.noise_rise, energy_frames, prior_frames, self.mean_frames, header_size = settings[6:]
        self.tables = SimpleNamespace(layers=[])
        directory = struct.iter_unpack("<2i", section[40:header_size])
        for (name, dtype), (offset, count) in zip(TABLE_DTYPES.items(), directory, strict=False):
            setattr(
                self.tables, name, np.frombuffer(section, dtype, count, offset).astype(np.int64)
            )
        self.mean = (self.tables.prior_mean << 15) + 16384
        self.prior_frames = np.r_[energy_frames, np.full(len(self.mean) - 1, prior_frames)]
        self.noise_floor, self.update_count, self.frame_count = self.noise_start, 0, 0
        self.buffer, self.flags, self.unread = [], [], []

    def compute_cepstra(self, samples):
        tables, values = self.tables, np.zeros(512, np.int64)
        values[: len(tables.window)] = np.diff(samples.astype(np.int64)) * tables.window
        total = 512 + int((compute_abs1(values) >> 10).sum())
        shift = (total + (total >> 4)).bit_length() - 9
        magnitudes = compute_magnitudes((values + (1 << (shift - 1))) >> shift)
        magnitudes = magnitudes[self.first_bin :][: len(tables.mel_weights)]
        runs = np.repeat(np.eye(len(tables.mel_widths), dtype=np.int64), tables.mel_widths, axis=1)
        rising = runs @ (magnitudes * tables.mel_weights) >> 4
        falling = (runs @ magnitudes << 2) - rising
        energy = np.maximum(rising[:-1] + falling[1:] + (tables.floors >> shift), 1)
        exponent = np.array([int(value).bit_length() - 1 for value in energy])
        fraction = (energy << 15 >> exponent) - 32768
        cubic = (fraction * (32768 - fraction) >> 15) * (13854 - (fraction * 5217 >> 15)) >> 15
        logs = ((exponent + shift - 31) << 8) + ((fraction + cubic + 64) >> 7)
        return ((8192 + tables.dct.reshape(-1, len(logs)) @ logs) >> 14).clip(-16383, 16383)

    def emit_frames(self, samples):
        """Yield once per emitted frame, with `buffer`, `flags` and `unread` updated."""
        length = len(self.tables.window) + 1
        for start in range(0, len(samples) - length + 1, self.hop):
            cepstra = self.compute_cepstra(samples[start : start + length])
            self.noise_floor = min(self.noise_floor + self.noise_rise, cepstra[0] << 8)
            self.flags.append((cepstra[0] << 8) - self.noise_floor >= self.gate)
            if self.flags[-1]:
                self.update_count = min(self.update_count + 1, self.mean_frames)
                frames = np.minimum(self.update_count + self.prior_frames, self.mean_frames)
                self.mean += (cepstra - (self.mean >> 15)) * ((32768 + (frames >> 1)) // frames)
            self.buffer += [cepstra - (self.mean >> 15)] * (1 if start else self.context + 1)
            self.frame_count += 1
            self.unread = samples[start + self.hop : start + length]
            if len(self.flags) > self.context:
                yield True

    def flush_frames(self, samples):
        self.unread = samples[self.frame_count * self.hop :]
        for _ in range(self.context if self.frame_count else 0):
            self.buffer.append(self.buffer[-1])
            self.flags.append(self.flags[-1])
            if len(self.flags) > self.context:
                yield True

    def has_digital_silence(self):
        return len(self.unread) >= 16 and (self.unread == self.unread[0]).all()

    def is_speech_resuming(self):
        ages = range(min(self.context + 6, 2 * self.context + 1, len(self.flags)))
        return any(self.flags[-1 - age] and self.buffer[-1 - age][0] > -144 for age in ages)

    def compute_features(self, frames):
        tables, values = self.tables, np.array(frames)
        if not len(tables.layers):
            matrix = tables.matrix.reshape(len(tables.shifts) // 4, -1, 4).transpose(0, 2, 1)
            sums = matrix[..., : values.size] @ values.ravel()
            return (sums.ravel() >> tables.shifts).clip(-32767, 32767)
        weights, biases, layers = tables.weights - 128, tables.biases, tables.layers.reshape(-1, 4)
        for depth, (taps, spacing, units, shift) in enumerate(layers, 1):
            starts = np.arange(len(values) - (taps - 1) * spacing)
            inputs = values[starts[:, None] + spacing * np.arange(taps)].reshape(len(starts), -1)
            matrix, weights = np.split(weights, [inputs.shape[1] * units])
            bias, biases = np.split(biases, [units])
            sums = inputs @ matrix.reshape(-1, units) + bias
            values = (sums >> shift).clip(-32767 if depth == len(layers) else 0, 32767)
        return values[0]

    def compute_leaves(self, frames):
        features, leaves = np.r_[self.compute_features(frames), 0], []
        words = self.tables.nodes.astype("<i2")
        for dimensions, bits in self.tables.shapes.reshape(-1, 2).tolist():
            node_count, node_words, node = (1 << bits) - 1, 2 if dimensions <= 2 else 3, 0
            nodes, words = np.split(words, [node_count * node_words])
            for _ in range(bits):
                entry = nodes[node * node_words :][:node_words]
                normal = entry[1:].view("i1")[: 1 if dimensions == 1 else None]
                node = 2 * node + 1 + int(normal @ features[: len(normal)] >> 8 > entry[0])
            leaves.append(node - node_count)
            features = features[dimensions:]
        return leaves
