"""Runs the commands of the manual's tutorials, and checks the output that each one quotes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


def run_tutorial(page, directory, mnn_root=""):
    text = re.sub(r"(?s)## (Set up|Printing and verifying).*?(?=\n## )", "", (ROOT / "docs" / page).read_text("utf-8"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "MNN_ROOT": str(mnn_root)}
    output, checked_line_count = "", 0
    for language, block in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", text):
        if language == "sh":
            result = subprocess.run(
                ["bash", "-ec", block], cwd=directory, env=environment, capture_output=True, text=True
            )
            output = result.stdout + result.stderr
            assert result.returncode == 0, block + output
            continue
        for line in block.splitlines():
            assert line in output
            checked_line_count += 1
    assert checked_line_count


def test_a_new_op_runs_inside_mnn(checkout, flatc, tmp_path):
    for module in ("MNN", "onnx"):
        pytest.importorskip(module, reason=f"NOT RUN INSIDE MNN: pip install {module}")
    run_tutorial("tutorial.md", tmp_path, checkout.root)


def test_a_vendor_backend_builds_from_a_separate_repository(mnn_copy, flatc, tmp_path):
    if shutil.which("cmake") is None:
        pytest.skip("NOT RUN: install CMake")
    (tmp_path / "acme's [repo]").mkdir()
    run_tutorial("vendors.md", tmp_path / "acme's [repo]", mnn_copy)


def test_a_new_pass_is_two_files_and_one_line(tmp_path):
    for directory in ("generator", "opdefs", "templates", "tests"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    run_tutorial("ir.md", tmp_path)
