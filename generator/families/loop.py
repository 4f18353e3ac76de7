"""The loop family: runs the loops that MNN's lowering or a definition's own emits, without iterating on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from generator.families.base import BASIC_KINDS, EntryPoints, Family, find_host_names
from generator.model.kernel import TranslationUnit
from generator.model.op import Code, FamilySpec, OpDef, OpReference, OpVariant
from generator.model.signature import AttributeKind, Binding, Signature, TypeVariable
from generator.schema.code_rules import PYTHON, CppRule, parse_python
from generator.schema.rules import NAME, Key, MapOf
from generator.schema.yaml_node import Node, list_entries

_COMMANDS = "std::vector<LoopCommand>"
_TableKind = partial(AttributeKind, header="loop/Commands.hpp", reads_table=True)
_CALLEES = {"unary": "map", "binary": "map", "sort": "topk"}  # the family of the op that each key names
_LOOP_KINDS = (
    _TableKind("commands", _COMMANDS, reader="readCommands(mTable->commands(), *mTable, inputs, outputs)"),
    _TableKind("initial", _COMMANDS, reader="readInitialCommands(*mTable, inputs, outputs)"),
    _TableKind("iterations", "int32_t", int, default=1, reader="mTable->loopNumber()"),
    AttributeKind("shape", "Ints", reader="getShape(outputs[0])", header="Tensors.hpp"),
)
_LOWERING_NAMES = ("loops", "shape", "inputCount", "outputCount")  # in scope in `lowering`
_LOWERING_KEYS = ("lowering", "shape", "cases")
_PATTERN_KEYS = ("binary", "scans", "sort")  # for an op that receives its commands from MNN


@dataclass(frozen=True)
class LoopSpec(FamilySpec):
    fuses: Mapping[str, str]  # for each operation, a formula of the old value `a` and the new value `b`
    callees: Mapping[str, str]  # the op under each of the keys `unary`, `binary` and `sort`
    scans: Mapping[str, str]  # the op that runs a recurrence of each operation
    lowering: str | None  # C++ that builds the loops, if MNN does not supply them
    cases: Code | None  # Python that returns the test cases of `lowering`


class LoopFamily(Family):
    name = "loop"
    allows_packed = False
    keys: Mapping[str, Key] = {
        "fuses": Key(MapOf(NAME, CppRule(("a", "b"))), "For each fused operation, a formula of old a and new b", True),
        "unary": Key(NAME, "The op whose activations a recurrence may use", required=True),
        "binary": Key(NAME, "The op that runs binary commands"),
        "scans": Key(MapOf(NAME, NAME), "The op that runs a recurrence of each operation"),
        "sort": Key(NAME, "The op that sorts a scatter's indices"),
        "lowering": Key(CppRule(_LOWERING_NAMES, ("attributes", "choices")), "Host C++ that builds the op's loops"),
        "shape": Key(PYTHON, "With `lowering`, the output's shape in Python, for `run` and `verify`"),
        "cases": Key(PYTHON, "With `lowering`, Python that maps each test case's name to input shapes and attributes"),
    }
    host_code = CppRule(_LOWERING_NAMES[1:], ("attributes", "choices"))
    attribute_kinds = (*_LOOP_KINDS, *BASIC_KINDS)
    allows_extra_operands = True
    reserved_names = frozenset[str]()
    dependencies = ("contraction", "copy", "scan", "topk")
    samples = "whole"
    entry_points: ClassVar = {
        "gather": ("GatherParams", "gatherRuns<{element}>"),
        "scatter": ("ScatterParams", "scatterRuns<{rule}>"),
        "overlay": ("OverlayParams", "overlayCopies<{rule}>"),
        "chain": ("ChainParams", "evaluateChain<{rule}>"),
    }

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> LoopSpec:
        self._validate_keys(root, fields, signature)

        named = {key: fields[key] for key in _CALLEES if key in fields}
        calls = {key: OpReference(node.raw, _CALLEES[key], node.location) for key, node in named.items()}
        scans = {key.raw: OpReference(node.raw, "scan", node.location) for key, node in list_entries(fields, "scans")}
        fuses = {key.raw: node.as_line() for key, node in fields["fuses"].as_pairs()}
        callees, scan_ops = ({key: call.op for key, call in group.items()} for group in (calls, scans))
        lowering = fields["lowering"].as_text().strip() if "lowering" in fields else None
        shape, cases = (parse_python(fields[key]) if key in fields else None for key in ("shape", "cases"))
        return LoopSpec(
            fuses,
            callees,
            scan_ops,
            lowering,
            cases,
            host_names=find_host_names(signature, lowering or ""),
            calls=(*calls.values(), *scans.values()),
            output_shape=shape,
        )

    def _validate_keys(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> None:
        dtype = signature.output.type
        if not signature.variadic or not isinstance(dtype, TypeVariable) or dtype != signature.inputs[0].type:
            fields["inputs"].fail("a loop has a variadic input ('T...') of the output's type")
        if fields.keys() & {*_LOWERING_KEYS, *_PATTERN_KEYS} not in (set(_LOWERING_KEYS), set(_PATTERN_KEYS)):
            root.fail("a loop has either the keys 'binary', 'scans' and 'sort', or 'lowering', 'shape' and 'cases'")
        kinds = [attribute.kind for attribute in signature.attributes]
        if "lowering" in fields:
            if not signature.has_one_float_type or set(kinds) & set(_LOOP_KINDS):
                fields["lowering"].fail("an op with 'lowering' has one float type, and no attribute of MNN's loops")
        elif len(signature.outputs) > 1 or len(kinds) != len(_LOOP_KINDS) or set(kinds) != set(_LOOP_KINDS):
            names = ", ".join(each.name for each in _LOOP_KINDS)
            root.fail(f"a loop has one attribute of each of the types {names}, and one output")

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        """Only floats have a chain kernel, and `lowering` needs no other."""
        assert isinstance(variant.spec, LoopSpec)
        is_float, is_lowered = variant.output.resolve_type(binding).is_float, variant.spec.lowering is not None
        entry_points = super().get_entry_points(variant, binding)
        return {name: each for name, each in entry_points.items() if (is_float if name == "chain" else not is_lowered)}

    def build_unit(self, variants: Sequence[OpVariant], suffix_operands: Sequence[int]) -> TranslationUnit:
        """The chain kernel loads its weights before it waits for the preceding grid."""
        unit = super().build_unit(variants, suffix_operands)
        kernels = (replace(kernel, waits_on_entry=kernel.params != "ChainParams") for kernel in unit.kernels)
        return replace(unit, kernels=tuple(kernels))

    def list_limits(self, op: OpDef) -> list[str]:
        assert isinstance(op.spec, LoopSpec)
        return ["up to 65,536 steps" if op.spec.lowering else "only the forms of loop that MNN's lowering writes"]
