"""Elementwise groups as MNN's converter and lowering write them: their values, and the kernels that remain."""

import numpy as np
import pytest
from onnx_builder import OnnxModel
from scenarios.fusion import read_promoted_tensor_in_fp16
from scenarios.single_run import check_outputs
from trace_parser import count_kernels

pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")


def draw_floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


@pytest.fixture
def list_kernels(run_scenario, require_onnx, cuda_plugin, tmp_path):
    """Checks the output y of `nodes` for an input x of `shape`, and returns the kernels that are not copies."""

    def run_model(nodes, shape, plugin=cuda_plugin, reference_nodes=None, copy_count=2, **constants):
        def build_model(name, body):
            return OnnxModel(f"{name} (float{shape} x) => (float[] y) {{ {body} }}", tmp_path, **constants)

        x = draw_floats(*shape)
        expected = {"y": build_model("reference", reference_nodes or nodes).run_reference(x)[0]}
        trace = run_scenario(check_outputs, plugin, build_model("test", nodes).convert(), {"x": x}, expected, 1e-4)
        kernels = sorted(count_kernels(trace).elements())
        assert sum(kernel.startswith("copy_") for kernel in kernels) == copy_count
        return [kernel for kernel in kernels if not kernel.startswith("copy_")]

    return run_model


def test_prelu_is_an_epilogue(list_kernels):
    nodes = "a = Conv(x, w) b = PRelu(a, slope) y = Conv(b, v)"
    weights = {"w": draw_floats(11, 3, 1, 1), "slope": draw_floats(11, 1, 1), "v": draw_floats(5, 11, 1, 1)}
    fused, plain = list_kernels(nodes, [2, 3, 5, 7], **weights)
    assert fused.startswith("gemm_fused_")
    assert plain.startswith("gemm_simt_")


def test_a_batch_norm_and_its_activation_are_a_prologue(list_kernels):
    nodes = """first = Conv(x, v) second = Conv(first, u) joined = Concat<axis = 1>(first, second)
        a = BatchNormalization(joined, gain, shift, mean, variance) b = Relu(a) y = Conv(b, w)"""
    constants = {"gain": draw_floats(12), "shift": draw_floats(12, seed=1), "variance": draw_floats(12) + 2}
    constants |= {"mean": draw_floats(12, seed=2), "v": draw_floats(8, 3, 1, 1), "u": draw_floats(4, 8, 1, 1)}
    kernels = list_kernels(nodes, [2, 3, 5, 7], w=draw_floats(5, 12, 1, 1), **constants)
    assert [kernel.split("_")[1] for kernel in kernels] == ["fused", "simt", "simt"]


def test_a_group_with_comparisons_casts_and_slices_is_one_launch(list_kernels):
    nodes = """value, gate = Split<axis = -1>(x) is_large = Greater(gate, row) weight = Cast<to = 1>(is_large)
        angle = Sin(gate) chosen = Where(is_large, angle, value) scaled = Mul(chosen, column) y = Add(scaled, weight)"""
    constants = {"row": draw_floats(13), "column": draw_floats(7, 1)}
    assert list_kernels(nodes, [3, 7, 26], copy_count=0, **constants) == ["elementwise"]


def test_a_lone_op_on_broadcast_operands_keeps_its_own_kernel(list_kernels):
    constants = {"mask": draw_floats(3, 1, 13) > 0, "fill": np.float32(-9)}
    assert list_kernels("y = Where(mask, x, fill)", [3, 7, 13], copy_count=0, **constants) == ["select_unaligned_b32"]


def test_an_op_without_a_role_is_fused_from_its_formula(list_kernels, mutated_plugin):
    """That plug-in's own LeakyRelu squares the slope."""
    nodes = "a = Conv(x, w) b = LeakyRelu<alpha = {}>(a) y = Conv(b, v)"
    weights = {"w": draw_floats(8, 3, 1, 1), "v": draw_floats(5, 8, 1, 1)}
    kernels = list_kernels(nodes.format(0.5), [1, 3, 5, 7], mutated_plugin, nodes.format(0.25), **weights)
    assert [kernel.split("_")[1] for kernel in kernels] == ["fused", "simt"]


def test_a_group_saturates_an_input_that_is_stored_in_fp32(run_scenario, cuda_plugin):
    assert "elementwise" in count_kernels(run_scenario(read_promoted_tensor_in_fp16, cuda_plugin))
