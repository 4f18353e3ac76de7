"""The top-k family: the k largest or smallest values along an axis, in order, up to a full sort."""

from collections.abc import Mapping
from typing import ClassVar

from generator.families.base import make_scalar_kinds
from generator.families.request import FormulaKey, RequestFamily
from generator.model.dtype import INT32
from generator.model.kernel import Kernel
from generator.model.op import OpDef
from generator.model.signature import Signature
from generator.schema.yaml_node import Node


class TopkFamily(RequestFamily):
    name = "topk"
    formulas: ClassVar = {"order": FormulaKey("The sort key", "{x}", default="{x}")}
    setting_kinds = make_scalar_kinds(axis=int, k=int, largest=bool, listsValues=bool, aboveChance=bool)
    dependencies = ("copy",)
    allows_extra_operands = True
    samples = "any"
    entry_points: ClassVar = {
        "filter": ("TopkParams", "filterKeys<{rule}>"),
        "sort": ("TopkParams", "sortTiles<{rule}>"),
        "merge": ("TopkParams", "mergeRuns<{rule}>"),
    }

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        types = [operand.type for operand in signature.outputs if not operand.is_optional]
        has_indices = types == [signature.inputs[0].type, INT32]
        is_supported = (has_indices or signature.has_one_float_type) and len(signature.outputs) == 1 + has_indices
        if len(signature.inputs) > 1 or not is_supported:
            fields["output"].fail("a top-k has one input, and outputs values and int32 indices, or one list of floats")

    def requires_coverage(self, op: Signature, kernel: Kernel) -> bool:
        """A 16-bit float output cannot represent the indices of a row that is long enough to be merged."""
        return len(op.outputs) > 1 or "_merge_" not in kernel.name or kernel.name.endswith("f32")

    def list_limits(self, op: OpDef) -> list[str]:
        limit = "the floats must hold every index: 2,049 values in fp16, and 257 in bf16"
        return [limit] if len(op.outputs) == 1 else []
