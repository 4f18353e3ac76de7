import re

import numpy as np
import pytest
from networks import build_network, create_network_inputs
from support import EXTRA_OPDEFS

from generator.mnn.compare import compute_relative_error
from generator.mnn.model_inputs import create_inputs
from generator.mnn.modules import InputSpec

SHAPE_ARGUMENTS = ("--input", "x=2x3x17x19")


@pytest.fixture(autouse=True)
def require_onnxruntime(request):
    if "require_mnn" in request.fixturenames:
        pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")


@pytest.mark.parametrize("precision", ["high", "low"])
def test_a_correct_model_matches(cli, plugin, conv_model, precision):
    status, output = cli("compare", conv_model.path, "--plugin", plugin, "--precision", precision, *SHAPE_ARGUMENTS)
    assert status == 0, output
    assert output.count("| same") == 2
    assert "fell back to the CPU: none" in output
    assert "Reference: onnxruntime\n" in output
    assert "op that differs" not in output


def test_the_first_mismatch_is_named_and_can_run_on_the_cpu(cli, checkout, converted_conv_model, tmp_path, monkeypatch):
    np.save(tmp_path / "flag.npy", np.ones((1, 1, 1, 1)))
    command = ("compare", converted_conv_model, "--target", "host", "--mnn-root", checkout.root, "--opdefs", tmp_path)
    command += (*SHAPE_ARGUMENTS, "--input", f"flag={tmp_path / 'flag.npy'}")
    definition = (EXTRA_OPDEFS / "LeakyRelu.yaml").read_text()
    (tmp_path / "LeakyRelu.yaml").write_text(definition)
    status, output = cli(*command)
    assert status == 0
    assert "ReLU" not in output
    assert "Reference: MNN's CPU backend" in output

    (tmp_path / "LeakyRelu.yaml").write_text(definition.replace("x * slope :", "x * slope * slope :"))
    status, output = cli(*command)
    assert status == 1
    assert output.count("DIFFERS") == 2
    assert 'First op that differs: ReLU "c"' in output

    monkeypatch.setenv("MNN_OPGEN_CPU_OPS", "ReLU")
    assert cli(*command)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--input x=1x3x?x?"),
        (["--input", "image=1x3x8x8"], "the model has no input 'image'"),
        (["--input", "x=1,3,8,8"], "expected NAME=1x3x224x224"),
        (["--input", "x=missing.npy"], "missing.npy: cannot read an array"),
    ],
)
def test_invalid_inputs_are_rejected(cli, host_plugin, converted_conv_model, arguments, cause):
    status, output = cli("compare", converted_conv_model, "--plugin", host_plugin, *arguments)
    assert status == 2
    assert cause in output


@pytest.mark.parametrize(
    ("name", "cause"), [("a.mnn", "not a valid .mnn file"), ("a.onnx", "converter failed"), ("a.pt", ".onnx")]
)
def test_invalid_models_are_rejected(cli, host_plugin, tmp_path, name, cause):
    (tmp_path / name).write_text("not a model")
    status, output = cli("compare", tmp_path / name, "--plugin", host_plugin)
    assert status == 2
    assert cause in output


def test_the_cpu_is_never_compared_with_itself(cli, host_plugin, converted_conv_model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, output = cli("compare", converted_conv_model, "--plugin", host_plugin, *SHAPE_ARGUMENTS)
    assert status == 2
    assert "found no device" in output


def test_a_mismatch_inside_a_loop_is_named(cli, mutated_plugin, loop_model):
    status, output = cli("compare", loop_model.path, "--plugin", mutated_plugin)
    assert status == 1
    assert re.search(r'First op that differs: ReLU ".*leaked"', output), output


@pytest.mark.parametrize("network", ["recurrent", "transformer"])
def test_correct_networks_match(cli, require_onnx, cuda_plugin, network, tmp_path):
    shape = "x".join(map(str, create_network_inputs(network)[0].shape))
    model = build_network(network, tmp_path).path
    status, output = cli("compare", model, "--plugin", cuda_plugin, "--input", f"x={shape}")
    assert status == 0, output


# MNN's converter replaces the first Erf with the tanh form of GELU and keeps the second. MNN's CPU approximates both.
GELU_GRAPH = """
    net (float[4, 256] x) => (float[4, 256] y, float[4, 256] z)
    <float root = {1.4142135}, float one = {1}, float half = {0.5}, float three = {3}> {
        wide = Mul (x, three)
        u = Div (wide, root)
        fused = Erf (u)
        shifted = Add (fused, one)
        product = Mul (wide, shifted)
        gelu = Mul (product, half)
        y = Sin (gelu)
        kept = Erf (y)
        sum = Add (kept, x)
        z = LAST_OP (sum)
    }"""


def test_the_approximations_of_mnn_are_not_mismatches(cli, cuda_plugin, build_onnx):
    model = build_onnx(GELU_GRAPH.replace("LAST_OP", "Neg")).path
    status, output = cli("compare", model, "--plugin", cuda_plugin, "--tolerance", "1e-5")
    assert status == 0, output
    assert "Reference: onnxruntime, with the tanh form of GELU" in output


def test_the_first_mismatch_is_found_after_an_approximation(cli, mutated_plugin, build_onnx):
    model = build_onnx(GELU_GRAPH.replace("LAST_OP", "LeakyRelu <alpha = 0.25>")).path
    status, output = cli("compare", model, "--plugin", mutated_plugin, "--tolerance", "1e-5")
    assert status == 1
    assert 'First op that differs: ReLU "z"' in output
    assert "Its reference is onnxruntime" in output


def test_a_bug_that_the_cpu_backend_shares_is_reported_as_such(cli, cuda_plugin, build_onnx):
    """MNN has no `select_last_index`."""
    graph = "net (float[2, 5] x) => (int64[2] y) { s = Sign (x) \n y = ArgMax <ATTRIBUTES> (s) }"
    model = build_onnx(graph.replace("ATTRIBUTES", "axis = 1, keepdims = 0, select_last_index = 1")).path
    status, output = cli("compare", model, "--plugin", cuda_plugin)
    assert status == 1
    assert "MNN's CPU backend differs from the reference too" in output


def test_fallbacks_are_grouped_by_type(cli, cuda_plugin, build_onnx, monkeypatch):
    monkeypatch.setenv("MNN_OPGEN_CPU_OPS", "UnaryOp")
    model = build_onnx("net (float[3] x) => (float[3] y) { a = Sin (x) \n b = Cos (a) \n y = Abs (b) }").path
    status, output = cli("compare", model, "--plugin", cuda_plugin)
    assert status == 0
    assert output.endswith('fell back to the CPU: 3\n  UnaryOp (3, first "a"): MNN_OPGEN_CPU_OPS names it\n')


def test_all_inputs_with_dynamic_dimensions_are_named(cli, cuda_plugin, build_onnx):
    model = build_onnx("net (float[2, K] a, float[2] b, float[2, L, M] c) => (float[] y) { y = Sum (a, b, c) }").path
    status, output = cli("compare", model, "--plugin", cuda_plugin)
    assert status == 2
    assert sorted(re.findall(r"--input (\S+)", output)) == ["a=2x?", "c=2x?x?"]


def test_a_quantized_model_is_compared_in_floating_point(cli, cuda_plugin, quantized_model):
    status, output = cli("compare", quantized_model, "--plugin", cuda_plugin)
    assert (status, "fell back to the CPU: none" in output) == (0, True), output


def test_seeded_inputs_suit_a_text_model():
    spec = InputSpec((2, 8), np.dtype(np.int32))
    inputs = create_inputs(dict.fromkeys(["input_ids", "attention_mask", "position_ids", "token_type_ids"], spec), {})
    assert inputs["attention_mask"].tolist() == [[1] * 8, [1] * 6 + [0] * 2]
    assert inputs["position_ids"].tolist() == [list(range(8))] * 2
    assert not inputs["token_type_ids"].any()
    assert len(np.unique(inputs["input_ids"])) > 8


def test_nan_on_one_side_is_a_difference():
    assert compute_relative_error(np.array([1, np.nan]), np.array([1.0, 2.0])) == np.inf
    assert compute_relative_error(np.array([1.0, 2.0]), np.array([1, np.nan])) == np.inf
    assert compute_relative_error(np.array([3, np.nan]), np.array([4, np.nan])) == 0.25
