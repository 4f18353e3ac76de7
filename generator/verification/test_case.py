"""A test case: a CaseSpec with one binding of data types, and its seeded inputs."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from generator.model.case import CaseSpec, Input
from generator.model.dtype import DATA_TYPES, DataType
from generator.model.op import OpDef, OpVariant
from generator.model.signature import Binding, Operand
from generator.runtime.arrays import Array, get_numpy_dtype
from generator.runtime.attribute_values import complete_attributes
from generator.runtime.planner import Tensor
from generator.support.errors import UserError, require_known_names
from generator.verification.cases.registry import collect_benchmarks, collect_cases
from generator.verification.inputs import generate_constrained_values, generate_samples
from generator.verification.reference import add_output_shape


@dataclass(frozen=True)
class TestCase:
    __test__ = False  # for pytest

    op: OpDef
    variant: OpVariant
    spec: CaseSpec
    binding: Binding

    def __str__(self) -> str:
        return f"{self.op.name}, {self.types}, case {self.spec.name}"

    @property
    def types(self) -> str:
        return ",".join(dtype.name for dtype in self.binding.values()) or self.output_dtypes[0].name

    @property
    def output_dtypes(self) -> list[DataType]:
        count = self.spec.output_count or self.op.count_outputs(len(self.spec.inputs))
        return [operand.resolve_type(self.binding) for operand in self.variant.outputs[:count]]

    @property
    def operands(self) -> list[tuple[Operand, Input, DataType]]:
        pairs = zip(self.variant.get_inputs(len(self.spec.inputs)), self.spec.inputs, strict=True)
        return [(operand, each, each.dtype or operand.resolve_type(self.binding)) for operand, each in pairs]

    @property
    def is_bitwise(self) -> bool:
        return self.op.spec.is_bitwise and not self.spec.small_integers

    def resolve_attributes(self) -> dict[str, Any]:
        try:
            values = complete_attributes(self.op, self.spec.attributes)
            return add_output_shape(self.op, self.generate_inputs(), values) if self.op.spec.output_shape else values
        except ValueError as error:
            raise UserError(f"{self.op.location}: case {self.spec.name}: {error}") from error

    def describe_inputs(self) -> list[Tensor]:
        return [Tensor(dtype, e.shape, e.packed, _round_scalar(e.value or 0, dtype)) for _, e, dtype in self.operands]

    def generate_inputs(self) -> list[Array]:
        """Returns the same arrays on every run and every machine."""
        random = np.random.default_rng(zlib.crc32(f"{self.op.name} {self.spec.name} {self.types}".encode()))
        arrays = []
        for operand, each, dtype in self.operands:
            if each.value is not None:
                values = np.array(each.value)
            elif (constrained := generate_constrained_values(random, each)) is not None:
                values = constrained if dtype.is_float else np.floor(constrained).astype(int)
            else:
                kind = "whole" if self.spec.small_integers else "bits" if self.is_bitwise else self.variant.test.samples
                is_mask = operand.is_boolean or (self.is_bitwise and isinstance(operand.type, DataType))
                kind = "booleans" if is_mask else kind
                values = generate_samples(random, dtype, each.shape, kind, self.spec.reduction_size)
            arrays.append(values.astype(get_numpy_dtype(dtype), copy=False))
        return arrays


def _round_scalar(value: float, dtype: DataType) -> float:
    with np.errstate(all="ignore"):
        return float(np.array(value).astype(get_numpy_dtype(dtype)))


def _is_representable(dtype: DataType, value: float) -> bool:
    return math.isfinite(_round_scalar(value, dtype)) if dtype.is_float else _round_scalar(value, dtype) == value


def build_test_cases(
    op: OpDef, benchmarks: bool = False, names: Sequence[str] | None = None, types: Sequence[str] | None = None
) -> list[TestCase]:
    """Returns the family's and the definition's cases, in every data type that can represent their values."""
    test_cases = []
    for variant in op.variants:
        cases = collect_benchmarks(variant, variant is op.variants[0]) if benchmarks else collect_cases(variant)
        if op.selector is not None:
            operation = variant.operation
            base = {op.selector.name: next(value for value, name in op.selector.choices if name == operation)}
            cases = [replace(c, name=f"{operation}_{c.name}", attributes={**base, **c.attributes}) for c in cases]
        cases = [case for case in cases if names is None or case.name in names]
        test_cases += [TestCase(op, variant, case, binding) for case in cases for binding in variant.list_bindings()]
    return [
        case
        for case in test_cases
        if all(allowed is None or set(case.types.split(",")) <= set(allowed) for allowed in (types, case.spec.types))
        and all(e.value is None or _is_representable(dtype, e.value) for _, e, dtype in case.operands)
    ]


def select_test_cases(
    ops: Sequence[OpDef], benchmarks: bool, names: Sequence[str] | None, types: Sequence[str] | None
) -> dict[OpDef, list[TestCase]]:
    """Raises UserError for an unknown case name or type, or if nothing matches."""
    require_known_names("type", types or (), [dtype.name for dtype in DATA_TYPES])
    test_cases = {op: found for op in ops if (found := build_test_cases(op, benchmarks, names, types))}
    if names:
        require_known_names("case", names, {case.spec.name for op in ops for case in build_test_cases(op, benchmarks)})
    if not test_cases:
        raise UserError("no case matches these ops, cases and types")
    return test_cases
