"""`--for-model`: a backend with only the ops that one model needs."""

from collections import Counter
from pathlib import Path

import pytest

from generator.frontend.registry import load_ops
from generator.mnn.converter import open_model
from generator.mnn.model_ops import count_lowered_types, find_fallbacks
from generator.mnn.record import record_run


@pytest.fixture(scope="module")
def mixed_model(build_onnx):
    return build_onnx(
        """
        net (float[N, 3, 3] x) => (float[N] y) {
            a = Transpose <perm = [0, 2, 1]> (x)
            b = Sigmoid (a)
            [det] y = Det (b)
        }"""
    ).path


def test_only_the_lowered_ops_are_emitted_and_the_rest_is_named(cli, mixed_model, tmp_path):
    command = ("--out", tmp_path, "--target", "cuda", "--for-model", mixed_model)
    status, output = cli(*command, "--input", "x=5x3x3", "--ops", "Range")
    assert status == 0
    assert "fall back to the CPU: Det (1)." in output
    emitted = {path.stem.removesuffix("Execution") for path in (tmp_path / "cuda/execution").glob("*.cu")}
    assert emitted - {"Cast"} == {"Range", "Raster", "UnaryOp"}


def test_a_plugin_built_for_a_model_runs_all_of_it(cli, checkout, conv_model):
    shape_arguments = ("--input", "x=2x3x17x19")
    status, output = cli(
        "build", "--target", "host", "--mnn-root", checkout.root, "--for-model", conv_model.path, *shape_arguments
    )
    assert status == 0
    assert "Commands that fall back to the CPU: none" in output
    plugin = next(line for line in output.splitlines() if line.endswith(".so"))
    assert b"softmax_vector" not in Path(plugin).read_bytes()
    assert cli("compare", conv_model.path, "--plugin", plugin, *shape_arguments)[0] == 0


def test_a_plugin_names_the_commands_that_fall_back_to_the_cpu(cuda_plugin, mixed_model):
    with open_model(mixed_model) as model:
        (reason,) = find_fallbacks(model, cuda_plugin, {"x": "5x3x3"})
    assert reason.startswith("Det ")


@pytest.mark.exhaustive
def test_the_musa_backend_runs_a_model(cli, build_test_plugin, conv_model):
    with open_model(conv_model.path) as model:
        type_counts = count_lowered_types(model, {"x": "2x3x17x19"})
    ops = [op for op in load_ops() if op.mnn.op in type_counts]
    plugin = build_test_plugin("musa", ops=ops)
    status, output = cli("compare", conv_model.path, "--plugin", plugin, "--input", "x=2x3x17x19")
    assert (status, "fell back to the CPU: none" in output) == (0, True), output


def test_the_ops_of_subgraphs_are_found(loop_model):
    with open_model(loop_model.path) as model:
        type_counts = count_lowered_types(model, {})
    assert (type_counts["ReLU"], type_counts["Softmax"]) == (1, 1)


def test_a_quantized_model_gets_the_ops_of_the_generated_backend(cuda_plugin, quantized_model):
    with open_model(quantized_model) as model:
        type_counts = count_lowered_types(model, {})
        commands = record_run(model, cuda_plugin, "high", {}, "types").commands
    assert set(type_counts) == {"BinaryOp", "UnaryOp"}
    assert type_counts == Counter(command.op_type for command in commands)
