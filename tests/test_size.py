"""Every family at the tensor size limit, above it, and with more rows than a grid's y dimension allows."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from large_cases import LONG_AXIS_CASES, PERIOD, ROW_CASES, LargeCase, make_spec

import generator
from generator.codegen.renderer import Renderer
from generator.families import FAMILIES
from generator.frontend.registry import load_ops, load_targets
from generator.runtime.arrays import get_numpy_dtype, to_device_bytes
from generator.runtime.attribute_values import complete_attributes
from generator.runtime.compiled_op import POISON, compile_ops
from generator.runtime.planner import UnsupportedError
from generator.runtime.runners import open_runner
from generator.verification.reference import add_output_shape, compute_reference, find_mismatch
from generator.verification.test_case import TestCase

LIMIT = 2**31 - 2**16
CASES = ROW_CASES | LONG_AXIS_CASES
LIMIT_ERROR = f"above the limit of {LIMIT} elements"


@cache
def compile_all_ops(runner):
    ops, (target,) = load_ops(), load_targets(requested=["cuda"])
    return {item.op.name: item for item in compile_ops(ops, target, open_runner(runner), Renderer(), quiet=True)}


def build_test_case(compiled_op, large, n):
    spec = large.make_spec(n)
    variant = compiled_op.op.select_variant(complete_attributes(compiled_op.op, spec.attributes))
    binding = next(item for item in variant.list_bindings() if {dtype.name for dtype in item.values()} <= {large.dtype})
    return TestCase(compiled_op.op, variant, spec, binding)


def generate_period_inputs(large, test_case):
    """The inputs of `test_case`, truncated to one period."""
    shapes = [item.shape for item in large.make_spec(PERIOD).inputs]
    inputs = tuple(replace(item, shape=shape) for item, shape in zip(test_case.spec.inputs, shapes, strict=True))
    return replace(test_case, spec=replace(test_case.spec, inputs=inputs)).generate_inputs()


def make_broadcast_inputs(large, test_case):
    """Inputs of the full size that take no memory."""
    pairs = zip(generate_period_inputs(large, test_case), test_case.spec.inputs, strict=True)
    return [a if a.shape == item.shape else np.broadcast_to(a.flat[0], item.shape) for a, item in pairs]


def create_plan(compiled_op, large, test_case):
    attributes = complete_attributes(test_case.op, test_case.spec.attributes)
    attributes = add_output_shape(test_case.op, make_broadcast_inputs(large, test_case), attributes)
    return compiled_op.planner.create_plan(
        test_case.describe_inputs(), attributes, test_case.spec.packed_output, test_case.output_dtypes
    )


def find_max_count(compiled_op, large, max_elements):
    """The largest n at which no tensor has more than `max_elements` elements."""

    def count_elements(n):
        test_case = build_test_case(compiled_op, large, n)
        return max(
            math.prod(item.shape)
            for item in (*test_case.describe_inputs(), *create_plan(compiled_op, large, test_case).outputs)
        )

    return max_elements // (count_elements(2 * PERIOD) // (2 * PERIOD))


def write_repeated(runner, address, size, pattern):
    block = np.tile(pattern, min(size, 1 << 25) // pattern.size + 1)
    for start in range(0, size, block.size):
        runner.write(address + start, block[: size - start])


def sample_offset_ranges(count, width=1 << 16):
    """Both ends, 24 random ranges, and one around each multiple of 2^28, where byte or element offsets wrap."""
    starts = [0, count - width, *range((1 << 28) - width // 2, count, 1 << 28)]
    starts += np.random.default_rng(0).integers(0, count, 24).tolist()
    return [np.arange(start, min(start + width, count)) for start in {max(min(s, count - width), 0) for s in starts}]


def find_first_mismatch(compiled_op, large, n):
    runner = compiled_op.runner
    test_case, small_case = (build_test_case(compiled_op, large, count) for count in (n, PERIOD))
    plan, op = create_plan(compiled_op, large, test_case), test_case.variant
    arrays = generate_period_inputs(large, test_case)
    if large.compute_expected is None:
        results = compute_reference(
            op, arrays, small_case.resolve_attributes(), small_case.output_dtypes, widen=not small_case.is_bitwise
        )
        periods = [to_device_bytes(item, small_case.spec.packed_output).view(item.dtype) for item in results]

    with runner.activate(), ExitStack() as stack:
        addresses = [stack.enter_context(runner.allocate(size)) for size in plan.buffer_bytes]
        for address, size in list(zip(addresses, plan.buffer_bytes, strict=True))[len(arrays) :]:
            runner.fill(address, POISON, size)
        for array, item, address, size in zip(
            arrays, test_case.spec.inputs, addresses, plan.buffer_bytes, strict=False
        ):
            write_repeated(runner, address, size, to_device_bytes(array, item.packed))
        for offset, value in large.get_point_values(n).items():
            runner.write(addresses[0] + offset * arrays[0].itemsize, np.array([value], arrays[0].dtype))
        compiled_op.write_constants(plan, addresses)
        for launch in plan.launches:
            compiled_op.launch(
                launch.kernel, launch.blocks, launch.threads, launch.shared_bytes, launch.bind_params(addresses)
            )

        for index, output in enumerate(plan.outputs):
            dtype, address = get_numpy_dtype(output.dtype), addresses[len(arrays) + index]
            for offsets in sample_offset_ranges(math.prod(output.shape)):
                start = address + int(offsets[0]) * dtype.itemsize
                actual = runner.read(start, offsets.size * dtype.itemsize).view(dtype)
                expected = (
                    large.compute_expected(arrays, n, offsets)[index]
                    if large.compute_expected
                    else periods[index].take(offsets % periods[index].size)
                )
                if cause := find_mismatch(
                    actual,
                    np.asarray(expected).astype(dtype),
                    op.test.tolerance,
                    test_case.is_bitwise,
                    op.test.is_relative,
                ):
                    return f"n = {n}, output {index}, from element {offsets[0]} on: {cause}"
    return None


@pytest.mark.parametrize("name", CASES)
def test_the_limit_is_planned_and_one_row_more_is_not(name):
    large = CASES[name]
    compiled_op = compile_all_ops("host")[large.op]
    n = find_max_count(compiled_op, large, LIMIT)
    assert create_plan(compiled_op, large, build_test_case(compiled_op, large, n)).launches
    with pytest.raises(UnsupportedError, match=LIMIT_ERROR):
        create_plan(compiled_op, large, build_test_case(compiled_op, large, n + 1))


@pytest.mark.parametrize("family", FAMILIES)
def test_run_rejects_an_element_count_that_overflows_32_bits(family):
    compiled_ops = compile_all_ops("host")
    large = next(item for item in ROW_CASES.values() if compiled_ops[item.op].op.family == family)
    test_case = build_test_case(compiled_ops[large.op], large, 3 * find_max_count(compiled_ops[large.op], large, LIMIT))
    with pytest.raises(ValueError, match=LIMIT_ERROR):
        generator.run(large.op, *make_broadcast_inputs(large, test_case), runner="host", **test_case.spec.attributes)


def test_hip_rejects_a_grid_of_2_to_the_32_threads():
    """A batched MatMul launches one block of 256 threads for each small matrix."""
    (target,) = load_targets(requested=["hip"])
    (compiled_op,) = compile_ops(load_ops(names=["MatMul"]), target, open_runner("host"), Renderer(), quiet=True)
    large = LargeCase("MatMul", lambda n: make_spec((n, 1, 4), (n, 4, 1)))
    plan = create_plan(compiled_op, large, build_test_case(compiled_op, large, 2**24 - 1))
    assert plan.launches[-1].blocks == 2**24 - 1
    with pytest.raises(UnsupportedError, match="needs 16777216 blocks, above the grid limit of 16777215"):
        create_plan(compiled_op, large, build_test_case(compiled_op, large, 2**24))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_results_are_correct_at_the_limit(name):
    large = CASES[name]
    compiled_op = compile_all_ops("cuda")[large.op]
    assert find_first_mismatch(compiled_op, large, find_max_count(compiled_op, large, LIMIT)) is None


@pytest.mark.parametrize("name", CASES)
def test_the_extrapolated_reference_matches_the_kernels_beyond_one_period(name):
    """Validates the reference of the GPU tests. The emulator would need hours to reach the limit itself."""
    assert find_first_mismatch(compile_all_ops("host")[CASES[name].op], CASES[name], PERIOD + 30) is None


def test_a_grid_that_lacks_one_block_is_detected():
    compiled_op = compile_all_ops("host")["BinaryOp"]
    truncated = replace(
        compiled_op, launch=lambda kernel, blocks, *arguments: compiled_op.launch(kernel, blocks - 1, *arguments)
    )
    assert "wrong" in find_first_mismatch(truncated, ROW_CASES["map_flat"], 9 * PERIOD)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_results_are_correct_with_more_than_65535_rows(name):
    assert find_first_mismatch(compile_all_ops("cuda")[CASES[name].op], CASES[name], 70_001) is None
