"""The front end's section of the blob: settings, a directory of tables, and the tables.

The section starts with an int32 for each field of `FrontEndSettings`. Two follow for each table:
its byte offset in the section, a multiple of 4, and its element count. The directory ends where
the first table starts, and has `TABLE_COUNTS[format_version]` entries.
"""

from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

FFT_SIZE = 512
#: Bin k is centred on (k + 1/2) / FFT_SIZE of the sample rate.
BIN_COUNT = FFT_SIZE // 2
MAX_SAMPLE_RATE = 48_000
MAX_BANDS = 64
MAX_CEPSTRA = 32
MAX_CONTEXT = 7
#: The limit of `context` with a network, whose left context is its own history.
MAX_NETWORK_CONTEXT = 14
#: The maximum dimension of a spliced frame.
MAX_SPLICED = 320
MAX_SUBVECTORS = 40
MAX_DIMS = 4
MAX_BITS = 8
MAX_FEATURES = MAX_SUBVECTORS * MAX_DIMS
MAX_MEAN_FRAMES = 4096
MAX_LAYERS = 8
#: A layer's maximum input dimension, over all taps, and its maximum output dimension.
MAX_INPUTS = 256
MAX_UNITS = 192
MAX_BIAS = (1 << 30) - 1
#: The maximum bin count between the centres of two mel bands.
MAX_MEL_WIDTH = 60
MAX_FLOOR = 1 << 29
MAX_CEPSTRUM = (1 << 14) - 1
#: The maximum L1 norm of a DCT row.
MAX_DCT_ROW = 1 << 18

#: The fractional bits of each fixed-point quantity.
WINDOW_Q = 14
MEL_Q = 6
BAND_Q = 2
LOG_Q = 8
DCT_Q = 14
CEPSTRA_Q = 6
NOISE_Q = CEPSTRA_Q + 8
#: The base-2 logarithm of a band at a typical speech level, subtracted from every band.
LOG_REFERENCE = 31
#: The matrix is padded with zeros to multiples of these.
ROW_GROUP = 4
COLUMN_GROUP = 16
#: A layer's units are a multiple of this.
UNIT_GROUP = 16
#: A layer's weights are stored with this added, as a Cortex-M0 loads unsigned bytes faster.
WEIGHT_ZERO_POINT = 128
#: A tree goes right when `normal . features >> NORMAL_SHIFT` exceeds the node's offset.
NORMAL_SHIFT = 8

#: In the order of the directory, and of `FrontEnd`'s fields.
TABLE_DTYPES: dict[str, str] = {
    "window": "<i2",
    "mel_widths": "u1",
    "mel_weights": "u1",
    "floors": "<i4",
    "dct": "<i2",
    "prior_mean": "<i2",
    "matrix": "i1",
    "shifts": "u1",
    "shapes": "u1",
    "nodes": "<i2",
    "layers": "<i4",
    "weights": "u1",
    "biases": "<i4",
    "network": "<i4",
}
#: The directory's length in each format version. Version 2 added layers, and 3 the network.
TABLE_COUNTS = {1: 10, 2: 13, 3: 14}


@dataclass(frozen=True, eq=False)
class FrontEndSettings:
    """The int32 values at the start of the section, in field order."""

    sample_rate: int
    #: Samples from one frame to the next.
    hop: int
    #: Frames spliced on each side.
    context: int
    #: The FFT bin at which the first mel band starts.
    first_bin: int
    #: In NOISE_Q units of c0: the energy gate's threshold above the noise floor, the initial noise
    #: floor, and its maximum increase per frame.
    gate: int
    noise_start: int
    noise_rise: int
    #: The prior mean's weight in frames, for c0 and for the other cepstra.
    prior_energy_frames: int
    prior_frames: int
    #: The mean adapts at a rate of 1/n, until n reaches this.
    mean_frames: int


@dataclass(frozen=True, eq=False)
class FrontEnd(FrontEndSettings):
    """The fixed-point tables that map samples to quantizer leaves, flattened in row-major order."""

    #: Weights of the differences of neighbouring samples, so a frame spans one sample more.
    window: NDArray[np.int16]
    #: Bins from each band's centre to the next: one more than there are bands.
    mel_widths: NDArray[np.uint8]
    #: Each bin's weight in the upper of its two bands. The lower band has the complement.
    mel_weights: NDArray[np.uint8]
    #: The offset added to each band before the logarithm.
    floors: NDArray[np.int32]
    #: (cepstrum, band).
    dct: NDArray[np.int16]
    prior_mean: NDArray[np.int16]
    #: (group of features, spliced value, feature in the group), padded. Each subvector's features
    #: follow those of the previous one.
    matrix: NDArray[np.int8]
    #: The right shift of each row's sum.
    shifts: NDArray[np.uint8]
    #: (subvector, 2): its dimensions and its bits.
    shapes: NDArray[np.uint8]
    #: The trees' nodes in heap order: an int16 offset, then an int8 normal padded to 2 or 4.
    nodes: NDArray[np.int16]
    #: With layers there is no matrix: the last layer's outputs are the features.
    #: (layer, 4): tap count, tap spacing in frames, unit count, and right shift of the sums.
    layers: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    #: For each layer, (tap, input, unit), and a bias for each unit.
    weights: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    biases: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    #: With a network there are no layers and no matrix. See `formats.blob.network`.
    network: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def format_version(self) -> int:
        """The first blob format that can hold these tables."""
        return 3 if len(self.network) else 2 if len(self.layers) else 1

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.sample_rate

    @property
    def window_samples(self) -> int:
        """The samples that one frame spans."""
        return len(self.window) + 1

    @property
    def leaf_counts(self) -> tuple[int, ...]:
        return tuple(1 << int(bits) for bits in self.shapes[1::2])

    def count_frames(self, samples: int) -> int:
        return max(0, (samples - self.window_samples) // self.hop + 1)


def pack_front_end(front_end: FrontEnd) -> bytes:
    """Serialize the front end's section."""
    header = [getattr(front_end, setting.name) for setting in fields(FrontEndSettings)]
    listed = list(TABLE_DTYPES.items())[: TABLE_COUNTS[front_end.format_version]]
    start = 4 * (len(header) + 2 * len(listed))
    body = bytearray()
    for name, dtype in listed:
        table = getattr(front_end, name)
        header += [start + len(body), table.size]
        body += table.astype(dtype, casting="safe").tobytes()
        body += bytes(-len(body) % 4)
    return np.array(header, "<i4").tobytes() + body


def unpack_front_end(data: bytes | memoryview | NDArray[np.uint8]) -> FrontEnd:
    """Deserialize a validated section. The tables are views of `data`."""
    count = len(fields(FrontEndSettings))
    first_table = np.frombuffer(data, "<i4", count + 1)[-1]
    room = (first_table // 4 - count) // 2
    listed = max([TABLE_COUNTS[1], *(length for length in TABLE_COUNTS.values() if length <= room)])
    header = np.frombuffer(data, "<i4", count + 2 * listed).tolist()
    extents = zip(TABLE_DTYPES.values(), header[count::2], header[count + 1 :: 2], strict=False)
    tables = [np.frombuffer(data, dtype, size, offset) for dtype, offset, size in extents]
    return FrontEnd(*header[:count], *tables)
