"""Long runs, and runs that fail. `network` is a key of networks.NETWORKS, and `path` is its .mnn file."""

import ctypes
import gc
import os
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

import numpy as np
from mnn_api import read_outputs, start_module, to_variable
from networks import create_network_inputs

from scenarios.common import assert_outputs_close, is_host_plugin
from scenarios.execution import (
    TOLERANCES,
    create_session,
    download_tensor,
    load_network,
    run_network,
    run_on_cpu,
    upload_tensor,
)

CACHED_SHAPE_COUNT = 9  # ResizeCache::kMaxAge, and the current shape


@contextmanager
def set_environment_variable(name, value):
    os.environ[name] = str(value)
    yield
    del os.environ[name]


class EmulatedDevice:
    """The host emulator, which allocates device memory on the process's heap."""

    uses_heap = True
    granularity = 64  # of allocations, in bytes
    max_extent = 12  # in long runs
    shapes = MappingProxyType({"residual": (2, 3, 14, 15), "transformer": (2, 16, 32)})

    def __init__(self, plugin):
        self.get_used_bytes = ctypes.CDLL(plugin).simt_device_bytes
        self.get_used_bytes.restype = ctypes.c_size_t

    def limit_free_memory(self, byte_count):
        return set_environment_variable("MNN_OPGEN_HOST_MEMORY", self.get_used_bytes() + byte_count)


class NvidiaDevice:
    """The GPU of the calling thread's context. No other process may use it meanwhile."""

    uses_heap = False
    granularity = 2 << 20
    max_extent = 128
    # Their tensors are many times the granularity.
    shapes = MappingProxyType({"residual": (8, 3, 256, 256), "transformer": (256, 64, 32)})

    def __init__(self):
        self._driver = ctypes.CDLL("libcuda.so.1")

    def _get_memory_info(self):
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        assert self._driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        return free.value, total.value

    def get_used_bytes(self):
        free, total = self._get_memory_info()
        return total - free

    @contextmanager
    def limit_free_memory(self, byte_count):
        address, reserved_bytes = ctypes.c_uint64(), self._get_memory_info()[0] - byte_count
        while self._driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(reserved_bytes)) != 0:
            reserved_bytes -= self.granularity
            assert reserved_bytes > 0
        yield
        assert self._driver.cuMemFree_v2(address) == 0


def open_device(plugin):
    return EmulatedDevice(plugin) if is_host_plugin(plugin) else NvidiaDevice()


def measure_heap_bytes():
    """The exact size of malloc's live allocations. Python's small objects are counted by their arenas."""
    names = ["arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"]
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_size_t) for name in names]})
    gc.collect()
    return mallinfo().uordblks + mallinfo().hblkhd


def measure_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def make_shape(network, batch, height, width):
    return (batch, 3, height, width) if network == "residual" else (batch, height, 32)


def draw_shape(network, random, max_extent):
    return make_shape(network, *(int(random.integers(1, limit + 1)) for limit in (2, max_extent, max_extent)))


def measure_memory_growth(forward_type, plugin, network, path, run_count):
    """Prints the growth of each kind of memory over `run_count` runs, after a warm-up of a fifth as many."""
    device, module = open_device(plugin), load_network(path, forward_type, "low")
    random, check_input = np.random.default_rng(0), create_network_inputs(network)[1]
    expected = run_on_cpu(path, check_input)

    def run_and_measure(remaining_runs):
        retained = []
        while remaining_runs > 0:
            x = random.normal(size=draw_shape(network, random, device.max_extent)).astype(np.float32)
            for _ in range(min(random.choice([1, 1, 4]), remaining_runs)):  # a repeated shape is captured and replayed
                retained = [*retained[-1:], start_module(module, x)] if random.random() < 0.3 else []
                assert len(read_outputs(retained[-1] if retained else start_module(module, x))) == 2
                remaining_runs -= 1
        del retained
        for extent in range(1, CACHED_SHAPE_COUNT + 1):  # so that the caches hold the same shapes at each measurement
            run_network(module, np.zeros(make_shape(network, 3, extent, 1), np.float32))
        assert_outputs_close(run_network(module, check_input), expected, TOLERANCES["low"])
        device_bytes = device.get_used_bytes()
        heap_bytes = measure_heap_bytes() - (device.get_used_bytes() if device.uses_heap else 0)
        return np.array([device_bytes, heap_bytes, measure_resident_bytes()])

    baseline = run_and_measure(run_count // 5)
    growth = run_and_measure(run_count) - baseline
    print("growth in bytes: device {}, heap {}, resident {}".format(*growth))


def try_forward(module, variable):
    """Returns the outputs, or None if MNN reports a failure."""
    try:
        return read_outputs(module.forward([variable])) or None
    except (SystemError, TypeError):
        return None


def recover_from_out_of_memory(forward_type, plugin, network, path):
    """Raises the limit on free device memory step by step, so that each allocation in turn is the one that fails."""
    device, small_input = open_device(plugin), create_network_inputs(network)[1]
    x = np.random.default_rng(0).normal(size=device.shapes[network]).astype(np.float32)
    expected = run_on_cpu(path, x)
    for precision, is_preloaded in (("high", True), ("low", True), ("low", False)):
        tolerance = TOLERANCES[precision]
        assert_outputs_close(run_network(load_network(path, forward_type, precision), x), expected, tolerance)
        free_bytes, failure_count, outputs = 0, 0, None
        while outputs is None:
            module = load_network(path, forward_type, precision) if is_preloaded else None
            assert not is_preloaded or run_network(module, small_input)
            variable = to_variable(x)
            with device.limit_free_memory(free_bytes):
                module = module or load_network(path, forward_type, precision)
                outputs = try_forward(module, variable)
            for actual in (outputs or expected, try_forward(module, variable), run_network(module, x)):
                assert_outputs_close(actual, expected, tolerance)
            free_bytes += max(free_bytes // 4, device.granularity)
            failure_count += outputs is None
        print(f"recovered from {failure_count} failures")


def recover_from_failed_launch(forward_type, network, path):
    """Host plug-in only. Uses a Module and a session, each after enough runs for graph capture."""
    x = create_network_inputs(network)[1]
    expected = run_on_cpu(path, x)
    module = load_network(path, forward_type)
    interpreter, session = create_session(path, forward_type, x.shape)

    def try_session():
        error_code = interpreter.runSession(session)
        return None if error_code else [download_tensor(interpreter.getSessionOutput(session, name)) for name in "yz"]

    upload_tensor(interpreter.getSessionInput(session), x)
    for try_run in (lambda: try_forward(module, to_variable(x)), try_session):
        for _ in range(3):
            assert_outputs_close(try_run(), expected, TOLERANCES["high"])
        with set_environment_variable("MNN_OPGEN_HOST_BROKEN", 1):
            assert try_run() is None
        assert_outputs_close(try_run(), expected, TOLERANCES["high"])
