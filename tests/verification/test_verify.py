import os
import shlex
import subprocess
import sys
from itertools import product

import pytest
from support import EXTRA_OPDEFS, ONE_OF_EACH, ROOT, write_override

from generator.frontend.registry import load_ops
from generator.support.paths import OPDEFS


@pytest.mark.parametrize(
    ("target", "op"),
    [
        *(("cuda", op.name) for op in load_ops()),
        *product(["musa"], ONE_OF_EACH),
        *(pytest.param("hip", op, marks=() if op == "Softmax" else pytest.mark.exhaustive) for op in ONE_OF_EACH),
    ],
)
def test_built_in_ops(cli, runner, target, op):
    warp = ["--warp", {"cuda": 32, "hip": 64, "musa": 128}[target]] if runner == "host" else []
    status, output = cli("verify", "--runner", runner, "--target", target, "--ops", op, *warp)
    assert status == 0, output
    assert f"on the {runner} runner" in output


def test_new_ops_need_only_yaml(cli, runner):
    status, output = cli("verify", "--runner", runner, "--opdefs", EXTRA_OPDEFS, "--ops", "LeakyRelu,StridedSlice")
    assert status == 0, output


@pytest.mark.parametrize(
    "ops", [["--ops", "CumSum,Softmax,Select,Interp"], pytest.param([], marks=pytest.mark.exhaustive)]
)
def test_clean_under_sanitizers(cli, ops):
    status, output = cli("verify", "--sanitize", *ops)
    assert status == 0, output
    assert "with sanitizers" in output


MAP, TILES = "kernel/map/Map.cuh", "kernel/copy/CopyTranspose.cuh"


@pytest.mark.parametrize(
    ("op", "template", "old", "new", "symptom"),
    [
        ("Select", MAP, "if (start < end)", "if (start <= end)", "guard band after the output"),
        ("Select", MAP, "params.tailStart + threadIdx.x,", "params.tailStart + 1 + threadIdx.x,", "first wrong index"),
        ("Select", "kernel/Device.cuh", "? pack[lane] : T{}", "? pack[lane] : T{1}", "padding lanes"),
        ("Slice", "kernel/copy/CopyRows.cuh", " - offsets.target % kLanes", "", "misaligned address"),
        ("Softmax", "kernel/normalise/RowFragment.cuh", "fillPadding(0);\n        T*", "T*", "padding lanes"),
        ("TopKV2", "kernel/topk/Keys.cuh", "(value + 0.0f)", "(value)", "indices: first wrong index"),
        ("Select", "plan/map/MapPlan.cu", "axes[0].size >= lanes", "false", "reaches the variant select_unaligned"),
        ("Transpose", TILES, "    __syncthreads();\n    storeTile", "    storeTile", "first wrong index"),
        (
            "Transpose",
            TILES,
            "    __syncthreads();\n    storeTile",
            "if (threadIdx.x) __syncthreads(); storeTile",
            "part of a block",
        ),
    ],
)
def test_injected_mutations_are_detected(cli, tmp_path, op, template, old, new, symptom):
    status, output = cli(
        "verify", "--runner", "host", "--ops", op, "--templates", write_override(tmp_path, template, old, new)
    )
    assert status == 1
    assert symptom in output


def test_device_options_take_effect_and_appear_in_the_repeat_command(cli):
    arguments = ["verify", "--ops", "TopKV2", "--cases", "2_of_5", "--types", "float32", "--seed", 5, "--shared-kib"]
    assert cli(*arguments, 19)[0] == 0
    status, output = cli(*arguments, 18)
    assert status == 1
    assert "shared memory exceeds the device limit" in output
    assert "--seed=5 --shared-kib=18" in output
    assert cli(*arguments, 19, "--runner", "cuda")[0] == 2


def test_a_kernel_that_assumes_warps_of_32_fails_on_wider_ones(cli, tmp_path):
    directory = write_override(
        tmp_path, "kernel/ThreadGroup.cuh", "distance < groupSize)", "distance < groupSize * 32 / warpSize)"
    )
    arguments = ["verify", "--ops", "CumSum", "--cases", "rows_of_1000", "--templates", directory, "--warp"]
    assert [cli(*arguments, warp)[0] for warp in (32, 64, 128)] == [0, 1, 1]


def test_a_mismatch_reports_its_index_and_a_repeat_command(cli, tmp_path):
    (tmp_path / "LeakyRelu.yaml").write_text(
        (EXTRA_OPDEFS / "LeakyRelu.yaml").read_text().replace("x * slope :", "x * slope * slope :")
    )
    status, output = cli("verify", "--runner", "host", "--opdefs", tmp_path, "--ops", "LeakyRelu")
    assert status == 1
    failure, repeat = output[output.index("FAILED") :].splitlines()[:2]
    assert failure.startswith(
        "FAILED LeakyRelu, float32, case example_1 ([3, 1001], slope=0.25): first wrong index [0, "
    )
    status, repeated_output = cli(*shlex.split(repeat.removeprefix("  repeat: python -m generator")))
    assert status == 1
    assert failure in repeated_output
    assert "host: 0 passed, 1 failed" in repeated_output


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        (["verify", "--runner", "host"], {"PATH": "", "CXX": ""}, "install g++"),
        (["verify", "--runner", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "install"),
        (["bench"], {"CUDA_VISIBLE_DEVICES": ""}, "install"),
    ],
)
def test_a_missing_tool_is_a_one_line_error(arguments, variables, advice):
    command = [sys.executable, "-m", "generator", *arguments]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert advice in result.stderr


@pytest.mark.parametrize("option", ["--cases", "--types"])
def test_a_filter_that_matches_nothing_is_an_error(cli, option):
    status, output = cli("verify", "--runner", "host", option, "nothing_like_it")
    assert status == 2
    assert "unknown" in output


@pytest.mark.gpu
def test_bench_reports_each_case(cli, tmp_path):
    status, output = cli("bench", "--ops", "Slice", "--cases", "inner", "--json", tmp_path / "times.json")
    assert status == 0
    assert output.count("| Slice | inner |") == 2
    assert '"floor"' in (tmp_path / "times.json").read_text()


@pytest.mark.parametrize(
    ("op", "old", "new"),
    [
        ("ReLU6", "high: maxValue", "high: 7"),
        ("ReLU", ", when: slope == 0", ""),
        ("Scale", "role: affine", "role: {is: affine, low: 0}"),
        ("Eltwise", "role: sum", "role: product"),
    ],
)
def test_a_role_that_contradicts_the_formula_fails(cli, tmp_path, op, old, new):
    (tmp_path / "Mine.yaml").write_text(f"replaces: {op}\n" + (OPDEFS / f"{op}.yaml").read_text().replace(old, new))
    status, output = cli("verify", "--opdefs", tmp_path, "--ops", op, "--types", "float32", "--runner", "host")
    assert (status, "differs from that of the op's role" in output) == (1, True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "template", "old", "new", "finding"),
    [
        (
            "ReLU",
            MAP,
            "atMost(first + k * kBlockSize * Lanes, end - Lanes)",
            "first + k * kBlockSize * Lanes",
            "Invalid __global__ read",
        ),
        ("ArgMax", "kernel/ThreadGroup.cuh", "value;\n        __syncthreads();", "value;", "Race reported"),
        ("ReLU", MAP, "if (start < end)", "if (start + Lanes < end)", "Uninitialized"),
    ],
    ids=["memcheck", "racecheck", "initcheck"],
)
def test_compute_sanitizer_detects_injected_mutations(cli, tmp_path, op, template, old, new, finding):
    arguments = ["--ops", op, "--types", "float32", "--templates", write_override(tmp_path, template, old, new)]
    status, output = cli("verify", "--runner", "cuda", "--sanitize", *arguments)
    assert (status, finding in output) == (1, True), output[-2000:]
