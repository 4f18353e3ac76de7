"""A target: one vendor's API names, capabilities and toolchain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from generator.support.diagnostics import Location

Capability = Literal["tensor_cores", "dependent_launch"]


@dataclass(frozen=True)
class Sdk:
    """How to find and call a device compiler other than nvcc."""

    compiler: str
    architecture_flag: str
    architectures: tuple[str, ...]
    architectures_variable: str
    library: str
    flags: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()  # NAME=value
    detector: str | None = None  # a program that prints the architectures of the installed GPUs
    root_variables: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    host_defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    # For nvcc with no visible GPU. sm_80 code also runs on sm_86 to sm_89, and later GPUs compile the PTX of sm_90.
    default_capabilities: ClassVar = (75, 80, 90)

    name: str
    title: str
    namespace: str
    class_prefix: str
    forward_enum: str
    forward_type: int
    forward_location: Location
    runtime_header: str
    half_header: str
    api: Mapping[str, str]
    masked_shuffles: bool
    max_blocks: int = 2**31 - 1  # in one launch
    tensor_cores: bool = False  # NVIDIA's
    library_products: bool = False  # large GEMMs use cuBLASLt, if it is installed
    graphs: bool = False  # runs are replayed as graphs by default
    sdk: Sdk | None = None  # None for CUDA
    capabilities: frozenset[Capability] = frozenset()

    @property
    def backend(self) -> str:
        return f"{self.class_prefix}Backend"

    @property
    def runtime(self) -> str:
        return f"{self.class_prefix}Runtime"

    @property
    def cmake_option(self) -> str:
        return f"MNN_{self.name.upper()}"

    @property
    def library(self) -> str:
        return f"MNN_{self.name.capitalize()}_Main"

    def symbol(self, name: str) -> str:
        """Returns a C name that cannot collide with another target's in one program."""
        return f"mnn_{self.name}_{name}"
