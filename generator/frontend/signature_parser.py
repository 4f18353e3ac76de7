"""Parses the types, operands, attributes and requirements of a definition."""

import keyword
from collections.abc import Mapping
from typing import Any

from generator.families import FAMILIES
from generator.families.base import Family
from generator.model.dtype import INT32, TYPE_NAMES, DataType
from generator.model.signature import ENUM, SELECTOR, Attribute, Operand, Requirement, Signature, TypeVariable
from generator.schema.yaml_node import Node, list_entries

_MISSING_TABLE = "a field needs its table: add 'table' under 'mnn'"

# Names become variables in C++ and in Python, in the same scope as those of the templates and references.
_RESERVED_NAMES = frozenset(
    """auto bool case char const default delete do double enum float goto inline int long namespace new operator
    private public register short signed sizeof static struct switch template this typedef typename union unsigned
    using void volatile true false std attributes outputs request compute cursor lane pack params plan problem
    scalars status types math np torch runner target opdefs templates outputShape""".split()  # noqa: SIM905
    + list(keyword.kwlist)
)

# An op's files and types are named after it, and must not collide with the generator's own.
_RESERVED_OP_NAMES = frozenset(
    {"convert", "gather", "overlay", "planned", "scatter", "region", "square", "sum", "view", *FAMILIES}
    | {"chain", "matrix", "sequence", "weighted"}
)


def parse_selector(fields: Mapping[str, Node], select: Mapping[str, Any]) -> Attribute:
    node, entries = fields["select"], fields["operations"].as_dict()
    if ("enum" in select) == ("numbers" in select):
        node.fail("'select' needs either 'enum' or 'numbers'")
    if "numbers" in select:
        choices = tuple((str(number), name) for number, name in select["numbers"].items())
    else:
        choices = tuple((name, name if entry.is_mapping else entry.as_text()) for name, entry in entries.items())
    if unused := {name for name, entry in entries.items() if entry.is_mapping} - {name for _, name in choices}:
        node.fail(f"no number selects {min(unused)}")
    if not fields["mnn"].get("table"):
        node.fail(_MISSING_TABLE)
    default = default_node.as_choice("value", dict(choices)) if (default_node := node.get("default")) else None
    name = select["field"]
    return Attribute(name, SELECTOR, field=name, enum=select.get("enum"), choices=choices, default_choice=default)


def parse_signature(fields: Mapping[str, Node], values: Mapping[str, Any], selector: Attribute | None) -> Signature:
    name, family = values["name"], FAMILIES[values["family"]]
    if name.lower() in _RESERVED_OP_NAMES:
        fields["name"].fail(f"the generated sources use the name '{name}' themselves; choose another")

    declared = list_entries(fields, "types")
    variables = {key.as_text(): _parse_type_variable(key, value) for key, value in declared}
    names: set[str] = set()

    def declare_name(key: Node) -> str:
        if key.as_text() in _RESERVED_NAMES | family.reserved_names:
            key.fail(f"the name '{key.as_text()}' is reserved; choose another")
        if key.as_text() in names or key.as_text() in variables:
            key.fail(f"the name '{key.as_text()}' is already in use")
        names.add(key.as_text())
        return key.as_text()

    entries = fields["inputs"].as_pairs()
    if not entries:
        fields["inputs"].fail("an op needs at least one input")
    variadic = any(value.as_text().endswith("...") for _, value in entries)
    if variadic and len(entries) > 1:
        fields["inputs"].fail("a variadic input ('T...') must be the only input")
    inputs = tuple(_parse_operand(declare_name(key), value, variables) for key, value in entries)
    named = fields["output"].as_pairs() if fields["output"].is_mapping else []
    outputs = tuple(_parse_operand(declare_name(key), value, variables) for key, value in named)
    outputs = outputs or (_parse_operand("output", fields["output"], variables),)
    for side, operands in (("inputs", inputs), ("output", outputs)):
        optional = [operand.is_optional for operand in operands]
        if optional[0] or optional != sorted(optional):
            fields[side].fail("optional operands ('T?') come last, after at least one that is required")
    if not family.allows_extra_operands and (len(outputs) > 1 or inputs[-1].is_optional):
        fields["output"].fail(f"an op of the {family.name} family has one output, and no optional input")

    bound = [operand.type for operand in inputs if not operand.is_optional]
    for output in outputs:
        if isinstance(output.type, TypeVariable) and output.type not in bound and output.type.type_names != ("float",):
            fields["output"].fail(f"no input has type {output.type.name}, so the output's data type cannot be inferred")
    for key, _ in declared:
        if variables[key.as_text()] not in [*bound, outputs[0].type]:
            key.fail(f"no input has type {key.as_text()}")

    attributes = [selector] if selector else []
    for key, node in list_entries(fields, "attributes"):
        parsed = values["attributes"][key.raw]
        attributes.append(_parse_attribute(declare_name(key), node, parsed, family, len(inputs)))
        if (field := node.get("field")) and "table" not in values["mnn"]:
            field.fail(_MISSING_TABLE)
    requirements = tuple(Requirement(key.as_line(), node.as_line()) for key, node in list_entries(fields, "require"))
    types, packed = tuple(variables.values()), "format" in values["mnn"]
    return Signature(name, types, inputs, variadic, outputs, tuple(attributes), requirements, packed)


def _parse_type_variable(key: Node, value: Node) -> TypeVariable:
    type_names = tuple(dict.fromkeys(item.as_text() for item in value.as_list()))
    if not type_names:
        value.fail("the list of types is empty")
    return TypeVariable(key.as_text(), type_names, tuple(each for name in type_names for each in TYPE_NAMES[name]))


def _parse_operand(name: str, node: Node, variables: dict[str, TypeVariable]) -> Operand:
    type_name, optional = node.as_text().removesuffix("...").removesuffix("?"), node.as_text().endswith("?")
    if type_name == "float":
        # Its data type varies with the precision mode, which makes it a type variable.
        type_name = variables.setdefault("Float", TypeVariable("Float", ("float",), TYPE_NAMES["float"])).name
    options: dict[str, TypeVariable | DataType] = {key: dtypes[0] for key, dtypes in TYPE_NAMES.items()}
    options |= {**variables, "bool": INT32}
    if type_name not in options:
        node.as_choice("type", options)
    return Operand(name, options[type_name], is_boolean=type_name == "bool", is_optional=optional)


def _parse_attribute(name: str, node: Node, values: Mapping[str, Any], family: Family, input_count: int) -> Attribute:
    """`values` are the parsed values of `node`."""
    fields, kind = node.as_dict(), next(each for each in family.attribute_kinds if each.name == values["type"])
    if "input" in values and (values["input"] < input_count or "field" in values):
        fields["input"].fail(f"an attribute comes from a field, or from an input with index {input_count} or above")
    names = values.get("values", ())
    if kind is ENUM and not 0 < len(names) == len(set(names)):
        fields["values"].fail("expected a list of distinct names")
    source = {key: values.get(key) for key in ("field", "input", "enum")}
    choices, first = tuple((name, name) for name in names), next(iter(names), None)
    return Attribute(name, kind, values.get("default", kind.default), choices=choices, default_choice=first, **source)
