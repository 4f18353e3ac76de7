"""The operations of elementwise programs, through which any map op fuses with its neighbours."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from generator.families.base import format_template_id
from generator.model.dtype import FLOAT32, INT32
from generator.model.op import OpVariant
from generator.schema.code_rules import find_identifiers

# Each inlines tens to hundreds of instructions for every lane, so a formula that calls one is not embedded in a GEMM.
_LONG_FUNCTIONS = frozenset(
    {
        *("sinf", "cosf", "tanf", "asinf", "acosf", "atanf", "atan2f", "sinhf", "coshf", "asinhf", "acoshf", "atanhf"),
        *("powf", "realPower", "erfcf", "erfinvf", "lgammaf", "tgammaf", "remainderf"),
        *("fmodf", "flooredMod", "truncatedMod", "flooredQuotient"),
    }
)


@dataclass(frozen=True)
class Operation:
    variant: OpVariant
    signature: str  # "f" or "i" for each argument, and then for the result
    call: str  # C++ for one lane
    is_embedded: bool

    @property
    def argument_count(self) -> int:
        return len(self.signature) - 1


def list_variant_operations(
    variant: OpVariant, channel_count: int, arguments: Sequence[int | str], formulas: Sequence[str]
) -> Iterator[Operation]:
    """`arguments` has the input index or the attribute name for each parameter of the variant's `compute`."""
    # A program computes in 32 bits, so its formulas cannot depend on a storage type. realPower only gains accuracy.
    identifiers = find_identifiers(re.sub(r"realPower<\w+>", "realPower", formula) for formula in formulas)
    if any(variable.name in identifiers for variable in variant.types):
        return
    for binding in variant.list_bindings():
        inputs = [
            each.resolve_type(binding) for each in variant.get_inputs(2 if variant.variadic else len(variant.inputs))
        ]
        types = [*inputs, *[FLOAT32] * channel_count, variant.output.resolve_type(binding)]
        if not {*types} <= {FLOAT32, INT32}:
            continue
        getters = ["getFloat" if each.is_float else "getInteger" for each in types]
        values = [f"attributes.{x}" if isinstance(x, str) else f"{getters[x]}({x}, lane)" for x in arguments]
        formula = format_template_id(f"{variant.type_name}Formula", [each.cpp_type for each in binding.values()])
        signature = "".join("f" if each.is_float else "i" for each in types)
        is_embedded = "f" in signature and not _LONG_FUNCTIONS & identifiers
        yield Operation(variant, signature, f"{formula}::compute({', '.join(values)})", is_embedded)
