"""Test and benchmark cases for copies. A view gets those that its attribute kinds can express."""

import math
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant
from generator.verification.cases import copy_regions


class _View(NamedTuple):
    shape: Shape
    permutation: tuple[int, ...] | None = None
    window: Mapping[int, slice] | None = None  # by axis


def _transpose(shape: Shape, *permutation: int) -> _View:
    return _View(shape, permutation=permutation)


def _slice(shape: Shape, window: Mapping[int, slice]) -> _View:
    return _View(shape, window=window)


_CASES = {
    "rank_0": _View(()),
    "vector": _View((1000,)),
    "plain": _View((5, 6, 7)),
    "plain_large": _View((130, 11, 101)),
    "plain_empty": _View((4, 0, 3)),
    "identity": _transpose((4, 5, 6), 0, 1, 2),
    "negative_axes": _transpose((4, 5, 6), -1, 0, -2),
    "unit_axes": _transpose((1, 7, 1, 9, 1), 4, 3, 2, 1, 0),
    "rank_9": _transpose((2, 3, 2, 3, 2, 3, 2, 3, 2), 8, 0, 6, 2, 4, 3, 5, 1, 7),
    "rank_9_large": _transpose((4, 3, 5, 3, 4, 3, 5, 3, 5), 8, 7, 6, 5, 4, 3, 2, 1, 0),
    "squares": _transpose((3, 200, 264), 0, 2, 1),
    "squares_with_planes_between": _transpose((40, 3, 5, 328), 3, 2, 1, 0),
    "odd_matrix": _transpose((401, 389), 1, 0),
    "tall": _transpose((70001, 2), 1, 0),
    "wide": _transpose((2, 70001), 1, 0),
    "to_channels_last": _transpose((3, 3, 131, 127), 0, 2, 3, 1),
    "to_channels_first": _transpose((2, 61, 59, 21), 0, 3, 1, 2),
    "small_matrices": _transpose((3001, 7, 7), 0, 2, 1),
    "heads": _transpose((3, 67, 6, 128), 0, 2, 1, 3),
    "odd_heads": _transpose((3, 67, 5, 133), 0, 2, 1, 3),
    "pixels": _transpose((211, 223, 3), 1, 0, 2),
    "short_vectors": _transpose((131, 67, 16), 1, 0, 2),
    "pairs": _transpose((131, 257, 4), 1, 0, 2),
    "window": _slice((6, 7, 8), {0: slice(1, 4), 1: slice(2, 7), 2: slice(3, 5)}),
    "negative_axis_and_start": _slice((6, 7, 8), {-1: slice(-5, 7)}),
    "axes_out_of_order": _slice((6, 7, 8), {2: slice(1, 3), 0: slice(4, 6)}),
    "to_the_end": _slice((6, 7, 8), {1: slice(3, None)}),
    "far_negative_start": _slice((6,), {-1: slice(-8, 4)}),
    "nothing": _slice((6, 7), {1: slice(7, None)}),
    "one_element": _slice((6, 7), {0: slice(5, 6), 1: slice(6, 7)}),
    "rank_9_window": _slice((3,) * 9, dict.fromkeys(range(9), slice(1, 3))),
    "aligned_rows": _slice((300, 1536), {1: slice(512, 1024)}),
    "odd_start": _slice((140001,), {0: slice(1, None)}),
    "odd_pitch": _slice((1101, 131), {1: slice(0, 130)}),
    "border": _slice((3, 235, 257), {1: slice(1, 234), 2: slice(1, 256)}),
    "short_rows": _slice((12001, 17), {1: slice(2, 15)}),
    "one_column": _slice((140001, 3), {1: slice(1, 2)}),
    "backwards": _slice((6,), {-1: slice(-1, -(2**31), -2)}),
    "backwards_over_nothing": _slice((6,), {-1: slice(1, 4, -1)}),
    "mirrored_rows": _slice((301, 467), {1: slice(-1, -468, -1)}),
    "every_other": _slice((601, 933), {0: slice(1, 601, 2), 1: slice(0, 933, 2)}),
}

_PACKED = {
    "channels": _slice((2, 13, 5, 7), {1: slice(3, 12)}),
    "large_crop": _slice((2, 3, 101, 103), {2: slice(1, 100), 3: slice(2, 101)}),
    "one_channel": _slice((2, 9, 101, 103), {1: slice(4, 5)}),
    "swap_area": _transpose((2, 5, 67, 71), 0, 1, 3, 2),
    "swap_channels": _transpose((2, 70, 67, 9), 0, 2, 1, 3),
    "matrix": _transpose((11, 13), 1, 0),
    "plain": _View((2, 3, 4, 5)),
}

_BENCHMARKS = {
    "2d": _transpose((8192, 4096), 1, 0),
    "heads": _transpose((32, 1024, 16, 64), 0, 2, 1, 3),
    "keys": _transpose((32, 1024, 16, 64), 0, 2, 3, 1),
    "rgb": _transpose((16, 3, 720, 1280), 0, 2, 3, 1),
    "6d": _transpose((64, 8, 7, 8, 7, 192), 0, 1, 3, 2, 4, 5),
    "small": _transpose((1, 128, 12, 64), 0, 2, 1, 3),
    "2d_odd": _transpose((8191, 4099), 1, 0),
    "heads_odd": _transpose((31, 1021, 13, 81), 0, 2, 1, 3),
    "keys_odd": _transpose((223, 197, 12, 63), 0, 2, 3, 1),
    "planes_odd": _transpose((15, 719, 1279, 3), 0, 3, 1, 2),
    "classes_odd": _transpose((7, 21, 513, 513), 0, 2, 3, 1),
    "pixels_odd": _transpose((3001, 3999, 3), 1, 0, 2),
    "inner": _slice((32, 1024, 3072), {2: slice(1024, 2048)}),
    "odd": _slice((32, 1025, 1025), {1: slice(1, 1024), 2: slice(1, 1024)}),
    "offset_odd": _slice((33_554_467,), {0: slice(3, 33_554_460)}),
    "boxes_odd": _slice((17, 25200, 85), {2: slice(5, 85)}),
}


def _get_attribute_values(view: _View, kinds: Set[str]) -> dict[str, Any] | None:
    """Returns the attribute values for `view` by kind, or None if `kinds` cannot express it."""
    if view.permutation is not None:
        return {"permutation": view.permutation} if "permutation" in kinds else None
    if view.window is None:
        return {}
    slices = view.window.values()
    if "starts" not in kinds or ("steps" not in kinds and any(each.step for each in slices)):
        return None
    if "axes" not in kinds and list(view.window) != list(range(len(view.window))):
        return None
    return {
        "axes": list(view.window),
        "starts": [each.start for each in slices],
        "ends": [2**31 - 1 if each.stop is None else each.stop for each in slices],
        "sizes": [-1 if s.stop is None else len(range(view.shape[a])[s]) for a, s in view.window.items()],
        "steps": [each.step or 1 for each in slices],
    }


def _make_cases(views: Mapping[str, _View], op: OpVariant, packed: bool = False) -> Iterator[CaseSpec]:
    for name, view in views.items():
        if (values := _get_attribute_values(view, op.attributes_by_kind.keys())) is not None:
            window = {axis % len(view.shape): each for axis, each in (view.window or {}).items()}
            count = math.prod(len(range(n)[window.get(axis, slice(None))]) for axis, n in enumerate(view.shape))
            inputs = (Input(view.shape, packed),)
            yield CaseSpec(f"packed_{name}" if packed else name, inputs, values, packed, elements_read=count)


def build_cases(op: OpVariant) -> list[CaseSpec]:
    return copy_regions.build_cases() if op.variadic else [*_make_cases(_CASES, op), *_make_cases(_PACKED, op, True)]


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    return copy_regions.build_benchmarks() if op.variadic else list(_make_cases(_BENCHMARKS, op))
