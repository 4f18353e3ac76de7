"""Device selection, runtime configuration and other threads of the application."""

import ctypes
from itertools import product

import numpy as np
from mnn_api import run_module
from numpy.testing import assert_allclose, assert_array_equal

from scenarios.common import (
    TOLERANCES,
    ModuleModel,
    assert_close,
    get_pointer,
    make_normal,
)


def select_device(forward_type, probe_library):
    has_device = ctypes.CDLL(probe_library).has_device
    has_device.restype = ctypes.c_bool
    assert [has_device(forward_type, device_id) for device_id in (0, 99, 0)] == [True, False, True]


def synchronize_in_another_thread(forward_type, probe_library):
    """Every new shape builds a graph, while a thread of the application synchronises the device."""
    chain = "\n".join(f"x{index + 1} = Softmax (x{index})" for index in range(300))
    model = ModuleModel(f"chain (float[rows, 8] x0) => (float[rows, 8] x300) {{ {chain} }}")
    module, driver, context = model.load(forward_type, "high"), ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    outputs = []

    @ctypes.CFUNCTYPE(None)
    def run_shapes():
        outputs.extend(run_module(module, make_normal(rows, 8))[0] for rows, _ in product(range(1, 21), range(3)))

    count_failures = ctypes.CDLL(probe_library).count_failed_synchronizations
    assert count_failures(context, driver.cuCtxSetCurrent, driver.cuCtxSynchronize, run_shapes) == 0
    assert len(outputs) == 60
    assert_allclose(np.concatenate(outputs), 1 / 8, 1e-5)


def run_on_two_devices(forward_type, plugin_path, probe_library):
    """Host plug-in only. Its launches fail if they access the memory of another device."""
    model = ModuleModel(
        "layer (float[1, 8, 3, 3] x) => (float[1, 8, 3, 3] y) { a = Conv (x, w)\n y = Mul (a, gain) }",
        w=make_normal(8, 8, 1, 1),
        gain=make_normal(1, 8, 3, 3),
    )
    x = make_normal(1, 8, 3, 3)
    (intermediate,) = model.run_reference(x)
    plugin, probe = ctypes.CDLL(plugin_path), ctypes.CDLL(probe_library)
    for device_ids, uses_clone in (((0, 1), False), ((1, 0), False), ((1, 1), False), ((0, 1), True), ((0, 7), False)):
        actual, used_ids = np.zeros_like(x), (ctypes.c_int * 2)()
        arguments = get_pointer(x), get_pointer(actual), plugin.simt_get_allocating_device, used_ids
        assert probe.chain_on_devices(forward_type, bytes(model.converted_path), *device_ids, uses_clone, *arguments)
        assert_close(actual, model.run_reference(intermediate)[0], TOLERANCES["high"])
        assert list(used_ids) == [device_id if device_id < 2 else -1 for device_id in device_ids]
        assert plugin.simt_get_current_device() == 0


def run_without_config(forward_type, probe_library):
    model = ModuleModel("layer (float[1, 8, 3, 3] x) => (float[1, 8, 3, 3] y) { y = Neg (x) }")
    x, actual = make_normal(2, 1, 8, 3, 3)
    ctypes.CDLL(probe_library).run_without_config(
        forward_type, bytes(model.converted_path), get_pointer(x), get_pointer(actual)
    )
    assert_array_equal(actual, -x)


def fix_resize_cache(forward_type, probe_library):
    """A launch that fails after Session_Resize_Fix still fails its own run."""
    model = ModuleModel("layer (float[1, 8, 3, 3] x) => (float[1, 8, 3, 3] y) { y = Tanh (x) }")
    assert ctypes.CDLL(probe_library).fails_synchronously_after_resize_fix(forward_type, bytes(model.converted_path))


def run_tanh(forward_type):
    model = ModuleModel("layer (float[7] x) => (float[7] y) { y = Tanh (x) }")
    model.check(model.load(forward_type, "high"), "high", make_normal(7))
