"""Long runs, and recovery from failures. The GPU tests measure all device memory, so they need exclusive use of it."""

import re

import pytest
from scenarios.endurance import measure_memory_growth, recover_from_failed_launch, recover_from_out_of_memory


@pytest.fixture
def run_untraced(run_scenario):
    return lambda *arguments, **environment: run_scenario(*arguments, MNN_OPGEN_TRACE="0", **environment)


@pytest.mark.parametrize("network", ["residual", "transformer"])
def test_changing_shapes_leak_no_memory(run_untraced, cuda_plugin, convert_network, network, request, capsys):
    """The limits do not depend on the run count. They allow for autotuning results and for fragmentation."""
    is_gpu = request.node.get_closest_marker("gpu") is not None
    run_count = request.config.getoption("inferences") or (10_000 if is_gpu else 100)
    output = run_untraced(measure_memory_growth, cuda_plugin, cuda_plugin, network, convert_network(network), run_count)
    summary = re.search("growth .*", output)[0]
    with capsys.disabled():
        print(f"\n{network}, {run_count} inferences, {summary}")
    device_bytes, heap_bytes, _resident_bytes = map(int, re.findall(r"-?\d+", summary))
    assert device_bytes <= (4 << 20 if is_gpu else 16 << 10)
    assert heap_bytes <= (1 << 20 if is_gpu else 64 << 10)


@pytest.mark.parametrize("network", ["residual", "transformer"])
def test_the_run_after_an_allocation_failure_is_correct(run_untraced, cuda_plugin, convert_network, network):
    output = run_untraced(recover_from_out_of_memory, cuda_plugin, cuda_plugin, network, convert_network(network))
    failure_counts = re.findall(r"recovered from (\d+) failures", output)
    assert len(failure_counts) == 3
    assert "0" not in failure_counts


@pytest.mark.parametrize("disabled", ["", "graphs"])
def test_a_failed_launch_fails_its_own_run_and_no_other(run_untraced, host_plugin, convert_network, disabled):
    path = convert_network("residual")
    output = run_untraced(recover_from_failed_launch, host_plugin, "residual", path, MNN_OPGEN_OFF=disabled)
    assert output.count("invalid launch configuration") == 2
    assert ("replaying a graph" in output) == (not disabled)
