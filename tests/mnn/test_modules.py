"""The Module API: subgraphs, chained Modules, masks, CPU fallbacks and devices."""

import re
from functools import partial

import pytest
from scenarios import control_flow, copies, devices, fallbacks, fusion, lowering, precision
from trace_parser import count_kernels

from generator.mnn.log_parser import count_fallback_types


@pytest.fixture
def run_scenario(run_scenario):
    """glibc overwrites freed memory, so that a use after free changes the results."""
    pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")
    return partial(run_scenario, MALLOC_PERTURB_="165")


def assert_ran_on_device(output):
    assert "[opgen] gpu" in output
    assert not count_fallback_types(output)


@pytest.mark.parametrize(
    ("op_type", "direction"),
    [("LSTM", "forward"), ("LSTM", "bidirectional"), ("GRU", "forward"), ("GRU", "bidirectional"), ("RNN", "forward")],
)
def test_recurrent_layers_read_every_time_step(run_scenario, plugin, op_type, direction):
    output = run_scenario(control_flow.run_recurrent_layer, plugin, op_type, direction)
    assert_ran_on_device(output)
    assert not [kernel for kernel in count_kernels(output) if kernel.endswith("_i32")], "the counter left the host"


@pytest.mark.parametrize(
    ("layer", "launches_per_direction"),
    [
        (("LSTM", 3, 6), 2),  # MNN emits one loop for the first step, and one for the others
        (("LSTM", 1, 72), 4),
        (("RNN", 2, 9), 2),
        (("GRU", 3, 8, ", linear_before_reset = 1"), 1),
        (("GRU", 2, 7), 8),
    ],
)
def test_a_whole_layer_takes_few_launches(run_scenario, plugin, layer, launches_per_direction):
    output = run_scenario(control_flow.run_whole_layer, plugin, *layer)
    assert_ran_on_device(output)
    chain_counts = [count for kernel, count in count_kernels(output).items() if "_chain_" in kernel]
    assert chain_counts == [2 * launches_per_direction] * 2


@pytest.mark.parametrize(
    "scenario",
    [
        control_flow.run_loop_that_exits_on_its_counter,
        control_flow.run_loop_with_branches,
        precision.chain_precisions,
        precision.convolve_promoted_input,
        precision.keep_wide_range_across_modules,
        precision.upload_extreme_values,
        lowering.read_constants_in_lowering,
    ],
)
def test_scenario_gives_the_expected_values(run_scenario, plugin, scenario):
    assert_ran_on_device(run_scenario(scenario, plugin))


def test_outputs_are_copied_to_a_device_pointer(run_scenario, plugin):
    assert_ran_on_device(run_scenario(copies.copy_to_device_pointer, plugin, plugin))


@pytest.mark.parametrize("cpu_ops", ["Cast", "UnaryOp", "BinaryOp"])
@pytest.mark.parametrize(
    "scenario", [control_flow.run_loop_that_exits_on_its_counter, control_flow.run_loop_with_branches]
)
def test_a_loop_with_a_cpu_op_in_its_body(run_scenario, plugin, scenario, cpu_ops):
    output = run_scenario(scenario, plugin, MNN_OPGEN_CPU_OPS=cpu_ops)
    assert count_fallback_types(output).keys() == {cpu_ops}


@pytest.mark.parametrize("cpu_ops", ["", "UnaryOp"])
def test_a_subgraph_input_changes_its_backend(run_scenario, plugin, cpu_ops):
    output = run_scenario(control_flow.feed_branch_from_host_and_device, plugin, MNN_OPGEN_CPU_OPS=cpu_ops)
    assert ",".join(count_fallback_types(output)) == cpu_ops


@pytest.mark.parametrize(("expression_backend", "cpu_ops"), [("cpu", ""), ("device", ""), ("device", "UnaryOp")])
def test_outputs_of_several_runs_stay_distinct(run_scenario, plugin, expression_backend, cpu_ops):
    assert "[opgen] gpu" in run_scenario(
        fallbacks.combine_retained_outputs, plugin, expression_backend, MNN_OPGEN_CPU_OPS=cpu_ops
    )


@pytest.mark.parametrize("mask_value", ["-3.4028234e38", "-1e9", "-65504"])
@pytest.mark.parametrize("disabled", ["tuning", "all"], ids=["fused", "unfused"])
def test_fully_masked_rows_do_not_reach_real_tokens(run_scenario, cuda_plugin, mask_value, disabled):
    output = run_scenario(fusion.attend_with_left_padding, cuda_plugin, mask_value, MNN_OPGEN_OFF=disabled)
    assert_ran_on_device(output)
    assert ("attention_head_64_f16" in output) == (disabled == "tuning")


@pytest.mark.parametrize("name", precision.WIDE_RANGE_GRAPHS)
def test_intermediates_keep_their_range_in_16_bit_modes(run_scenario, plugin, name):
    assert_ran_on_device(run_scenario(precision.keep_wide_range, plugin, name))


@pytest.mark.parametrize("name", precision.POSITION_GRAPHS)
def test_position_arithmetic_stays_in_fp32_without_any_pass(run_scenario, plugin, name):
    assert_ran_on_device(run_scenario(precision.keep_positions_exact, plugin, name, MNN_OPGEN_OFF="all"))


def test_an_op_moves_between_the_device_and_the_cpu(run_scenario, plugin):
    output = run_scenario(fallbacks.move_op_between_backends, plugin, MNN_OPGEN_CPU_OPS="BinaryOp")
    assert "[opgen] gpu While" in output
    assert count_fallback_types(output).keys() == {"BinaryOp"}


def test_a_cpu_op_reads_a_packed_input(run_scenario, plugin):
    output = run_scenario(fallbacks.feed_packed_input_from_every_origin, plugin, MNN_OPGEN_CPU_OPS="Pooling")
    assert count_fallback_types(output).keys() == {"Pooling"}


@pytest.mark.gpu
def test_another_thread_may_synchronize_the_device(run_scenario, get_plugin, probe_library):
    assert "[opgen] replayed" in run_scenario(
        devices.synchronize_in_another_thread, get_plugin("cuda", "nvidia"), probe_library
    )


@pytest.mark.gpu
def test_cublaslt_applies_gelu_between_graph_segments(run_scenario, get_plugin):
    output = run_scenario(fusion.run_large_gelu_layer, get_plugin("cuda", "nvidia"))
    assert "cublaslt_gemm" in output
    assert "unary_op_gelu" not in output
    assert "[opgen] replayed" in output


def test_modules_on_two_devices(run_scenario, host_plugin, probe_library):
    output = run_scenario(
        devices.run_on_two_devices, host_plugin, host_plugin, probe_library, MNN_OPGEN_HOST_DEVICES="80,80"
    )
    assert "device 7 does not exist; the device count is 2" in output


def test_a_runtime_manager_without_a_config_has_the_default_precision(run_scenario, plugin, probe_library):
    assert_ran_on_device(run_scenario(devices.run_without_config, plugin, probe_library))


def test_resize_fix_keeps_the_executable(run_scenario, host_plugin, probe_library):
    assert "invalid launch configuration" in run_scenario(devices.fix_resize_cache, host_plugin, probe_library)


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "no device is detected"),
        ({"MNN_OPGEN_HOST_DEVICES": "75"}, "no kernel image is available .* --arch"),
    ],
)
def test_load_warns_if_no_device_is_usable(run_scenario, host_plugin, environment, reason):
    with pytest.raises(AssertionError, match=f"RuntimeWarning: .* has no usable device.*{reason}"):
        run_scenario(devices.run_tanh, host_plugin, PYTHONWARNINGS="error::RuntimeWarning", **environment)
    assert "[opgen] gpu" not in run_scenario(devices.run_tanh, host_plugin, **environment)


@pytest.mark.parametrize(("capabilities", "is_outdated"), [("80", False), ("75,80", False), ("90", True)])
def test_the_first_usable_device_runs_and_old_code_is_reported(run_scenario, host_plugin, capabilities, is_outdated):
    environment = {"MNN_OPGEN_HOST_DEVICES": capabilities, "PYTHONWARNINGS": "error::RuntimeWarning"}
    output = run_scenario(devices.run_tanh, host_plugin, **environment)
    assert_ran_on_device(output)
    assert len(re.findall("runs code for sm_80, .* build for sm_90", output)) == is_outdated
