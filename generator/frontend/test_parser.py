"""Parses the keys of a definition that describe its tests: references, tolerance, examples and benchmarks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from generator.families import FAMILIES
from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import TestSpec
from generator.model.signature import Attribute, Signature
from generator.schema.yaml_node import Node, list_entries

_DEFAULT_TOLERANCE = 4.0

_Value = tuple[float, ...] | float | str

_READERS: dict[type, Callable[[Node], float]] = {int: Node.as_integer, float: Node.as_number, bool: Node.as_boolean}


def parse_test_spec(
    fields: Mapping[str, Node], values: Mapping[str, Any], signature: Signature, is_bitwise: bool
) -> TestSpec:
    """`values` are the parsed values of `fields`."""
    family, reference = FAMILIES[values["family"]], values["reference"]
    is_relative = isinstance(values.get("tolerance"), dict)
    tolerance = values["tolerance"]["relative"] if is_relative else values.get("tolerance", _DEFAULT_TOLERANCE)
    if tolerance < 0:
        fields["tolerance"].fail("a tolerance cannot be negative")
    if isinstance(samples := values.get("samples", family.samples), tuple) and len(samples) < 2:
        fields["samples"].fail("a list of samples needs at least two values")
    examples = fields["examples"].as_list() if "examples" in fields else []
    variations = {key.raw: _parse_attribute_values(node, signature) for key, node in list_entries(fields, "variations")}
    return TestSpec(
        reference=reference["float"] if isinstance(reference, dict) else reference,
        int_reference=reference["int"] if isinstance(reference, dict) else reference,
        then_reference=values.get("then", {}).get("reference"),
        peer=values.get("peer"),
        tolerance=0 if is_bitwise else tolerance,
        is_relative=is_relative,
        samples=samples,
        case_suite=family.name,
        variations=variations or ({"default": {}} if "variations" in family.keys else {}),
        examples=tuple(_parse_case(f"example_{n}", node, signature) for n, node in enumerate(examples, 1)),
        benchmarks=tuple(_parse_case(key.raw, node, signature) for key, node in list_entries(fields, "benchmarks")),
    )


def _parse_case(name: str, node: Node, signature: Signature) -> CaseSpec:
    fields = node.as_dict()
    for operand in signature.inputs:
        if not operand.is_optional and operand.name not in fields:
            node.fail(f"the case has no '{operand.name}'; give it a shape, such as [2, 3], or a value")
    given = takewhile(fields.__contains__, (operand.name for operand in signature.inputs))
    first, *others = (_parse_input(fields[key]) for key in given)
    inputs = (replace(first, packed=signature.packed), *others)
    return CaseSpec(name, inputs, _parse_attribute_values(node, signature), packed_output=signature.packed)


def _parse_input(node: Node) -> Input:
    if not node.is_mapping:
        return Input(_parse_shape(node)) if node.is_list else Input((), value=node.as_number())
    fields = node.as_dict()
    numbers = {key: tuple(map(Node.as_number, fields[key].as_list())) for key in fields.keys() - {"shape"}}
    values, bounds = numbers.get("values"), numbers.get("within")
    if values and bounds is None:
        return Input(_parse_shape(fields["shape"]) if "shape" in fields else (len(values),), values=values)
    if values is not None or "shape" not in fields or bounds is None or len(bounds) != 2:
        node.fail("a tensor has either 'values', or a 'shape' and 'within: [low, high]'")
    return Input(_parse_shape(fields["shape"]), bounds=(bounds[0], bounds[1]))


def _parse_shape(node: Node) -> Shape:
    shape = tuple(extent.as_integer() for extent in node.as_list())
    if min(shape, default=0) < 0:
        node.fail("a shape cannot have a negative extent")
    return shape


def _parse_attribute_values(node: Node, signature: Signature) -> dict[str, _Value]:
    def parse_value(attribute: Attribute, node: Node) -> _Value:
        if attribute.choices:
            return node.as_choice("value", attribute.enumerators)
        read = _READERS[attribute.kind.scalar_type or attribute.kind.item_type]
        return read(node) if attribute.kind.scalar_type else tuple(map(read, node.as_list()))

    return {a.name: parse_value(a, given) for a in signature.attributes if (given := node.get(a.name))}
