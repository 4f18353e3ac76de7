"""The resample family: interpolates an NC4HW4 image at regular steps, or at the points of a grid."""

from collections.abc import Mapping
from typing import ClassVar

from generator.families.base import EntryPoints
from generator.families.request import FormulaKey, RequestFamily
from generator.model.op import OpDef, OpVariant
from generator.model.signature import Binding, Signature
from generator.schema.yaml_node import Node


class ResampleFamily(RequestFamily):
    name = "resample"
    formulas: ClassVar = {
        "taps": FormulaKey("The number of taps along each axis"),
        "first": FormulaKey("The first tap for the coordinate t", "t"),
        "weight": FormulaKey("The weight of a tap at the distance d; coefficient is that setting", "d coefficient"),
        "source": FormulaKey("Transforms the coordinate t before sampling", "t", default="t"),
    }
    settings = (
        *("stepY", "stepX", "offsetY", "offsetX", "height", "width"),
        *("cornersAligned", "zeroOutside", "reflects", "coefficient"),
    )
    allows_variations = True
    allows_operations = True
    entry_points: ClassVar = {n: ("ResampleParams", f"resample{n.title()}<{{rule}}>") for n in ("points", "rows")}

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        if len(signature.inputs) > 2 or not signature.has_one_float_type:
            fields["inputs"].fail("a resampling has an image and optionally a grid, both of the output's float type")
        if not 1 <= fields["taps"].as_integer() <= 8:
            fields["taps"].fail("a filter has 1 to 8 taps")

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        name = "points" if len(variant.inputs) > 1 else "rows"
        return {name: super().get_entry_points(variant, binding)[name]}

    def list_limits(self, op: OpDef) -> list[str]:
        return ["extents up to 2^24"]
