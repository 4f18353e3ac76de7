"""Copies between the host, the backend's tensors and the application's device memory."""

import ctypes
from itertools import product

import numpy as np
from MNN import expr
from mnn_api import create_manager, load_module, to_variable
from numpy.testing import assert_array_equal

from generator.mnn.log_parser import PRECISIONS
from scenarios.common import (
    STORAGE_TYPES,
    get_pointer,
    is_host_plugin,
    random,
)

NHWC, NCHW, NC4HW4 = range(3)  # Tensor::DimensionType


def to_int_array(values):
    return (ctypes.c_int * len(values))(*values)


def to_host_layout(x, layout):
    """Returns the NCHW array `x` as MNN stores it on the host in `layout`."""
    if layout == NC4HW4:
        x = np.pad(x, [(0, 0), (0, -x.shape[1] % 4), (0, 0), (0, 0)])
        x = x.reshape(x.shape[0], -1, 4, *x.shape[2:]).transpose(1, 0, 3, 4, 2)
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1) if layout == NHWC else x)


def copy_between_layouts_and_types(forward_type, probe_library):
    probe = ctypes.CDLL(probe_library)

    def check_round_trip(shape, dtype, precisions, layouts):
        x = expected = (random.normal(size=shape) * 50).astype(np.int32).astype(dtype)
        if dtype == np.float32:
            x = expected = x / np.float32(7)
            for precision in precisions:
                expected = expected.astype(STORAGE_TYPES[precision]).astype(np.float32)
        source, expected = to_host_layout(x, layouts[0]), to_host_layout(expected, layouts[3])
        actual = np.full_like(expected, 99)
        type_code, bit_count = "iuf".index(x.dtype.kind), 8 * x.itemsize
        lists = map(to_int_array, ([PRECISIONS[precision] for precision in precisions], layouts, shape))
        probe.round_trip(forward_type, *lists, type_code, bit_count, get_pointer(source), get_pointer(actual))
        assert_array_equal(actual, expected, f"{shape} {dtype} {precisions} {layouts}")

    for layouts in product((NHWC, NCHW, NC4HW4), repeat=4):
        for shape in ((2, 1, 3, 5), (2, 3, 1, 1), (1, 8, 1, 1), (3, 13, 5, 7), (2, 16, 2, 3)):
            for precisions in product(("high", "low", "bf16"), repeat=2):
                check_round_trip(shape, np.float32, precisions, layouts)
            for dtype in (np.int32, np.int16, np.uint8):
                check_round_trip(shape, dtype, ("low", "normal"), layouts)
    for layouts in ((NCHW, NC4HW4, NHWC, NC4HW4), (NC4HW4, NC4HW4, NCHW, NHWC), (NCHW,) * 4):
        for precisions in (("high", "high"), ("low", "low")):
            check_round_trip((2, 7, 333, 331), np.float32, precisions, layouts)  # exceeds all staging blocks together


class DeviceBuffer:
    """Device memory that the application owns. For the host plug-in it is host memory."""

    def __init__(self, plugin, byte_count):
        self.bytes = np.zeros(byte_count, np.uint8)
        self.driver = None if is_host_plugin(plugin) else ctypes.CDLL("libcuda.so.1")
        self.address = ctypes.c_uint64(self.bytes.ctypes.data)
        if self.driver is not None:
            assert self.driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(byte_count)) == 0

    def read(self):
        if self.driver is not None:
            size = ctypes.c_size_t(self.bytes.size)
            assert self.driver.cuMemcpyDtoH_v2(get_pointer(self.bytes), self.address, size) == 0
        return self.bytes


def copy_to_device_pointer(forward_type, plugin):
    x = np.float32(random.integers(0, 99, (2, 3, 4, 5)))
    source = expr.placeholder(x.shape, expr.NCHW)
    outputs = [-source, expr.relu(expr.convert(source, expr.NC4HW4)), expr.cast(source, expr.int)]
    outputs.append(expr.reduce_max(outputs[2]))
    names = ["dense", "packed", "integers", "scalar"]
    for variable, name in zip([source, *outputs], ["x", *names], strict=True):
        variable.name = name
    path = "outputs.mnn"
    expr.save(outputs, path)
    for (precision, dtype), offset in product(STORAGE_TYPES.items(), (0, 4)):
        module = load_module(path, ["x"], names, create_manager(forward_type, precision))
        all_expected = [(-x).astype(dtype), x.astype(dtype), np.int32(x), np.int32([x.max()])]
        for _ in range(2):
            for output, expected in zip(module.forward([to_variable(x)]), all_expected, strict=True):
                buffer = DeviceBuffer(plugin, offset + expected.nbytes)
                output.copy_to_device_ptr(buffer.address.value + offset, forward_type)
                assert buffer.read()[offset:].tobytes() == expected.tobytes()
