"""ONNX ops against onnxruntime, converted with default options and run through the Module API."""

import re
from itertools import product

import numpy as np
import pytest
from onnx_builder import OnnxModel
from scenarios.single_run import check_outputs
from trace_parser import find_gemm_variants

from generator.mnn.log_parser import count_fallback_types, is_backend_missing

pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")


def make_random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def format_graph(nodes, inputs):
    """`nodes` are in ONNX's text syntax. Results whose names start with y are the graph's outputs."""
    body = " ".join(nodes)
    parameters = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    outputs = ", ".join(f"float[] {name}" for name in dict.fromkeys(re.findall(r"\by\w*", body)))
    return f"test ({parameters}) => ({outputs}) {{ {body} }}"


@pytest.fixture
def check_model(run_scenario, require_onnx, cuda_plugin, tmp_path):
    """Asserts that every output equals onnxruntime's, with no fallback to the CPU. Returns the backend's trace."""

    def convert_and_check(nodes, inputs, constants=None, tolerance=1e-4):
        model = OnnxModel(format_graph(nodes, inputs), tmp_path, **constants or {})
        expected = dict(zip(model.output_names, model.run_reference(*inputs.values()), strict=True))
        trace = run_scenario(check_outputs, cuda_plugin, model.convert(), inputs, expected, tolerance)
        assert not is_backend_missing(trace)
        assert not count_fallback_types(trace), trace
        return trace

    return convert_and_check


def test_rotary_angles_are_not_rounded_to_tf32(check_model):
    """A MatMul, a batched MatMul and a Convolution, each with K = 1. TF32 would move the angles by up to 2."""
    positions = np.arange(3001, 7097, dtype=np.float32)
    frequencies = np.float32(1e4 ** -np.linspace(0, 1, 64))
    inputs = {
        "column": positions.reshape(-1, 1),
        "row": frequencies.reshape(1, -1),
        "batches": positions.reshape(2, 1, -1),
    }
    nodes = [
        "plain = MatMul(column, row) y_plain = Sin(plain)",
        "batched = MatMul(constant_column, batches) y_batched = Sin(batched)",
        "weighted = MatMul(column, constant_row) y_weighted = Sin(weighted)",
    ]
    constants = {"constant_column": frequencies.reshape(1, -1, 1), "constant_row": frequencies.reshape(1, -1)}
    trace = check_model(nodes, inputs, constants)
    assert set(re.findall(r"gpu (\w+).*gemm_", trace)) == {"MatMul", "While", "Convolution"}


@pytest.mark.parametrize(
    ("m", "k", "n", "variant", "tolerance"),
    [
        pytest.param(512, 8, 512, "simt", 1e-4, id="small_k"),
        pytest.param(40, 64, 50, "simt", 1e-4, id="tiny"),
        pytest.param(2, 128, 1100, "tensor_core", 3e-2, id="small_m"),
        pytest.param(256, 64, 256, "tensor_core", 3e-2, id="compute_bound"),
    ],
)
def test_tf32_is_used_only_where_it_is_faster(check_model, m, k, n, variant, tolerance):
    inputs = {"a": make_random(m, k), "b": make_random(k, n)}
    nodes = ["y_plain = MatMul(a, b)", "y_weighted = MatMul(a, weights)"]
    trace = check_model(nodes, inputs, {"weights": inputs["b"]}, tolerance=tolerance)
    assert find_gemm_variants(trace) == {variant}


@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((5,), (5, 3)), ((3, 5), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 4, 3, 5), (5,))],
    ids=str,
)
def test_matmul_with_a_vector(check_model, left, right):
    nodes = ["y = MatMul(a, b)", "product = MatMul(a, b) y_next = Sin(product)"]
    check_model(nodes, {"a": make_random(*left), "b": make_random(*right) + 1})


@pytest.mark.parametrize(
    ("op_type", "attributes", "weight_shape"),
    [
        ("ConvTranspose", "", (4, 2, 3)),
        ("ConvTranspose", "<strides = [2], pads = [1, 0]>", (4, 9, 3)),
        ("Conv", "", (2, 4, 3)),
        ("Conv", "<strides = [2], pads = [1, 1]>", (9, 4, 3)),
        ("Conv", "<group = 4>", (4, 1, 3)),
    ],
    ids=str,
)
def test_1d_convolution_with_weights_as_an_input(check_model, op_type, attributes, weight_shape):
    """The result is flattened, because MNN's converter leaves it a fourth axis of length 1 on every backend."""
    nodes = [f"result = {op_type} {attributes} (x, w)", "y = Flatten(result)"]
    check_model(nodes, {"x": make_random(2, 4, 7), "w": make_random(*weight_shape)})


@pytest.mark.parametrize("batch", [1, 3])
def test_3d_pooling_rounds_its_output_shape_down(check_model, batch):
    nodes = [
        "y_max = MaxPool <kernel_shape = [3, 3, 3], strides = [2, 2, 2], pads = [1, 1, 1, 1, 1, 1]> (x)",
        "y_planes = MaxPool <kernel_shape = [1, 3, 3], strides = [1, 2, 2], pads = [0, 1, 1, 0, 1, 1]> (x)",
        "y_mean = AveragePool <kernel_shape = [3, 3, 3], strides = [2, 2, 2], pads = [0, 0, 0, 0, 0, 0]> (x)",
        "y_global = GlobalAveragePool (x)",
    ]
    check_model(nodes, {"x": make_random(batch, 5, 6, 8, 7)})


@pytest.mark.parametrize("padding", ["pads = [0, 1, 2, 1]", "pads = [1, 0, 0, 2]", 'auto_pad = "SAME_UPPER"'])
def test_average_pooling_counts_asymmetric_padding(check_model, padding):
    node = f"y = AveragePool <kernel_shape = [3, 4], strides = [2, 1], count_include_pad = 1, {padding}> (x)"
    check_model([node], {"x": make_random(2, 3, 8, 7)})


def test_grid_sample_pads_far_outside_the_image(check_model):
    nodes = [
        f'y_{mode}_{padding}_{aligned} = GridSample <mode = "{mode}", padding_mode = "{padding}", '
        f"align_corners = {aligned}> (x, grid)"
        for mode, padding, aligned in product(("bilinear", "nearest"), ("zeros", "border", "reflection"), (0, 1))
    ]
    check_model(nodes, {"x": make_random(2, 3, 6, 5), "grid": 3 * make_random(2, 9, 7, 2)})


def test_nearest_grid_sample_rounds_ties_to_even(check_model):
    coordinates = np.linspace(-1, 1, 9, dtype=np.float32)  # halfway between the 8 pixels
    grid = np.stack(np.meshgrid(coordinates, coordinates), -1)[None]
    check_model(['y = GridSample <mode = "nearest"> (x, grid)'], {"x": make_random(1, 2, 8, 8), "grid": grid})


RESIZE_MODES = {
    "cubic": 'mode = "cubic"',
    "cubic_keys": 'mode = "cubic", cubic_coeff_a = -0.5',
    "linear": 'mode = "linear"',
    "floor": 'mode = "nearest", nearest_mode = "floor"',
    "round": 'mode = "nearest", nearest_mode = "round_prefer_floor"',
}
COORDINATE_MODES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


@pytest.mark.parametrize(
    ("shape", "sizes", "scales"),
    [
        ((2, 3, 5, 6), (10, 12), None),
        ((2, 3, 5, 6), (13, 23), None),
        ((2, 3, 11, 9), (4, 1), None),
        ((2, 3, 5, 6), None, (2.5, 4)),
        ((2, 3, 11), (24,), None),
        ((2, 3, 3, 5, 4), (8, 11, 3), None),
        ((2, 3, 7, 5, 4), (4, 1, 8), None),
        ((2, 3, 3, 5, 4), (1, 5, 8), None),
        ((2, 3, 3, 5, 4), None, (2.5, 2, 0.5)),
    ],
    ids=str,
)
def test_resize(check_model, shape, sizes, scales):
    """onnxruntime has cubic resizing for images alone, and linear resizing for images and volumes."""
    modes = [name for name in RESIZE_MODES if "cubic" not in name or len(shape) == 4]
    operands = "x, , , sizes" if sizes else "x, , scales"
    nodes = [
        f'y_{mode}_{coordinates} = Resize <{RESIZE_MODES[mode]}, coordinate_transformation_mode = "{coordinates}"> '
        f"({operands})"
        for mode, coordinates in product(modes, COORDINATE_MODES)
    ]
    constants = {"sizes": [*shape[:2], *sizes]} if sizes else {"scales": np.float32([1, 1, *scales])}
    check_model(nodes, {"x": make_random(*shape)}, constants)


@pytest.mark.parametrize("shape", [(1, 1, 1, 700), (1, 1, 1, 1, 700)], ids=str)
def test_nearest_resize_rounds_up_just_above_a_tie(check_model, shape):
    """Output 350 of 701 has the source coordinate 349.5007."""
    node = f'y = Resize <{RESIZE_MODES["round"]}, coordinate_transformation_mode = "asymmetric"> (x, , , sizes)'
    check_model([node], {"x": make_random(*shape)}, {"sizes": [*shape[:-1], 701]})


@pytest.mark.parametrize(
    ("shape", "consumer"),
    [
        ((5, 17, 2, 16), "y = Transpose <perm = [3, 0, 1, 2]> (blocks)"),
        ((8, 5, 16, 4), "y = Concat <axis = 3> (blocks, blocks)"),
        ((8, 3, 4, 8), "y_left, y_right = Split <axis = 3> (blocks)"),
    ],
    ids=["transpose", "concat", "split"],
)
def test_a_copy_after_space_to_depth(check_model, shape, consumer):
    """MNN would merge the two copies, with incorrect offsets."""
    check_model(["blocks = SpaceToDepth <blocksize = 2> (x)", consumer], {"x": make_random(*shape)})


def test_a_space_to_depth_that_is_an_output_and_is_read(check_model):
    """Its memory would be reused if the backend treated it as an intermediate tensor."""
    nodes = ["y_blocks = SpaceToDepth <blocksize = 2> (x)", "a = Sin(y_blocks) b = Cos(a) y_last = Sin(b)"]
    check_model(nodes, {"x": make_random(1, 2, 8, 8)})
