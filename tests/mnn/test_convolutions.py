"""A convolution takes one launch, however MNN's converter has split it."""

from collections.abc import Callable

import pytest
from scenarios.convolutions import LAYERS, run_layers
from trace_parser import parse_device_ops


@pytest.mark.parametrize("precision", ["high", "low"])
def test_each_layer_takes_one_launch(run_scenario: Callable[..., str], cuda_plugin: str, precision: str) -> None:
    output = run_scenario(run_layers, cuda_plugin, precision, MNN_OPGEN_OFF="tuning")
    runs = output.split("[opgen] launched")[:-1]
    for name, run in zip(LAYERS, runs, strict=True):
        kernels = [kernel for _, launches in parse_device_ops(run) for kernel in launches if "split_k" not in kernel]
        kernels = " ".join(kernels).replace("dense_chain", "gemm_first gemm_second").split()  # it runs two layers
        indices = [index for index, kernel in enumerate(kernels) if kernel.startswith("gemm_")]
        assert indices == [indices[0] + offset for offset in range(3)], f"{name}: {kernels}"
