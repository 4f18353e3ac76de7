"""Lists the NVIDIA GPUs that are visible to CUDA.

This queries the CUDA driver, because nvidia-smi and NVML ignore CUDA_VISIBLE_DEVICES and number GPUs in another order.
"""

import ctypes
from dataclasses import dataclass

_DRIVER_LIBRARY = "libcuda.so.1"
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@dataclass(frozen=True)
class Gpu:
    capability: int  # 86 for compute capability 8.6
    pci_bus_id: str


def list_visible_gpus() -> list[Gpu]:
    """Returns the GPUs in CUDA's device order. Empty without a working driver."""
    try:
        driver = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    return [gpu for index in range(count.value) if (gpu := _query_gpu(driver, index))]


def _query_gpu(driver: ctypes.CDLL, index: int) -> Gpu | None:
    """Returns None if the driver reports an error for this GPU."""
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    bus_id = ctypes.create_string_buffer(32)
    failed = (
        driver.cuDeviceGet(ctypes.byref(device), index)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_ATTRIBUTES[0], device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_ATTRIBUTES[1], device)
        or driver.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)
    )
    return None if failed else Gpu(10 * major.value + minor.value, bus_id.value.decode())
