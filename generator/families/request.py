"""The base of families whose planner takes a request struct, which each op fills in from its attributes."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from generator.families.base import BASIC_KINDS, Family, find_host_names
from generator.model.op import FamilySpec
from generator.model.signature import AttributeKind, Signature
from generator.schema.code_rules import CppRule
from generator.schema.rules import NAME, TEXT, DeclaredName, Key, ListOf, MapOf, Record
from generator.schema.yaml_node import Node, list_entries


@dataclass(frozen=True)
class RequestSpec(FamilySpec):
    formulas: Mapping[str, str]  # device code
    settings: Mapping[str, str]  # host code for members of the request


@dataclass(frozen=True)
class FormulaKey:
    """One of a family's formulas. In `names` and `default`, `{x}` is the name of the first input."""

    description: str
    names: str = ""  # the variables in scope
    default: str | None = None  # None makes the key required


class RequestFamily(Family):
    formulas: ClassVar[Mapping[str, FormulaKey]] = {}
    # An attribute of one of these kinds initialises the setting of that name, and gets the test cases' values.
    setting_kinds: tuple[AttributeKind, ...] = ()
    settings: tuple[str, ...] = ()  # the other members of the request
    allows_variations = False
    shared_keys = ("settings",)
    host_code = CppRule(("shape",), ("attributes", "choices"))
    samples = "finite"

    def __init__(self) -> None:
        self.attribute_kinds = (*BASIC_KINDS, *self.setting_kinds)
        self.settings = (*(kind.name for kind in self.setting_kinds), *self.settings)
        self.keys = keys = {}
        for name, key in self.formulas.items():
            rule = CppRule(tuple(key.names.replace("{x}", "").split()), ("inputs",) if "{x}" in key.names else ())
            keys[name] = Key(rule, key.description, required=key.default is None)
        members = Record({name: Key(self.host_code, "A member of the planner's request") for name in self.settings})
        keys["settings"] = Key(members, "Host C++ over the attributes and the input's shape")
        if self.allows_variations:
            variations = MapOf(NAME, MapOf(DeclaredName("attribute", ("attributes",)), ListOf(TEXT)))
            keys["variations"] = Key(variations, "Named attribute values, each applied to every edge case")

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> RequestSpec:
        if signature.variadic:
            fields["inputs"].fail(f"an op of the {self.name} family has no variadic input")
        self.check_operands(fields, signature)

        formulas = {}
        for name, key in self.formulas.items():
            default = (key.default or "").format(x=signature.inputs[0].name)
            formulas[name] = fields[name].as_line().removesuffix(";") if name in fields else default
        settings = {kind: each.name for kind, each in signature.attributes_by_kind.items() if kind in self.settings}
        settings |= {key.raw: node.as_line() for key, node in list_entries(fields, "settings")}
        return RequestSpec(formulas, settings, host_names=find_host_names(signature, *settings.values()))

    @abstractmethod
    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        """Raises DefinitionError for inputs and outputs that the kernels do not support."""
