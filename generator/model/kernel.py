"""Kernels, and the translation units that contain them."""

from dataclasses import dataclass

from generator.model.target import Capability, Target


@dataclass(frozen=True)
class Kernel:
    name: str
    params: str  # C++ type of its one argument
    call: str  # its body
    min_blocks_per_sm: int = 0  # for __launch_bounds__, or 0
    waits_on_entry: bool = True  # for the preceding grid; otherwise its body waits
    shared_bytes: int = 0  # maximum dynamic shared memory
    required_capabilities: frozenset[Capability] = frozenset()
    is_grid_constant: bool = False  # nvcc would otherwise copy its dynamically indexed parameters to local memory


@dataclass(frozen=True)
class TranslationUnit:
    name: str
    kernels: tuple[Kernel, ...]
    directory: str = "execution/kernel"
    extension: str = ".cu"

    @property
    def source(self) -> str:
        return f"{self.directory}/{self.name}{self.extension}"

    @property
    def table_function(self) -> str:
        """The name of the C++ function that returns its kernel table."""
        return f"get{self.name}"

    def select_kernels(self, target: Target) -> list[Kernel]:
        """Returns the kernels whose required capabilities are all in `target.capabilities`."""
        return [kernel for kernel in self.kernels if kernel.required_capabilities <= target.capabilities]
