"""Test and benchmark cases for maps of any number of inputs."""

from dataclasses import replace

from generator.families.map import MapFamily, MapSpec
from generator.model.case import CaseSpec, Input, Shape
from generator.model.op import OpVariant

_CHANNELS = (1, 3, 8, 21, 32)

_FLAT: dict[str, Shape] = {
    "rank_0": (),
    "one": (1,),
    "empty": (3, 0, 2),
    "below_a_pack": (3,),
    "whole_packs": (4, 64),
    "several_blocks_and_a_tail": (9, 2003),
}

# A full shape, and one that broadcasts to it. Each input takes the latter in turn.
_BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "scalar": ((5, 1001), ()),
    "row": ((37, 144), (144,)),
    "column": ((37, 144), (37, 1)),
    "odd_row": ((41, 211), (211,)),
    "odd_column": ((41, 211), (41, 1)),
    "row_just_over_a_pack": ((101, 17), (17,)),
    "short_row": ((1501, 3), (3,)),
    "short_column": ((1501, 3), (1501, 1)),
    "middle": ((3, 5, 7, 16), (3, 1, 7, 1)),
    "odd_middle": ((3, 5, 7, 19), (3, 1, 7, 19)),
    "rank_9": ((2, 3, 2, 3, 2, 3, 2, 3, 2), (2, 1, 2, 1, 2, 1, 2, 1, 2)),
    "many_rows": ((70000, 2), (2,)),
    "long_odd_row": ((2, 66001), (66001,)),
    "into_nothing": ((0, 5), (1, 5)),
}


def _build_layout_cases(arity: int) -> list[CaseSpec]:
    def make_inputs(special_index: int, special: Input, other: Input) -> tuple[Input, ...]:
        return tuple(special if index == special_index else other for index in range(arity))

    cases = [CaseSpec(name, (Input(shape),) * arity) for name, shape in _FLAT.items()]
    for special_index in range(arity if arity > 1 else 0):
        for name, (full, small) in _BROADCASTS.items():
            cases.append(CaseSpec(f"{name}_{special_index}", make_inputs(special_index, Input(small), Input(full))))
    if arity > 1:
        outer_product = [Input((6, 1, 1)), Input((1, 7, 1)), Input((33,)), Input((6, 1, 33))]
        cases.append(CaseSpec("all_broadcast", tuple(outer_product[:arity])))

    cases.append(CaseSpec("packed_row_of_7", (Input((1, 7), True),) * arity, packed_output=True))
    for channels in _CHANNELS:
        shape = (2, channels, 5, 7)
        packed, dense = Input(shape, packed=True), Input(shape)
        cases.append(CaseSpec(f"packed_{channels}", (packed,) * arity, packed_output=True))
        cases.append(CaseSpec(f"packed_row_of_{channels}", (Input((1, channels), True),) * arity, packed_output=True))
        if arity == 1:
            continue
        cases += [
            CaseSpec(f"dense_to_packed_{channels}", make_inputs(0, dense, packed), packed_output=True),
            CaseSpec(f"packed_to_dense_{channels}", make_inputs(0, packed, dense)),
        ]
        broadcast_inputs = {
            "scalar": Input((1, 1, 1, 1), packed=True),
            "one_channel": Input((2, 1, 5, 7), packed=True),
            "per_channel": Input((1, channels, 1, 1), packed=True),
            "dense_per_channel": Input((channels, 1, 1)),
        }
        for name, each in broadcast_inputs.items():
            inputs = make_inputs(arity - 1, each, packed)
            cases.append(CaseSpec(f"packed_{channels}_{name}", inputs, packed_output=True))
    return cases


def _make_per_channel(name: str, arity: int, shape: Shape, packed: bool, count: int | None = None) -> CaseSpec:
    values = [(index * 7 % 23 - 9) / 8 for index in range(shape[1] if count is None else count)]
    return CaseSpec(name, (Input(shape, packed),) * arity, {"channels": values}, packed_output=packed)


def _build_channel_cases(arity: int) -> list[CaseSpec]:
    return [
        *(_make_per_channel(f"packed_{channels}", arity, (2, channels, 25, 7), True) for channels in _CHANNELS),
        *(_make_per_channel(f"dense_{area}", arity, (3, 21, area), False) for area in (1, 3, 35, 144)),
        _make_per_channel("one_row", arity, (1, 21), True),
        _make_per_channel("matrix", arity, (37, 16), False),
        _make_per_channel("shared_packed", arity, (2, 21, 5, 7), True, count=1),
        _make_per_channel("shared_vector", arity, (1001,), False, count=1),
        _make_per_channel("default", arity, (2, 3, 5), False, count=0),
        _make_per_channel("empty", arity, (0, 3, 5), True),
    ]


def build_cases(op: OpVariant) -> list[CaseSpec]:
    assert isinstance(op.spec, MapSpec)
    if op.spec.channels:
        return _build_channel_cases(len(op.inputs))
    if op.variadic:
        return [
            replace(case, name=f"{case.name}_of_{count}", inputs=case.inputs * count)
            for count in range(2, MapFamily.max_inputs + 1)
            for case in _build_layout_cases(1)
        ]
    return [] if op.spec.length else _build_layout_cases(len(op.inputs))


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    assert isinstance(op.spec, MapSpec)
    arity, broadcasts = len(op.inputs) + op.variadic, op.spec.kind == "Broadcast"
    if op.spec.length:
        return []
    if op.spec.channels:
        shapes = {"packed": (32, 256, 64, 64), "packed_odd": (31, 101, 99, 103)}
        return [_make_per_channel(name, arity, shape, True) for name, shape in shapes.items()]

    def make_case(name: str, *shapes: Shape) -> CaseSpec:
        """The last of `shapes` repeats for any remaining inputs."""
        return CaseSpec(name, tuple(Input(shapes[min(index, len(shapes) - 1)]) for index in range(arity)))

    cases = [make_case("flat", (2**25,)), make_case("flat_odd", (33_554_393,)), make_case("small", (128, 768))]
    if broadcasts and arity == 2:
        cases += [
            make_case("row", (32768, 1024), (1024,)),
            make_case("channel", (32, 256, 64, 64), (1, 256, 1, 1)),
            make_case("mask", (8, 16, 512, 512), (8, 1, 1, 512)),
            make_case("row_odd", (32771, 1021), (1021,)),
            make_case("channel_odd", (31, 101, 99, 103), (101, 1, 1)),
        ]
    elif broadcasts:
        cases += [
            make_case("mask", (8, 1, 512, 512), (8, 16, 512, 512), (1,)),
            make_case("mask_odd", (9, 1, 509, 509), (9, 15, 509, 509), (1,)),
            make_case("row_odd", (32771, 1021), (32771, 1021), (1021,)),
        ]
    return cases
