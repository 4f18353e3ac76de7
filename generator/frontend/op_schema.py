"""The keys of an op definition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from generator.families import FAMILIES
from generator.families.base import Family
from generator.model.dtype import TYPE_NAMES
from generator.model.signature import ENUM, AttributeKind
from generator.schema import rules
from generator.schema.code_rules import PYTHON, find_identifiers
from generator.schema.rules import BOOLEAN, INTEGER, NAME, NUMBER, TEXT, Either, Key, ListOf, MapOf, Record
from generator.schema.yaml_node import Node

OP_NAME_PATTERN = r"[A-Z][A-Za-z0-9]{0,63}"
_OPERAND_TYPES = (*TYPE_NAMES, "bool")
_OP_NAME = rules.make_pattern(OP_NAME_PATTERN, "a capital letter, then up to 63 letters or digits")
_CONTAINER_TYPE = rules.make_pattern(r"[A-Za-z0-9_.:/+-]+", "letters, digits and _ . : / + - only")
_TYPE_VARIABLE = rules.make_pattern(r"[A-Z][0-9]?", "a capital letter and at most one digit")
_TYPE_NAME = rules.make_choice("type", TYPE_NAMES)
_OPERATION = rules.DeclaredName("operation", ("operations",))
_TOLERANCE = Either(NUMBER, Record({"relative": Key(NUMBER, "In epsilons of the result", required=True)}))


class _OperandType(rules.Rule):
    def parse(self, node: Node, context: rules.ValidationContext, path: rules.KeyPath) -> None:
        known = [*_OPERAND_TYPES, *context.declared["types"]]
        if node.as_text().removesuffix("...").removesuffix("?") not in known:
            node.as_choice("type", known)

    def to_json_schema(self) -> rules.JsonSchema:
        return {"type": "string", "examples": ["T", *_OPERAND_TYPES]}


_MNN_KEYS = {
    "op": Key(NAME, "The OpType in MNN's schema", required=True),
    "type": Key(_CONTAINER_TYPE, "For Extra and Plugin, the op's `type` string; by default the definition's name"),
    "table": Key(NAME, "The parameter table, if attributes are read from one"),
    "within": Key(NAME, "The member of that table that contains the fields"),
    "format": Key(rules.make_choice("format", ["NC4HW4"]), "The first input and the outputs are always packed"),
    "weights": Key(rules.make_choice("location", ["stored"]), "Convolution weights and bias may be in the table"),
    "dense_result": Key(NAME, "While this attribute is non-zero, a graph output is NCHW"),
    "declined": Key(rules.make_choice("fallback", ["cpu", "stock"]), "Runs the cases that a drop-in does not support"),
    "drop_in": Key(BOOLEAN, "If false, a drop-in leaves this type to the stock backend"),
}
_SELECT_KEYS = {
    "field": Key(NAME, "The table's field that selects the operation", required=True),
    "enum": Key(NAME, "The field's enumeration, whose values name the operations"),
    "numbers": Key(MapOf(INTEGER, _OPERATION), "Or the operation of each number"),
    "default": Key(TEXT, "The default value for `run`"),
}
_TENSOR_KEYS = {
    "shape": Key(ListOf(INTEGER), "By default, a vector of the values"),
    "values": Key(ListOf(NUMBER), "Repeated to fill the shape"),
    "within": Key(ListOf(NUMBER), "The bounds of uniformly distributed values"),
}
_CASE = MapOf(rules.DeclaredName("key", ("operands", "attributes")), Either(ListOf(TEXT), Record(_TENSOR_KEYS)))
_SAMPLES = rules.make_choice("kind of samples", ["any", "finite", "whole", "small"])

# An entry of `operations` may override these, and most of its family's keys.
_VARIANT_KEYS = {
    "types": Key(MapOf(_TYPE_VARIABLE, ListOf(_TYPE_NAME)), "Type variables such as T, each with a list of types"),
    "output": Key(Either(_OperandType(), MapOf(NAME, _OperandType())), "The output's type", required=True),
    "reference": Key(rules.allow_per_type(PYTHON), "The same op in NumPy, which `verify` compares with", required=True),
    "peer": Key(PYTHON, "The same op in PyTorch, which `bench` times"),
    "tolerance": Key(_TOLERANCE, "The allowed error, in float32 epsilons of the larger of 1 and the result"),
    "samples": Key(Either(_SAMPLES, ListOf(NUMBER)), "The distribution of random test inputs"),
    "examples": Key(ListOf(_CASE), "Cases for `verify`: a shape or value for each input, and attributes"),
    "benchmarks": Key(MapOf(NAME, _CASE), "Named cases for `bench`"),
}
_IDENTITY_KEYS = {
    "name": Key(_OP_NAME, "The name of the op and its files", required=True),
    "summary": Key(TEXT, "One line for the op table"),
    "like": Key(NAME, "A definition from which this one inherits the keys that it omits"),
    "replaces": Key(NAME, "The op that this one replaces"),
    "mnn": Key(Record(_MNN_KEYS), "Where the op is in MNN's schema, such as {op: ReLU}", required=True),
}


def _make_attribute_rule(kind: AttributeKind) -> Record:
    keys = {"type": Key(TEXT, "The attribute's type")}
    if kind.reader:
        return Record(keys)
    keys["field"] = Key(NAME, "Its field in the op's parameter table")
    if (kind.scalar_type or kind.item_type) is int and kind is not ENUM:
        keys["input"] = Key(INTEGER, "Or the index of the constant input that contains it")
    if kind is ENUM:
        keys["enum"] = Key(NAME, "The enumeration in MNN's schema", required=True)
        keys["values"] = Key(ListOf(NAME), "The supported values; the first is the default", True)
    elif kind.scalar_type or kind.per_channel:
        rule = {int: INTEGER, bool: BOOLEAN, float: NUMBER}[kind.scalar_type or float]
        keys["default"] = Key(rule, "The default value", required=True)
    return Record(keys)


def _make_optional(keys: Mapping[str, Key]) -> dict[str, Key]:
    return {name: replace(key, required=False) for name, key in keys.items()}


@dataclass(frozen=True)
class _FamilyRule(rules.Rule):
    """A required key may be at the top level, or in every entry of `operations`."""

    family: Family

    @cached_property
    def record(self) -> Record:
        family, variant_keys = self.family, {**_VARIANT_KEYS, **self.family.keys}
        attributes = {kind.name: _make_attribute_rule(kind) for kind in family.attribute_kinds}
        attribute = rules.TaggedUnion("type", "attribute type", "The attribute's type", attributes)
        keys = {
            **_IDENTITY_KEYS,
            "family": Key(TEXT, "The kernel skeleton"),
            "inputs": Key(MapOf(NAME, _OperandType()), "Each input's name and type, such as {x: float}", True),
            "attributes": Key(MapOf(NAME, attribute), "Attributes by name"),
            "require": Key(MapOf(family.host_code, TEXT), "C++ conditions, each with its error message"),
            **_make_optional(variant_keys),
        }
        if family.allows_operations:
            own = {name: key for name, key in variant_keys.items() if name not in family.shared_keys}
            operation = Either(_OPERATION, Record(_make_optional(own)))
            keys["select"] = Key(Record(_SELECT_KEYS), "The field that selects an operation")
            keys["operations"] = Key(MapOf(NAME, operation), "Each overrides keys of the file, or names another")
        return Record(keys)

    def parse(self, node: Node, context: rules.ValidationContext, path: rules.KeyPath) -> Any:
        required = [name for name, key in {**_VARIANT_KEYS, **self.family.keys}.items() if key.required]
        values = self.record.parse(node, context, path)
        for variant in _list_operations(node) or [node]:
            self.record.require_keys(required, [variant, node], context)
        return values

    def to_json_schema(self) -> rules.JsonSchema:
        # A missing key may be inherited through `like`.
        return self.record.to_json_schema() | {"required": []}


_FAMILY_RULES = {name: _FamilyRule(family) for name, family in FAMILIES.items()}
_DEFINITION = rules.TaggedUnion("family", "family", "The kernel skeleton", _FAMILY_RULES)


def _list_operations(root: Node) -> list[Node]:
    return [value for _, value in root.get_pairs("operations") if value.is_mapping]


def _find_declarations(root: Node) -> dict[str, set[str]]:
    """Reads the declared names without validation, so that an unrelated error does not hide a misused name."""

    def get_keys(name: str) -> set[str]:
        return {key.raw for node in (root, *_list_operations(root)) for key, _ in node.get_pairs(name)}

    def get_text(*path: str) -> str:
        return node.raw if (node := root.get(*path)) else ""

    lists = [values for _, attribute in root.get_pairs("attributes") if (values := attribute.get("values"))]
    is_variadic = any(kind.raw.endswith("...") for _, kind in root.get_pairs("inputs"))
    return {
        "types": get_keys("types") | {"Float", "Element"},
        "operands": get_keys("inputs"),
        "inputs": {"a", "b"} if is_variadic else get_keys("inputs"),
        "attributes": get_keys("attributes"),
        "choices": {item.raw for each in lists if not each.is_mapping for item in each.as_list()}
        | find_identifiers([get_text("select", "field")]),
        "operations": {key.raw for key, value in root.get_pairs("operations") if value.is_mapping},
        "custom": get_keys("let") | get_keys("scratch") | get_keys("coordinates"),
        "functions": set(find_identifiers([get_text("functions")])),
    }


def validate_definition(root: Node, library: frozenset[str]) -> tuple[dict[str, Any], rules.ValidationContext]:
    """Returns the parsed values, or raises DefinitionError with every violation of the schema."""
    context = rules.ValidationContext(declared={**_find_declarations(root), "library": library})
    values = context.parse(_DEFINITION, root)
    context.raise_if_any()
    return values, context


def build_definition_schema() -> rules.JsonSchema:
    schema = _DEFINITION.to_json_schema()
    return {
        "title": "An op definition for mnn-opgen",
        **schema,
        "properties": Record(_IDENTITY_KEYS).to_json_schema()["properties"] | schema["properties"],
        "required": ["name", "mnn"],
        "anyOf": [{"required": ["family", "inputs"]}, {"required": ["like"]}],
    }
