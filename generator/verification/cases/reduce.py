"""Test and benchmark cases for reductions."""

import math

from generator.families.reduce import ReduceSpec
from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant


def _make_case(name: str, shape: Shape, *axes: int, keep: bool = False) -> CaseSpec:
    size = math.prod(shape[axis] for axis in axes) if axes else math.prod(shape)
    attributes = {"axis": axes[0] if axes else 0, "axes": axes, "keep": keep}
    return CaseSpec(name, (Input(shape),), attributes, reduction_size=size)


def build_cases(op: OpVariant) -> list[CaseSpec]:
    assert isinstance(op.spec, ReduceSpec)
    cases = [
        *(_make_case(f"rows_of_{length}", (37, length), 1) for length in (1, 3, 8, 31, 33, 127, 129, 257, 1000)),
        _make_case("many_rows", (70000, 4), -1),
        _make_case("block_wide_rows", (33, 4099), 1, keep=True),
        _make_case("long_rows", (3, 50021), 1),
        _make_case("vector", (60000,), 0),
        *(_make_case(f"columns_of_{length}", (3, length, 48), 1) for length in (1, 2, 21, 300)),
        *(_make_case(f"{width}_columns", (5, 77, width), -2) for width in (2, 3, 35, 261)),
        _make_case("long_columns", (4001, 16), 0),
        _make_case("long_odd_columns", (2, 9001, 5), 1),
        _make_case("folded_columns", (3, 1101, 21), 1),
        _make_case("wide", (5, 9000), 0, keep=True),
        _make_case("many_columns", (2, 66001), 0),
        _make_case("longest_columns", (90001, 2), 0),
        _make_case("no_outputs", (2, 0, 3), 0),
    ]
    if "axes" in op.attributes_by_kind:
        cases += [
            _make_case("two_axes", (3, 4, 5, 6), 2, 1),
            _make_case("all_axes", (7, 9, 11)),
            _make_case("axes_apart", (3, 4, 5, 6), 0, -2),
        ]
    if op.spec.prefer is None:  # an empty axis has no index
        cases += [_make_case("no_terms", (2, 0), 1), _make_case("no_terms_in_columns", (2, 0, 8), 1)]
    return cases


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    return [
        _make_case("rows", (32768, 1024), 1),
        _make_case("all", (2**25,), 0),
        _make_case("columns", (32768, 1024), 0),
        _make_case("middle", (64, 512, 1024), 1),
        _make_case("vocab", (256, 151936), 1),
        _make_case("small", (1, 151936), 1),
        _make_case("rows_odd", (33001, 1021), 1),
        _make_case("short_rows_odd", (700_001, 49), 1),
        _make_case("columns_odd", (33001, 1021), 0),
        _make_case("classes_odd", (7, 21, 513, 513), 1),
    ]
