"""Test and benchmark cases for normalisations."""

import math
from dataclasses import replace
from typing import Any

from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant


def build_cases(op: OpVariant) -> list[CaseSpec]:
    cases = [
        *(_make_rows(f"rows_of_{length}", (19, length)) for length in (1, 5, 8, 31, 33, 64, 65, 257, 768, 1000)),
        _make_rows("many_odd_rows", (301, 197)),
        _make_rows("many_rows", (5003, 16)),
        _make_rows("block_wide_rows", (3, 8192)),
        _make_rows("block_wide_odd_rows", (3, 5001)),
        _make_rows("long_rows", (3, 50024)),
        _make_rows("long_odd_rows", (3, 20011)),
        _make_rows("no_rows", (0, 7)),
        *(_make_rows(f"packed_{channels}", (7, channels), packed=True) for channels in (5, 21, 32, 8203)),
    ]
    if "axis" in op.attributes_by_kind:
        cases += [
            *(_make_case(f"columns_of_{length}", (3, length, 37), 1) for length in (2, 21, 33, 300)),
            _make_case("far_below_zero", (3, 77), -1).replace_inputs(bounds=(-130, -110)),
            _make_case("masked_rows", (40, 2), -1).replace_inputs(choices=(-math.inf, 1)),
            _make_rows("packed_infinite", (7, 5), True).replace_inputs(choices=(math.inf, 1)),
            _make_case("long_columns", (2500, 5), 0),
            *(_make_case(f"packed_axis_{axis}", (3, 11, 5, 7), axis, packed=True) for axis in (0, 1, 2, -1)),
            _make_case("packed_long_columns", (1, 3, 1500, 2), 2, packed=True),
        ]
    else:
        cases += [
            _make_rows("two_axes", (3, 4, 5, 6), trailing=2),
            _make_rows("groups", (3, 12, 5, 7), groups=4),
            _make_case("no_gain", (19, 96), -1),
        ]
    if "uncentred" in op.attributes_by_kind:
        cases += [_make_uncentred(c, f"uncentred_{c.name}") for c in cases if "long" in c.name or "33" in c.name]
    if len(op.inputs) > 1:
        selected = [case for case in cases if any(word in case.name for word in ("packed", "long", "257"))]
        cases += [replace(case, name=f"added_{case.name}", inputs=case.inputs * 2) for case in selected]
    return cases


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    cases = [
        _make_rows("rows_odd", (33001, 1021)),
        _make_rows("short_rows", (350_003, 96)),
        _make_rows("wide_rows", (6553, 5120)),
    ]
    if "axis" in op.attributes_by_kind:
        cases += [
            _make_rows("rows", (65536, 512)),
            _make_rows("short_rows_odd", (170_003, 197)),
            _make_rows("vocab", (256, 151936)),
            _make_case("channels", (8, 21, 512, 512), 1),
            _make_rows("small", (1536, 128)),
            _make_rows("small_vocab", (1, 151936)),
            _make_case("packed_odd", (7, 21, 513, 513), 1, packed=True),
        ]
    else:
        rows = _make_rows("rows", (32768, 1024))
        cases += [rows, _make_rows("small", (128, 768))]
        if "uncentred" in op.attributes_by_kind:
            cases.append(_make_uncentred(_make_rows("", (8192, 4096)), "uncentred"))
        cases += [replace(rows, name="added", inputs=rows.inputs * 2)] if len(op.inputs) > 1 else []
    return cases


def _make_case(name: str, shape: Shape, axis: int, packed: bool = False, **values: Any) -> CaseSpec:
    return CaseSpec(name, (Input(shape, packed),), {"axis": axis, "trailing": [-1], **values}, packed_output=packed)


def _make_rows(name: str, shape: Shape, packed: bool = False, trailing: int = 1, groups: int = 1) -> CaseSpec:
    length = math.prod(shape[1:]) // groups if groups > 1 else math.prod(shape[-trailing:])
    gain = [(index * 7 % 23 - 9) / 8 for index in range(length)]
    return _make_case(name, shape, -1, packed, trailing=range(-trailing, 0), groups=groups, gain=gain, bias=gain[::-1])


def _make_uncentred(case: CaseSpec, name: str) -> CaseSpec:
    return replace(case, name=name, attributes={**case.attributes, "uncentred": True})
