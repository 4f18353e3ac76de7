"""What several groups of scenarios share."""

import ctypes

import ml_dtypes
import numpy as np
from mnn_api import create_manager, load_module, run_module
from numpy.testing import assert_allclose
from onnx_builder import OnnxModel

STORAGE_TYPES = {"normal": np.float32, "high": np.float32, "low": np.float16, "bf16": ml_dtypes.bfloat16}
TOLERANCES = {"normal": 5e-3, "high": 1e-5, "low": 1e-2, "bf16": 8e-2}  # relative to the largest expected magnitude

random = np.random.default_rng(0)


def make_normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def get_pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def is_host_plugin(plugin):
    return hasattr(ctypes.CDLL(plugin), "simt_device_bytes")


def assert_close(actual, expected, tolerance):
    """`tolerance` is relative to the largest magnitude in `expected`."""
    assert np.isfinite(expected).all()
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_outputs_close(actual_outputs, expected_outputs, tolerance):
    """For the models that have the outputs y and z."""
    assert len(actual_outputs) == len(expected_outputs) == 2
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert_close(actual, expected, tolerance)


class ModuleModel(OnnxModel):
    """An ONNX model that is converted with default options, loaded as a Module and validated against onnxruntime."""

    def __init__(self, graph, **initializers):
        super().__init__(graph, **initializers)
        self.converted_path = self.convert()

    def load(self, forward_type, precision, **options):
        manager = create_manager(forward_type, precision)
        return load_module(self.converted_path, self.input_names, self.output_names, manager, **options)

    def check(self, module, precision, *inputs):
        for actual, expected in zip(run_module(module, *inputs), self.run_reference(*inputs), strict=True):
            assert_close(actual.reshape(expected.shape), expected, TOLERANCES[precision])
