"""Jinja filters that format the model as C++."""

import json
from collections.abc import Callable, Iterable

from generator.codegen.range_effects import format_range_effect, group_by_range_effect
from generator.model.dtype import FLOAT32, DataType
from generator.model.op import OpDef, OpVariant, to_camel_case
from generator.model.signature import ENUM, Attribute, Operand, Signature


def _format_comment(text: str) -> str:
    """Returns `text` as one line that cannot terminate or continue a C++ comment."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.replace("??/", "?? /").rstrip("\\ ")


def _format_string(text: str) -> str:
    return json.dumps(_format_comment(text + ".")[:-1], ensure_ascii=False).replace("??", "?\\?")


def _format_attribute_type(attribute: Attribute) -> str:
    return attribute.enum if attribute.kind is ENUM and attribute.enum else attribute.kind.cpp_type


def _format_default(attribute: Attribute) -> str:
    if attribute.default is None:
        return ""
    is_float = attribute.kind.scalar_type is float or attribute.kind.per_channel
    return f"{float(attribute.default)!r}f" if is_float else str(attribute.default).lower()


def _format_operand_type(op: Signature, index: int) -> str:
    """Returns the planner's expression for the data type of `op.operands[index]`."""
    operand = f"inputs[{index}]" if index < len(op.inputs) else f"outputs[{index - len(op.inputs)}]"
    return f"problem.{operand}.dtype"


def _format_type_set(dtypes: Iterable[DataType]) -> str:
    return "{" + ", ".join(f"DataType::{dtype.enumerator}" for dtype in dtypes) + "}"


def _format_allowed_types(op: Signature, operand: Operand) -> str:
    """Returns the initializer list of the data types that `operand` may have, given the operands before it."""
    if isinstance(operand.type, DataType):
        return _format_type_set([operand.type])
    first = op.find_operand(operand.type)
    if op.operands[first] is operand:
        return _format_type_set(operand.type.dtypes)
    return f"{{{_format_operand_type(op, first)}}}"


def _format_kernel_suffix(op: OpDef) -> str:
    """Returns the planner's expression for the suffix that `Family.build_unit` gives a kernel's name."""
    call = "getWidthSuffix(getElementSize({}))" if op.spec.is_bitwise else "getDataTypeSuffix({})"
    return ' + std::string("_") + '.join(call.format(_format_operand_type(op, index)) for index in op.suffix_operands)


def _group_variants(op: OpDef) -> list[list[OpVariant]]:
    """Groups the variants that have the same operand types."""
    keys = dict.fromkeys(variant.operands for variant in op.variants)
    return [[variant for variant in op.variants if variant.operands == key] for key in keys]


def _list_rules(ops: Iterable[OpDef], family: str) -> list[OpVariant]:
    """Returns the variants of `family` that can map float32 to float32, as a fused kernel needs."""

    def supports_float32(variant: OpVariant) -> bool:
        operands = variant.inputs[0], variant.output
        return any(all(each.resolve_type(b) is FLOAT32 for each in operands) for b in variant.list_bindings())

    return [variant for op in ops if op.family == family for variant in op.variants if supports_float32(variant)]


FILTERS: dict[str, Callable[..., object]] = {
    "allowed_types": _format_allowed_types,
    "attribute_type": _format_attribute_type,
    "camel": to_camel_case,
    "comment": _format_comment,
    "cpp_string": _format_string,
    "default_value": _format_default,
    "enumerator": lambda variant: f"k{to_camel_case(variant.operation)}",
    "group_by_range_effect": group_by_range_effect,
    "group_variants": _group_variants,
    "kernel_suffix": _format_kernel_suffix,
    "list_rules": _list_rules,
    "operand_type": _format_operand_type,
    "range_effect": format_range_effect,
    "reads_table": lambda op: any(attribute.kind.reads_table for attribute in op.attributes),
    "type_set": _format_type_set,
}
