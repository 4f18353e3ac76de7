"""Test cases for sliding windows."""

from dataclasses import replace

from generator.model.case import FLOAT32_ONLY, CaseSpec, Input
from generator.model.op import OpVariant

_IMAGES = {
    "odd": (2, 3, 9, 14),
    "one_padding_lane": (1, 7, 9, 14),
    "wide": (1, 21, 12, 7),
    "tiny": (3, 8, 2, 1),
    "large": (2, 33, 61, 43),
    "long": (1, 1, 3, 33001),
}


def build_cases(op: OpVariant) -> list[CaseSpec]:
    cases = [CaseSpec(name, (Input(shape, True),), packed_output=True) for name, shape in _IMAGES.items()]
    return [replace(c, output_count=len(op.outputs), types=FLOAT32_ONLY if c.name == "long" else None) for c in cases]
