"""Calls an op's generated planner. The protocol is described in templates/harness/Planner.hpp."""

import ctypes
import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

from generator.families.roles import ROLE_KINDS
from generator.model.case import Shape
from generator.model.dtype import DATA_TYPES, FLOAT32, DataType
from generator.model.op import OUTPUT_SHAPE, OpDef
from generator.model.region import Command


class UnsupportedError(ValueError):
    """The planner does not support the case. Inside MNN, the op would fall back to the CPU."""


@dataclass(frozen=True)
class Tensor:
    dtype: DataType
    shape: Shape
    packed: bool = False
    value: float = 0  # of a scalar, which may decide the output's shape


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    params: bytes
    bindings: tuple[tuple[int, ...], ...]  # pairs of an offset in `params` and a buffer index

    def bind_params(self, addresses: Sequence[int]) -> bytes:
        params = bytearray(self.params)
        for offset, buffer in self.bindings:
            struct.pack_into("P", params, offset, addresses[buffer])
        return bytes(params)


@dataclass(frozen=True)
class Plan:
    outputs: tuple[Tensor, ...]
    buffer_bytes: tuple[int, ...]  # inputs, outputs, then scratch
    launches: tuple[Launch, ...]
    constants: Mapping[int, bytes]  # the initial content of scratch buffers, by buffer index
    role: tuple[str, float, float] | None = None  # the fusion kind, and the bounds of the result


def _flatten_value(value: Any) -> Iterator[Any]:
    if isinstance(value, str):
        yield from (len(value), *map(ord, value))
    elif isinstance(value, list | tuple):
        if isinstance(value, Command):
            yield len(value.views)
        for item in value:
            yield from _flatten_value(item)
    else:
        yield value


class Planner:
    def __init__(self, op: OpDef, library: Path, sm_count: int, tensor_core_shared_bytes: int) -> None:
        self._op = op
        self._sm_count = sm_count
        self.tensor_core_shared_bytes = tensor_core_shared_bytes
        self._entry = ctypes.CDLL(str(library))[f"opgen_plan_{op.name}"]
        self._entry.restype = ctypes.c_char_p

    def infer_output_dtypes(self, inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[DataType]:
        """Returns the data type of every output that the op can have. One that no input binds is a float."""
        variant = self._op.select_variant(attributes)
        float_type = next((each.dtype for each in inputs if each.dtype.is_float), FLOAT32)
        indices = {variable.name: variant.find_operand(variable) for variable in variant.types}
        binding = {name: inputs[i].dtype if i < len(variant.inputs) else float_type for name, i in indices.items()}
        return [operand.resolve_type(binding) for operand in variant.outputs]

    def create_plan(
        self,
        inputs: Sequence[Tensor],
        attributes: Mapping[str, Any],
        packed: bool = False,
        dtypes: Sequence[DataType] | None = None,
        tile_index: int = -1,
    ) -> Plan:
        """`packed` and `dtypes` describe the outputs. `attributes` has a value for every attribute."""
        dtypes = dtypes or self.infer_output_dtypes(inputs, attributes)[: self._op.count_outputs(len(inputs))]
        numbers: list[float] = [self._sm_count, self.tensor_core_shared_bytes, False, tile_index, len(inputs)]
        for each in inputs:
            numbers += [DATA_TYPES.index(each.dtype), each.packed, each.value, len(each.shape), *each.shape]
        numbers += [packed, len(dtypes), *map(DATA_TYPES.index, dtypes)]
        for attribute in self._op.attributes:
            value = attributes[attribute.name]
            if attribute is self._op.selector:
                value = self._op.variants.index(self._op.select_variant(attributes))
            elif attribute.choices:
                value = attribute.enumerators.index(value)
            numbers += [len(value)] if isinstance(value, list) else []
            numbers += _flatten_value(value)
        if self._op.spec.output_shape:
            numbers += [len(attributes[OUTPUT_SHAPE]), *attributes[OUTPUT_SHAPE]]
        text = self._entry(struct.pack(f"{len(numbers)}d", *numbers)).decode()
        if text.startswith("!"):
            raise UnsupportedError(f"{self._op.name}: {text[1:]}")
        response = json.loads(text)
        launches = tuple(
            Launch(kernel, blocks, threads, shared_bytes, bytes.fromhex(params), tuple(batched(bindings, 2)))
            for kernel, blocks, threads, shared_bytes, params, bindings in response["launches"]
        )
        constants = {buffer: bytes.fromhex(data) for buffer, data in response["constants"]}
        kind, bounds = response["role"]
        low, high = struct.unpack("2f", bytes.fromhex(bounds))
        role = (list(ROLE_KINDS)[kind - 1], low, high) if kind else None
        outputs = tuple(Tensor(dtype, tuple(response["shape"]), packed) for dtype in dtypes)
        return Plan(outputs, tuple(response["bytes"]), launches, constants, role)
