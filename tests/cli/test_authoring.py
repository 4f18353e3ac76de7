"""The workflow of a definition's author: `new`, diagnostics, the JSON Schema, and regeneration."""

import json
import os
import queue
import re
import shlex
import shutil
import subprocess
import sys
import threading

import pytest
import yaml
from support import EXTRA_OPDEFS, ROOT, take_snapshot

from generator.families import FAMILIES
from generator.support.paths import OPDEFS

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}

INVALID_DEFINITION = """\
name: Invalid
family: map
mnn: {op: Select, tabel: Relu}
types: {T: [flaot]}
inputs: {x: T}
output: T
output: T
attributes:
  slope: {type: float, default: steep}
compute: x * slop + expff(x)
reference: x *
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_definition_is_commented_and_passes_verify(cli, tmp_path, family):
    directory = tmp_path / "my ops"
    status, output = cli("new", "Mine", "--family", family, "--opdefs", directory)
    assert status == 0
    assert (directory / "Mine.yaml").read_text().count("# ") >= 5
    status, output = cli(*shlex.split(output.splitlines()[-1])[3:], "--runner", "host")
    assert status == 0, output
    assert re.search(r"Mine: (\d+) of \1 cases correct", output)


def test_new_replaces_nothing_without_an_explicit_option(cli, tmp_path):
    (tmp_path / "Notes.yaml").write_text((EXTRA_OPDEFS / "StridedSlice.yaml").read_text())
    before = take_snapshot(tmp_path)
    for arguments, cause in (
        (["Notes"], "already exists"),
        (["../Up"], "a capital letter"),
        (["Select"], "the name Select is already in use"),
        (["SliceTf"], "pass --mnn-op SliceTf"),
        (["Mine", "--family", "mop"], "did you mean 'map'?"),
    ):
        status, output = cli("new", *arguments, "--opdefs", tmp_path)
        assert (status, cause in output) == (2, True), output
    assert take_snapshot(tmp_path) == before
    assert "replaces ReLU6" in cli("new", "Mine", "--mnn-op", "ReLU6", "--opdefs", tmp_path)[1]
    assert re.search(r"Mine +\| ReLU6", cli("list", "--opdefs", tmp_path)[1])


def test_all_diagnostics_of_a_file_are_reported_in_one_run(cli, tmp_path):
    (tmp_path / "Invalid.yaml").write_text(INVALID_DEFINITION)
    status, output = cli("list", "--opdefs", tmp_path)
    assert status == 2
    diagnostics = re.findall(r"Invalid.yaml:(\d+):(\d+): (.*)\n +\d+ \| (.*)\n +\| ( *)\^", output)
    assert [(int(line), int(column), cause.partition(", at ")[0]) for line, column, cause, _, _ in diagnostics] == [
        (3, 11, "MNN's Select is already defined"),
        (3, 19, "unknown key 'tabel'; did you mean 'table'?"),
        (4, 13, "unknown type 'flaot'; did you mean 'float'?"),
        (7, 1, "'output' is given twice; the first is on line 6"),
        (9, 33, "'steep' is not allowed here; expected a number"),
        (10, 14, "unknown name 'slop'; did you mean 'slope'?"),
        (10, 21, "unknown function 'expff'; did you mean 'expf'?"),
        (11, 12, "not valid Python: invalid syntax"),
    ]
    for line, column, _, source_line, indent in diagnostics:
        assert (source_line, len(indent) + 1) == (INVALID_DEFINITION.splitlines()[int(line) - 1], int(column))


@pytest.mark.parametrize(
    ("op", "old", "new"),
    [
        ("ReLU6", "minimum(", "minimum(1, 2, "),
        ("UnravelIndex", "quotient(rest, dims[later])", "quotient(rest, dims[latter])"),
        ("Range", "(limit - start) / delta)\ncompute", "(limit - start) % delta)\ncompute"),
    ],
    ids=["expression", "statements", "host"],
)
def test_a_compile_error_is_mapped_to_the_definition(cli, tmp_path, op, old, new):
    text = f"replaces: {op}\n" + (OPDEFS / f"{op}.yaml").read_text().replace(old, new, 1)
    (tmp_path / "Broken.yaml").write_text(text)
    line = text[: text.index(new)].count("\n") + 1
    status, output = cli("verify", "--opdefs", tmp_path, "--ops", op, "--runner", "host")
    assert status == 2
    assert f"error: {tmp_path / 'Broken.yaml'}:{line}:" in output


def test_the_json_schema_accepts_what_the_loader_accepts(cli):
    jsonschema = pytest.importorskip("jsonschema", reason="NOT RUN: pip install jsonschema")

    class EditorLoader(yaml.SafeLoader):
        """As in YAML 1.2, `on` is a string and 1e-5 a number."""

        yaml_implicit_resolvers = {k: v for k, v in yaml.SafeLoader.yaml_implicit_resolvers.items() if k not in "oO"}  # noqa: RUF012

    EditorLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-?\d+$"), list("0123456789"))

    def list_errors(validator, text):
        return [error.message for error in validator.iter_errors(json.loads(json.dumps(yaml.load(text, EditorLoader))))]

    definitions, targets = (
        jsonschema.Draft7Validator(json.loads(cli("schema", *flags)[1])) for flags in ([], ["--of-target"])
    )
    definitions.check_schema(definitions.schema)
    for path in [*OPDEFS.rglob("*.yaml"), *EXTRA_OPDEFS.glob("*.yaml")]:
        assert list_errors(targets if path.parent.name == "targets" else definitions, path.read_text()) == [], path
    diagnostics = " ".join(list_errors(definitions, INVALID_DEFINITION))
    assert all(word in diagnostics for word in ("tabel", "flaot", "steep"))
    assert list_errors(definitions, (OPDEFS / "ReLU.yaml").read_text().replace("compute:", "combine:"))


def test_watch_regenerates_and_continues_after_an_error(tmp_path):
    file = tmp_path / "ops/LeakyRelu.yaml"
    shutil.copytree(EXTRA_OPDEFS, file.parent)
    text = file.read_text()
    command = [sys.executable, "-m", "generator", "--watch", "--opdefs", "ops", "--target", "musa"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, **pipes) as process:
        lines = queue.Queue()
        threading.Thread(target=lambda: [lines.put(line) for line in process.stdout], daemon=True).start()

        def read_until_idle():
            return "".join(iter(lambda: lines.get(timeout=120), "Watching for changes. Ctrl-C stops.\n"))

        try:
            assert "generated/musa" in read_until_idle()
            file.write_text(text.replace("compute:", "compte:"))
            assert "did you mean 'compute'?" in read_until_idle()
            file.write_text(text.replace("x < 0 ?", "x <= 0 ?"))
            assert "2 written" in read_until_idle()  # its kernels, and the table of operations
        finally:
            process.kill()
    assert "x <= 0 ?" in (tmp_path / "generated/musa/execution/kernel/LeakyReluKernels.cu").read_text()


def test_the_pre_commit_hook_fails_while_the_output_is_stale(cli, tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert re.search(hook["files"], "ops/Mine.yml")
    command = [sys.executable, *shlex.split(hook["entry"])[1:], "--target=hip"]
    assert subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True).returncode == 1
    cli("--out", tmp_path / "generated", "--target", "hip")
    assert subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True).returncode == 0


def test_a_cmake_build_regenerates_when_an_input_changes_and_only_then(mnn_copy, flatc, tmp_path):
    if shutil.which("cmake") is None:
        pytest.skip("NOT RUN: install CMake")
    project, kernels = tmp_path / "my project", tmp_path / "my project/out/cuda/execution/kernel"
    for directory in ("ops", "templates/kernel"):
        (project / directory).mkdir(parents=True)
    (project / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninclude("{ROOT}/templates/cmake/MnnOpgen.cmake")\n'
        f'mnn_opgen(TARGET cuda OUT out OPDEFS ops TEMPLATES templates MNN_ROOT "{mnn_copy}")\n'
    )

    def run_cmake(*arguments):
        result = subprocess.run(["cmake", *arguments], cwd=project, env=ENVIRONMENT, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    assert run_cmake("-S", ".", "-B", "build", f"-DPython3_EXECUTABLE={sys.executable}")[0] == 0
    assert "written" not in run_cmake("--build", "build")[1]
    shutil.copy(EXTRA_OPDEFS / "LeakyRelu.yaml", project / "ops")
    assert run_cmake("--build", "build")[0] == 0
    assert (kernels / "LeakyReluKernels.cu").exists()
    (project / "templates/kernel/Math.cuh.j2").write_text('// Mine\n{% include "builtin/kernel/Math.cuh.j2" %}')
    assert " 1 written" in run_cmake("--build", "build")[1]
    schema = mnn_copy / "schema/default/CaffeOp.fbs"
    schema.write_bytes(schema.read_bytes().replace(b"slope:float", b"slant:float"))
    status, output = run_cmake("--build", "build")
    assert (status != 0, "unknown field of Relu 'slope'" in output) == (True, True)
