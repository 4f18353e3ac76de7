"""Seeded random shapes, layouts and regions, through the same checks as `verify`."""

import math
from functools import cache

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.model.case import CaseSpec, Input
from generator.model.region import Region
from generator.runtime.compiled_op import compile_ops
from generator.runtime.runners import open_runner
from generator.verification.test_case import TestCase
from generator.verification.verifier import verify_op

seeded = settings(derandomize=True, max_examples=250, deadline=None, database=None)

# Large enough, in pairs, to exceed the threshold of the small-copy path.
extents = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 16, 21, 32, 33, 64, 127, 200, 264, 515])


@cache
def compile_op(name, runner):
    return compile_ops(load_ops(names=[name]), load_targets(requested=["cuda"])[0], open_runner(runner), Renderer())[0]


def verify_case(name, runner, data, spec):
    compiled_op = compile_op(name, runner)
    variant = compiled_op.op.select_variant(spec.attributes)
    test_case = TestCase(compiled_op.op, variant, spec, data.draw(st.sampled_from(variant.list_bindings())))
    assert [str(failure) for failure in verify_op(compiled_op, [test_case], quiet=True).failures] == []


@st.composite
def shapes(draw, limit=1_000_000):
    shape = []
    for extent in draw(st.lists(extents, min_size=2, max_size=7)):
        if math.prod(shape) * extent <= limit:
            shape.append(extent)
    return tuple(shape)


@seeded
@given(st.data(), shapes(), st.booleans())
def test_permutations(runner, data, shape, packed):
    perm = data.draw(st.permutations(range(len(shape))))
    verify_case("Transpose", runner, data, CaseSpec("random", (Input(shape, packed),), {"perm": perm}, packed))


@seeded
@given(st.data(), shapes(), st.booleans())
def test_slices(runner, data, shape, packed):
    starts = [data.draw(st.integers(0, min(extent - 1, 9))) for extent in shape]
    sizes = [
        n - start - data.draw(st.integers(0, min(n - start - 1, 9))) for n, start in zip(shape, starts, strict=True)
    ]
    verify_case(
        "Slice", runner, data, CaseSpec("random", (Input(shape, packed),), {"starts": starts, "sizes": sizes}, packed)
    )


@seeded
@given(st.data(), shapes(20_000), st.booleans())
def test_broadcasts(runner, data, shape, packed):
    def draw_operand():
        kept = shape[data.draw(st.integers(0, len(shape))) :]
        return Input(tuple(extent if data.draw(st.booleans()) else 1 for extent in kept), data.draw(st.booleans()))

    inputs = data.draw(st.permutations([Input(shape, data.draw(st.booleans())), draw_operand(), draw_operand()]))
    verify_case("Select", runner, data, CaseSpec("random", tuple(inputs), packed_output=packed))


@st.composite
def strided_views(draw, size, shape):
    """An offset and strides that keep a region of `size` inside `shape`, often along the shape's own axes."""
    dense_strides = [math.prod(shape[axis:]) for axis in range(1, len(shape) + 1)]
    max_offset = math.prod(shape) - 1
    strides, offset = [], 0
    for count in reversed(size):
        fitting = [
            step
            for step in (*dense_strides[::-1], 2, 3, size[2], size[2] * size[1], 0)
            if (count - 1) * step <= max_offset
        ]
        step = draw(st.sampled_from([item for item in fitting if item not in map(abs, strides)] or fitting))
        max_offset -= (count - 1) * step
        is_reversed = draw(st.integers(0, 5)) == 5
        strides.insert(0, -step if is_reversed else step)
        offset += (count - 1) * step * is_reversed
    return offset + draw(st.integers(0, max_offset)), tuple(strides)


@seeded
@given(st.data(), st.lists(shapes(), min_size=1, max_size=3), shapes(), st.booleans())
def test_regions(runner, data, sources, shape, packed):
    regions = []
    for _ in range(data.draw(st.integers(1, 4))):
        index = data.draw(st.integers(0, len(sources) - 1))
        size = tuple(data.draw(st.sampled_from([1, *shape, *sources[index]])) for _ in range(3))
        assume(math.prod(size) <= 200_000)
        regions.append(
            Region(index, *data.draw(strided_views(size, sources[index])), *data.draw(strided_views(size, shape)), size)
        )
    inputs = tuple(Input(item, data.draw(st.booleans())) for item in sources)
    verify_case(
        "Raster",
        runner,
        data,
        CaseSpec("random", inputs, {"regions": regions, "shape": shape}, packed, small_integers=True),
    )


few_examples = settings(seeded, max_examples=60)


@few_examples
@given(st.data(), shapes(60_000), st.booleans())
def test_softmax_along_any_axis(runner, data, shape, packed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    verify_case("Softmax", runner, data, CaseSpec("random", (Input(shape, packed),), {"axis": axis}, packed))


@few_examples
@given(st.data(), shapes(60_000), st.booleans(), st.booleans())
def test_scans(runner, data, shape, exclusive, reverse):
    attributes = {"axis": data.draw(st.integers(0, len(shape) - 1)), "exclusive": exclusive, "reverse": reverse}
    verify_case("CumSum", runner, data, CaseSpec("random", (Input(shape),), attributes))


@few_examples
@given(st.data(), st.integers(1, 9), st.integers(1, 9000), st.booleans(), st.booleans())
def test_top_k(runner, data, rows, length, largest, ties):
    attributes = {"k": data.draw(st.integers(1, length)), "largest": largest}
    verify_case("TopKV2", runner, data, CaseSpec("random", (Input((rows, length)),), attributes, small_integers=ties))


@few_examples
@given(st.data(), st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 50), st.integers(1, 50)))
def test_pooling(runner, data, shape):
    small = st.integers(1, 4)
    attributes = {name: data.draw(small) for name in ("kernelY", "kernelX", "strideY", "strideX")} | {
        "type": data.draw(st.sampled_from(["MAXPOOL", "AVEPOOL"])),
        "pads": data.draw(st.lists(st.integers(0, 3), min_size=4, max_size=4)),
        "ceilModel": data.draw(st.booleans()),
        "padType": data.draw(st.sampled_from(["CAFFE", "VALID", "SAME"])),
        "countType": data.draw(st.sampled_from(["DEFAULT", "INCLUDE_PADDING", "EXCLUDE_PADDING"])),
    }
    verify_case("Pooling", runner, data, CaseSpec("random", (Input(shape, True),), attributes, True))


@settings(seeded, max_examples=120)
@given(st.data())
def test_convolutions(runner, data):
    def draw_int(low, high):
        return data.draw(st.integers(low, high))

    name = data.draw(st.sampled_from(["Convolution", "Deconvolution"]))
    groups = data.draw(st.sampled_from([1, 1, 2, 5]))
    inputs, outputs = (data.draw(st.sampled_from([1, 3, 8, 20, 70])) for _ in range(2))
    kernel, dilation = (draw_int(1, 4), draw_int(1, 4)), (draw_int(1, 2), draw_int(1, 2))
    image = [(taps - 1) * step + draw_int(3, 7) for taps, step in zip(kernel, dilation, strict=True)]
    weight = (groups * outputs, inputs) if name == "Convolution" else (groups * inputs, outputs)
    attributes = {"strideY": draw_int(1, 3), "strideX": draw_int(1, 3), "dilateY": dilation[0], "dilateX": dilation[1]}
    attributes |= {"pads": [draw_int(0, 1) for _ in range(4)], "group": groups, "relu": draw_int(0, 1)}
    tensors = Input((draw_int(1, 2), groups * inputs, *image), True), Input((*weight, *kernel), bool(draw_int(0, 1)))
    verify_case(
        name, runner, data, CaseSpec("random", (*tensors, Input((groups * outputs,))), attributes, packed_output=True)
    )
