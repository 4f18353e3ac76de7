"""A resize to a recent shape reuses the plans and the compiled program."""

import re

from scenarios.resizing import alternate_shapes


def list_compiling_runs(run_scenario, plugin, row_counts):
    """Returns, for each run, whether it ran the passes."""
    output = run_scenario(alternate_shapes, plugin, row_counts, MNN_OPGEN_PRINT_GRAPH="1")
    return ["graph after importGraph" in run for run in re.split("next run\n", output)[1:]]


def test_a_recurring_shape_is_compiled_once(run_scenario, cuda_plugin):
    assert list_compiling_runs(run_scenario, cuda_plugin, [3, 20, 3, 20, 1, 3]) == [
        True,
        True,
        False,
        False,
        True,
        False,
    ]


def test_a_shape_is_evicted_after_eight_new_ones(run_scenario, cuda_plugin):
    compiles = list_compiling_runs(run_scenario, cuda_plugin, [*range(2, 11), 3, 2])
    assert compiles == [True] * 9 + [False, True]
