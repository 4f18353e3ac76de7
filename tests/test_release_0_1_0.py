"""What a user of release 0.1.0 has on disk still works: output directories, install records and definitions."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile

import pytest
from support import ROOT, take_snapshot

from generator.codegen.renderer import Renderer
from generator.families import FAMILIES
from generator.frontend.registry import load_ops, load_targets
from generator.support.templates import find_templates, get_new_name

COMMIT = "2058dc6"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The release's source tree, from the repository's history."""
    command = ["git", "archive", COMMIT, "generator", "opdefs", "templates"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert result.returncode == 0, f"these tests need a clone that has commit {COMMIT}: {result.stderr.decode()}"
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        archive.extractall(directory, filter="data")
    return directory


def run_release(release, *arguments):
    command = [sys.executable, "-m", "generator", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(release)}
    result = subprocess.run(command, cwd=release, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())["files"]


def test_an_output_directory_is_regenerated(cli, release, tmp_path):
    upgraded, fresh = tmp_path / "upgraded", tmp_path / "fresh"
    run_release(release, "--out", upgraded)
    assert cli("--out", fresh)[0] == 0
    obsolete, current = "core/run/Fusion.cu", "execution/SelectExecution.cu"
    assert obsolete in read_manifest(upgraded / "cuda").keys() - read_manifest(fresh / "cuda").keys()
    for name in (obsolete, current, "core/run/notes.txt"):
        (upgraded / "cuda" / name).write_text(f"the user's {name}")

    assert cli("--out", upgraded)[0] == 0
    for name in (obsolete, current):
        assert (upgraded / f"cuda/{name}.edited").read_text() == f"the user's {name}"
    assert (upgraded / "cuda/core/run/notes.txt").read_text() == "the user's core/run/notes.txt"
    kept = {"cuda/core/run", "cuda/core/run/notes.txt", f"cuda/{obsolete}.edited", f"cuda/{current}.edited"}
    assert {path: state for path, state in take_snapshot(upgraded).items() if path not in kept} == take_snapshot(fresh)


@pytest.mark.parametrize("options", [[], ["--whole"], ["--target", "hip"]], ids=["drop-in", "whole", "new backend"])
def test_an_installation_is_uninstalled_and_reinstalled(cli, release, mnn_copy, options):
    stock = take_snapshot(mnn_copy)
    run_release(release, "install", mnn_copy, *options)
    old_installation = take_snapshot(mnn_copy)
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == stock

    assert cli("install", mnn_copy, *options)[0] == 0
    new_installation = take_snapshot(mnn_copy)
    assert stock != old_installation != new_installation
    assert cli("uninstall", mnn_copy)[0] == 0

    def select_sources(files):
        return {path: state for path, state in files.items() if "/.mnn-opgen" not in f"/{path}"}

    run_release(release, "install", mnn_copy, *options)
    status, output = cli("install", mnn_copy, *options)
    assert status == 0, output
    assert select_sources(take_snapshot(mnn_copy)) == select_sources(new_installation)
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == stock


@pytest.fixture(scope="module")
def opdefs(release, tmp_path_factory):
    """The release's definitions as a user's copies, which replace the built-in ones."""
    directory = tmp_path_factory.mktemp("opdefs")
    for path in (release / "opdefs").glob("*.yaml"):
        (directory / path.name).write_text(f"replaces: {path.stem}\n{path.read_text('utf-8')}", "utf-8")
    return directory


@pytest.mark.parametrize("target_name", ["cuda", "hip", "musa"])
def test_every_definition_renders_for_every_target_definition(release, opdefs, target_name):
    names = [path.stem for path in opdefs.iterdir()]
    ops = load_ops([opdefs], names)
    assert {op.location.path.parent for op in ops} == {opdefs}
    (target,) = load_targets(requested=[str(release / f"opdefs/targets/{target_name}.yaml")])
    tree = Renderer().render_backend(target, ops)
    assert [name for name in names if f"execution/{name}Execution.cu" not in tree] == []


# A custom op's formulas can use any name in the library's headers, so several of them are compiled.
CUSTOM_OPS = ["Where", "Histogram", "ROIAlign", "RandomUniform", "CropAndResize", "Interp3D"]
OTHER_OPS = ["Slice", "Range", "ArgMax", "Softmax", "CumSum", "TopKV2", "Pooling", "Interp", "While", "MatMul"]


def test_the_compiled_definitions_cover_every_family(opdefs):
    assert {op.family for op in load_ops([opdefs], CUSTOM_OPS + OTHER_OPS)} == set(FAMILIES)


@pytest.mark.parametrize("name", [name for name in CUSTOM_OPS + OTHER_OPS if name != "Pooling"])
def test_a_definition_compiles_and_passes_verify(cli, opdefs, name):
    status, output = cli("verify", "--runner", "host", "--opdefs", opdefs, "--ops", name, "--types", "float32")
    assert status == 0, output


def test_pooling_differs_from_its_former_reference_only_in_asymmetric_padding(cli, opdefs):
    """An average now counts the trailing padding, as ONNX does. The release counted the leading padding twice."""
    status, output = cli("verify", "--runner", "host", "--opdefs", opdefs, "--ops", "Pooling", "--types", "float32")
    failures = re.findall(r"(?m)^FAILED .*", output)
    assert (status, bool(failures)) == (1, True), output
    assert [line for line in failures if "pads=(1, 2, 0, 1), countType=INCLUDE_PADDING" not in line] == []


def test_every_template_path_exists_or_is_listed_as_renamed(release):
    paths = (release / "templates").rglob("*.j2")
    names = {path.relative_to(release / "templates").as_posix().removesuffix(".j2") for path in paths}
    assert sorted(name for name in names - find_templates(None).keys() if get_new_name(name) is None) == []
