"""Building and loading a plug-in, and running models on it."""

import re
from pathlib import Path

import pytest
from scenarios import copies, devices, lowering
from scenarios.plugin import (
    load_second_plugin,
    run_after_out_of_memory,
    run_in_every_precision,
    run_in_two_threads,
    run_once,
)
from trace_parser import find_device_op_types

import generator
from generator.mnn.log_parser import count_fallback_types, parse_fallbacks


@pytest.mark.parametrize("scenario", [run_in_every_precision, run_in_two_threads])
def test_a_model_with_convolutions(run_scenario, plugin, converted_conv_model, scenario):
    output = run_scenario(scenario, plugin, converted_conv_model)
    assert find_device_op_types(output) >= {"Convolution", "Raster", "Select"}
    assert not count_fallback_types(output)


def test_regressions_in_low_precision(run_scenario, plugin):
    output = run_scenario(lowering.run_regressions_in_low_precision, plugin)
    assert "range_sequence_f16" in output
    assert "select_scalar_b16" in output
    assert "softmax_scalar_f16" in output
    assert not count_fallback_types(output)


def test_a_caffe_argmax_that_is_a_graph_output_is_dense(run_scenario, plugin):
    assert find_device_op_types(run_scenario(lowering.read_caffe_argmax_output, plugin)) >= {"ArgMax"}


def test_loops_follow_new_shapes(run_scenario, plugin):
    output = run_scenario(lowering.resize_loops, plugin)
    assert "while_gather_f32" in output
    assert "cum_sum_rows_f32" in output
    assert not count_fallback_types(output)


def test_lowering_bugs_of_mnn_do_not_change_the_results(run_scenario, plugin):
    assert not count_fallback_types(run_scenario(lowering.run_comparison_and_gather_elements, plugin))


def test_a_reversed_slice_of_a_batch(run_scenario, plugin):
    assert not count_fallback_types(run_scenario(lowering.reverse_slice_of_batch, plugin))


def test_copies_between_every_pair_of_formats_and_types(run_scenario, plugin, probe_library):
    assert "cannot copy" not in run_scenario(copies.copy_between_layouts_and_types, plugin, probe_library)


def test_ops_that_lowering_removes_work_when_created_directly(run_scenario, plugin, probe_library):
    output = run_scenario(lowering.run_unlowered_ops, plugin, probe_library)
    assert find_device_op_types(output) == {"SliceTf", "Transpose"}
    assert "input 1 is not a constant" in output


def test_a_device_is_selected_by_its_id(run_scenario, plugin, probe_library):
    assert "device 99 does not exist" in run_scenario(devices.select_device, plugin, probe_library)


def test_without_a_device_the_model_runs_on_the_cpu(run_scenario, plugin, converted_conv_model):
    output = run_scenario(run_once, plugin, converted_conv_model, CUDA_VISIBLE_DEVICES="")
    assert re.search(r"GetDeviceCount.* failed: no .*device", output)
    assert not find_device_op_types(output)


def test_running_out_of_memory_leaves_the_process_usable(run_scenario, plugin, converted_conv_model):
    before, after = run_scenario(run_after_out_of_memory, plugin, converted_conv_model).rsplit(
        "failed: out of memory", 1
    )
    assert not find_device_op_types(before)
    assert "Select" in find_device_op_types(after)


@pytest.mark.parametrize("names", ["Select", "nothing, z ,else"], ids=["by type", "by name"])
def test_listed_ops_run_on_the_cpu(run_scenario, host_plugin, converted_conv_model, names):
    output = run_scenario(run_once, host_plugin, converted_conv_model, MNN_OPGEN_CPU_OPS=names)
    assert 'Select "z": MNN_OPGEN_CPU_OPS names it' in parse_fallbacks(output)
    assert "Raster" in find_device_op_types(output)
    assert "Select" not in find_device_op_types(output)


def test_nothing_is_traced_when_tracing_is_off(run_scenario, host_plugin, converted_conv_model):
    assert "[opgen]" not in run_scenario(run_once, host_plugin, converted_conv_model, MNN_OPGEN_TRACE="0")


def test_build_prints_the_path_last(cli, checkout, host_plugin, tmp_path):
    status, output = cli("build", "--target", "host", "--mnn-root", checkout.root, "--out", tmp_path)
    assert status == 0
    assert Path(output.splitlines()[-1]).read_bytes() == host_plugin.read_bytes()


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda data: data.replace(b"mnn=3.6.1", b"mnn=3.5.0"), "built for MNN 3.5.0, but MNN 3.6.1 is installed"),
        (lambda data: data.replace(b"headers=h", b"headers=hh")[:-1] + b"\0", "headers that differ from MNN 3.6.1's"),
        (lambda data: data.replace(b"rasterInputReset", b"rasterInputRelay"), "undefined symbol"),
        (lambda data: data[: len(data) * 9 // 10], "not a complete plug-in"),
        (lambda data: b"something else", "not a complete plug-in"),
    ],
)
def test_an_incompatible_plugin_is_rejected(host_plugin, tmp_path, corrupt, reason):
    (tmp_path / "plugin.so").write_bytes(corrupt(host_plugin.read_bytes()))
    with pytest.raises(RuntimeError, match=reason):
        generator.load(tmp_path / "plugin.so")


def test_a_second_plugin_for_one_forward_type_is_rejected(run_scenario, host_plugin, tmp_path):
    (tmp_path / "other.so").write_bytes(host_plugin.read_bytes() + b"\0")
    assert "forward type 2 is used" in run_scenario(load_second_plugin, host_plugin, host_plugin, tmp_path / "other.so")
