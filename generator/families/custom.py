"""The custom family: ops that fit no other family supply their own device code."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from generator.families.base import EntryPoints, Family, find_host_names, format_template_id
from generator.model.op import FamilySpec, OpVariant
from generator.model.signature import Binding, Signature
from generator.schema.code_rules import PYTHON, CppRule, IntegerCppRule, find_identifiers, parse_python
from generator.schema.rules import NAME, Either, Key, MapOf, Record, make_choice
from generator.schema.yaml_node import Node, list_entries

_HOST = CppRule(("output",), ("inputs", "attributes", "choices", "custom"))
_COUNT = IntegerCppRule(_HOST.names, _HOST.groups)
_LET_TYPE = Key(make_choice("type", ["int", "float"]), "The type of the value", required=True)
_TYPED_LET = {"type": _LET_TYPE, "value": Key(_HOST, "Its formula", required=True)}
_LET = Either(replace(_COUNT, advice="; for a float, write {type: float, value: ...}"), Record(_TYPED_LET))
_DEVICE = CppRule(("i", "output"), (*_HOST.groups, "functions"))
_KERNEL = {
    "blocks": Key(_COUNT, "The number of blocks of kBlockSize threads", required=True),
    "body": Key(_DEVICE, "The code of each thread", required=True),
}


@dataclass(frozen=True)
class KernelBody:
    """Device code, and the names that it uses."""

    name: str
    text: str
    names: frozenset[str]
    blocks: str | None  # None for `compute`, which has a thread for each vector of the output


@dataclass(frozen=True)
class Let:
    """A named value that the host computes."""

    name: str
    formula: str
    is_float: bool
    label: str  # for error messages; it has no directory, so the generated code does not depend on one


@dataclass(frozen=True)
class CustomSpec(FamilySpec):
    lets: tuple[Let, ...]
    scratch: tuple[tuple[str, str], ...]  # each name, and the host formula of its size
    coordinates: tuple[tuple[str, str], ...]
    functions: str
    bodies: tuple[KernelBody, ...]  # in launch order


class CustomFamily(Family):
    name = "custom"
    keys: Mapping[str, Key] = {
        "shape": Key(PYTHON, "The output's shape in Python, for `run` and `verify`", required=True),
        "let": Key(MapOf(NAME, _LET), "Values that the host computes for the code below; integers by default"),
        "scratch": Key(MapOf(NAME, _COUNT), "Arrays of int32 that the kernels share, with their lengths"),
        "functions": Key(_DEVICE, "Device functions that the code below calls"),
        "kernels": Key(MapOf(NAME, Record(_KERNEL)), "Complete kernels, which run in this order"),
        "coordinates": Key(MapOf(NAME, _COUNT), "Names for the output's axes, outermost first, with their extents"),
        "compute": Key(_DEVICE, "One element of the output. It runs after the kernels"),
    }
    shared_keys = ("shape", "let", "scratch", "functions", "kernels", "coordinates")
    host_code = _HOST
    reserved_names = frozenset({"i", "output", "outputCoord", "custom"})
    dependencies = ("copy",)
    allows_operations = True
    allows_extra_operands = True
    samples = "finite"
    max_entries = 6  # inputs, scratch arrays or coordinates

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> CustomSpec:
        self._validate_keys(root, fields, signature)

        scratch, coordinates = (
            tuple((name.raw, node.as_line()) for name, node in list_entries(fields, key))
            for key in ("scratch", "coordinates")
        )
        kernels = list_entries(fields, "kernels")
        bodies = tuple(_parse_body(key.raw, node.as_dict()["body"], node.get("blocks")) for key, node in kernels)
        bodies += (_parse_body("compute", fields["compute"], None),) if "compute" in fields else ()
        lets = tuple(_parse_let(name.raw, node) for name, node in list_entries(fields, "let"))
        functions = fields["functions"].as_text().strip() if "functions" in fields else ""
        formulas = [formula for _, formula in (*scratch, *coordinates)] + [let.formula for let in lets]
        host_names = find_host_names(signature, *formulas, *(body.blocks or "" for body in bodies))
        shape = parse_python(fields["shape"])
        return CustomSpec(lets, scratch, coordinates, functions, bodies, host_names=host_names, output_shape=shape)

    def _validate_keys(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> None:
        if signature.variadic or len(signature.outputs) > 1:
            fields["output"].fail("a custom op has one output, and no variadic input")
        if "examples" not in fields or not ("compute" in fields or ("kernels" in fields and fields["kernels"].pairs)):
            root.fail("a custom op needs 'examples', and 'compute' or 'kernels'")
        is_image = signature.output.is_float and signature.inputs[0].type == signature.output.type
        if signature.packed and (not is_image or "compute" not in fields or "kernels" in fields):
            fields["mnn"].fail("an op on NC4HW4 has only 'compute', and a first input of its output's float type")
        used_names = {"compute", *self.reserved_names, *fields["inputs"].as_dict()}
        used_names.update(attribute.name for attribute in signature.attributes)
        for key in ("inputs", "scratch", "coordinates"):
            if len(list_entries(fields, key)) > self.max_entries:
                fields[key].fail(f"a custom op has at most {self.max_entries} entries here")
        for key in ("let", "scratch", "coordinates", "kernels"):
            for name, _ in list_entries(fields, key):
                if name.raw in used_names:
                    name.fail(f"the name '{name.raw}' is already in use")
                used_names.add(name.raw)

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        assert isinstance(variant.spec, CustomSpec)
        rule = format_template_id(variant.type_name + self.rule_suffix, [each.cpp_type for each in binding.values()])
        driver = f"compute{'Pixels' if variant.packed else 'Elements'}<{rule}>"
        functions = {body.name: f"{rule}::{body.name}" if body.blocks else driver for body in variant.spec.bodies}
        return {name: (f"{variant.name}Params", f"{function}(params)") for name, function in functions.items()}


def _parse_let(name: str, node: Node) -> Let:
    value = node.get("value") or node
    is_float = node.is_mapping and node.as_dict()["type"].as_text() == "float"
    label = f"{value.location.path.name}:{value.location.line}: let '{name}'"
    return Let(name, value.as_line().removesuffix(";"), is_float, label)


def _parse_body(name: str, node: Node, blocks: Node | None) -> KernelBody:
    text = node.as_text().strip()
    if ";" not in text.removesuffix(";") and not text.startswith("return "):
        text = f"{'' if blocks else 'return '}{node.as_line().removesuffix(';')};"
    return KernelBody(name, text, find_identifiers([text]), blocks.as_line() if blocks else None)
