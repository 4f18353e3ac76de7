"""Formats the op table as a Markdown page."""

from collections.abc import Sequence

from generator.families import FAMILIES
from generator.model.op import OpDef, format_mnn_op
from generator.model.signature import TypeVariable
from generator.model.target import Target
from generator.support.table import format_table


def format_op_tables(ops: Sequence[OpDef], targets: Sequence[Target]) -> str:
    summaries = [[op.name, format_mnn_op(op.mnn.op, op.mnn.type), op.family, op.summary] for op in ops]
    support = [_format_support(op, targets) for op in ops]
    signatures = [[op.name, _format_inputs(op), ", ".join(each.name for each in op.attributes)] for op in ops]
    operations = [[op.name, ", ".join(each.operation or "" for each in op.variants)] for op in ops if op.selector]
    sections = {
        "Op table": "`python -m generator list` writes this page from the definitions.",
        "Semantics": format_table(["Op", "MNN type", "Family", "Summary"], summaries),
        "Types, formats, targets and limits": format_table(["Op", "Types", "Formats", "Targets", "Limits"], support),
        "Inputs and attributes": format_table(["Op", "Inputs", "Attributes"], signatures),
        "Operations": format_table(["Op", "Operations"], operations),
    }
    return "#" + "\n\n##".join(f" {heading}\n\n{text}" for heading, text in sections.items())


def _format_inputs(op: OpDef) -> str:
    names = ", ".join(f"{operand.name}?" if operand.is_optional else operand.name for operand in op.inputs)
    return f"{names}..." if op.variadic else names


def _format_support(op: OpDef, targets: Sequence[Target]) -> list[str]:
    """Returns the cells for the name, types, formats, targets and limits of `op`. "dense" is NCHW or NHWC."""
    family = FAMILIES[op.family]
    types = [operand.type for variant in op.variants for operand in variant.operands if not operand.is_boolean]
    type_names = [name for each in types if isinstance(each, TypeVariable) for name in each.type_names]
    type_names += [each.name for each in types if not isinstance(each, TypeVariable)]
    formats = "NC4HW4" if op.packed else "dense, NC4HW4" if family.allows_packed else "dense"
    target_names = ", ".join(target.name for target in targets) + ("" if op.mnn.drop_in else "; no drop-in")
    limits = [*family.list_limits(op), *(requirement.message for requirement in op.requirements)]
    return [op.name, ", ".join(dict.fromkeys(type_names)), formats, target_names, "; ".join(limits)]
