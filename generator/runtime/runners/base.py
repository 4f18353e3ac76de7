"""The runner interface: device memory, and kernel launches by name."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from generator.codegen.renderer import SourceTree
from generator.model.kernel import TranslationUnit
from generator.model.target import Target
from generator.runtime.arrays import Array
from generator.support.errors import LaunchError
from generator.toolchain.build_cache import BuildJob, CompileJob, LinkJob
from generator.toolchain.compilers import Tool

# Takes the kernel name, the block count, the threads and dynamic shared bytes per block, and the parameters.
Launcher = Callable[[str, int, int, int, bytes], None]


def make_table_job(unit: TranslationUnit, compiler: Tool, linker: Tool, *extra_objects: CompileJob) -> LinkJob:
    objects = CompileJob(compiler, unit.source), CompileJob(compiler, f"harness/{unit.name}Module.cpp"), *extra_objects
    return LinkJob(linker.with_flags("-shared"), objects, f"{unit.name}.so")


def load_table_launcher(library: Path) -> Launcher:
    """Returns a launcher that uses a unit's generated kernel table, as MNN does."""
    entry = ctypes.CDLL(str(library)).opgen_launch
    entry.argtypes = [ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_size_t]
    entry.restype = ctypes.c_char_p

    def launch(kernel: str, blocks: int, _threads: int, shared_bytes: int, params: bytes) -> None:
        if error := entry(kernel.encode(), blocks, shared_bytes, params, len(params)):
            raise LaunchError(f"{kernel}: {error.decode()}")

    return launch


class Runner(ABC):
    name: str
    device: str  # a description, for reports
    sm_count: int
    tensor_core_shared_bytes: int  # the shared memory limit per block, or 0 without tensor cores
    guard_bytes = 4096
    sanitize = False

    def activate(self) -> AbstractContextManager[object]:
        """Returns the context in which kernels must be loaded and launched, and memory accessed."""
        return nullcontext()

    def adapt_sources(self, tree: SourceTree) -> SourceTree:
        """Rewrites `tree` for this runner's compiler."""
        return tree

    @abstractmethod
    def make_kernel_job(self, unit: TranslationUnit) -> BuildJob: ...

    @abstractmethod
    def load_kernels(self, artifact: Path, target: Target) -> Launcher:
        """Loads the artifact of `make_kernel_job`."""

    @abstractmethod
    def allocate(self, size: int) -> AbstractContextManager[int]:
        """Yields the address of `size` bytes, aligned at least as MNN aligns them."""

    @abstractmethod
    def fill(self, address: int, byte: int, size: int) -> None: ...

    @abstractmethod
    def write(self, address: int, data: Array) -> None: ...

    @abstractmethod
    def read(self, address: int, size: int) -> Array:
        """Waits for earlier launches."""
