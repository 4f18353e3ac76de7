"""Whole networks: fusion, graph replay and autotuning. Every scenario validates its outputs against MNN's CPU."""

import re

import pytest
from networks import NETWORKS
from scenarios.execution import (
    run_clone,
    run_each_shape,
    run_handwritten_op,
    run_repeatedly,
    run_with_cache,
    run_with_callbacks,
)
from scenarios.fusion import attend_with_broadcast_mask
from trace_parser import count_kernels, count_node_kinds, find_gemm_variants, parse_graphs

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.log_parser import PRECISIONS, count_fallback_types
from generator.support.paths import TEMPLATES

PASS_NAMES = re.findall(r"(?m)^    PASS\((\w+),", (TEMPLATES / "core/passes/Pipeline.hpp").read_text())


@pytest.fixture
def run_network(run_scenario, convert_network):
    def convert_and_run(scenario, plugin, network, *arguments, converter_options="", disabled="tuning", **environment):
        path = convert_network(network, converter_options)
        return run_scenario(scenario, plugin, network, path, *arguments, MNN_OPGEN_OFF=disabled, **environment)

    return convert_and_run


@pytest.mark.parametrize("network", NETWORKS)
def test_networks_run_optimised_on_the_device_in_every_precision(run_network, plugin, network):
    output = run_network(run_each_shape, plugin, network, *PRECISIONS)
    assert count_kernels(output)
    assert not count_fallback_types(output)
    assert "[opgen] not optimised" not in output


def test_an_lstm_that_is_converted_to_one_op(run_network, plugin):
    output = run_network(run_each_shape, plugin, "recurrent", *PRECISIONS, converter_options="--useOriginRNNImpl")
    assert not count_fallback_types(output)


@pytest.mark.parametrize(
    ("feature", "network"),
    [
        *((feature, "dense_block") for feature in ("elementwise", "layouts", "prologues", "reductions", "slices")),
        ("convolutions", "residual"),
        ("copies", "packed_qkv"),
        ("epilogues", "residual"),
        ("epilogues", "transformer"),
        ("siblings", "residual"),
        ("siblings", "transformer"),
        ("attention", "transformer"),
        ("attention", "attention"),
    ],
)
def test_each_pass_saves_launches_and_can_be_disabled(run_network, cuda_plugin, feature, network):
    fused = count_kernels(run_network(run_each_shape, cuda_plugin, network, "low"))
    unfused = count_kernels(run_network(run_each_shape, cuda_plugin, network, "low", disabled=f"tuning, {feature}"))
    assert fused.total() < unfused.total()


def test_a_transformer_layer_takes_four_gemms_and_one_attention_kernel(run_network, cuda_plugin):
    counts = count_kernels(run_network(run_each_shape, cuda_plugin, "transformer", "low"))  # of two runs
    assert counts["attention_head_64_f16"] == 2
    assert sum(count for name, count in counts.items() if name.startswith("gemm_")) == 2 * 4
    assert not [name for name in counts if name.startswith(("copy", "binary", "unary", "softmax"))]


def test_the_graph_is_printed_after_import_and_after_each_pass(run_network, cuda_plugin):
    output = run_network(
        run_each_shape, cuda_plugin, "transformer", "low", MNN_OPGEN_PRINT_GRAPH="1", MNN_OPGEN_TRACE="0"
    )
    graphs = parse_graphs(output)
    assert [name for name, _ in graphs] == ["importGraph", *PASS_NAMES] * 2  # once for each input shape
    node_counts = [count_node_kinds(node_lines) for _, node_lines in graphs]
    is_fused = [index > PASS_NAMES.index("fuseAttention") for index in range(len(PASS_NAMES) + 1)] * 2
    assert [counts["attention"] for counts in node_counts] == is_fused
    assert [1 - counts["softmax"] for counts in node_counts] == is_fused


def test_attention_absorbs_a_mask_addition_that_mnn_lowers_to_a_loop(run_scenario, cuda_plugin):
    output = run_scenario(attend_with_broadcast_mask, cuda_plugin, MNN_OPGEN_PRINT_GRAPH="1", MNN_OPGEN_OFF="tuning")
    graphs = dict(parse_graphs(output))
    assert any(re.search(r" = map\(.* binary_op_add\(.*// While", line) for line in graphs["importGraph"]), output
    assert count_node_kinds(graphs["fuseAttention"]) == {"attention": 1}
    assert count_kernels(output) == {"attention_head_64_f16": 1}


@pytest.mark.parametrize(
    ("precision", "disabled", "expected"),
    [("high", "tuning", {"simt"}), ("low", "all", {"simt"}), ("low", "tuning", {"tensor_core"})],
)
def test_high_precision_keeps_off_the_tensor_cores(run_network, cuda_plugin, precision, disabled, expected):
    """So does MNN_OPGEN_OFF=all. The last case shows that the same network uses them otherwise."""
    output = run_network(run_each_shape, cuda_plugin, "transformer", precision, disabled=disabled)
    assert find_gemm_variants(output) == expected


@pytest.mark.parametrize("network", ["residual", "loop"])
def test_replay_follows_new_values_buffers_and_shapes(run_network, plugin, network):
    assert "[opgen] replayed" in run_network(run_repeatedly, plugin, network, MNN_OPGEN_ON="graphs")


def test_a_recurrent_layer_follows_new_values_buffers_and_shapes(run_network, plugin):
    """Its steps have too few launches for a device graph."""
    assert not count_fallback_types(run_network(run_repeatedly, plugin, "recurrent", MNN_OPGEN_ON="graphs"))


@pytest.mark.parametrize(("target_name", "expected"), [("cuda", "true"), ("musa", "false"), ("hip", "false")])
def test_only_cuda_is_generated_with_graph_replay_on(target_name, expected):
    files = Renderer().render_backend(load_targets(requested=[target_name])[0], load_ops(names=["Range"]))
    (config,) = (text for path, text in files.items() if path.endswith("tables/Config.hpp"))
    assert f"kGraphsByDefault = {expected};" in config


def test_graph_replay_follows_the_default_of_the_target(run_network, plugin):
    output = run_network(run_repeatedly, plugin, "residual")
    assert "[opgen] launched" in output
    assert ("[opgen] replayed" in output) == ("cuda" in plugin.name)


@pytest.mark.parametrize(
    ("network", "op"), [("residual", "Deconvolution"), ("residual", "d"), ("transformer", "Softmax")]
)
def test_a_cpu_fallback_between_device_ops(run_network, cuda_plugin, network, op):
    output = run_network(run_repeatedly, cuda_plugin, network, MNN_OPGEN_CPU_OPS=op)
    assert count_fallback_types(output)
    assert "[opgen] replayed" in output


@pytest.mark.parametrize("network", ["residual", "transformer"])
def test_debug_callbacks(run_network, cuda_plugin, network):
    assert "[opgen] replayed" in run_network(run_with_callbacks, cuda_plugin, network)


def test_a_clone_shares_the_weights(run_network, plugin):
    assert not count_fallback_types(run_network(run_clone, plugin, "residual"))


@pytest.mark.parametrize(
    "options", ["--fp16", "--weightQuantBits 8", "--weightQuantBits 4 --weightQuantBlock 8", "--saveExternalData"]
)
def test_every_encoding_of_weights(run_network, cuda_plugin, options):
    output = run_network(run_each_shape, cuda_plugin, "transformer", "high", converter_options=options)
    assert not count_fallback_types(output)


def test_tiles_are_tuned_once_and_stored_in_the_cache_file(run_network, cuda_plugin, tmp_path):
    def run_cached(disabled=""):
        output = run_network(run_with_cache, cuda_plugin, "transformer", tmp_path / "cache", disabled=disabled)
        return "[opgen] tuned" in output, re.findall(r"result .+", output)

    _, expected = run_cached("tuning")
    assert [run_cached(), run_cached()] == [(True, expected), (False, expected)]
    (tmp_path / "cache").write_bytes(b"from another program")
    assert run_cached() == (True, expected)


def test_an_unknown_feature_is_reported(run_network, host_plugin):
    output = run_network(run_each_shape, host_plugin, "residual", "high", disabled="tuning,graph")
    assert 'MNN_OPGEN_OFF: there is no feature "graph"' in output


HANDWRITTEN_OP = """
#include "Core.hpp"
namespace MNN::CUDA {
struct Copy : Execution {
    using Execution::Execution;
    ErrorCode onExecute(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs) override {
        cudaMemcpyAsync((void*)outputs[0]->deviceId(), (void*)inputs[0]->deviceId(), 48, cudaMemcpyDeviceToDevice, 0);
        return NO_ERROR;
    }
};
struct CopyCreator : CUDABackend::Creator {
    Execution* onCreate(const std::vector<Tensor*>&, const std::vector<Tensor*>&, const Op*, Backend* b) const {
        return new Copy(b);
    }
};
static CUDACreatorRegister<CopyCreator> gCopy(OpType_Det);
}
"""


def test_deferred_launches_are_flushed_before_a_handwritten_op(run_scenario, build_test_plugin, tmp_path):
    templates = tmp_path / "templates"
    (templates / "glue").mkdir(parents=True)
    (templates / "glue/Handwritten.cu.j2").write_text(HANDWRITTEN_OP)
    output = run_scenario(run_handwritten_op, build_test_plugin(templates=templates), MNN_OPGEN_OFF="tuning")
    assert not count_fallback_types(output)
    assert "has two creators" not in output
