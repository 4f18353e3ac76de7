"""Test cases for custom ops, derived from the examples in their definitions."""

from dataclasses import replace

from generator.model.case import CaseSpec


def derive_cases(cases: list[CaseSpec]) -> list[CaseSpec]:
    """Repeats the first two cases in NC4HW4, which MNN may choose for any tensor."""
    return [replace(c.replace_inputs(packed=True), name=f"{c.name}_packed", packed_output=True) for c in cases[:2]]
