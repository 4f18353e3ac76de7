"""The map family: elementwise ops, with broadcasting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from generator.families import base
from generator.families.base import SCALAR_KINDS, EntryPoints, Family
from generator.families.operations import Operation, list_variant_operations
from generator.families.roles import ROLE_KEY, parse_role
from generator.model.op import FamilySpec, Formula, OpDef, OpVariant
from generator.model.signature import Attribute, AttributeKind, Binding, Signature
from generator.schema.code_rules import PYTHON, CppRule, find_identifiers
from generator.schema.rules import BOOLEAN, Key, Record, allow_per_type
from generator.schema.yaml_node import Node


@dataclass(frozen=True)
class Argument:
    """A parameter of the generated `compute` function, and what the kernel passes for it."""

    declaration: str
    value: str
    origin: int | str  # the index of an input, or the name of an attribute


@dataclass(frozen=True)
class Load:
    name: str
    cpp_type: str
    input: int


@dataclass(frozen=True)
class MapSpec(FamilySpec):
    compute: Formula
    then: str | None  # applied to the result `y` of `compute`
    kind: str  # the planner's MapKind
    length: str | None  # makes a vector of this length out of scalars
    channels: tuple[Attribute, ...]  # the kernel reads these as additional inputs
    loads: tuple[Load, ...]
    arguments: tuple[Argument, ...]


_KERNELS = {"Broadcast": ("flat", "vector", "unaligned", "scalar"), "SameLayout": ("flat",), "Sequence": ("sequence",)}
_THEN_KEYS = {
    "compute": Key(CppRule(("y",), ("inputs", "attributes")), "In C++", required=True),
    "reference": Key(PYTHON, "In NumPy", required=True),
}


class MapFamily(Family):
    name = "map"
    host_code = CppRule(groups=("inputs", "attributes", "choices"))
    keys: Mapping[str, Key] = {
        "compute": Key(allow_per_type(CppRule(("i",), ("inputs", "attributes"))), "The formula of one element", True),
        "then": Key(Record(_THEN_KEYS), "A second formula, over the result y"),
        "length": Key(host_code, "Makes a vector of this length out of scalar inputs"),
        "bitwise": Key(BOOLEAN, "The op does no arithmetic, and preserves every bit"),
        "role": ROLE_KEY,
    }
    shared_keys = ("length", "bitwise")
    attribute_kinds = (
        *SCALAR_KINDS,
        AttributeKind("floats", "std::vector<float>", item_type=float),
        AttributeKind("channels", "std::vector<float>", item_type=float, per_channel=True),
        AttributeKind("int8_bias", "int32_t", int, default=0, reader="kCpuInt8Bias", header="Tensors.hpp"),
    )
    reserved_names = frozenset({"i", "shape"})
    allows_operations = True
    max_inputs = 4

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> MapSpec:
        channels = tuple(attribute for attribute in signature.attributes if attribute.kind.per_channel)
        if len(signature.inputs) + len(channels) > self.max_inputs:
            fields["inputs"].fail(f"a map takes at most {self.max_inputs} inputs and per-channel attributes")
        compute = base.parse_formula(fields["compute"])
        length = fields["length"].as_line() if "length" in fields else None
        then = fields["then"].as_dict()["compute"].as_line() if "then" in fields else None
        used = find_identifiers([compute.for_float, compute.for_int, then or ""])
        host_names = base.find_host_names(signature, length or "")
        if length is None and "i" in used:
            fields["compute"].fail("the index 'i' exists only in an op that has a 'length'")
        if length is None and any(operand.name in host_names for operand in signature.inputs):
            fields["require"].fail("a requirement can read inputs only in an op that has a 'length'")
        if length is not None and ("examples" not in fields or signature.selector or signature.variadic or channels):
            fields["length"].fail("an op with a 'length' takes only scalars, and needs 'examples'")
        if signature.variadic and (channels or signature.output.type != signature.inputs[0].type):
            fields["inputs"].fail("a variadic input must have the output's type, and no per-channel attributes")

        if signature.variadic:  # `compute` combines two values, and is folded over the inputs
            cpp = signature.output.cpp_type
            loads = [Load(f"operand{index}", cpp, index) for index in range(self.max_inputs)]
            arguments = [Argument(f"Wide<{cpp}> {name}", name, index) for index, name in enumerate("ab")]
        else:
            sources = [(each.name, each.cpp_type) for each in signature.inputs] + [(a.name, "float") for a in channels]
            loads = [Load(name, cpp, index) for index, (name, cpp) in enumerate(sources) if name in used]
            arguments = [Argument("uint32_t i", "cursor.index(pack, lane)", "i")] if "i" in used else []
            arguments += [Argument(f"Wide<{x.cpp_type}> {x.name}", f"{x.name}(pack, lane)", x.input) for x in loads]
        scalars = [each for each in signature.attributes if each.name in used and each.kind.scalar_type]
        arguments += [Argument(f"{x.kind.cpp_type} {x.name}", f"attributes.{x.name}", x.name) for x in scalars]
        is_unary = len(signature.inputs) == 1 and not channels
        is_pure = then is None and not signature.has_any_attribute(used)
        return MapSpec(
            is_bitwise="bitwise" in fields and fields["bitwise"].as_boolean(),
            compute=compute,
            then=then,
            kind="Sequence" if length else "SameLayout" if is_unary else "Broadcast",
            length=length,
            host_names=host_names,
            channels=channels,
            loads=tuple(loads),
            arguments=tuple(arguments),
            role=parse_role(fields["role"], signature, is_pure) if "role" in fields else None,
        )

    @property
    def kernel_variants(self) -> list[str]:
        return [name for names in _KERNELS.values() for name in names]

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        assert isinstance(variant.spec, MapSpec)
        types = [f"Word<{each.size}>" if variant.spec.is_bitwise else each.cpp_type for each in binding.values()]
        arguments = f"params.map, {base.format_template_id(f'{variant.type_name}Map', types)}{{params.attributes}}"
        names = _KERNELS[variant.spec.kind]
        return {name: (f"{variant.name}Params", f"map{name.title()}({arguments})") for name in names}

    def list_operations(self, ops: Sequence[OpDef]) -> list[Operation]:
        """Returns the operations of elementwise programs that the map ops among `ops` define."""
        operations: list[Operation] = []
        for variant in (variant for op in ops for variant in op.variants):
            if isinstance(spec := variant.spec, MapSpec) and spec.length is None:
                origins = [argument.origin for argument in spec.arguments]
                formulas = spec.compute.for_float, spec.compute.for_int, spec.then or ""
                operations += list_variant_operations(variant, len(spec.channels), origins, formulas)
        return operations

    def list_limits(self, op: OpDef) -> list[str]:
        return ["at least 2 inputs"] if op.variadic else []
