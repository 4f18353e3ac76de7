"""The reduce family: combines the values along some axes, or finds the index of an extremum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from generator.families.base import Family, find_host_names, make_scalar_kinds, parse_formula
from generator.model.dtype import INT32
from generator.model.op import FamilySpec, Formula
from generator.model.signature import AttributeKind, Signature
from generator.schema.code_rules import CppRule
from generator.schema.rules import Key, allow_per_type
from generator.schema.yaml_node import Node


@dataclass(frozen=True)
class ReduceSpec(FamilySpec):
    start: Formula
    element: Formula
    finish: Formula
    combine: Formula | None = None
    prefer: Formula | None = None  # makes the result an index


class ReduceFamily(Family):
    name = "reduce"
    allows_packed = False
    keys: Mapping[str, Key] = {
        "start": Key(allow_per_type(CppRule()), "The identity of the reduction", required=True),
        "element": Key(allow_per_type(CppRule(groups=("inputs",))), "The contribution of one input element"),
        "combine": Key(allow_per_type(CppRule(("a", "b"))), "Combines two partial results, a and b"),
        "finish": Key(allow_per_type(CppRule(("a", "n"))), "The output, from the total a and the count n"),
        "prefer": Key(allow_per_type(CppRule(("a", "b"))), "Whether to select a over b. The output is then an index"),
    }
    attribute_kinds = (*make_scalar_kinds(axis=int, keep=bool), AttributeKind("axes", "Ints"))
    reserved_names = frozenset({"a", "b", "n", "shape"})
    dependencies = ("copy",)
    allows_operations = True
    samples = "finite"
    rule_suffix = "Reducer"
    entry_points: ClassVar = {
        "rows": ("ReduceParams", "reduceRows<{rule}>"),
        "packs": ("ReduceParams", "reducePacks<{rule}>"),
        "columns": ("ReduceParams", "reduceColumns<{rule}>"),
        "merge": ("ReduceParams", "reducePartials<{rule}>"),
    }

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> ReduceSpec:
        if len(signature.inputs) > 1 or signature.variadic:
            fields["inputs"].fail("a reduction has one input")
        if sum(attribute.kind.name in ("axis", "axes") for attribute in signature.attributes) != 1:
            root.fail("a reduction needs one attribute of the type 'axis' or 'axes'")
        if ("combine" in fields) == ("prefer" in fields):
            root.fail("a reduction needs either 'combine' or 'prefer'")
        if "prefer" in fields and (signature.output.type is not INT32 or fields.keys() & {"element", "finish"}):
            fields["prefer"].fail("'prefer' gives an index: the output is int32, with no 'element' or 'finish'")

        name = signature.inputs[0].name
        formulas: dict[str, Any] = {"element": Formula(name, name), "finish": Formula("a", "a")}
        formulas |= {key: parse_formula(fields[key]) for key in self.keys if key in fields}
        return ReduceSpec(**formulas, host_names=find_host_names(signature))
