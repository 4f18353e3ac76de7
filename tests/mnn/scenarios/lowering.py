"""Ops whose lowering by MNN has a special case or a bug."""

import ctypes
from itertools import product
from pathlib import Path

import MNN
import numpy as np
from json_model import JsonModel
from MNN import expr
from mnn_api import create_manager, load_module, run_module, save_expressions
from numpy.testing import assert_allclose, assert_array_equal

from scenarios.common import ModuleModel, get_pointer, make_normal
from scenarios.copies import NC4HW4, NCHW, to_int_array
from scenarios.semantics import Node, run_node


def load_expressions(forward_type, precision, inputs, outputs):
    """Saves the graph from the placeholders `inputs` to `outputs`, and loads it as a Module."""
    names = save_expressions(inputs, outputs, "graph.mnn")
    return load_module("graph.mnn", *names, create_manager(forward_type, precision))


def run_regressions_in_low_precision(forward_type):
    expr.lazy_eval(True)

    def run_select(*arrays):
        dtypes = [expr.int if array.dtype == np.int32 else expr.float for array in arrays]
        inputs = [expr.placeholder(array.shape, expr.NCHW, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
        return run_module(load_expressions(forward_type, "low", inputs, [expr.select(*inputs)]), *arrays)[0]

    actual = run_select(np.int32([1, 0, 0, -1]), np.int32([70000, 2, 3, 16777217]), np.int32([-1, -70000, -3, -4]))
    assert_array_equal(actual, [70000, -70000, -3, 16777217])
    # MNN's lowering leaves this third input partly broadcast.
    actual = run_select(np.int32([[1, 0, 0], [0, 1, 0]]), np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([70, 80, 90]))
    assert_array_equal(actual, [[1, 80, 90], [70, 5, 90]])

    logits = expr.placeholder([2, 3], expr.NCHW, expr.float)
    module = load_expressions(forward_type, "low", [logits], [expr.softmax(logits, -1)])
    (probabilities,) = run_module(module, np.float32([[0, 1, 2], [5, 5, 5]]))
    assert_allclose(probabilities, [[0.0900, 0.2447, 0.6652], [1 / 3] * 3], rtol=1e-3)

    # A loaded model folds a Range on the CPU. An expression does not.
    expr.set_global_executor_config(forward_type, 2, 1)
    sequence = expr.range(*(expr.const([value], [1], expr.NCHW) for value in (-2048.0, 952.0, 1.0)))
    assert_array_equal(sequence.read(), np.arange(-2048, 952))


def read_caffe_argmax_output(forward_type):
    """MNN's CPU backend writes these lists densely, so programs read them without converting."""
    x = np.float32([[-1, 2, -3, 4], [5, -6, 7, -8], [-9, -10, 11, 12]])
    node = Node("ArgMax", "ArgMax", {"axis": 1, "topK": 2}, [x], packed=(True,), converts_outputs=False)
    assert_array_equal(run_node(node, forward_type, "high")[0], [[3, 1], [2, 0], [3, 2]])

    # The Expression API downloads it in this way, into a tensor that is still labelled NC4HW4.
    interpreter = MNN.Interpreter("model.mnn")
    session = interpreter.createSession({"backend": forward_type})
    interpreter.getSessionInput(session).copyFrom(
        MNN.Tensor(x.shape, MNN.Halide_Type_Float, x, MNN.Tensor_DimensionType_Caffe)
    )
    interpreter.runSession(session)
    host_tensor = MNN.Tensor((3, 2), MNN.Halide_Type_Float, MNN.Tensor_DimensionType_Caffe_C4)
    interpreter.getSessionOutput(session).copyToHostTensor(host_tensor)
    assert host_tensor.getData()[:6] == (3, 1, 2, 0, 3, 2)


def resize_loops(forward_type):
    """MNN patches a gather's loop in place when it resizes."""
    expr.lazy_eval(True)
    table, rows = expr.placeholder([-1, -1], expr.NCHW, expr.float), expr.placeholder([-1], expr.NCHW, expr.int)
    module = load_expressions(forward_type, "high", [table, rows], [expr.cumsum(expr.gather(table, rows), 1)])
    random = np.random.default_rng(0)
    for height, width, index_count in ((5, 3, 4), (9, 40, 4), (9, 40, 31), (2, 2, 1), (5, 3, 4)):
        x = random.integers(-9, 9, (height, width)).astype(np.float32)
        indices = random.integers(0, height, index_count, np.int32)
        assert_array_equal(run_module(module, x, indices)[0], x[indices].cumsum(1))


def run_comparison_and_gather_elements(forward_type):
    """MNN labels a comparison's broadcast operands as integers, and reads GatherElements's axis on the host."""
    model, random = JsonModel(), np.random.default_rng(0)
    inputs = [model.add_input(np.zeros((1, 1), dtype)) for dtype in (np.float32, np.float32, np.int32)]
    greater = model.add_op("BinaryOp", "BinaryOp", {"opType": "GREATER"}, inputs[:2])
    gathered = model.add_op("GatherElements", None, {}, [inputs[1], inputs[2], model.add_constant(np.int32(1))])
    module = model.load(inputs, greater + gathered, create_manager(forward_type, "low"), Path())
    for row_count, column_count in ((3, 4), (9, 40), (9, 40), (2, 5)):
        a, b = (np.float32(random.integers(-9, 9, shape)) for shape in ((row_count, 1), (1, column_count)))
        indices = random.integers(0, column_count, (1, 7), np.int32)
        outputs = run_module(module, a, b, indices)
        assert_array_equal(outputs[0], a > b)
        assert_array_equal(outputs[1], np.take_along_axis(b, indices, 1))


def reverse_slice_of_batch(forward_type):
    """MNN lowers this to twice the regions that fit, and its CPU backend writes them past the output."""
    expr.lazy_eval(True)
    x = np.arange(2 * 3 * 4 * 5, dtype=np.float32).reshape(2, 3, 4, 5)
    source = expr.placeholder(x.shape, expr.NCHW, expr.float)
    bounds = [expr.const(values, [4], expr.NCHW, expr.int) for values in ([0] * 4, [0] * 4, [1, 1, 1, -1])]
    module = load_expressions(forward_type, "high", [source], [expr.strided_slice(source, *bounds, 15, 15, 0, 0, 0)])
    assert_array_equal(run_module(module, x)[0], x[..., ::-1])


def read_constants_in_lowering(forward_type):
    model = ModuleModel("eye (float[3, 4] x) => (float[3, 4] y) { y = EyeLike <k = 1> (x) }")
    assert_array_equal(run_module(model.load(forward_type, "low"), make_normal(3, 4))[0], np.eye(3, 4, 1))


def run_unlowered_ops(forward_type, probe_library):
    run_unlowered = ctypes.CDLL(probe_library).run_unlowered
    run_unlowered.restype = ctypes.c_bool
    x = make_normal(2, 5, 4, 3)
    cases = (
        (b"Transpose", [3, 0, 1, 2], x.transpose(3, 0, 1, 2)),
        (b"SliceTf", [1, 2, 0, -2, 1, -1, 3, 2], x[1:, 2:, :3, 1:]),
    )
    for (op_type, operands, expected), layout, is_constant in product(cases, (NCHW, NC4HW4), (True, False)):
        actual = np.zeros(expected.shape, np.float32)
        is_supported = run_unlowered(
            forward_type,
            op_type,
            layout,
            to_int_array(x.shape),
            to_int_array(operands),
            len(operands) // 4,
            is_constant,
            to_int_array(expected.shape),
            get_pointer(x),
            get_pointer(actual),
        )
        assert is_supported == is_constant
        assert_array_equal(actual, expected if is_constant else 0)
