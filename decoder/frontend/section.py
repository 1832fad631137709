"""Kernel accessors and validation for the front-end section of a blob."""

from dmhmm.decoder.compiler import I16, I32, U8, Record, cast_pointer, kernel, size_of
from dmhmm.decoder.compiler.intrinsics import P
from dmhmm.decoder.frontend.network import NetworkHeader, get_network_feature_count
from dmhmm.formats.blob import front_end as limits
from dmhmm.formats.blob.front_end import COLUMN_GROUP, ROW_GROUP, FrontEndSettings

#: Noise-tracker levels are limited to the range of c0.
_MAX_LEVEL = limits.MAX_CEPSTRUM << (limits.NOISE_Q - limits.CEPSTRA_Q)


class Table(Record):
    offset: int
    length: int


class FrontEndHeader(FrontEndSettings, Record):
    """The settings and the table directory at the start of the section."""

    window: Table
    mel_widths: Table
    mel_weights: Table
    floors: Table
    dct: Table
    prior_mean: Table
    matrix: Table
    shifts: Table
    shapes: Table
    nodes: Table
    #: Present only if `get_layer_count` is nonzero.
    layers: Table
    weights: Table
    biases: Table
    #: Present only if `has_network`.
    network: Table


class Layer(Record):
    taps: int
    spacing: int
    units: int
    shift: int


_LINEAR_HEADER_BYTES, _LAYERED_HEADER_BYTES, _NETWORK_HEADER_BYTES = (
    size_of(FrontEndHeader) - size_of(Table) * (len(limits.TABLE_DTYPES) - count)
    for count in limits.TABLE_COUNTS.values()
)


@kernel(inline=True)
def get_table(header: FrontEndHeader, table: Table, pointer_type: type[P]) -> P:
    """Return a pointer to the elements of `table`."""
    return cast_pointer(cast_pointer(header, U8) + table.offset, pointer_type)[: table.length]


@kernel
def get_layer_count(header: FrontEndHeader) -> int:
    return header.layers.length >> 2 if _has_layers(header) else 0


@kernel(inline=True)
def _has_layers(header: FrontEndHeader) -> bool:
    return _LAYERED_HEADER_BYTES <= header.window.offset < _NETWORK_HEADER_BYTES


@kernel(inline=True)
def has_network(header: FrontEndHeader) -> bool:
    return header.window.offset >= _NETWORK_HEADER_BYTES


@kernel(inline=True)
def get_network(header: FrontEndHeader) -> NetworkHeader:
    return cast_pointer(get_table(header, header.network, I32), NetworkHeader)


@kernel(inline=True)
def get_layers(header: FrontEndHeader) -> Layer:
    return cast_pointer(get_table(header, header.layers, I32), Layer)


@kernel
def get_layer_span(layer: Layer) -> int:
    """Return the distance in frames from the first tap of `layer` to its last."""
    return (layer.taps - 1) * layer.spacing


@kernel
def get_spliced_width(header: FrontEndHeader) -> int:
    return (2 * header.context + 1) * header.prior_mean.length


@kernel
def get_row_stride(header: FrontEndHeader) -> int:
    return (get_spliced_width(header) + COLUMN_GROUP - 1) & -COLUMN_GROUP


@kernel
def get_subvector_count(section: U8) -> int:
    return cast_pointer(section, FrontEndHeader).shapes.length >> 1


@kernel
def get_leaf_count(section: U8, subvector: int) -> int:
    header = cast_pointer(section, FrontEndHeader)
    return 1 << get_table(header, header.shapes, U8)[2 * subvector + 1]


@kernel
def front_end_is_valid(section: U8, size: int) -> bool:
    """Return whether the `size`-byte `section` is within the limits that rule out overflow."""
    header = cast_pointer(section, FrontEndHeader)
    if size < _LINEAR_HEADER_BYTES or size < min(header.window.offset, size_of(FrontEndHeader)):
        return False
    return (
        _tables_fit(header, size)
        and _settings_are_valid(header)
        and _analysis_is_valid(header)
        and (not _has_layers(header) or _layers_are_valid(header, size))
        and _quantizer_is_valid(header, size)
    )


@kernel
def _is_in_range(value: int, low: int, high: int) -> bool:
    return low <= value <= high


@kernel(inline=False)
def _table_fits(table: Table, element_shift: int, size: int) -> bool:
    return (
        _is_in_range(table.offset, 0, size)
        and table.offset & 3 == 0
        and _is_in_range(table.length, 0, (size - table.offset) >> element_shift)
    )


@kernel
def _tables_fit(header: FrontEndHeader, size: int) -> bool:
    return (
        _table_fits(header.window, 1, size)
        and _table_fits(header.mel_widths, 0, size)
        and _table_fits(header.mel_weights, 0, size)
        and _table_fits(header.floors, 2, size)
        and _table_fits(header.dct, 1, size)
        and _table_fits(header.prior_mean, 1, size)
        and _table_fits(header.matrix, 0, size)
        and _table_fits(header.shifts, 0, size)
        and _table_fits(header.shapes, 0, size)
        and _table_fits(header.nodes, 1, size)
    )


@kernel(inline=False)
def _all_in_range(
    header: FrontEndHeader, table: Table, pointer_type: type, low: int, high: int
) -> bool:
    values = get_table(header, table, pointer_type)
    for i in range(table.length):  # noqa: SIM110 (kernels have no generators)
        if not _is_in_range(values[i], low, high):
            return False
    return True


@kernel
def _settings_are_valid(header: FrontEndHeader) -> bool:
    return (
        _is_in_range(header.sample_rate, 1, limits.MAX_SAMPLE_RATE)
        and _is_in_range(header.window.length, 1, limits.FFT_SIZE)
        and _is_in_range(header.hop, 1, header.window.length)
        and _is_in_range(header.floors.length, 1, limits.MAX_BANDS)
        and _is_in_range(header.prior_mean.length, 1, limits.MAX_CEPSTRA)
        and _is_in_range(header.context, 0, limits.MAX_NETWORK_CONTEXT)
        and (has_network(header) or _splice_is_valid(header))
        and _is_in_range(header.first_bin, 0, limits.BIN_COUNT)
        and _is_in_range(header.gate, 0, _MAX_LEVEL)
        and _is_in_range(header.noise_start, -_MAX_LEVEL, _MAX_LEVEL)
        and _is_in_range(header.noise_rise, 0, _MAX_LEVEL)
        and _is_in_range(header.mean_frames, 1, limits.MAX_MEAN_FRAMES)
        and _is_in_range(header.prior_frames, 0, limits.MAX_MEAN_FRAMES)
        and _is_in_range(header.prior_energy_frames, 0, limits.MAX_MEAN_FRAMES)
    )


@kernel
def _splice_is_valid(header: FrontEndHeader) -> bool:
    return header.context <= limits.MAX_CONTEXT and get_spliced_width(header) <= limits.MAX_SPLICED


@kernel
def _network_is_valid(header: FrontEndHeader, size: int, feature_count: int) -> bool:
    if not _table_fits(header.network, 2, size):
        return False
    table, network = get_table(header, header.network, I32), get_network(header)
    width = get_network_feature_count(table, header.network.length, header.prior_mean.length)
    return (
        max(feature_count, 1) <= width
        and _is_in_range(network.lookahead, 0, limits.MAX_NETWORK_CONTEXT)
        and header.context == (network.lookahead + 1) * network.stride - 1
        and _is_in_range(network.peak_decay, 0, _MAX_LEVEL)
    )


@kernel
def _sum_magnitudes(values: I16 | U8, count: int) -> int:
    total = 0
    for i in range(count):
        total += abs(values[i])
    return total


@kernel
def _analysis_is_valid(header: FrontEndHeader) -> bool:
    bands, cepstra = header.floors.length, header.prior_mean.length
    if header.mel_widths.length != bands + 1 or header.dct.length != cepstra * bands:
        return False
    dct = get_table(header, header.dct, I16)
    for row in range(cepstra):
        if _sum_magnitudes(dct + row * bands, bands) > limits.MAX_DCT_ROW:
            return False
    bins = _sum_magnitudes(get_table(header, header.mel_widths, U8), bands + 1)
    return (
        bins == header.mel_weights.length
        and header.first_bin + bins <= limits.BIN_COUNT
        and _all_in_range(header, header.window, I16, 0, 1 << limits.WINDOW_Q)
        and _all_in_range(header, header.mel_widths, U8, 0, limits.MAX_MEL_WIDTH)
        and _all_in_range(header, header.mel_weights, U8, 0, 1 << limits.MEL_Q)
        and _all_in_range(header, header.floors, I32, 0, limits.MAX_FLOOR)
        and _all_in_range(header, header.prior_mean, I16, -limits.MAX_CEPSTRUM, limits.MAX_CEPSTRUM)
    )


@kernel
def _layers_are_valid(header: FrontEndHeader, size: int) -> bool:
    if not (
        _table_fits(header.layers, 2, size)
        and _table_fits(header.weights, 0, size)
        and _table_fits(header.biases, 2, size)
        and _is_in_range(header.layers.length, 4, 4 * limits.MAX_LAYERS)
        and header.layers.length & 3 == 0
    ):
        return False
    width, weights, biases, frames = header.prior_mean.length, 0, 0, 0
    for index in range(get_layer_count(header)):
        layer = get_layers(header) + index
        if not (
            _is_in_range(layer.taps, 1, 2 * limits.MAX_CONTEXT + 1)
            and _is_in_range(layer.spacing, 1, 2 * limits.MAX_CONTEXT)
            and layer.taps * width <= limits.MAX_INPUTS
            and _is_in_range(layer.units, 1, limits.MAX_UNITS)
            and layer.units % limits.UNIT_GROUP == 0
            and _is_in_range(layer.shift, 0, 31)
        ):
            return False
        weights += layer.taps * width * layer.units
        biases += layer.units
        frames += get_layer_span(layer)
        width = layer.units
    return (
        header.weights.length == weights
        and header.biases.length == biases
        and frames == 2 * header.context
        and _all_in_range(header, header.biases, I32, -limits.MAX_BIAS, limits.MAX_BIAS)
    )


@kernel
def _quantizer_is_valid(header: FrontEndHeader, size: int) -> bool:
    if header.shapes.length & 1 or header.shapes.length > 2 * limits.MAX_SUBVECTORS:
        return False
    shapes = get_table(header, header.shapes, U8)
    features = words = 0
    for i in range(0, header.shapes.length, 2):
        dims, bits = shapes[i], shapes[i + 1]
        if not (_is_in_range(dims, 1, limits.MAX_DIMS) and _is_in_range(bits, 1, limits.MAX_BITS)):
            return False
        features += dims
        words += ((1 << bits) - 1) * (2 if dims <= 2 else 3)
    rows = (features + ROW_GROUP - 1) & -ROW_GROUP
    if get_layer_count(header):
        if features > get_layers(header)[get_layer_count(header) - 1].units:
            return False
        rows = 0
    elif has_network(header):
        if not _network_is_valid(header, size, features):
            return False
        rows = 0
    return (
        header.nodes.length == words
        and header.shifts.length == rows
        and header.matrix.length == rows * get_row_stride(header)
        and _all_in_range(header, header.shifts, U8, 0, 31)
    )
