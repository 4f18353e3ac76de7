"""A test or benchmark case: shapes, layouts and attribute values, with no data yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from generator.model.dtype import DataType

Shape = tuple[int, ...]

# For cases whose only purpose is an index beyond 16 bits.
FLOAT32_ONLY = ("float32",)


@dataclass(frozen=True)
class Input:
    shape: Shape
    packed: bool = False
    value: float | None = None  # for a scalar; other inputs are random
    bounds: tuple[float, float] | None = None  # samples uniformly from this range
    choices: tuple[float, ...] | None = None  # samples uniformly from these values
    values: tuple[float, ...] | None = None  # repeats these
    is_warp_grid: bool = False  # a sampling grid that rotates an image slightly
    dtype: DataType | None = None  # overrides the operand's

    def __str__(self) -> str:
        return f"{self.value:g}" if self.value is not None else f"{list(self.shape)}{' packed' if self.packed else ''}"


@dataclass(frozen=True)
class CaseSpec:
    name: str
    inputs: tuple[Input, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    packed_output: bool = False
    small_integers: bool = False  # makes sums exact in any order
    reduction_size: int = 1  # input elements per output element
    elements_read: int | None = None  # if the op does not read all of every input
    output_count: int | None = None  # for an op with optional outputs
    types: tuple[str, ...] | None = None  # restricts it to these data types
    is_bandwidth_bound: bool = True
    peer: str | None = None  # PyTorch code over the list `inputs`; overrides the definition's
    tile_index: int = -1  # forces a GEMM tile; -1 lets the planner choose
    shared_bytes: int = 0  # the shared memory that a tensor-core kernel needs for it
    tolerance: float | None = None  # overrides the op's

    def replace_inputs(self, **changes: Any) -> Self:
        """Returns a copy with `changes` applied to every input."""
        return replace(self, inputs=tuple(replace(each, **changes) for each in self.inputs))

    def describe(self) -> str:
        parts = [*map(str, self.inputs[:4]), *(["..."] if self.inputs[4:] else [])]
        parts += [f"{name}={value if len(str(value)) < 60 else '...'}" for name, value in self.attributes.items()]
        return ", ".join([*parts, "packed output"] if self.packed_output else parts)
