"""Test and benchmark cases for scans."""

from dataclasses import replace

from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant

# Shapes, and the axis that is scanned.
SCAN_SHAPES: dict[str, tuple[Shape, int]] = {
    **{f"rows_of_{length}": ((19, length), -1) for length in (2, 8, 33, 136, 1000)},
    "many_rows": ((3001, 24), 1),
    "long_rows": ((2, 40000), 1),
    "long_odd_rows": ((3, 9001), 1),
    "columns": ((3, 21, 37), 1),
    "columns_of_17": ((3, 17, 70), 1),
    "long_columns": ((1501, 5), 0),
}


def build_cases(op: OpVariant) -> list[CaseSpec]:
    shapes = SCAN_SHAPES | {"rows_of_1": ((5, 1), 1), "empty": ((3, 0), 1)}
    modes = [("", False, False), ("reverse_", False, True), ("exclusive_", True, False), ("both_", True, True)]
    cases = [_make_case(prefix + name, *shape, *flags) for name, shape in shapes.items() for prefix, *flags in modes]
    # Their sums and products are exact in float32, but not in float16.
    large = _make_case("large_terms", (19, 2), 1).replace_inputs(choices=(2049, 2, 1001))
    cases.append(replace(large, types=("float32",)))
    # An op that lacks one of the flags would get the same case several times.
    kinds = [kind for kind in op.attributes_by_kind if kind in cases[0].attributes]
    distinct = {(case.inputs, *map(case.attributes.get, kinds)): case for case in reversed(cases)}
    return list(distinct.values())


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    return [
        _make_case("rows", (8192, 1024), 1),
        _make_case("rows_odd", (33001, 1021), 1),
        _make_case("middle_odd", (63, 509, 1021), 1),
        _make_case("all", (2**25,), 0),
        _make_case("small", (128, 768), 1),
    ]


def _make_case(name: str, shape: Shape, axis: int, exclusive: bool = False, reverse: bool = False) -> CaseSpec:
    return CaseSpec(name, (Input(shape),), {"axis": axis, "exclusive": exclusive, "reverse": reverse})
