"""The normalise family: each row is centred, and scaled by a function of a sum over the row."""

from collections.abc import Mapping
from typing import ClassVar

from generator.families.base import EntryPoints, make_scalar_kinds
from generator.families.request import FormulaKey, RequestFamily, RequestSpec
from generator.model.op import OpDef, OpVariant
from generator.model.signature import AttributeKind, Binding, Signature
from generator.schema.yaml_node import Node


class NormaliseFamily(RequestFamily):
    name = "normalise"
    formulas: ClassVar = {
        "start": FormulaKey("The identity of combine"),
        "combine": FormulaKey("Combines two partial results, a and b", "a b"),
        "centre": FormulaKey("A row's centre, from its reduction a and its length n", "a n", default="a"),
        "deviation": FormulaKey("An element's output before scaling", "{x} centre"),
        "measure": FormulaKey("The contribution of the deviation d to the total", "d", default="d"),
        "recentre": FormulaKey("The total of n elements, for a centre that is lower by shift", "total n shift"),
        "scale": FormulaKey("The scale factor of a row", "total n epsilon"),
    }
    setting_kinds = (
        *make_scalar_kinds(axis=int, groups=int, uncentred=bool, epsilon=float),
        AttributeKind("trailing", "Ints"),
        AttributeKind("gain", "std::vector<float>", item_type=float),
        AttributeKind("bias", "std::vector<float>", item_type=float),
    )
    settings = ("softmax",)
    reserved_names = frozenset({"centre", "shape"})
    allows_extra_operands = True
    entry_points: ClassVar = {
        "vector": ("NormaliseParams", "normaliseRows<{rule}, kVectorLanes<{element}>, kSmallFragmentSize>"),
        "vector_wide": ("NormaliseParams", "normaliseRows<{rule}, kVectorLanes<{element}>, kLargeFragmentSize>"),
        "unaligned": ("NormaliseParams", "normaliseUnalignedRows<{rule}>"),
        "scalar": ("NormaliseParams", "normaliseRows<{rule}, 1, kSmallFragmentSize>"),
        "scalar_wide": ("NormaliseParams", "normaliseRows<{rule}, 1, kLargeFragmentSize>"),
        "vector_chunks": ("NormaliseParams", "normaliseChunks<{rule}, kVectorLanes<{element}>>"),
        "scalar_chunks": ("NormaliseParams", "normaliseChunks<{rule}, 1>"),
    }

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        extra = len(signature.inputs) - 1
        counts = signature.min_inputs, signature.min_outputs, len(signature.outputs) - 1
        if not signature.has_one_float_type or extra > 1 or counts != (1, 1, extra):
            fields["inputs"].fail("a normalisation has one float input and output, and optionally a second of each")

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        """Without an axis, rows are contiguous, and the peeling kernels take the long unaligned ones."""
        assert isinstance(variant.spec, RequestSpec)
        entry_points = dict(super().get_entry_points(variant, binding))
        if "axis" not in variant.spec.settings:
            del entry_points["scalar_chunks"]
            if variant.inputs[0].resolve_type(binding).size == 2:
                del entry_points["scalar_wide"]
        return entry_points

    def list_limits(self, op: OpDef) -> list[str]:
        return [] if "axis" in op.attributes_by_kind else ["NC4HW4 needs an area of 1, and no groups"]
