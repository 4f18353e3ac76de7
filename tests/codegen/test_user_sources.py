"""A user's headers and op names compile together with the built-in sources."""

import pytest

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.plugin import create_emulator_toolset, get_mnn_compiler
from generator.support.paths import TEMPLATES
from generator.toolchain.build_cache import CompileJob, build_artifacts

DEFINITION = """\
name: {name}
family: map
mnn: {{op: {mnn_op}}}
inputs: {{x: float}}
output: float
compute: {compute}
reference: 2 * x
"""

HEADER = """\
#pragma once

#include "kernel/Device.cuh"

namespace MNN::CUDA::inline opgen {

OPGEN_DEVICE float timesTwo(float x) {
    return x + x;
}

}  // namespace MNN::CUDA::inline opgen
"""


@pytest.mark.parametrize("suffix", ["", ".j2"])
def test_a_formula_can_call_a_function_of_a_new_header(cli, tmp_path, suffix):
    opdefs, templates = tmp_path / "ops", tmp_path / "templates"
    opdefs.mkdir()
    (opdefs / "Twice.yaml").write_text(DEFINITION.format(name="Twice", mnn_op="Threshold", compute="timesTwo(x)"))
    command = ("verify", "--runner", "host", "--types", "float32", "--ops", "Twice", "--opdefs", opdefs)
    assert "unknown function 'timesTwo'" in cli(*command)[1]

    (templates / "kernel").mkdir(parents=True)
    (templates / f"kernel/Acme.cuh{suffix}").write_text(HEADER)
    math_header = (TEMPLATES / "kernel/Math.cuh").read_text("utf-8")
    (templates / "kernel/Math.cuh").write_text(f'{math_header}\n#include "kernel/Acme.cuh"\n', "utf-8")
    status, output = cli(*command, "--templates", templates)
    assert status == 0, output


def test_ops_may_be_named_after_internal_types_and_files(checkout, tmp_path):
    """A plug-in compiles several Executions as one translation unit, so their names share a scope."""
    mnn_ops = {"Gemm": "Threshold", "Conv": "Det", "Attention": "Attention", "Graph": "Svd"}
    for name, mnn_op in mnn_ops.items():
        (tmp_path / f"{name}.yaml").write_text(DEFINITION.format(name=name, mnn_op=mnn_op, compute="x + x"))
    names, toolset = ["MatMul", "Convolution", *mnn_ops], create_emulator_toolset()
    tree = Renderer().render_with_harness(load_targets(requested=["cuda"])[0], load_ops([tmp_path], names))
    tree["executions.cpp"] = "".join(f'#include "execution/{name}Execution.cu"\n' for name in names)
    (artifact,) = build_artifacts(tree, [CompileJob(get_mnn_compiler(toolset, checkout), "executions.cpp")])
    symbols = artifact.read_bytes()
    assert [name for name in names if f"{name}Creator".encode() not in symbols] == []
