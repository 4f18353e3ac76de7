"""Tensors that both the device and MNN's CPU backend use."""

from itertools import product

import numpy as np
from MNN import expr
from mnn_api import create_manager, load_module, to_array, to_variable
from numpy.testing import assert_array_equal

from scenarios.common import (
    ModuleModel,
    make_normal,
    random,
)


def combine_retained_outputs(forward_type, expression_backend):
    model = ModuleModel("negate (float[n] x) => (float[n] y) { y = Neg (x) }")
    module = model.load(forward_type, "high")
    if expression_backend == "device":
        expr.set_global_executor_config(forward_type, 2, 1)
    inputs = [np.full(size, index, np.float32) for index, size in enumerate((4, 4, 4, 2, 2))]
    outputs = [module.forward([to_variable(x)])[0] for x in inputs]
    assert_array_equal(to_array(expr.concat(outputs, 0)), -np.concatenate(inputs))


def move_op_between_backends(forward_type):
    """With BinaryOp on the CPU, the Mul moves there when it does not broadcast, and `scale` loses its device reader."""
    model = ModuleModel(
        """gate (float[2, rows, 5] x, float[2, scale_rows, 5] scale) => (float[2, rows, 5] y) {
            activated = Tanh (x)
            scaled = Mul (activated, scale)
            y = Sigmoid (scaled)
        }"""
    )
    module = model.load(forward_type, "high")
    for row_count, scale_row_count in ((3, 1), (3, 3), (4000, 4000), (3, 1), (1, 1), (7, 1)):
        model.check(module, "high", make_normal(2, row_count, 5), make_normal(2, scale_row_count, 5))


def feed_packed_input_from_every_origin(forward_type):
    """The device and the CPU both read the input. It comes from plain memory, an expression or another Module."""
    shape = [1, 4, 5, 5]
    source = expr.placeholder(shape, expr.NC4HW4)
    copied, total = expr.relu(source), expr.relu(source) + expr.max_pool(source, [3, 3], [1, 1], expr.SAME)
    source.name, copied.name, total.name = "x", "copied", "total"
    path = "packed.mnn"
    expr.save([copied, total], path)
    producer, original = (
        load_module(path, ["x"], [name], create_manager(forward_type, "high"), rearrange=True)
        for name in ("copied", "total")
    )
    for module, origins in product((original.clone(), original), product(("memory", "expression", "module"), repeat=2)):
        for origin in origins:
            values = np.full(shape, random.integers(1, 99), np.float32)
            variable = (
                to_variable(values, "NC4HW4") if origin == "expression" else expr.const(values, shape, expr.NC4HW4)
            )
            (output,) = module.forward(producer.forward([variable]) if origin == "module" else [variable])
            assert_array_equal(to_array(output), 2 * values)
