"""Validates op definitions against MNN's schema, in both directions, and target definitions against its headers."""

from collections.abc import Collection, Iterator, Sequence

from generator.mnn.checkout import Checkout
from generator.mnn.schema import Field, Schema
from generator.model.op import OpDef
from generator.model.signature import SELECTOR, Attribute
from generator.model.target import Target
from generator.support.diagnostics import Diagnostic
from generator.support.errors import format_unknown_name


def check_forward_type(target: Target, checkout: Checkout) -> Diagnostic | None:
    """The backend registers under the target's `enum`, and `generator.load` returns its `value`."""
    name, values = target.forward_enum, checkout.forward_types
    if name not in values:
        message = format_unknown_name("enum", name, values)
    elif values[name] != target.forward_type:
        message = f"{name} is {values[name]}, but 'value' is {target.forward_type}"
    else:
        return None
    return Diagnostic(target.forward_location, f"MNNForwardType.h: {message}")


def find_schema_mismatches(op: OpDef, schema: Schema) -> Iterator[Diagnostic]:
    """Yields a diagnostic for each name in the definition that the schema lacks, or has with another type."""

    def check_name(path: tuple[str, ...], kind: str, name: str, known: Collection[str]) -> Iterator[Diagnostic]:
        if name not in known:
            yield Diagnostic(op.locations[path], f"MNN's schema: {format_unknown_name(kind, name, known)}")

    yield from check_name(("mnn", "op"), "op type", op.mnn.op, schema.enums["OpType"])
    if op.mnn.table is not None:
        yield from check_name(("mnn", "table"), "parameter table", op.mnn.table, schema.enums["OpParameter"][1:])
    owner = op.mnn.table or ""
    if op.mnn.within is not None and owner in schema.tables:
        members = {name: each.type for name, each in schema.tables[owner].items() if each.type in schema.tables}
        yield from check_name(("mnn", "within"), f"table within {owner}", op.mnn.within, members)
        owner = members.get(op.mnn.within, "")
    fields = schema.tables.get(owner)

    for attribute in op.attributes:
        path = ("select",) if attribute.kind is SELECTOR else ("attributes", attribute.name)
        if attribute.field is not None and fields is not None:
            yield from check_name((*path, "field"), f"field of {owner}", attribute.field, fields)
            if attribute.field in fields and not _is_compatible(attribute, fields[attribute.field], schema):
                cause = f"{owner}.{attribute.field} is {fields[attribute.field]}, which this attribute cannot represent"
                yield Diagnostic(op.locations[(*path, "field")], f"MNN's schema: {cause}")
        if attribute.enum is not None:
            yield from check_name((*path, "enum"), "enumeration", attribute.enum, schema.enums)
            values_path = ("operations",) if attribute.kind is SELECTOR else (*path, "values")
            if (enumerators := schema.enums.get(attribute.enum)) is not None:
                for value, _ in attribute.choices:
                    yield from check_name((*values_path, value), f"value of {attribute.enum}", value, enumerators)


def _is_compatible(attribute: Attribute, field: Field, schema: Schema) -> bool:
    if attribute.enum in schema.enums:
        return not field.is_list and field.type in (attribute.enum, "integer")
    is_list = not (attribute.kind.scalar_type or attribute.choices)
    is_float = (attribute.kind.scalar_type or attribute.kind.item_type) is float
    is_integer = field.type in ("integer", "boolean") or field.type in schema.enums
    return field.is_list == is_list and (is_integer or (is_float and field.type == "number"))


def find_uncovered_names(ops: Sequence[OpDef], schema: Schema) -> dict[str, list[str]]:
    """Returns the names in the schema that no definition covers, by heading."""
    uncovered = {}
    for op in ops:
        for attribute in op.attributes:
            values = schema.enums.get(attribute.enum or "", [])
            heading = f"Values of {attribute.enum} that {op.name} does not cover"
            uncovered[heading] = [value for value in values if value not in dict(attribute.choices)]
    types = set(schema.enums["OpType"]) - {op.mnn.op for op in ops}
    uncovered["Op types that would run on MNN's CPU"] = sorted(types & schema.cpu_ops)
    uncovered["Op types that MNN lowers to others, or has no CPU kernel for"] = sorted(types - schema.cpu_ops)
    return {heading: names for heading, names in uncovered.items() if names}
