"""Linear feature transform and tree-structured vector quantization."""

from dmhmm.decoder.compiler import (
    I8,
    I16,
    I32,
    U8,
    cast_pointer,
    get_vector_bytes,
    keep_in_register,
    keep_pointer_in_register,
    kernel,
    shift_right_logical,
)
from dmhmm.decoder.frontend import section
from dmhmm.decoder.frontend.section import FrontEndHeader, get_table
from dmhmm.formats.blob.front_end import NORMAL_SHIFT, ROW_GROUP

_MAX_FEATURE = (1 << 15) - 1


@kernel
def apply_matrix(header: FrontEndHeader, spliced: I16, features: I16) -> None:
    """Project `spliced` to `features`, and write a zero after the last feature."""
    rows, stride = header.shifts.length, section.get_row_stride(header)
    matrix, shifts = get_table(header, header.matrix, I8), get_table(header, header.shifts, U8)
    # SIMD loops are fastest over the padded width, which leaves no remainder.
    width = stride if get_vector_bytes() else section.get_spliced_width(header)
    for i in range(section.get_spliced_width(header), width):
        spliced[i] = 0
    for row in range(0, rows, ROW_GROUP):
        _project_rows(matrix + row * stride, width, spliced, shifts + row, features + row)
    features[rows] = 0


@kernel
def quantize_features(header: FrontEndHeader, features: I16, leaves: U8) -> None:
    """Write one leaf index per subvector to `leaves`."""
    shapes, nodes = get_table(header, header.shapes, U8), get_table(header, header.nodes, I16)
    _traverse_trees(shapes, header.shapes.length >> 1, nodes, features, leaves)


@kernel(disjoint=True, inline=False, unroll=4)
def _project_rows(rows: I8, width: int, spliced: I16, shifts: U8, features: I16) -> None:
    """Multiply `spliced` by four `rows`. A sum is at most MAX_SPLICED * 2**7 * 2**15 < 2**31."""
    first = second = third = fourth = 0
    for i in range(width):
        value, column = spliced[i], rows + ROW_GROUP * i
        first += value * _load_weight(column, 0)
        second += value * _load_weight(column, 1)
        third += value * _load_weight(column, 2)
        fourth += value * _load_weight(column, 3)
    features[0] = _scale_feature(first, shifts[0])
    features[1] = _scale_feature(second, shifts[1])
    features[2] = _scale_feature(third, shifts[2])
    features[3] = _scale_feature(fourth, shifts[3])


@kernel(inline=True)
def _load_weight(column: I8, row: int) -> int:
    """Return `column[row]`. With SIMD, shifting a 32-bit word is faster than a byte gather."""
    if get_vector_bytes():
        return cast_pointer(column, I32)[0] << (24 - 8 * row) >> 24
    return column[row]


@kernel
def _scale_feature(total: int, shift: int) -> int:
    return max(-_MAX_FEATURE, min(total >> shift, _MAX_FEATURE))


@kernel(disjoint=True, inline=False)
def _traverse_trees(shapes: U8, count: int, nodes: I16, features: I16, leaves: U8) -> None:
    """Find the leaf of each of `count` trees. A projection is at most 4 * 2**7 * 2**15."""
    while count:
        leaf_count = keep_in_register(1 << shapes[1])
        if shapes[0] == 1:
            leaves[0] = _find_scalar_leaf(nodes, leaf_count, features[0])
            features += 1
        else:
            leaves[0] = _find_vector_leaf(nodes, shapes[0] > 2, leaf_count, features)
            nodes += leaf_count - 1 if shapes[0] > 2 else 0
            features += shapes[0]
        nodes = keep_pointer_in_register(nodes + 2 * (leaf_count - 1))
        shapes, leaves = keep_pointer_in_register(shapes + 2), keep_pointer_in_register(leaves + 1)
        count -= 1


@kernel(inline=True)
def _find_scalar_leaf(nodes: I16, leaf_count: int, feature: int) -> int:
    offsets = keep_pointer_in_register(nodes - 2)  # the root has index 1
    normals, index = keep_pointer_in_register(cast_pointer(offsets + 1, I8)), 1
    while True:
        index = _select_child(index, normals[4 * index] * feature, offsets[2 * index])
        if index >= leaf_count:
            return index - leaf_count


@kernel(inline=False)
def _find_vector_leaf(nodes: I16, has_four_dims: bool, leaf_count: int, features: I16) -> int:
    index = 1
    while index < leaf_count:
        node = nodes + (index - 1) * (2 + has_four_dims)
        normal = cast_pointer(node + 1, I8)
        projection = normal[0] * features[0] + normal[1] * features[1]
        if has_four_dims:
            projection += normal[2] * features[2] + normal[3] * features[3]
        index = _select_child(index, projection, node[0])
    return index - leaf_count


@kernel(inline=True)
def _select_child(index: int, projection: int, offset: int) -> int:
    margin = keep_in_register(offset - (projection >> NORMAL_SHIFT))
    return 2 * index + shift_right_logical(margin, 31)
