"""Test and benchmark cases for loops, in the forms that MNN's lowering emits."""

import math
from dataclasses import replace
from itertools import product

from generator.families.loop import LoopSpec
from generator.model.case import FLOAT32_ONLY, CaseSpec, Input, Shape
from generator.model.dtype import INT32
from generator.model.op import OpVariant
from generator.model.region import Command, Triple, View
from generator.verification.cases.copy_regions import get_strides
from generator.verification.cases.scan import SCAN_SHAPES
from generator.verification.reference import compile_function

_FLOATS = ("float32", "float16", "bfloat16")
_ARITHMETIC = (*_FLOATS, "int32")


def _make_case(name: str, inputs: list[Input], shape: Shape, commands: list[Command], **attributes: object) -> CaseSpec:
    return CaseSpec(name, tuple(inputs), {"shape": shape, "commands": commands, **attributes})


def _make_zero_fill(output: int) -> Command:
    return Command((1, 1, 1), (View(output, 0, (0, 0, 0)),))


def make_gather(name: str, outer: int, length: int, inner: int, count: int, margin: int = 0) -> CaseSpec:
    """Indices may be out of range by up to `margin`."""
    target = View(2, 0, (inner * count, inner, 1), inner)
    source = View(0, 0, (inner * length, inner, 1), inner, indices=1)
    inputs = [Input((outer, length, inner)), Input((count,), bounds=(-margin, length + margin), dtype=INT32)]
    command = Command((outer, 1, inner), (target, source))
    case = _make_case(name, inputs, (outer, count, inner), [command], iterations=count)
    return replace(case, elements_read=outer * count * inner, peer="inputs[0].index_select(1, inputs[1])")


def _make_offset_gather(name: str, total: int, run: int, count: int) -> CaseSpec:
    views = View(2, 0, (run, run, 1), run), View(0, 0, (run, run, 1), 1, indices=1)
    inputs = [Input((total,)), Input((count,), bounds=(-3, total + 3), dtype=INT32)]
    return _make_case(name, inputs, (count, run), [Command((1, 1, run), views)], iterations=count)


def make_scatter(
    name: str, rows: int, run: int, count: int, fuse: str = "", margin: int = 0, filled: bool = False
) -> CaseSpec:
    """With `filled`, the output is initialised from a scalar."""
    strides = (run, run, 1)
    command = Command((1, 1, run), (View(3, 0, strides, run, indices=1), View(0, 0, strides, run)), fuse=fuse)
    initial = Command((1, 1, rows * run), (View(3, 0, (0, 0, 1)), View(2, 0, (0, 0, int(not filled)))))
    indices = Input((count,), bounds=(-margin, rows + margin), dtype=INT32)
    inputs = [Input((count, run)), indices, Input(() if filled else (rows, run))]
    return _make_case(name, inputs, (rows, run), [command], initial=[initial], iterations=count)


def _make_col2im(name: str, shape: Shape, kernel: int, stride: int, pad: int) -> CaseSpec:
    batch, channels, height, width = shape
    rows, columns = ((extent + 2 * pad - kernel) // stride + 1 for extent in (height, width))
    patch = kernel * kernel * rows * columns
    commands = []
    for ky, kx in product(range(kernel), repeat=2):
        ys = [y for y in range(rows) if 0 <= y * stride + ky - pad < height]
        xs = [x for x in range(columns) if 0 <= x * stride + kx - pad < width]
        corner = (ys[0] * stride + ky - pad) * width + xs[0] * stride + kx - pad
        target = View(1, corner, (height * width, stride * width, stride), channels * height * width)
        source = View(0, ((ky * kernel + kx) * rows + ys[0]) * columns + xs[0], (patch, columns, 1), channels * patch)
        commands.append(Command((channels, len(ys), len(xs)), (target, source), fuse="ADD"))
    patches = Input((batch, channels * kernel * kernel, rows * columns))
    case = _make_case(name, [patches], shape, commands, initial=[_make_zero_fill(1)], iterations=batch)
    return replace(case, peer=f"torch.nn.functional.fold(inputs[0], {shape[2:]}, {kernel}, 1, {pad}, {stride})")


def _get_broadcast_strides(shape: Shape) -> list[int]:
    return [stride if extent > 1 else 0 for extent, stride in zip(shape, get_strides(shape), strict=True)]


def _make_binary(name: str, first: Shape, second: Shape, operation: str = "SUB") -> CaseSpec:
    """A command covers the last three axes. Both shapes have the same rank, of at least 3."""
    shape = tuple(map(max, first, second))

    def make_view(tensor: int, extents: Shape, leading: Shape) -> View:
        *outer, z, y, x = _get_broadcast_strides(extents)
        return View(tensor, sum(i * stride for i, stride in zip(leading, outer, strict=True)), (z, y, x))

    size: Triple = (shape[-3], shape[-2], shape[-1])
    commands = [
        Command(size, (make_view(2, shape, index), make_view(0, first, index), make_view(1, second, index)), operation)
        for index in product(*map(range, shape[:-3]))
    ]
    return replace(_make_case(name, [Input(first), Input(second)], shape, commands), types=_ARITHMETIC)


def _make_scan(name: str, shape_name: str, operation: str, exclusive: bool = False, reverse: bool = False) -> CaseSpec:
    shape, axis = SCAN_SHAPES[shape_name]
    axis %= len(shape)
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    size, strides = (outer, inner, 1), (length * inner, 1, 1)
    first, step = ((length - 1) * inner, -inner) if reverse else (0, inner)
    result, before = View(1, first + step, strides, step), View(1, first, strides, step)
    operand = (before if exclusive else result)._replace(tensor=0)
    seed = Command(size, (View(1, first, strides), View(0, first, strides)))
    initial = [_make_zero_fill(1)] if exclusive else [_make_zero_fill(1), seed]
    commands = [Command(size, (result, before, operand), operation)]
    signs = Input(shape, choices=(1, -1, 1))
    case = _make_case(name, [signs], shape, commands, initial=initial, iterations=length - 1)
    return replace(case, types=_ARITHMETIC)


def make_gemm(name: str, count: int, size: Triple, transposed: str = "", step: int = 1, bias: bool = False) -> CaseSpec:
    """`transposed` lists any of the matrices a, b and c. A `step` of 0 shares b, and -1 gathers it by index."""
    m, k, n = size
    shapes = [(count, m, k), (3 if step < 0 else count**step, k, n), *([(n,)] if bias else [])]
    inputs = [Input(shape, choices=(-2, -1, 0, 1, 2)) for shape in shapes]
    inputs += [Input((count,), bounds=(0, 3), dtype=INT32)] if step < 0 else []
    views = (
        View(len(inputs), 0, (1, 0, m) if "c" in transposed else (n, 0, 1), m * n),
        View(0, 0, (1, m, 0) if "a" in transposed else (k, 1, 0), m * k),
        View(1, 0, (0, 1, k) if "b" in transposed else (0, n, 1), abs(step) * k * n, len(shapes) if step < 0 else -1),
        *([View(2, 0, (0, 0, 1))] if bias else []),
    )
    case = _make_case(name, inputs, (count, m, n), [Command(size, views, "product")], iterations=count)
    return replace(case, types=_FLOATS)


def _make_recurrence(name: str, steps: int, row: Triple) -> CaseSpec:
    """Elementwise commands that read each other's results, the last of them in reverse. Its values are exact."""
    width, (z, y, x) = math.prod(row), _get_broadcast_strides(row)
    source = View(0, 0, (z, y, x), width)
    before, after = (View(2, offset, (z, y, x), 2 * width) for offset in (0, width))
    mirrored = after._replace(offset=2 * width - 1, stride=(-z, -y, -x))
    commands = [
        Command(row, (before, source), "SIGMOID"),
        Command(row, (before, before, source), "MUL"),
        Command(row, (after, before), "TANH"),
        Command(row, (before, mirrored, source), "SUB"),
    ]
    inputs = [Input((steps, width), choices=(0, 30)), Input((1,))]
    return replace(_make_case(name, inputs, (steps, 2, width), commands, iterations=steps), types=_FLOATS)


def _make_gates(name: str, rows: int, units: int, gate_count: int, k: int) -> CaseSpec:
    """A GEMM with a transposed result, as in MNN's LSTM, and commands on its gates. Its values are exact."""
    steps, width = 2, gate_count * units
    pitch, size = width + units, (1, rows, units)
    *gates, result = (View(3, index * units, (0, pitch, 1), rows * pitch) for index in range(gate_count + 1))
    operands = View(1, 0, (k, 1, 0)), View(0, 0, (0, 1, k), rows * k)
    commands = [
        Command((width, k, rows), (gates[0]._replace(stride=(1, 0, pitch)), *operands), "product"),
        Command(size, (result, gates[0], View(2, 0, (0, 0, 1), units)), "MUL"),
        *(Command(size, (result, gate, result), "SUB") for gate in gates[1:]),
    ]
    inputs = [Input(shape, choices=(-1, 0, 1)) for shape in ((steps, rows, k), (width, k), (steps, units))]
    return replace(_make_case(name, inputs, (steps, rows, pitch), commands, iterations=steps), types=_FLOATS)


def build_examples(op: OpVariant) -> list[CaseSpec]:
    """Returns the definition's `cases`. Each step rounds the state, so a 16-bit type is allowed its own epsilon."""
    assert isinstance(op.spec, LoopSpec)
    cases = compile_function(op.spec.cases, ())() if op.spec.cases else {}
    tolerances = {"float32": op.test.tolerance, "float16": 2.0**13, "bfloat16": 2.0**16}
    return [
        CaseSpec(name, tuple(Input(s, bounds=(-0.5, 0.5)) for s in shapes), attributes, types=(dtype,), tolerance=limit)
        for name, (shapes, attributes) in cases.items()
        for dtype, limit in tolerances.items()
    ]


def build_cases(op: OpVariant) -> list[CaseSpec]:
    assert isinstance(op.spec, LoopSpec)
    if op.spec.lowering is not None:
        return []

    fuses, scans = op.spec.fuses, list(op.spec.scans)

    def make_fused_scatter(fuse: str, run: int) -> CaseSpec:
        """Uses values whose products are exact."""
        case = make_scatter(f"scatter_{fuse}_{run}", 23, run, 61, fuse, margin=2)
        return replace(case, inputs=(replace(case.inputs[0], choices=(1, -1, 2)), *case.inputs[1:]))

    transposed = Command((1, 5, 7), (View(2, 0, (0, 7, 1)), View(0, 0, (0, 1, 5)), View(1, 0, (0, 0, 1))), "SUB")
    return [
        *(make_gather(f"gather_runs_of_{inner}", 3, 11, inner, 29, margin=2) for inner in (1, 3, 16, 37, 1040)),
        make_gather("gather_many", 1, 4, 2, 70000),
        make_gather("gather_one", 1, 4, 1, 1),
        make_gather("gather_none", 2, 4, 3, 0),
        *(_make_offset_gather(f"gather_offsets_{run}", 301, run, 77) for run in (1, 5, 32)),
        *(make_scatter(f"scatter_runs_of_{run}", 23, run, 41, margin=2) for run in (1, 5, 48, 1001)),
        make_scatter("scatter_many", 3001, 1, 5003),
        replace(make_scatter("scatter_far", 70001, 1, 66001), types=FLOAT32_ONLY),
        make_scatter("scatter_into_constant", 23, 8, 11, filled=True),
        *(make_fused_scatter(fuse, run) for fuse in fuses for run in (3, 32)),
        _make_col2im("col2im", (2, 3, 19, 11), 3, 1, 1),
        _make_col2im("col2im_strided", (2, 5, 12, 17), 3, 2, 0),
        _make_col2im("col2im_large", (1, 1, 101, 97), 3, 1, 1),
        _make_col2im("col2im_apart", (1, 2, 9, 8), 2, 3, 0),
        _make_binary("binary_row", (1, 37, 144), (1, 1, 144)),
        _make_binary("binary_first_broadcasts", (5, 1, 19), (5, 7, 19)),
        _make_binary("binary_many_commands", (3, 4, 5, 6, 7), (3, 1, 5, 1, 7), "MAXIMUM"),
        _make_binary("binary_both_broadcast", (6, 1, 9), (1, 7, 9), "MUL"),
        replace(_make_case("binary_transposed", [Input((7, 5)), Input((7,))], (5, 7), [transposed]), types=_ARITHMETIC),
        *(make_gemm(f"products_{each or 'plain'}", 3, (9, 24, 13), each) for each in ("", "a", "b", "c", "abc")),
        make_gemm("products_with_bias", 4, (5, 7, 16), bias=True),
        make_gemm("products_that_share", 4, (5, 16, 6), "b", step=0),
        *(make_gemm(f"products_by_index_{each}", 5, (4, 16, 3), each, step=-1) for each in "ab"),
        _make_recurrence("recurrence", 3, (1, 1, 300)),
        _make_recurrence("recurrence_in_a_box", 2, (2, 3, 7)),
        _make_recurrence("recurrence_wide", 2, (1, 1, 66001)),
        _make_gates("gates_in_one_launch", 3, 21, 4, 40),
        _make_gates("gates_of_one_row", 1, 5, 1, 19),
        _make_gates("gates_of_long_rows", 3, 9, 4, 520),
        _make_gates("gates_of_odd_rows", 2, 29, 2, 291),
        *(_make_scan(f"scan_{each}_{name}", name, each) for each, name in product(scans, ("rows_of_136", "columns"))),
        *(
            _make_scan(f"scan_{name}_{int(exclusive)}{int(reverse)}", name, scans[0], exclusive, reverse)
            for name in ("rows_of_2", "rows_of_1000", "long_odd_rows", "long_columns")
            for exclusive, reverse in product((False, True), repeat=2)
            if scans
        ),
    ]


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    assert isinstance(op.spec, LoopSpec)
    if op.spec.lowering is not None:
        return []

    def make_add(name: str, first: Shape, second: Shape) -> CaseSpec:
        return replace(_make_binary(name, first, second, "ADD"), peer="inputs[0] + inputs[1]")

    scatter_add = make_scatter("scatter_add_rows", 32768, 1024, 8192, "ADD")
    cases = [
        make_gather("gather_rows", 1, 50000, 1024, 32768),
        make_gather("gather_rows_odd", 1, 50021, 1021, 33001),
        make_gather("gather_short_rows", 1, 1_000_003, 64, 500_009),
        make_gather("gather_columns", 8191, 4099, 1, 4099),
        make_gather("small_gather", 1, 30522, 768, 128),
        make_add("add_mask", (8, 16, 512, 512), (8, 1, 1, 512)),
        replace(make_scatter("scatter_rows", 32768, 1024, 8192), peer="inputs[2].index_put((inputs[1],), inputs[0])"),
        replace(scatter_add, peer="inputs[2].index_add(0, inputs[1], inputs[0])"),
        _make_col2im("col2im", (8, 64, 112, 112), 3, 1, 1),
    ]
    return [replace(case, types=_FLOATS) for case in cases]
