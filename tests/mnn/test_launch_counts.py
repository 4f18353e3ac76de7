"""Whole convolutional networks take few launches. The host plug-in compiles them for 132 multiprocessors."""

import re

import pytest
from scenarios.single_run import create_session

from generator.benchmark.zoo import export_model
from generator.mnn.converter import convert_model

NETWORKS = ["convnext_tiny", "densenet121", "detector", "efficientnet_b0", "mobilenet_v2", "r3d_18", "resnet50"]
NETWORKS += ["resnext50", "shufflenet_v2", "unet", "upscaler"]


@pytest.mark.torch
@pytest.mark.parametrize("name", NETWORKS)
def test_a_weighted_layer_takes_at_most_one_and_a_half_launches(name, run_scenario, host_plugin, tmp_path):
    onnx = pytest.importorskip("onnx")
    path = export_model(name, tmp_path)
    layer_count = sum(
        node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") for node in onnx.load(path).graph.node
    )
    environment = {"MNN_OPGEN_PRINT_GRAPH": "1", "MNN_OPGEN_OFF": "tuning", "MNN_OPGEN_HOST_MULTIPROCESSORS": "132"}
    output = run_scenario(create_session, host_plugin, convert_model(path, tmp_path), **environment)
    (launch_count,) = re.findall(r"lowered to (\d+) launches", output)
    print(f"{name}: {launch_count} launches, {layer_count} layers")
    assert "not optimised" not in output
    assert int(launch_count) <= 1.5 * layer_count
