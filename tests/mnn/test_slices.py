"""Concatenations, splits and chains of copies against onnxruntime, and the copy kernels that remain of them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from onnx_builder import OnnxModel
from scenarios.single_run import check_outputs
from trace_parser import count_kernels

pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")

type CountCopies = Callable[..., int]


def draw_floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(-0.5, 0.5, shape).astype(np.float32)


@pytest.fixture
def count_copies(
    run_scenario: Callable[..., str], require_onnx: None, cuda_plugin: Path, tmp_path: Path
) -> CountCopies:
    """Checks the output y of `nodes` for an input x of `shape`, and returns the number of copy launches."""

    def run_model(nodes: str, shape: list[int], **constants: object) -> int:
        model = OnnxModel(f"test (float{shape} x) => (float[] y) {{ {nodes} }}", tmp_path, **constants)
        x = draw_floats(*shape)
        expected = {"y": model.run_reference(x)[0]}
        trace = run_scenario(check_outputs, cuda_plugin, model.convert(), {"x": x}, expected, 1e-4)
        assert "not optimised" not in trace
        return sum(count for kernel, count in count_kernels(trace).items() if kernel.startswith("copy_"))

    return run_model


# The input and the output of a convolutional network are converted from and to NCHW.
LAYOUT_COPY_COUNT = 2


def test_growing_concatenations_share_one_buffer(count_copies: CountCopies) -> None:
    nodes = "stem = Conv(x, w) part0 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(stem) joined0 = Identity(part0)"
    weights = {"w": draw_floats(8, 3, 1, 1)}
    for layer in range(3):
        parts = ", ".join(f"part{index}" for index in range(layer + 2))
        nodes += f" active{layer} = Tanh(joined{layer}) part{layer + 1} = Conv(active{layer}, w{layer})"
        nodes += f" joined{layer + 1} = Concat<axis = 1>({parts})"
        weights[f"w{layer}"] = draw_floats(8, 8 * (layer + 1), 1, 1)
    nodes += " y = Conv(joined3, w3)"
    assert count_copies(nodes, [2, 3, 6, 8], **weights, w3=draw_floats(5, 32, 1, 1)) == LAYOUT_COPY_COUNT


def test_a_split_with_a_residual_is_concatenated_in_place(count_copies: CountCopies) -> None:
    nodes = """
        whole = Conv(x, w0) first, second = Split<axis = 1>(whole, sizes)
        branch = Conv<pads = [1, 1, 1, 1]>(second, w1) sum = Add(second, branch)
        joined = Concat<axis = 1>(first, second, sum) y = Conv(joined, w2)"""
    weights = {"w0": draw_floats(24, 3, 1, 1), "w1": draw_floats(16, 16, 3, 3), "w2": draw_floats(5, 40, 1, 1)}
    assert count_copies(nodes, [2, 3, 3, 5], sizes=[8, 16], **weights) == LAYOUT_COPY_COUNT


def test_upsampled_images_join_a_skip_connection_in_place(count_copies: CountCopies) -> None:
    nodes = """
        skip = Conv(x, w0) pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(skip)
        learned = ConvTranspose<strides = [2, 2]>(pooled, w1) resized = Resize<mode = "linear">(pooled, , scales)
        joined = Concat<axis = 1>(learned, resized, skip) y = Conv(joined, w2)"""
    weights = {"w0": draw_floats(8, 3, 1, 1), "w1": draw_floats(8, 16, 2, 2), "w2": draw_floats(5, 32, 1, 1)}
    assert count_copies(nodes, [2, 3, 6, 8], scales=np.float32([1, 1, 2, 2]), **weights) == LAYOUT_COPY_COUNT


def test_the_windows_of_a_rolled_image_take_one_launch(count_copies: CountCopies) -> None:
    nodes = """
        top, bottom = Split<axis = 1>(x, sizes) rows = Concat<axis = 1>(bottom, top)
        left, right = Split<axis = 2>(rows, sizes) rolled = Concat<axis = 2>(right, left)
        windows = Reshape(rolled, tiled) y = Transpose<perm = [0, 1, 3, 2, 4, 5]>(windows)"""
    assert count_copies(nodes, [2, 28, 28, 48], sizes=[3, 25], tiled=[2, 4, 7, 4, 7, 48]) == 1
