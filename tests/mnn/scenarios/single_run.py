"""One run of a model, with known outputs."""

from pathlib import Path

import numpy as np
from json_model import JsonModel
from mnn_api import create_manager, load_module, run_module
from numpy.testing import assert_allclose, assert_array_equal


def check_outputs(forward_type, path, inputs, expected_outputs, tolerance):
    """`inputs` and `expected_outputs` map names to arrays. `tolerance` is absolute."""
    module = load_module(path, list(inputs), list(expected_outputs), create_manager(forward_type, "normal"))
    for actual, (name, expected) in zip(run_module(module, *inputs.values()), expected_outputs.items(), strict=True):
        assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=name, strict=True)


def create_session(forward_type, path):
    """Resizes the model in fp16, which compiles it."""
    import MNN

    assert MNN.Interpreter(str(path)).createSession({"backend": forward_type, "precision": "low"})


def run_extra_op(forward_type, extra_type, scale):
    """The Extra op of type `extra_type` must multiply its input by `scale`."""
    model, x = JsonModel(), np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
    inputs = [model.add_input(x)]
    outputs = model.add_op("Extra", "Extra", {"type": extra_type}, inputs)
    (actual,) = run_module(model.load(inputs, outputs, create_manager(forward_type, "normal"), Path()), x)
    assert_array_equal(actual, scale * x)
