"""Measures the peak memory use of an NVIDIA GPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from generator.benchmark.zoo import import_dependency
from generator.mnn.devices import list_visible_gpus
from generator.support.errors import MissingToolError

_INTERVAL_SECONDS = 0.002


def measure_peak_memory[T](action: Callable[[], T]) -> tuple[T, float]:
    """Returns the result of `action` and the peak increase in MiB on CUDA device 0, which must be otherwise idle."""
    gpus = list_visible_gpus()
    if not gpus:
        raise MissingToolError("no NVIDIA GPU is visible: check the driver and CUDA_VISIBLE_DEVICES")
    nvml = import_dependency("pynvml")
    nvml.nvmlInit()
    handle = nvml.nvmlDeviceGetHandleByPciBusId(gpus[0].pci_bus_id)
    baseline = peak = nvml.nvmlDeviceGetMemoryInfo(handle).used
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(action)
        while True:
            try:
                return future.result(_INTERVAL_SECONDS), (peak - baseline) / 2**20
            except TimeoutError:
                peak = max(peak, nvml.nvmlDeviceGetMemoryInfo(handle).used)
