"""Test cases of any size whose results can be derived from those of a small instance.

Each is a function of a count n. An input that grows with n repeats, in storage order, its content at n = PERIOD.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from generator.model.case import CaseSpec, Input
from generator.verification.cases.loop import make_gather, make_gemm, make_scatter

# A prime, so that an offset that wraps at a power of two reads different values.
PERIOD = 251


@dataclass(frozen=True)
class LargeCase:
    op: str
    make_spec: Callable[[int], CaseSpec]
    dtype: str = "float32"
    # Maps (inputs at PERIOD, n, output offsets) to the values at those offsets. If None, the outputs are periodic too.
    compute_expected: Callable | None = None
    get_point_values: Callable[[int], dict] = field(default=lambda _: {})  # by offset in the first input


def make_spec(*shapes, packed=False, **attributes):
    inputs = [shape if isinstance(shape, Input) else Input(shape) for shape in shapes]
    return CaseSpec("large", (replace(inputs[0], packed=packed), *inputs[1:]), attributes, packed)


def make_scalar(value):
    return Input((), value=value)


def make_boxes(n, max_coordinate):
    return Input((n, 4), bounds=(0, max_coordinate)), Input((n,), bounds=(0, 2))


def compute_bin_counts(arrays, n, _offsets):
    return [compute_column_sums([arrays[0].astype(int)[:, None] == np.arange(9)], n, slice(None))[0]]


def compute_coordinates(arrays, n, offsets):
    return [np.array(np.unravel_index(arrays[0], arrays[1]))[offsets // n, offsets % n % PERIOD]]


def get_peaks(n):
    return {n - 2: 1000, n // 2 + 1: 999, 5: 998}


def compute_column_sums(arrays, n, offsets):
    rows = arrays[0].reshape(PERIOD, -1).astype(np.int64)
    return [(rows.sum(0) * (n // PERIOD) + rows[: n % PERIOD].sum(0))[offsets]]


def compute_prefix_sums(arrays, _n, offsets):
    sums = arrays[0].reshape(PERIOD, -1).cumsum(0, np.int64)
    row, column = np.divmod(offsets, sums.shape[1])
    return [row // PERIOD * sums[-1, column] + sums[row % PERIOD, column]]


def compute_tied_softmax(arrays, n, offsets):
    is_maximum = arrays[0] == 0
    return [is_maximum[offsets % PERIOD] / compute_column_sums([is_maximum], n, 0)[0]]


def compute_transpose(arrays, n, offsets):
    return [arrays[0][offsets % n % PERIOD, offsets // n]]


def make_wide_gather(n):
    """Gathers 64 rows from across a table of n rows."""
    spec = make_gather("large", 1, n, 1000, 64)
    return replace(spec, inputs=(spec.inputs[0], replace(spec.inputs[1], bounds=None, choices=get_spread_indices(n))))


def make_wide_scatter(n):
    spec = make_scatter("large", n, 1000, 64)
    return replace(
        spec,
        inputs=(spec.inputs[0], replace(spec.inputs[1], bounds=None, choices=get_spread_indices(n)), spec.inputs[2]),
    )


def get_spread_indices(n):
    return (0, n // 2 + 1, n - 2, n - 1)


def compute_scatter(arrays, _n, offsets):
    updates, indices, table = arrays
    row, column = np.divmod(offsets, table.shape[1])
    values = table[row % PERIOD, column]
    for update, index in zip(updates, indices, strict=True):
        values[row == index] = update[column[row == index]]
    return [values]


def compute_random_values(_arrays, _n, offsets):
    """The Park-Miller generator (minstd_rand0)."""
    states = [pow(16807, int(offsets[0]) + 1, 2**31 - 1)]
    for _ in offsets[1:]:
        states.append(states[-1] * 16807 % (2**31 - 1))
    return [np.minimum(np.float32(np.array(states) - 1) / 2**31, np.nextafter(np.float32(1), 0))]


STRIDE_2 = {"kernelY": 2, "kernelX": 2, "strideY": 2, "strideX": 2}
PADDED = {"padY": 1, "padX": 1}

# Many independent rows.
ROW_CASES = {
    "map_flat": LargeCase("BinaryOp", lambda n: make_spec((n, 8), make_scalar(3), opType="SUB")),
    "map_vector": LargeCase("BinaryOp", lambda n: make_spec((n, 24), (24,), opType="SUB")),
    "map_unaligned": LargeCase("BinaryOp", lambda n: make_spec((n, 37), (n, 1), opType="SUB")),
    "copy_slice": LargeCase("Slice", lambda n: make_spec((n, 37), starts=[1], sizes=[35], axes=[1])),
    "copy_tiles": LargeCase("Transpose", lambda n: make_spec((n, 17, 19), perm=[0, 2, 1])),
    "reduce_rows": LargeCase("Reduction", lambda n: make_spec((n, 33), operation="SUM", dim=[1])),
    "normalise_rows": LargeCase("Softmax", lambda n: make_spec((n, 100))),
    "scan_rows": LargeCase("CumSum", lambda n: make_spec((n, 100), axis=1)),
    "topk_rows": LargeCase("TopKV2", lambda n: make_spec((n, 100), k=60)),
    "window_images": LargeCase(
        "Pooling", lambda n: make_spec((n, 8, 5, 6), packed=True, type="MAXPOOL", kernelY=3, **PADDED)
    ),
    "window_tall": LargeCase(
        "Pooling", lambda n: make_spec((1, 8, 2 * n, 20), packed=True, type="AVEPOOL", **STRIDE_2)
    ),
    "resample_rows": LargeCase("Interp", lambda n: make_spec((n, 8, 3, 4), packed=True, outputHeight=5, outputWidth=6)),
    "resample_points": LargeCase(
        "GridSample", lambda n: make_spec((n, 8, 3, 4), Input((n, 3, 4, 2), bounds=(-1, 1)), packed=True)
    ),
    "loop_gather": LargeCase("While", lambda n: make_gather("large", n, 9, 12, 9)),
    "loop_gemms": LargeCase("While", lambda n: make_gemm("large", n, (16, 16, 16))),
    "gemm_rows": LargeCase("MatMul", lambda n: make_spec((n, 16), (16, 16), (16,))),
    "gemm_tensor_cores": LargeCase("MatMul", lambda n: make_spec((n, 16), (16, 16), (16,)), "float16"),
    "convolution": LargeCase("Convolution", lambda n: make_spec((n, 8, 5, 6), (8, 8, 3, 3), packed=True, **PADDED)),
    "depthwise": LargeCase(
        "ConvolutionDepthwise", lambda n: make_spec((n, 8, 5, 6), (8, 1, 3, 3), packed=True, **PADDED)
    ),
}

ROW_CASES |= {
    "band": LargeCase("MatrixBandPart", lambda n: make_spec((n, 5, 7), make_scalar(1), make_scalar(2))),
    "one_hot": LargeCase(
        "OneHot", lambda n: make_spec(Input((n,), bounds=(0, 37)), make_scalar(37), make_scalar(5), make_scalar(-1))
    ),
    "volumes": LargeCase("Interp3D", lambda n: make_spec((n, 8, 2, 3, 2), packed=True, resizeType=2, depthScale=0.5)),
    "quantise": LargeCase("FloatToInt8", lambda n: make_spec((n, 3, 7), tensorScale=[20, -1, 0.5])),
    "dequantise": LargeCase("Int8ToFloat", lambda n: make_spec((n, 3, 7), tensorScale=[2, -1, 0.5])),
    "crops": LargeCase(
        "CropAndResize", lambda n: make_spec((2, 5, 6, 3), *make_boxes(n, 1), Input((2,), values=(3, 4)))
    ),
    "aligned_regions": LargeCase(
        "ROIAlign", lambda n: make_spec((2, 8, 5, 6), *make_boxes(n, 5), packed=True, samplingRatio=1)
    ),
    "pooled_regions": LargeCase(
        "ROIPooling", lambda n: make_spec((6, 8, 5, 6), Input((n, 5), bounds=(0, 6)), packed=True)
    ),
}

# One long axis, or rows that depend on each other.
LONG_AXIS_CASES = {
    "map_sequence": LargeCase(
        "Range", lambda n: make_spec(*map(make_scalar, (0, n, 1))), "int32", lambda _, __, offsets: [offsets]
    ),
    "copy_transposed": LargeCase("Transpose", lambda n: make_spec((n, 36)), compute_expected=compute_transpose),
    "reduce_long_axis": LargeCase(
        "ArgMax", lambda n: make_spec(Input((n,), bounds=(0, 9))), "float32", lambda _, n, __: [[n - 2]], get_peaks
    ),
    "reduce_columns": LargeCase(
        "Reduction", lambda n: make_spec((n, 36), operation="SUM", dim=[0]), "int32", compute_column_sums
    ),
    "normalise_long_axis": LargeCase(
        "Softmax", lambda n: make_spec(Input((n,), choices=(0, -200))), compute_expected=compute_tied_softmax
    ),
    "scan_long_axis": LargeCase("CumSum", lambda n: make_spec((n,)), "int32", compute_prefix_sums),
    "scan_columns": LargeCase("CumSum", lambda n: make_spec((n, 36)), "int32", compute_prefix_sums),
    "topk_long_axis": LargeCase(
        "TopKV2",
        lambda n: make_spec(Input((n,), bounds=(0, 9)), k=3),
        compute_expected=lambda _, n, __: [list(get_peaks(n).values()), list(get_peaks(n))],
        get_point_values=get_peaks,
    ),
    "loop_wide_gather": LargeCase(
        "While",
        make_wide_gather,
        compute_expected=lambda arrays, _, offsets: [arrays[0][0, arrays[1] % PERIOD].ravel()[offsets]],
    ),
    "loop_wide_scatter": LargeCase("While", make_wide_scatter, compute_expected=compute_scatter),
    "histogram": LargeCase(
        "Histogram",
        lambda n: make_spec(Input((n,), choices=range(9)), bins=9, high=9),
        compute_expected=compute_bin_counts,
    ),
    "where": LargeCase(
        "Where",
        lambda n: make_spec(Input((n,), choices=(0, -1)), rows=3),
        "float32",
        lambda _, n, __: [sorted(get_peaks(n))],
        get_peaks,
    ),
    "unravel": LargeCase(
        "UnravelIndex",
        lambda n: make_spec(Input((n,), bounds=(0, 42)), Input((2,), values=(7, 6))),
        compute_expected=compute_coordinates,
    ),
    "evenly_spaced": LargeCase(
        "LinSpace",
        lambda n: make_spec(make_scalar(0), make_scalar(1), make_scalar(n)),
        compute_expected=lambda _, n, offsets: [offsets / (n - 1)],
    ),
    "random": LargeCase(
        "RandomUniform", lambda n: make_spec(Input((2,), values=(n, 3))), compute_expected=compute_random_values
    ),
}
