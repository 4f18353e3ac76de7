import os
import re
import shutil
import subprocess
import sys
from functools import cache

import pytest
from support import EXTRA_OPDEFS, ROOT, take_snapshot, write_override

from generator.codegen.line_wrap import LINE_LIMIT, wrap_cpp
from generator.frontend.registry import load_ops
from generator.support.paths import OPDEFS, TEMPLATES

GENERATED = ROOT / "generated"

# Runtime names that public MUSA projects use. Listed independently of the target definition.
CONFIRMED_MUSA = set(
    """musaDeviceProp musaError_t musaEventCreateWithFlags musaEventDisableTiming musaEventRecord
    musaEventSynchronize musaEvent_t musaFree musaGetDeviceCount musaGetDeviceProperties musaGetErrorString
    musaGetLastError musaMalloc musaMallocHost musaMemcpyAsync musaMemcpyDeviceToDevice musaMemcpyDeviceToHost
    musaMemcpyHostToDevice musaMemsetAsync musaSetDevice musaStreamCreateWithFlags musaStream_t
    musaSuccess musaEventDestroy musaEventElapsedTime musaGraphDestroy musaGraphExecDestroy musaGraphExec_t
    musaGraphInstantiate musaGraphLaunch musaGraph_t musaGraphCreate musaGraphAddKernelNode musaGraphNode_t
    musaKernelNodeParams musaGetDevice musaFuncAttributes musaFuncGetAttributes""".split()  # noqa: SIM905
)


def list_sources(target):
    return [path for path in (GENERATED / target).rglob("*") if path.suffix in (".cu", ".cuh", ".hpp", ".cpp")]


def read_code(path):
    return re.sub(r"//.*", "", path.read_text())


def test_the_committed_output_is_current(cli):
    assert cli("check", "--out", GENERATED)[0] == 0


def test_output_does_not_depend_on_hash_seed_or_locale(tmp_path):
    environment = os.environ | {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0", "PATH": ""}
    subprocess.run([sys.executable, "-m", "generator", "--out", tmp_path], cwd=ROOT, env=environment, check=True)
    contents = [
        {path: entry and entry[0] for path, entry in take_snapshot(item).items()} for item in (tmp_path, GENERATED)
    ]
    assert contents[0] == contents[1]


def test_only_changed_files_are_written_and_a_removed_op_is_pruned(cli, tmp_path):
    out, ops = tmp_path / "out", shutil.copytree(EXTRA_OPDEFS, tmp_path / "ops")
    command = ("--out", out, "--opdefs", ops, "--target", "musa")
    cli(*command)
    (out / "musa/notes.txt").write_text("mine")
    inodes = {path: path.stat().st_ino for path in out.rglob("*.*")}
    (tmp_path / "old manifest").hardlink_to(out / "musa/manifest.json")  # or its second rewrite may reuse the inode

    definition = ops / "LeakyRelu.yaml"
    definition.write_text(definition.read_text().replace("x < 0 ?", "x <= 0 ?"))
    status, output = cli("check", *command)
    assert status == 1
    assert "LeakyReluKernels.cu: stale" in output
    cli(*command)
    rewritten = {path.name for path, inode in inodes.items() if path.stat().st_ino != inode}
    assert rewritten == {"LeakyReluKernels.cu", "Operations.cuh", "manifest.json"}

    definition.unlink()
    assert "LeakyReluExecution.cu: no longer generated" in cli("check", *command)[1]
    cli(*command)
    assert not list(out.rglob("LeakyRelu*"))
    assert (out / "musa/notes.txt").read_text() == "mine"
    assert cli("check", *command)[0] == 0


@pytest.mark.parametrize("ops", ["Select,Range", "Range"], ids=["replaced", "removed"])
def test_an_edited_file_is_kept(cli, tmp_path, ops):
    cli("--out", tmp_path, "--target", "cuda")
    (tmp_path / "cuda/execution/SelectExecution.cu").write_text("my work")
    output = cli("--out", tmp_path, "--target", "cuda", "--ops", ops)[1]
    assert (tmp_path / "cuda/execution/SelectExecution.cu.edited").read_text() == "my work"
    assert "SelectExecution.cu.edited" in output


def test_a_new_vendor_needs_only_a_target_definition(cli, tmp_path):
    definition = (OPDEFS / "targets/musa.yaml").read_text()
    for old, new in (("musa", "acme"), ("MUSA", "ACME"), ("Musa", "Acme")):
        definition = definition.replace(old, new)
    (tmp_path / "acme.yaml").write_text(definition)
    assert cli("--out", tmp_path, "--target", tmp_path / "acme.yaml")[0] == 0
    assert "AcmeCreatorRegister<SelectCreator>" in (tmp_path / "acme/execution/SelectExecution.cu").read_text()


def test_a_template_error_names_its_line(cli, tmp_path):
    templates = write_override(tmp_path / "templates", "glue/OpExecution.hpp.j2", "op.summary %}", "op.summry %}")
    status, output = cli("--out", tmp_path / "out", "--templates", templates)
    assert status == 2
    assert re.search(r"OpExecution.hpp.j2:9: .*summry", output)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ops", "Selct"], "did you mean 'Select'?"),
        (["--target", "metal"], "choose from cuda, hip, musa"),
        (["--opdefs", "nowhere"], "nowhere: there is no such directory"),
        (["--templates", "nowhere"], "nowhere: there is no such directory"),
    ],
)
def test_invalid_options_are_rejected(cli, tmp_path, arguments, cause):
    status, output = cli("--out", tmp_path, *arguments)
    assert status == 2
    assert cause in output


def test_the_manual_shows_the_op_table(cli):
    assert cli("list")[1] == (ROOT / "docs/op-table.md").read_text()


@cache
def list_op_names():
    return {name for op in load_ops() for name in (op.name, op.mnn.op)}


def find_op_branches(text):
    """Returns the lines of C++, Jinja or Python that test for a particular op."""
    literal = rf"""["'](?:{"|".join(list_op_names())})["']"""
    patterns = (
        r"\bOpType_\w+",
        rf"(?:==|!=|\bcase|\bin)\s*[(\[{{]?\s*{literal}",
        rf"{literal}\s*(?:==|!=|:|\bin\b)",
        rf"""(?:strcmp|startswith|starts_with|["'](?:eq|ne|equalto)["'],).*{literal}""",
    )
    branch = re.compile("|".join(patterns))
    return [line for line in re.sub(r"//.*|(?<!\S)# .*", "", text).splitlines() if branch.search(line)]


@pytest.mark.parametrize(
    ("line", "is_branch"),
    [
        ('{% if op.name == "Softmax" %}', True),
        ("if 'MatMul' != op.mnn.op:", True),
        ('if name in ("Select", "Range"):', True),
        ('ops | selectattr("name", "eq", "Pooling")', True),
        ('TILES = {"Convolution": 64}', True),
        ("if (op->type() == OpType_Softmax) {", True),
        ('if (!std::strcmp(name, "Transpose")) {', True),
        ("struct SoftmaxNode {};  // as for OpType_Softmax", False),
        ('return {"MatMul is not supported"};', False),
    ],
)
def test_branches_on_an_op_are_detected(line, is_branch):
    assert bool(find_op_branches(line)) == is_branch


def test_no_family_branches_on_an_op():
    layers = (TEMPLATES / "kernel", TEMPLATES / "plan", ROOT / "generator/families")
    paths = [path for layer in layers for path in layer.rglob("*.*") if path.suffix != ".pyc"]
    paths += [*TEMPLATES.glob("glue/Op*.j2"), TEMPLATES / "macros.j2"]
    assert {"Map.cuh", "GemmPlan.cu", "OpExecution.cu.j2", "reduce.py"} <= {path.name for path in paths}
    assert {path: lines for path in paths if (lines := find_op_branches(path.read_text("utf-8")))} == {}


def test_musa_output_uses_only_what_its_compiler_is_known_to_accept():
    text = "".join(map(read_code, list_sources("musa")))
    assert set(re.findall(r"\bmusa[A-Z]\w+", text)) == CONFIRMED_MUSA
    assert not re.findall(r"cuda|CUDA", text)
    kernel_paths = [path for path in list_sources("musa") if path.is_relative_to(GENERATED / "musa/execution/kernel")]
    assert {"RangeKernels.cu", "Map.cuh", "SimtGemm.cuh"} <= {path.name for path in kernel_paths}
    kernels = "".join(map(read_code, kernel_paths))
    assert not re.findall(r"\b(double|asm|warpSize|__int128)\b", kernels)


@pytest.mark.parametrize("target", ["cuda", "hip", "musa"])
def test_the_output_is_formatted(target):
    for path in list_sources(target):
        text = path.read_text()
        assert max(map(len, text.splitlines())) <= LINE_LIMIT, path
        assert not re.search(r" \n|\n\n\n|\t", text), path


def test_wrapping_never_breaks_a_literal():
    literal = '"' + "word, " * 12 + '"'
    wrapped = wrap_cpp(f"    call(first(a, b), {literal}, {literal});")
    assert wrapped == f"    call(first(a, b), {literal},\n         {literal});"
