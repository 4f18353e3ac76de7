"""The strided-copy family. An op is either a view of one input, or a list of regions of several."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from generator.families.base import Family, find_host_names
from generator.model.dtype import FLOAT_TYPES, get_width_suffix
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.op import FamilySpec
from generator.model.signature import Attribute, AttributeKind, Signature, TypeVariable
from generator.schema.code_rules import CppRule
from generator.schema.rules import Key, Record
from generator.schema.yaml_node import Node

# The formulas of a slice, with their defaults. Each may use those before it.
_SLICE = {"step": "1", "start": "0", "size": "extent - start"}
_VIEW_KEYS = {
    "step": Key(CppRule(("k", "extent", "rank"), ("attributes",)), "The step along the k-th named axis"),
    "start": Key(CppRule(("k", "extent", "rank", "step"), ("attributes",)), "The start index along that axis"),
    "size": Key(CppRule(("k", "extent", "rank", "step", "start"), ("attributes",)), "The element count along it"),
    "axis": Key(CppRule(("i", "rank"), ("attributes",)), "The input axis that becomes output axis i"),
}


@dataclass(frozen=True)
class CopySpec(FamilySpec):
    window: tuple[tuple[str, str], ...]
    axis: str | None
    per_axis: tuple[Attribute, ...]


def _generate_kernels() -> Iterator[Kernel]:
    for width in (1, 2, 4, 8, 16):
        suffix, word = get_width_suffix(width), f"Word<{width}>"
        yield Kernel(f"copy_direct_{suffix}", "SingleCopyParams", f"copyDirect<{word}, {word}>(params)")
        yield Kernel(f"copy_batch_{suffix}", "BatchedCopyParams", f"copyDirect<{word}, {word}>(params)")
        yield Kernel(f"copy_tiles_{suffix}", "TileParams", f"copyTiles<{word}>(params)")
        if width <= 4:
            yield Kernel(f"copy_columns_{suffix}", "ColumnCopyParams", f"copyColumns<{word}>(params)")
            yield Kernel(f"copy_rows_{suffix}", "RowCopyParams", f"copyRows<{word}>(params)")
            yield Kernel(f"copy_squares_{suffix}", "SquareParams", f"copySquares<{word}>(params)")
            yield Kernel(f"copy_sums_{suffix}", "SumParams", f"copySums<{word}>(params)")
    for dtype in FLOAT_TYPES:
        yield Kernel(f"copy_sums_{dtype.suffix}", "SumParams", f"copySums<{dtype.cpp_type}>(params)")


_KERNELS = tuple(sorted(_generate_kernels(), key=lambda kernel: kernel.name.rpartition("_")[0]))
_RegionKind = partial(AttributeKind, header="copy/Regions.hpp")


class CopyFamily(Family):
    name = "copy"
    keys: Mapping[str, Key] = {"compute": Key(Record(_VIEW_KEYS), "A slice of each named axis, and a permutation")}
    host_code = CppRule(("rank",), ("attributes",))
    # The kind gives a list its semantics, through which an op gets the family's test cases.
    attribute_kinds = (
        AttributeKind("permutation", "Ints"),
        AttributeKind("axes", "Ints"),
        *(AttributeKind(name, "Ints", per_axis=True) for name in ("starts", "ends", "sizes", "steps")),
        _RegionKind("regions", "std::vector<CopyRegion>", reader="readRegions(inputs, outputs[0])"),
        AttributeKind("shape", "Ints", reader="getShape(outputs[0])", header="Tensors.hpp"),
        _RegionKind("overlap", "bool", bool, default=True, reader="TensorUtils::getDescribe(outputs[0])->overlap"),
    )
    reserved_names = frozenset({"i", "k", "extent", "order", "rank", "view", "windowed", *_SLICE})
    shared_unit = TranslationUnit("CopyKernels", _KERNELS, "execution/kernel/copy")

    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> CopySpec:
        operand = signature.inputs[0]
        if len(signature.inputs) > 1 or not isinstance(operand.type, TypeVariable):
            fields["inputs"].fail("a copy has one input, whose type is a variable from 'types'")
        if signature.output.type != operand.type:
            fields["output"].fail("a copy's output has the type of its input")
        kinds = signature.attributes_by_kind
        if len(kinds) < len(signature.attributes):
            fields["attributes"].fail("a copy has at most one attribute of each type")

        formulas: dict[str, str] = {}
        if signature.variadic or kinds.keys() & {"regions", "shape", "overlap"}:
            if not signature.variadic or kinds.keys() - {"overlap"} != {"regions", "shape"} or "compute" in fields:
                fields["inputs"].fail("expected a 'T...' input, 'regions' and 'shape' attributes, and no 'compute'")
        elif "compute" not in fields:
            root.fail("the key 'compute' is missing")
        else:
            formulas = {key: node.as_line() for key, node in fields["compute"].as_dict().items()}

        per_axis = tuple(attribute for attribute in signature.attributes if attribute.kind.per_axis)
        is_sliced = bool(formulas.keys() & _SLICE.keys())
        length_checked = [*per_axis] if is_sliced else []
        if "axis" in formulas and "permutation" in kinds:
            length_checked.append(kinds["permutation"])
        window = tuple((key, formulas.get(key, default)) for key, default in _SLICE.items()) if is_sliced else ()
        host_names = find_host_names(signature, *formulas.values(), *(attribute.name for attribute in length_checked))
        return CopySpec(window, formulas.get("axis"), per_axis, host_names=host_names, is_bitwise=True)

    def requires_coverage(self, op: Signature, kernel: Kernel) -> bool:
        """Regions reach every shared kernel. Which ones a view reaches depends on its formulas."""
        return op.variadic
