"""The window family: reduces a sliding window over each channel of an NC4HW4 image."""

from collections.abc import Mapping
from typing import ClassVar

from generator.families.base import EntryPoints
from generator.families.request import FormulaKey, RequestFamily
from generator.model.dtype import INT32
from generator.model.op import OpVariant
from generator.model.signature import Binding, Signature
from generator.schema.yaml_node import Node


class WindowFamily(RequestFamily):
    name = "window"
    formulas: ClassVar = {
        "start": FormulaKey("The identity of the reduction"),
        "combine": FormulaKey("Combines two partial results, a and b", "a b"),
        "element": FormulaKey("The contribution of one input element", "{x}", default="{x}"),
        "finish": FormulaKey("The output, from the total a and the count n", "a n", default="a"),
    }
    settings = (
        *("global", "kernelY", "kernelX", "strideY", "strideX"),
        *("top", "left", "bottom", "right", "same", "roundsUp", "countsPadding"),
    )
    allows_variations = True
    dependencies = ("reduce", "copy")
    allows_operations = True
    allows_extra_operands = True
    entry_points: ClassVar = {
        "positions": ("WindowParams", "findPositions<{rule}>"),
        "single": ("WindowParams", "reduceWindows<{rule}>"),
        "band": ("WindowParams", "slideWindows<{rule}>"),
        "packs": ("ReduceParams", "reducePacks<{rule}>"),
        "merge": ("ReduceParams", "reducePartials<{rule}>"),
    }

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        first, *others = signature.outputs
        if len(signature.inputs) > 1 or not signature.inputs[0].is_float or first.type != signature.inputs[0].type:
            fields["inputs"].fail("a window op has one float input, of the output's type")
        if [(each.type, each.is_optional) for each in others] not in ([], [(INT32, True)]):
            fields["output"].fail("the only additional output is an optional int32, for the indices of the results")

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        entry_points = super().get_entry_points(variant, binding)
        return {name: each for name, each in entry_points.items() if name != "positions" or len(variant.outputs) > 1}
