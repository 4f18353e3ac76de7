"""The scan family: prefix reductions along an axis."""

from collections.abc import Mapping
from typing import ClassVar

from generator.families.base import make_scalar_kinds
from generator.families.request import FormulaKey, RequestFamily
from generator.model.signature import Signature
from generator.schema.yaml_node import Node


class ScanFamily(RequestFamily):
    name = "scan"
    allows_packed = False
    formulas: ClassVar = {"start": FormulaKey("The identity"), "combine": FormulaKey("Combines a, then b", "a b")}
    setting_kinds = make_scalar_kinds(axis=int, exclusive=bool, reverse=bool)
    entry_points: ClassVar = {
        "rows": ("ScanParams", "scanRows<{rule}>"),
        "columns": ("ScanParams", "scanColumns<{rule}>"),
    }

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        if len(signature.inputs) > 1 or signature.output.type != signature.inputs[0].type:
            fields["inputs"].fail("a scan has one input, of the output's type")
