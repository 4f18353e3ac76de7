"""Runs the generated kernels on an NVIDIA GPU: nvcc compiles them, PyCUDA loads and launches them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from generator.codegen.compiler_flags import DEVICE_FLAGS, SHARED_OBJECT_FLAGS, enable_wgmma, get_gencode_flag
from generator.model.kernel import TranslationUnit
from generator.model.target import Target
from generator.runtime.arrays import Array
from generator.runtime.runners.base import Launcher, Runner, load_table_launcher, make_table_job
from generator.support.errors import LaunchError, MissingToolError
from generator.toolchain.build_cache import BuildJob, CompileJob
from generator.toolchain.compilers import find_nvcc


class CudaRunner(Runner):
    name = "cuda"

    def __init__(self) -> None:
        try:
            import pycuda.driver as driver
        except ModuleNotFoundError as error:
            raise MissingToolError("PyCUDA not found: install it with 'pip install pycuda'") from error
        except ImportError as error:
            raise MissingToolError(f"PyCUDA cannot load ({error}): install NVIDIA's driver") from error
        try:
            driver.init()
            device = driver.Device(0)
            self._context = device.retain_primary_context()  # the one that PyTorch uses too
        except driver.Error as error:
            raise MissingToolError(f"no usable GPU ({error}): install an NVIDIA GPU and its driver") from error
        self.driver: Any = driver
        self.device = device.name()
        self.sm_count = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        major, minor = device.compute_capability()
        shared_bytes = device.get_attribute(driver.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        self.tensor_core_shared_bytes = shared_bytes if major >= 8 else 0
        self._tool = find_nvcc().with_flags(*enable_wgmma([get_gencode_flag(f"{major}{minor}")]), *DEVICE_FLAGS)

    @contextmanager
    def activate(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        except self.driver.MemoryError as error:
            raise MemoryError(str(error)) from error
        except self.driver.Error as error:
            raise LaunchError(str(error)) from error
        finally:
            self._context.pop()

    def make_cubin_job(self, source: str) -> CompileJob:
        return CompileJob(self._tool.with_flags("-Icompat", "-cubin"), source, ".cubin")

    def make_kernel_job(self, unit: TranslationUnit) -> BuildJob:
        return self.make_cubin_job(unit.source)

    def load_kernels(self, artifact: Path, target: Target) -> Launcher:
        module = self.driver.module_from_buffer(artifact.read_bytes())
        functions: dict[str, Any] = {}

        def launch(kernel: str, blocks: int, threads: int, shared_bytes: int, params: bytes) -> None:
            if kernel not in functions:
                functions[kernel] = module.get_function(target.symbol(kernel)).prepare([f"{len(params)}s"])
                if shared_bytes:
                    attribute = self.driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                    functions[kernel].set_attribute(attribute, self.tensor_core_shared_bytes)
            functions[kernel].prepared_call((blocks, 1), (threads, 1, 1), params, shared_size=shared_bytes)

        return launch

    @contextmanager
    def allocate(self, size: int) -> Iterator[int]:
        memory = self.driver.mem_alloc(size or 1)
        try:
            yield int(memory)
        finally:
            with suppress(self.driver.Error):  # fails after a kernel error, which must not be masked
                memory.free()

    def fill(self, address: int, byte: int, size: int) -> None:
        if size:
            self.driver.memset_d8(address, byte, size)

    def write(self, address: int, data: Array) -> None:
        if data.size:
            self.driver.memcpy_htod(address, data)

    def read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        if size:
            self.driver.memcpy_dtoh(data, address)
        return data


class TableRunner(CudaRunner):
    """For benchmarks. The generated launch code supports programmatic dependent launch, and PyCUDA does not."""

    def make_kernel_job(self, unit: TranslationUnit) -> BuildJob:
        compiler = self._tool.with_flags("-Icompat", f"-Xcompiler={','.join(SHARED_OBJECT_FLAGS)}", "-c")
        return make_table_job(unit, compiler, self._tool)

    def load_kernels(self, artifact: Path, target: Target) -> Launcher:
        return load_table_launcher(artifact)
