from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import EXTRA_OPDEFS

from generator import Command, Region, View, run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.int8, np.uint8])
def test_the_output_has_the_dtype_of_the_input(runner, dtype):
    x = X.astype(dtype)
    assert_array_equal(run("Transpose", x, perm=[0, 2, 1], runner=runner), x.transpose(0, 2, 1), strict=True)
    assert_array_equal(run("Transpose", x, runner=runner), x.T, strict=True)
    assert_array_equal(run("Slice", x, starts=[1], sizes=[3], axes=[-1], runner=runner), x[..., 1:], strict=True)
    assert_array_equal(run("Slice", x, starts=[1, 1], sizes=[-1, 1], runner=runner), x[1:, 1:2], strict=True)
    assert_array_equal(run("Select", X > 7, x, x[0, 0], runner=runner), np.where(X > 7, x, x[0, 0]), strict=True)


def test_python_scalars_and_noncontiguous_arrays_are_converted():
    assert_array_equal(run("Range", 3, 18, 4), np.int32([3, 7, 11, 15]), strict=True)
    assert_array_equal(run("Range", 0, 1, 0.5), np.float32([0, 0.5]), strict=True)
    assert_array_equal(run("Range", np.int32([3]), np.int32([[5]]), 1), [3, 4])
    assert_array_equal(run("Select", np.array([2**32, 0]), np.float16([1, 2]), 9), np.float16([1, 9]), strict=True)
    assert_array_equal(run("Transpose", X[:, ::-1, ::2], perm=np.array([2, 0, 1])), X[:, ::-1, ::2].transpose(2, 0, 1))
    assert_array_equal(run("Range", 0.0, Fraction(3, 2), Decimal("0.5")), np.float32([0, 0.5, 1]), strict=True)
    assert_array_equal(run("Transpose", X.astype(">f4")), X.T)
    assert_array_equal(run("Slice", X, starts=1, sizes=1, axes=0), X[1:])


def test_regions_apply_in_order_by_default():
    regions = [Region(index, 0, (0, 0, 1), index, (0, 0, 1), (1, 1, 3)) for index in range(2)]
    assert_array_equal(
        run("Raster", np.int8([1, 2, 3]), np.int8([4, 5, 6]), regions=regions, shape=[7]), [1, 4, 5, 6, 0, 0, 0]
    )


def test_several_outputs():
    total, norm = run("LayerNorm", X, X[::-1], axis=[-1], useRMSNorm=True, epsilon=0)
    assert_array_equal(total, X + X[::-1])
    assert_allclose(norm, total / np.sqrt(np.square(total).mean(-1, keepdims=True)), rtol=1e-6)
    maxima, positions = run("Pooling", X[None], type="MAXPOOL", kernelY=3, kernelX=2, strideX=2, outputs=2)
    assert (maxima.tolist(), positions.tolist()) == ([[[[9, 11]], [[21, 23]]]], [[[[9, 11]], [[9, 11]]]])


def test_a_cumulative_product_is_rounded_once():
    x = np.linspace(0.9, 1.1, 300).astype(np.float16)
    assert_allclose(run("CumProd", x), x.astype(np.float64).cumprod(), rtol=5e-4)


def test_an_edited_definition_takes_effect(tmp_path):
    text = (EXTRA_OPDEFS / "LeakyRelu.yaml").read_text()
    for default, expected in (("0", 0), ("0.5", -1)):
        (tmp_path / "LeakyRelu.yaml").write_text(text.replace("default: 0", f"default: {default}"))
        assert run("LeakyRelu", np.float32(-2), opdefs=tmp_path) == expected


def make_regions(**changes):
    return [Region(0, 0, (0, 0, 1), 0, (0, 0, 1), (1, 1, 24))._replace(**changes)]


ROW = (0, 0, 1)


def make_loop_attributes(*views, **options):
    zero = Command((1, 1, 1), views[:1])
    return {"commands": [Command((1, 1, 24), views, **options)], "initial": [zero], "shape": [24]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Range", (1, 5, 0), {}, "delta must not be zero"),
        ("Range", ([1, 2], 5, 1), {}, r"start must be a scalar, but has shape \[2\]"),
        ("Range", (0.0, np.nan, 1.0), {}, "not a number"),
        ("Range", (0.0, np.inf, 1.0), {}, "above the limit"),
        ("Range", (-(2**31), 2**31 - 1, 1), {}, "above the limit"),
        ("Range", (0, 2**31, 1), {}, "limit has values that int32 cannot represent"),
        ("Range", (np.int8(0), np.int8(3), np.int8(1)), {}, "start is int8, but must be"),
        ("Range", (np.int32(0), np.float32(3), np.int32(1)), {}, "limit is float32, but must be int32"),
        ("Range", (0, 2**70, 1), {}, "limit has values that int32 cannot represent"),
        ("BinaryOp", (X, None), {"opType": "ADD"}, "bad value for input .*: expected a real number, but got None"),
        ("Range", (0.0, "3", 1.0), {}, "input 'limit': expected a real number, but got '3'"),
        ("Range", (0.0, b"3", 1.0), {}, "input 'limit': expected a real number, but got b'3'"),
        ("Range", (0.0, 3 + 1j, 1.0), {}, "input 'limit': expected a real number"),
        ("Select", ([None, 1], X[0, 0, :2], 0), {}, "input 'condition': expected a real number, but got None"),
        ("Select", ("0", X, 0), {}, "input 'condition': expected a real number, but got '0'"),
        ("Select", (1, X[0, 0, :2], [1, "2"]), {}, "input 'y': expected a real number, but got '2'"),
        ("LayerNorm", (X,), {"axis": [-1], "epsilon": "3"}, "'epsilon': expected a real number, but got '3'"),
        ("LayerNorm", (X,), {"axis": [-1], "epsilon": [1, 2]}, "bad value for 'epsilon'"),
        ("LayerNorm", (X,), {"axis": [-1], "gamma": [1, None, 1, 1]}, "'gamma': expected a real number, but got None"),
        ("LayerNorm", (X,), {"axis": [-1], "beta": ["0"] * 4}, "'beta': expected a real number, but got '0'"),
        ("Transpose", (X,), {"perm": ["0", 1, 2]}, "bad value for 'perm'"),
        ("Range", (1, 2), {}, r"takes the inputs \(start, limit, delta\), but 2 were given"),
        ("Select", ([1, 0], X, X), {}, r"shapes \[2\] and \[2, 3, 4\] do not broadcast"),
        ("Select", (X, X, X), {}, "condition is float32, but must be int32"),
        ("Select", (np.ones((65536, 1), bool), np.zeros(65536, np.int8), np.int8(0)), {}, "above the limit"),
        ("Transpose", (X.astype(np.float64),), {}, "no kernel stores float64"),
        ("Transpose", (X.reshape(2, 3, 4, *[1] * 7),), {}, "rank 10 is above the limit of 9"),
        ("Transpose", (X,), {"perm": [0, 1]}, "must have length 3"),
        ("Transpose", (X,), {"perm": [0, 1, -2]}, "names axis 1 twice"),
        ("Transpose", (X,), {"perm": [0, 1, 3]}, "outside rank 3"),
        ("Transpose", (X,), {"perm": [0, 1.5, 2]}, "bad value for 'perm'"),
        ("Transpose", (X,), {"prem": [0, 1, 2]}, "did you mean 'perm'"),
        ("Slice", (X,), {"starts": [1], "sizes": [2]}, "start 1 and size 2 does not fit axis 0"),
        ("Slice", (X,), {"starts": [0], "sizes": [-2]}, "does not fit"),
        ("Slice", (X,), {"starts": [0, 0], "sizes": [1]}, "must have length 2"),
        ("Slice", (X,), {"starts": [0], "sizes": [1], "axes": [3]}, "outside rank 3"),
        ("Raster", (X,), {"regions": make_regions(source_offset=1), "shape": [24]}, "region 0 reads outside its input"),
        ("Raster", (X,), {"regions": make_regions(), "shape": [23]}, "region 0 writes outside the output"),
        ("Raster", (X,), {"regions": make_regions(input=1), "shape": [24]}, "input that does not exist"),
        ("Raster", (X,), {"regions": make_regions(), "shape": [-24]}, "negative extent"),
        ("UnaryOp", (X,), {"opType": "RELU"}, "unknown operation 'RELU'"),
        ("UnaryOp", (X.astype(np.int32),), {"opType": "EXP"}, "x is int32, but must be"),
        ("Softmax", (X,), {"axis": 3}, "axis 3 is outside rank 3"),
        ("LayerNorm", (X,), {"axis": [-1], "gamma": [1] * 3, "beta": [0] * 3}, "must each have 4 values"),
        ("LayerNorm", (X,), {"axis": [1]}, "the axes must be the last ones"),
        ("LayerNorm", (X,), {"group": 5}, "the groups do not divide"),
        ("TopKV2", (X,), {"k": 5}, "k is 5, but must be from 1 to 4"),
        ("Pooling", (X[None],), {"type": "MAXPOOL", "strideX": 0}, "strides must be positive"),
        ("Pooling", (X[None],), {"type": "MAXPOOL", "pads": [1]}, "two or four entries"),
        ("Pooling", (X[None],), {"type": "MAXPOOL", "padType": "FULL"}, "unknown value 'FULL'"),
        ("Interp", (X[None],), {}, "the output's extents"),
        ("GridSample", (X[None], X[None]), {}, "end in the coordinates"),
        (
            "While",
            (X,),
            make_loop_attributes(View(1, 0, ROW), View(0, 0, ROW), View(0, 0, ROW), operation="MatMul"),
            "MatMul is not",
        ),
        ("While", (X,), make_loop_attributes(View(1, 0, ROW), View(5, 0, ROW)), "a tensor that does not exist"),
        ("While", (X,), make_loop_attributes(View(1, 0, ROW), View(0, 1, ROW), fuse="ADD"), "reads outside its input"),
        ("While", (X, X), make_loop_attributes(View(2, 0, ROW, 24), View(0, 0, ROW, 1, 1)), "indices is float32"),
        ("Transpoze", (X,), {}, "did you mean 'Transpose'"),
        ("Transpose", (X,), {"runner": "tpu"}, "unknown runner"),
    ],
)
def test_unsupported_arguments_raise_with_the_reason(op, inputs, attributes, reason):
    with pytest.raises(ValueError, match=reason):
        run(op, *inputs, **attributes)
