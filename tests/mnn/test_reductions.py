"""Reduction fusion through MNN. Each scenario runs once in each precision mode, and validates against onnxruntime."""

import numpy as np
import pytest
from scenarios.common import TOLERANCES
from scenarios.fusion import mask_whole_rows
from scenarios.reductions import run_group_norm, run_l2_norm, run_squeeze_and_excitation, run_window_norm
from trace_parser import count_kernels


@pytest.mark.parametrize(
    ("scenario", "kernel"),
    [
        (run_group_norm, "group_norm"),
        (run_window_norm, "rows_plain"),
        (run_l2_norm, "rows_programs"),
        (run_squeeze_and_excitation, "dense_chain"),
    ],
)
def test_a_reduction_and_its_neighbours_take_one_launch(run_scenario, cuda_plugin, scenario, kernel):
    counts = count_kernels(run_scenario(scenario, cuda_plugin, MNN_OPGEN_OFF="tuning"))
    assert counts[kernel] == len(TOLERANCES)
    assert not [name for name in counts if name.startswith(("layer_norm", "reduction", "unary_op"))]


@pytest.mark.parametrize("causal_value", [-np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(("is_attention", "kernel"), [(True, "attention_head_64_f16"), (False, "rows_programs")])
def test_a_saturated_mask_absorbs_the_scores(run_scenario, cuda_plugin, causal_value, is_attention, kernel):
    assert kernel in count_kernels(run_scenario(mask_whole_rows, cuda_plugin, causal_value, is_attention))
