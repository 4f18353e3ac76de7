"""Wrappers of MNN's Python API that take and return NumPy arrays."""

import numpy as np
from MNN import expr, nn

from generator.mnn.log_parser import PRECISIONS


def create_manager(forward_type, precision):
    """`precision` is a key of PRECISIONS."""
    return nn.create_runtime_manager(({"backend": forward_type, "precision": PRECISIONS[precision], "numThread": 1},))


def load_module(path, input_names, output_names, manager, **options):
    return nn.load_module_from_file(str(path), input_names, output_names, runtime_manager=manager, **options)


def save_expressions(inputs, outputs, path):
    """Saves the graph from the placeholders `inputs` to `outputs`, and returns the names of both."""
    for index, variable in enumerate([*inputs, *outputs]):
        variable.name = f"v{index}"
    expr.save(outputs, str(path), False)
    return [variable.name for variable in inputs], [variable.name for variable in outputs]


def to_variable(array, layout="NCHW"):
    dtype = {"f": expr.float, "i": expr.int}[array.dtype.kind]
    dense = expr.const(array, array.shape, expr.NHWC if layout == "NHWC" else expr.NCHW, dtype)
    return expr.convert(dense, expr.NC4HW4) if layout == "NC4HW4" else dense


def to_array(variable):
    dense = expr.convert(variable, expr.NCHW) if variable.data_format == expr.NC4HW4 else variable
    return np.array(dense.read()).reshape(dense.shape)


def get_layout(variable):
    return next(name for name in ("NCHW", "NHWC", "NC4HW4") if variable.data_format == getattr(expr, name))


def start_module(module, *inputs):
    """Returns the output variables without downloading them."""
    return module.forward([to_variable(array) for array in inputs])


def read_outputs(variables):
    """Downloads each variable in NCHW. MNN's bindings raise SystemError or TypeError if that fails."""
    dense_variables = [expr.convert(variable, expr.NCHW) for variable in variables]
    return [variable.read().copy() for variable in dense_variables]


def run_module(module, *inputs):
    return [to_array(output) for output in start_module(module, *inputs)]
