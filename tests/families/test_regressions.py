"""Regression tests for bugs that other GPU kernels have shipped with."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import EXTRA_OPDEFS

from generator import Command, Region, View, run
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.model.dtype import DATA_TYPES, FLOAT32, INT32
from generator.runtime.attribute_values import complete_attributes
from generator.runtime.compiled_op import compile_ops, describe_tensor
from generator.runtime.planner import Tensor, UnsupportedError
from generator.runtime.runners import open_runner
from generator.verification.cases import loop as loop_cases

both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@pytest.fixture
def run_op(runner):
    return partial(run, runner=runner)


def compile_op(name, runner):
    return compile_ops(load_ops(names=[name]), load_targets(requested=["cuda"])[0], open_runner(runner), Renderer())[0]


def run_guarded(name, runner, arrays, packed=False, **attributes):
    """Runs with poisoned outputs and padding, and guard bands."""
    compiled_op, tensors = compile_op(name, runner), [describe_tensor(array, packed) for array in arrays]
    plan = compiled_op.planner.create_plan(tensors, complete_attributes(compiled_op.op, attributes), packed)
    return compiled_op.execute(plan, arrays, tensors, guarded=True)[0]


def run_gather(run_op, x, indices):
    """Gathers along the middle of three axes."""
    return run_op("While", x, np.int32(indices), **loop_cases.make_gather("", *x.shape, len(indices)).attributes)


def make_image(rows, dtype=np.float32):
    return np.array(rows, dtype)[None, None]


@pytest.mark.parametrize("length", [31, 32, 33, 64, 255, 256, 257, 768, 1000])
def test_softmax_of_rows_with_only_large_negative_values(run_op, length):
    x = np.full((1, length), -200, np.float32)
    x[0, 7] = -190
    other = 1 / (np.exp(10) + length - 1)
    assert_allclose(run_op("Softmax", x, axis=1), np.where(x == -190, np.exp(10) * other, other), rtol=1e-5)


def test_softmax_in_float16(runner):
    result = run_guarded("Softmax", runner, [np.float16([[0, 1, 2], [5, 5, 5]])], axis=-1)
    assert_allclose(result, [[0.0900, 0.2447, 0.6652], [1 / 3] * 3], rtol=1e-3)


def test_top_k_selects_the_smallest_values(run_op):
    values, indices = run_op("TopKV2", np.float32([[4, -2, 9, 0, 7]]), k=2, largest=False)
    assert (values.tolist(), indices.tolist()) == ([[-2, 0]], [[1, 3]])


def test_pooling_applies_the_pads_list(run_op):
    pool = partial(run_op, "Pooling", make_image(np.arange(1, 10).reshape(3, 3)), type="MAXPOOL", kernelY=3, kernelX=3)
    assert_array_equal(pool(pads=[1, 1, 1, 1]), make_image([[5, 6, 6], [8, 9, 9], [8, 9, 9]]))
    assert_array_equal(pool(pads=[1, 1, 1, 1], isGlobal=True), make_image([[9]]), strict=True)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("REALDIV", [4, -4, -4, 4]), ("FLOORDIV", [4, -5, -5, 4]), ("MOD", [1, 1, -1, -1]), ("FLOORMOD", [1, -1, 1, -1])],
)
def test_integer_division(runner, operation, expected):
    operands = [np.int32([9, -9, 9, -9]), np.int32([2, 2, -2, -2])]
    assert run_guarded("BinaryOp", runner, operands, opType=operation).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("scale", [1, 8], ids=["as reported", "above our own fast-path threshold"])
def test_vector_loads_from_unaligned_addresses(runner, dtype, scale):
    vector = (np.arange(20000 * scale + 1) % 1000).astype(dtype)
    assert_array_equal(run("Slice", vector, starts=[1], sizes=[20000 * scale], runner=runner), vector[1:])
    matrix = (np.arange(129 * scale * 131) % 1000).astype(dtype).reshape(-1, 131)
    assert_array_equal(run("Slice", matrix, starts=[0], sizes=[130], axes=[1], runner=runner), matrix[:, :130])


def test_interp_at_borders_and_on_non_square_images(run_op):
    wide = run_op("Interp", make_image([[10, 30]]), resizeType=2, outputHeight=1, outputWidth=4, widthOffset=-0.25)
    assert_array_equal(wide, make_image([[10, 15, 25, 30]]))
    x = make_image([[1, 2, 3], [4, 5, 6]])
    assert_array_equal(run_op("Interp", x, resizeType=1, outputHeight=4, outputWidth=6), x.repeat(2, 2).repeat(2, 3))


def test_a_gather_past_two_gibibytes(runner):
    """Only the rows that it should read are ever written, so the host does not commit the rest."""
    compiled_op, rows, width = compile_op("While", runner), np.int32([0, 8191, 8192, 8199]), 65536
    attributes = complete_attributes(compiled_op.op, loop_cases.make_gather("", 1, 8200, width, 4).attributes)
    plan = compiled_op.planner.create_plan([Tensor(FLOAT32, (8200, width)), Tensor(INT32, (4,))], attributes)
    device = compiled_op.runner
    table, indices, output = map(device.allocate, plan.buffer_bytes)
    with device.activate(), table as table_address, indices as indices_address, output as output_address:
        device.write(indices_address, rows)
        for row in rows.tolist():
            device.write(table_address + row * width * 4, np.full(width, row, np.float32))
        for launch in plan.launches:
            compiled_op.launch(
                launch.kernel,
                launch.blocks,
                launch.threads,
                launch.shared_bytes,
                launch.bind_params([table_address, indices_address, output_address]),
            )
        result = device.read(output_address, plan.buffer_bytes[2]).view(np.float32)
    assert_array_equal(result, rows.repeat(width))


def test_a_gather_from_too_many_elements_is_rejected():
    compiled_op, uint8 = compile_op("While", "host"), next(item for item in DATA_TYPES if item.name == "uint8")
    views = View(2, 0, (0, 0, 1), 65536), View(0, 0, (0, 0, 1), 65536, indices=1)
    attributes = {"commands": [Command((1, 1, 65536), views)], "iterations": 3, "shape": [3, 65536]}
    with pytest.raises(UnsupportedError, match="above the limit"):
        compiled_op.planner.create_plan(
            [Tensor(uint8, (32770, 65536)), Tensor(INT32, (3,))], complete_attributes(compiled_op.op, attributes)
        )


def test_integers_keep_every_bit(runner):
    x, y = np.int32([70000, 2, 3, 16777217]), np.int32([-1, -70000, -3, -4])
    assert_array_equal(run("Select", np.int32([1, 0, 0, 1]), x, y, runner=runner), [70000, -70000, -3, 16777217])
    assert run("Reduction", np.int32([-16777219, -16777217]), operation="MAXIMUM", runner=runner) == -16777217
    assert run("UnaryOp", np.int32([5]), opType="NEG", runner=runner).tolist() == [-5]
    assert run("ArgMax", np.int32([-5, -1, -3]), runner=runner) == 1


def test_one_channel_broadcasts_over_three(runner):
    channels, plane = np.arange(3, dtype=np.float32).repeat(4).reshape(1, 3, 2, 2), make_image([[10, 20], [30, 40]])
    assert_array_equal(run_guarded("BinaryOp", runner, [channels, plane], packed=True, opType="ADD"), channels + plane)


def test_out_of_range_starts_negative_steps_and_negative_axes(runner):
    x = np.arange(6, dtype=np.int32)
    assert_array_equal(run("Slice", x, starts=[-8], sizes=[4], axes=[-1], runner=runner), [0, 1, 2, 3])
    reversed_region = Region(0, 5, (0, 0, -2), 0, (0, 0, 1), (1, 1, 3))
    assert_array_equal(run("Raster", x, regions=[reversed_region], shape=[3], runner=runner), [5, 3, 1])
    for start, end, step, expected in ((-8, 4, 1, [0, 1, 2, 3]), (-1, -(2**31), -2, [5, 3, 1]), (1, 4, -1, [])):
        window = {"starts": [start], "ends": [end], "steps": [step], "axes": [-1]}
        assert run("StridedSlice", x, **window, opdefs=EXTRA_OPDEFS, runner=runner).tolist() == expected


def test_range_is_computed_in_a_wider_type(runner):
    assert_array_equal(run("Range", *np.float16([-2048, 952, 1]), runner=runner), np.arange(-2048, 952))
    assert run("Range", *np.int32([16777217, 16777220, 1]), runner=runner).tolist() == [16777217, 16777218, 16777219]


def test_range_rounds_once_beyond_the_counts_that_a_float_holds(runner):
    start, limit, delta = np.float32([-1700000.25, 20000, 0.1])
    result = run("Range", start, limit, delta, runner=runner)
    exact = float(start) + np.arange(result.size) * float(delta)
    assert result.size > 2**24
    assert Fraction(exact[-1]) == Fraction(float(start)) + (result.size - 1) * Fraction(float(delta))
    assert_array_equal(result, exact.astype(np.float32))


def test_each_operand_broadcasts(runner):
    condition, x = np.int32([[1, 0, 0], [0, 1, 0]]), np.float32([[1, 2, 3], [4, 5, 6]])
    y = np.float32([70, 80, 90])
    assert_array_equal(run("Select", condition, x, y, runner=runner), [[1, 80, 90], [70, 5, 90]])
    assert_array_equal(run("Select", condition, y, x, runner=runner), [[70, 2, 3], [4, 80, 6]])
    assert_array_equal(run("Select", np.int32([-1, 0, 1]), x, -x, runner=runner), [[1, -2, 3], [4, -5, 6]])


def test_an_index_outside_the_axis_gives_zeros(run_op):
    """MNN's converter wraps negative indices before a backend sees them."""
    x = np.float32([[1, 2, 3], [4, 5, 6]])[..., None]
    assert run_gather(run_op, x, [2, 0])[..., 0].tolist() == [[3, 1], [6, 4]]
    assert run_gather(run_op, x, [3, -1, 2**31 - 1, -(2**31)])[..., 0].tolist() == [[0] * 4] * 2


@pytest.mark.parametrize("shape", [(2100000, 2), (2, 2100000)])
def test_more_rows_than_a_grid_dimension_holds(runner, shape):
    x = (np.arange(4200000) % 2039).astype(np.float16).reshape(shape)
    assert_array_equal(run("Transpose", x, runner=runner), x.T)


def test_more_work_than_a_grid_dimension_holds(run_op):
    x = np.random.default_rng(0).normal(size=(70000, 4)).astype(np.float32)
    rows = np.arange(70000) % 4
    assert_array_equal(run_gather(run_op, x[None, :4, :2], rows)[0], x[rows, :2])
    assert_array_equal(
        run_op("BinaryOp", x[:, None, :2], x[:1, :3, None], opType="ADD"), x[:, None, :2] + x[:1, :3, None]
    )
    assert_array_equal(run_op("TopKV2", x, k=1)[1][:, 0], x.argmax(1))


@both_floats
def test_a_maximum_propagates_nan(run_op, dtype):
    pair = np.array([np.nan, 1, 2], dtype), np.array([0, np.nan, -np.inf], dtype)
    assert_array_equal(run_op("BinaryOp", *pair, opType="MAXIMUM"), [np.nan, np.nan, 2])
    x = np.ones((3, 300), dtype)
    x[range(3), [0, 150, 299]] = np.nan
    assert_array_equal(run_op("Reduction", x, operation="MAXIMUM", dim=[1]), [np.nan] * 3)


def test_an_empty_range_launches_nothing(runner):
    assert run("Range", *np.int32([3, 3, 1]), runner=runner).shape == (0,)
    assert run("Range", *np.int32([3, 4, 1]), runner=runner).tolist() == [3]  # no error was left pending


def test_an_empty_reduction_gives_the_identity(run_op):
    x = np.zeros((2, 0), np.float32)
    assert run_op("Reduction", x, operation="SUM", dim=[1]).tolist() == [0, 0]
    assert run_op("Reduction", x, operation="PROD", dim=[1]).tolist() == [1, 1]
    assert run_op("Reduction", x, operation="SUM", dim=[0]).shape == (0,)


@pytest.mark.parametrize("rms", [False, True])
def test_a_norm_whose_squares_overflow_float16(run_op, rms):
    result = run_op("LayerNorm", np.float16([[600, -600] * 4]), axis=[-1], gamma=[1] * 8, beta=[0] * 8, useRMSNorm=rms)
    assert result.tolist() == [[1, -1] * 4]


def test_a_mean_whose_sum_overflows_float16(run_op):
    assert run_op("Reduction", np.full(4096, 32, np.float16), operation="MEAN") == 32


@pytest.mark.parametrize("repeats", [1, 5000], ids=["as reported", "in chunks"])
def test_the_variance_of_large_close_values(run_op, repeats):
    result = run_op("LayerNorm", np.float32([[30000, 30002, 30004, 30006] * repeats]), axis=[-1])
    assert_allclose(result, [[-1.341639, -0.447213, 0.447213, 1.341639] * repeats], atol=1e-6 if repeats == 1 else 2e-3)


def test_the_lower_index_wins_a_tie(run_op):
    x = np.zeros((1, 1000), np.float32)
    x[0, [300, 301, 900]] = 4
    assert (run_op("ArgMax", x, axis=-1), run_op("ArgMin", x, axis=-1)) == (300, 0)
    assert run_op("TopKV2", x, k=4)[1].tolist() == [[300, 301, 900, 0]]
    assert run_op("ArgMax", np.ones((5, 1), np.float32), axis=1).tolist() == [0] * 5


def test_negative_infinity_is_not_a_sentinel(run_op):
    values, indices = run_op("TopKV2", np.float32([-np.inf, 3, -np.inf, -np.inf]), k=3)
    assert (values.tolist(), indices.tolist()) == ([3, -np.inf, -np.inf], [1, 0, 2])
    for rows, expected in (([[-1e5, -2e5], [-3e5, -4e5]], -1e5), ([[-np.inf] * 2] * 2, -np.inf)):
        for x in (make_image(rows), make_image(np.tile(rows, (2, 2)))):  # as a whole plane, and as windows
            assert (run_op("Pooling", x, type="MAXPOOL", kernelY=2, kernelX=2, strideY=2, strideX=2) == expected).all()


@both_floats
def test_casts(run_op, dtype):
    x = np.array([-2.7, -0.4, 0, 0.4, 2.7], dtype)
    integers = run_op("Cast", x, dstT="DT_INT32")
    assert integers.tolist() == [-2, 0, 0, 0, 2]
    assert run_op("Cast", x, dstT="DT_BOOL").tolist() == [1, 1, 0, 1, 1]
    assert run_op("Cast", integers, dstT="DT_BOOL").tolist() == [1, 0, 0, 0, 1]
    assert run_op("Cast", np.array([np.nan, np.inf, -np.inf], dtype), dstT="DT_INT32").tolist() == [
        0,
        2**31 - 1,
        -(2**31),
    ]


@both_floats
def test_large_inputs_stay_finite(run_op, dtype):
    x = np.array([-60, -12, 12, 60], dtype)
    assert run_op("UnaryOp", x, opType="GELU").tolist() == [0, 0, 12, 60]
    assert run_op("UnaryOp", x, opType="TANH").tolist() == [-1, -1, 1, 1]


@pytest.mark.parametrize("target", ["cuda", pytest.param("musa", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("n", [31, 33, 127, 129, 257])
def test_no_result_depends_on_the_warp_size(run_op, target, n):
    """Kernels shuffle within groups of 32 that they name themselves. test_generate.py forbids `warpSize`."""
    assert run_op("Reduction", np.ones((2, n), np.float32), operation="SUM", dim=[1], target=target).tolist() == [n, n]
    assert_allclose(run_op("Softmax", np.zeros((2, n), np.float32), target=target), np.full((2, n), 1 / n), rtol=2e-7)


@pytest.mark.parametrize("channels", [1, 3, 7, 8, 9])
def test_depthwise_convolution_in_float16_with_any_channel_count(run_op, channels):
    levels = np.arange(1, channels + 1, dtype=np.float16)[:, None, None]
    x, weight = np.ones((1, channels, 3, 3), np.float16) * levels, np.ones((channels, 1, 3, 3), np.float16)
    bias = np.arange(channels, dtype=np.float16) * 10
    expected = levels * np.float16([[4, 6, 4], [6, 9, 6], [4, 6, 4]]) + bias[:, None, None]
    assert_array_equal(run_op("ConvolutionDepthwise", x, weight, bias, padY=1, padX=1)[0], expected)


def test_a_float16_gemm_accumulates_in_float32(run_op):
    """In float16, the accumulator would saturate at 2048, and the products would overflow before they cancel."""
    ones = np.ones(4100, np.float16)
    assert run_op("MatMul", ones, ones) == 4100
    assert run_op("MatMul", np.float16([300, 300, 1]), np.float16([300, -300, 7])) == 7


def test_a_float32_gemm_keeps_full_precision(run_op):
    x = np.float32([[1 + 2**-23]])
    assert run_op("MatMul", x, np.float32([[1]])) == x


@both_floats
def test_a_nan_reaches_only_the_outputs_that_read_it(run_op, dtype):
    x = np.ones((1, 6, 3, 3), dtype)
    x[0, 0, 0, 0] = np.nan
    is_nan = np.isnan(run_op("Convolution", x, np.ones((4, 3, 2, 2), dtype), relu=True))
    assert np.argwhere(is_nan).tolist() == [[0, 0, 0, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "reason"),
    [
        ("MatMul", [(2, 3), (4, 2)], {}, "differ in K"),
        ("MatMul", [(2, 1, 2, 2), (1, 3, 2, 2)], {}, "the batch shapes must be equal"),
        ("MatMul", [(2, 3), (3, 2), (3,)], {}, "one value for each column"),
        ("Convolution", [(1, 5, 4, 4), (2, 3, 1, 1)], {}, "do not fit 5 channels"),
        ("Convolution", [(1, 3, 4, 4), (2, 3, 1, 1)], {"strideX": 0}, "must be positive"),
        ("Deconvolution", [(1, 3, 4, 4), (2, 3, 1, 1)], {}, "do not fit the channels"),
    ],
)
def test_invalid_contraction_shapes_are_rejected(name, shapes, attributes, reason):
    with pytest.raises(ValueError, match=reason):
        run(name, *(np.ones(shape, np.float32) for shape in shapes), runner="host", **attributes)
