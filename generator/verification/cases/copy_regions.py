"""Test and benchmark cases for copies by regions, in the form that MNN's lowering emits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from generator.model.case import CaseSpec, Input, Shape
from generator.model.region import Region


def get_strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _split_copy(
    size: Sequence[int], source: Sequence[int], target: Sequence[int], start: int = 0, to: int = 0, input: int = 0
) -> list[Region]:
    """Splits a strided copy of any rank into regions of rank 3."""
    *outer, z, y, x = [*[(1, 7, 11)] * (3 - len(size)), *zip(size, source, target, strict=True)]
    return [
        Region(
            input,
            start + sum(i * axis[1] for i, axis in zip(index, outer, strict=True)),
            (z[1], y[1], x[1]),
            to + sum(i * axis[2] for i, axis in zip(index, outer, strict=True)),
            (z[2], y[2], x[2]),
            (z[0], y[0], x[0]),
        )
        for index in product(*(range(axis[0]) for axis in outer))
    ]


def _make_case(name: str, shapes: list[Shape], shape: Shape, regions: list[Region], overlap: bool = False) -> CaseSpec:
    attributes = {"regions": regions, "shape": shape, "overlap": overlap}
    has_sums = any(n > 1 and stride == 0 for r in regions for n, stride in zip(r.size, r.target_stride, strict=True))
    return CaseSpec(name, tuple(map(Input, shapes)), attributes, small_integers=has_sums)


def _pack(case: CaseSpec, inputs: bool = True, output: bool = True) -> CaseSpec:
    name = f"{case.name}_{'packed' if inputs else 'dense'}_to_{'packed' if output else 'dense'}"
    return replace(case.replace_inputs(packed=inputs), name=name, packed_output=output)


def _reshape(name: str, source: Shape, target: Shape) -> CaseSpec:
    return _make_case(name, [source], target, _split_copy([math.prod(source)], [1], [1]))


def _permute(name: str, shape: Shape, *order: int) -> CaseSpec:
    permuted = tuple(shape[axis] for axis in order)
    regions = _split_copy(permuted, [get_strides(shape)[axis] for axis in order], get_strides(permuted))
    return replace(_make_case(name, [shape], permuted, regions), peer=f"inputs[0].permute{order}.contiguous()")


def _concat(name: str, shape: Shape, axis: int, extents: Sequence[int]) -> CaseSpec:
    """Concatenates inputs that have the given `extents` along `axis`."""
    outer_size, inner_size = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    regions = []
    for index, extent in enumerate(extents):
        size, to = (outer_size, extent, inner_size), sum(extents[:index]) * inner_size
        regions += _split_copy(size, get_strides(size), (sum(extents) * inner_size, inner_size, 1), to=to, input=index)
    shapes = [(*shape[:axis], extent, *shape[axis + 1 :]) for extent in (*extents, sum(extents))]
    return replace(_make_case(name, shapes[:-1], shapes[-1], regions), peer=f"torch.cat(inputs, {axis})")


def _pad(name: str, shape: Shape, *borders: int) -> CaseSpec:
    """Pads both sides of each axis with zeros."""
    padded = tuple(extent + 2 * border for extent, border in zip(shape, borders, strict=True))
    to = sum(border * stride for border, stride in zip(borders, get_strides(padded), strict=True))
    case = _make_case(name, [shape], padded, _split_copy(shape, get_strides(shape), get_strides(padded), to=to))
    return replace(case, peer=f"torch.nn.functional.pad(inputs[0], {[b for b in borders[::-1] for _ in range(2)]})")


def _sum(name: str, shape: tuple[int, int, int], *axes: int) -> CaseSpec:
    reduced = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    target = [0 if axis in axes else stride for axis, stride in enumerate(get_strides(reduced))]
    return _make_case(name, [shape], reduced, _split_copy(shape, get_strides(shape), target))


def _build_dense_cases() -> list[CaseSpec]:
    base, bit_strides = _split_copy([40 * 50], [1], [1]), get_strides((2,) * 11)
    patch = _split_copy((10, 9), (9, 1), (-100, -3), to=1999, input=1)
    chain = [region for step in range(4) for region in _split_copy([600], [1], [1], start=700 * step, to=400 * step)]
    sum_and_copy = _split_copy((6, 40), (40, 1), (2, 0)) + _split_copy([5], [1], [1], to=13, input=1)
    return [
        _make_case("no_regions", [(3,)], (5, 7), []),
        _make_case("no_regions_large", [(3,)], (140001,), []),
        _make_case("empty_output", [(3,)], (0, 7), []),
        _concat("empty_input", (3, 1, 5), 1, [2, 0, 4]),
        *(_reshape(f"flat_{count}", (count,), (count,)) for count in (1, 2, 4, 8, 16, 1023, 140000, 140001)),
        *(_concat(f"join_{width}s", (33, 1), 1, [width, 3 * width, width]) for width in (1, 2, 4, 8, 16)),
        _concat("join_large", (1100, 1), 1, [128, 256, 128]),
        _concat("join_large_odd", (1100, 1), 1, [131, 3, 255, 128]),
        _concat("join_large_even", (1101, 1), 1, [130, 2, 62]),
        _concat("join_wide_odd", (501, 1), 1, [531, 3, 255, 128]),
        _concat("join_lopsided", (1, 1), 1, [700001, 140000, 5]),
        _concat("interleave", (135001, 1), 1, [1, 1, 1]),
        _concat("hundred_inputs", (7, 1, 3), 1, [1 + index % 5 for index in range(100)]),
        _permute("turn_small", (5, 6, 7), 2, 0, 1),
        _permute("turn_squares", (3, 200, 264), 0, 2, 1),
        _permute("turn_many_squares", (1032, 1024), 1, 0),
        _permute("turn_odd", (401, 389), 1, 0),
        *(_permute(f"turn_{width}s", (131, 127, width), 1, 0, 2) for width in (2, 4, 16)),
        _permute("turn_rank_6", (3, 4, 7, 4, 7, 64), 0, 1, 3, 2, 4, 5),
        _permute("turn_many_regions", (9, 8, 7, 6, 5, 11), 5, 3, 4, 1, 2, 0),
        _make_case("reverse_bits", [(2048,)], (2048,), _split_copy((2,) * 11, bit_strides[::-1], bit_strides)),
        _pad("border_small", (2, 3, 5), 0, 1, 2),
        _pad("border", (2, 3, 151, 157), 0, 0, 1, 1),
        _pad("border_short_rows", (301, 29, 9), 0, 1, 1),
        _pad("border_narrow", (41, 3, 2), 1, 2, 8),
        _pad("border_of_a_vector", (1001,), 37),
        _pad("border_everywhere", (3, 4, 5, 128), 1, 2, 1, 16),
        _make_case("mirror", [(301, 467)], (301, 467), _split_copy((301, 467), (-467, -1), (467, 1), 301 * 467 - 1)),
        _make_case("mirror_target", [(40, 50)], (40, 50), _split_copy((40, 50), (50, 1), (-50, 1), to=39 * 50)),
        _make_case("every_other", [(601, 933)], (300, 467), _split_copy((300, 467), (1866, 2), (467, 1), start=933)),
        _make_case("spread", [(70, 90)], (140, 180), _split_copy((70, 90), (90, 1), (360, 2), to=181)),
        _make_case("repeat_row", [(467,)], (301, 467), _split_copy((301, 467), (0, 1), (467, 1))),
        _make_case("repeat_column", [(301,)], (301, 467), _split_copy((301, 467), (1, 0), (467, 1))),
        _make_case("repeat_short", [(50001,)], (50001, 3), _split_copy((50001, 3), (1, 0), (3, 1))),
        _make_case("repeat_scalar", [()], (140001,), _split_copy([140001], [0], [1])),
        _make_case("overwrite", [(40, 50), (10, 9)], (40, 50), base + patch, overlap=True),
        _make_case("overwrite_unflagged", [(40, 50), (9,)], (40, 50), base + _split_copy([9], [1], [7], to=3, input=1)),
        _make_case("overlap_in_a_chain", [(3000,)], (2500,), chain, overlap=True),
        _make_case("overlap_within_a_region", [(9, 600)], (3000,), _split_copy((9, 600), (600, 1), (250, 1))),
        _sum("sum_middle", (16, 5, 3), 1),
        _sum("sum_rows", (3, 37, 211), 2),
        _sum("sum_outer", (45, 3, 70), 0, 1),
        _sum("sum_all", (7, 31, 33), 0, 1, 2),
        _sum("sum_large", (3, 150, 211), 0, 1, 2),
        _make_case("sum_beside_a_copy", [(6, 40), (5,)], (20,), sum_and_copy),
    ]


def _build_layout_cases() -> list[CaseSpec]:
    """Each runs with packed inputs, a packed output, and both."""
    shuffle = _split_copy((2, 3, 2, 9000), (54000, 9000, 27000, 1), (54000, 18000, 9000, 1))
    return [
        *(_reshape(f"convert_{c}", (2, c, 5, 7), (2, c, 5, 7)) for c in (1, 3, 8, 21)),
        *(_reshape(f"convert_large_{c}", (2, c, 96, 92), (2, c, 96, 92)) for c in (1, 3, 21)),
        _reshape("convert_deep", (2, 67, 32, 33), (2, 67, 32, 33)),
        _reshape("convert_aligned", (2, 64, 32, 40), (2, 64, 32, 40)),
        _reshape("convert_matrix", (9, 16), (9, 16)),
        _reshape("regroup", (2, 6, 5, 7), (7, 5, 4, 3)),
        _reshape("flatten", (3, 10, 2, 2), (3, 40)),
        _concat("join_channels", (2, 1, 9, 5), 1, [3, 8, 6]),
        _concat("join_large_channels", (2, 1, 47, 25), 1, [58, 29]),
        _concat("join_width", (2, 5, 9, 1), 3, [3, 4]),
        _permute("swap_channels", (2, 2, 3, 9000), 0, 2, 1, 3),
        _make_case("shuffle_channels", [(2, 6, 90, 100)], (2, 6, 90, 100), shuffle),
        _pad("border_planes", (2, 19, 9, 11), 0, 0, 1, 2),
        _pad("border_channels", (2, 70, 3, 3), 0, 2, 0, 0),
        _make_case("window_across_rows", [(2, 5, 4, 3)], (1, 3, 5, 5), _split_copy([70], [1], [1], start=17, to=2)),
        _make_case("mirror_planes", [(2, 5, 12)], (2, 5, 12), _split_copy((2, 5, 12), (60, -12, -1), (60, 12, 1), 59)),
        _sum("sum_channels", (4, 11, 9), 1),
    ]


def build_cases() -> list[CaseSpec]:
    layouts = ((True, False), (False, True), (True, True))
    return _build_dense_cases() + [_pack(case, *each) for case in _build_layout_cases() for each in layouts]


def build_benchmarks() -> list[CaseSpec]:
    features = (32, 256, 64, 64)
    convert = _reshape("convert", features, features)
    return [
        _concat("concat_8", (32, 1024, 1), 2, [128] * 8),
        _concat("concat_short_odd", (75001, 1), 1, range(21, 92, 10)),
        _concat("concat_odd", (33, 1021, 1), 2, [255, 129, 511, 101]),
        _pad("pad_odd", (13, 51, 223, 223), 0, 0, 1, 1),
        _permute("transpose_6d", (64, 8, 7, 8, 7, 192), 0, 1, 3, 2, 4, 5),
        replace(_pack(convert, inputs=False), peer="inputs[0].contiguous(memory_format=torch.channels_last)"),
        _pack(_reshape("image", (16, 3, 720, 1280), (16, 3, 720, 1280)), inputs=False),
        _pack(_concat("concat_channels", (32, 1, 56, 56), 1, [64, 128, 32, 96])),
    ]
