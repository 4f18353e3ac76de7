"""Memory-bound ops on odd sizes against onnxruntime, and the launches that they take."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from onnx_builder import OnnxModel
from scenarios.single_run import check_outputs
from trace_parser import count_kernels

pytest.importorskip("onnxruntime", reason="NOT RUN INSIDE MNN: pip install onnxruntime")

CASES = {
    "cumulative_sum": ("y = CumSum(x, axis)", [9, 151], {"cum_sum_rows_f32": 1}),
    "reverse_cumulative_sum": ("y = CumSum<reverse = 1>(x, axis)", [3, 7, 5], {"cum_sum_columns_f32": 1}),
    "softmax": ("y = Softmax(x)", [15, 197], {"softmax_unaligned_f32": 1}),
    "concatenation": ("y = Concat<axis = 1>(x, left, right)", [1001, 41], {"copy_columns_b32": 1}),
}


@pytest.mark.parametrize(("nodes", "shape", "expected_kernels"), CASES.values(), ids=CASES)
def test_an_op_on_odd_sizes_takes_one_launch(
    run_scenario: Callable[..., str],
    require_onnx: None,
    cuda_plugin: Path,
    tmp_path: Path,
    nodes: str,
    shape: list[int],
    expected_kernels: dict[str, int],
) -> None:
    random = np.random.default_rng(0)
    x, left, right = (random.uniform(-1, 1, size).astype(np.float32) for size in (shape, (1001, 21), (1001, 3)))
    constants = {"axis": np.array(1), "left": left, "right": right}
    used_constants = {name: value for name, value in constants.items() if f", {name}" in nodes}
    model = OnnxModel(f"test (float{shape} x) => (float[] y) {{ {nodes} }}", tmp_path, **used_constants)
    trace = run_scenario(check_outputs, cuda_plugin, model.convert(), {"x": x}, {"y": model.run_reference(x)[0]}, 1e-4)
    assert count_kernels(trace) == expected_kernels
