"""Runs the generated kernels on the CPU, with the host emulator in templates/host."""

import ctypes
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from generator.codegen.renderer import SourceTree
from generator.model.kernel import TranslationUnit
from generator.model.target import Target
from generator.runtime.arrays import Array
from generator.runtime.runners.base import Launcher, Runner, load_table_launcher, make_table_job
from generator.toolchain.build_cache import BuildJob
from generator.toolchain.host_emulator import adapt_to_emulator, get_emulator_objects, get_host_tool, get_kernel_tool

_ALIGNMENT = 64


@dataclass(frozen=True)
class EmulatedDevice:
    """The run-time parameters of the GPU that the host emulator emulates."""

    warp: int = 32
    seed: int = 0  # of the order in which blocks, warps and lanes run
    shared_kib: int = 28  # per block, as on the smallest MUSA GPU; tensor core kernels may use more

    def __str__(self) -> str:
        return f"warps of {self.warp}, seed {self.seed}, {self.shared_kib} KiB of shared memory"


class HostRunner(Runner):
    name = "host"
    sm_count = 4  # as the host emulator reports
    tensor_core_shared_bytes = 227 << 10

    def __init__(self, sanitize: bool = False, emulated_device: EmulatedDevice | None = None) -> None:
        self.emulated_device = emulated_device or EmulatedDevice()
        self.sanitize = sanitize
        self._linker = get_host_tool(sanitize)
        self._libc = ctypes.CDLL(None)
        self.device = f"the CPU{' with sanitizers' if sanitize else ''}: {self.emulated_device}"
        if sanitize:
            self.guard_bytes = 0  # AddressSanitizer's redzones also detect reads

    def adapt_sources(self, tree: SourceTree) -> SourceTree:
        return adapt_to_emulator(tree)

    def make_kernel_job(self, unit: TranslationUnit) -> BuildJob:
        return make_table_job(unit, get_kernel_tool(self.sanitize), self._linker, *get_emulator_objects(self.sanitize))

    def load_kernels(self, artifact: Path, target: Target) -> Launcher:
        launch_from_table = load_table_launcher(artifact)
        configure = ctypes.CDLL(str(artifact)).simt_configure
        configure.argtypes = [ctypes.c_int, ctypes.c_uint, ctypes.c_size_t]

        def launch(kernel: str, blocks: int, threads: int, shared_bytes: int, params: bytes) -> None:
            device = self.emulated_device
            limit = self.tensor_core_shared_bytes if shared_bytes and target.tensor_cores else device.shared_kib << 10
            configure(device.warp, zlib.crc32(f"{device.seed} {kernel}".encode()), limit)
            launch_from_table(kernel, blocks, threads, shared_bytes, params)

        return launch

    @contextmanager
    def allocate(self, size: int) -> Iterator[int]:
        address = ctypes.c_void_p()
        if self._libc.posix_memalign(ctypes.byref(address), ctypes.c_size_t(_ALIGNMENT), ctypes.c_size_t(size or 1)):
            raise MemoryError(f"cannot allocate {size} bytes")
        try:
            yield address.value or 0
        finally:
            self._libc.free(address)

    def fill(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)

    def write(self, address: int, data: Array) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        ctypes.memmove(data.ctypes.data, address, size)
        return data
