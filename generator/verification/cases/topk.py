"""Test and benchmark cases for top-k and sorting."""

from typing import Any

from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant


def build_cases(op: OpVariant) -> list[CaseSpec]:
    cases = [
        *(_make_case(op, f"{k}_of_{n}", (19, n), k) for k, n in ((1, 1), (2, 5), (8, 8), (5, 33), (200, 200))),
        _make_case(op, "many_rows", (70000, 4), 1),
        _make_case(op, "filtered_rows", (67, 250), 5),
        _make_case(op, "many_filtered_rows", (2100, 250), 3),
        _make_case(op, "ties", (67, 250), 20, has_ties=True),
        _make_case(op, "negative", (67, 250), 5).replace_inputs(bounds=(-9, -1)),
        _make_case(op, "no_rows", (0, 9), 3),
        _make_case(op, "smallest", (67, 250), 7, largest=False, listsValues=True),
        _make_case(op, "above_chance", (5, 12), 9, listsValues=True, aboveChance=True),
        *(_make_case(op, f"{k}_of_long_rows", (2, 30011), k) for k in (1, 50, 700)),
        _make_case(op, "of_a_longer_row", (1, 90001), 50),
        _make_case(op, "half_sorted", (2, 9001), 4500),
        _make_case(op, "sorted", (2, 7001), 7001),
        _make_case(op, "sorted_ties", (1, 4097), 4097, has_ties=True),
    ]
    if "axis" in op.attributes_by_kind:
        cases += [_make_case(op, f"axis_{axis}", (3, 11, 5, 7), 3, axis=axis, listsValues=True) for axis in (0, 1, 2)]
        cases += [_make_case(op, "one_image", (1, 5, 9, 1), 3, axis=0, listsValues=True, aboveChance=True)]
    return cases


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    if len(op.outputs) == 1:
        return [_make_case(op, "small", (32, 1000), 5)]
    return [
        _make_case(op, "best", (256, 151936), 1),
        _make_case(op, "vocab", (256, 151936), 50),
        _make_case(op, "classes", (32768, 1000), 5),
        _make_case(op, "experts", (262144, 64), 8),
        _make_case(op, "boxes", (16, 100_003), 1000),
        _make_case(op, "sort_rows", (8192, 1024), 1024),
        _make_case(op, "sort_all", (1, 2**20), 2**20),
        _make_case(op, "small", (32, 1000), 5),
        _make_case(op, "small_vocab", (1, 151936), 50),
    ]


def _make_case(op: OpVariant, name: str, shape: Shape, k: int, has_ties: bool = False, **values: Any) -> CaseSpec:
    inputs, attributes = (Input(shape, op.packed),), {"k": k, "axis": 1, **values}
    # A 16-bit float output cannot represent larger indices.
    types = ("float32",) if len(op.outputs) == 1 and shape[1] > 257 else None
    return CaseSpec(name, inputs, attributes, op.packed, has_ties, is_bandwidth_bound=False, types=types)
