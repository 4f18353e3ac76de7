"""Runs each *Test.cpp of this directory. One of them: pytest tests/cpp -k EliminateCopies"""

import re
import subprocess
from pathlib import Path

import pytest

from generator.codegen.renderer import Renderer
from generator.toolchain.build_cache import build_artifacts
from generator.verification.cpp_tests import make_test_job, render_test_tree


@pytest.fixture(scope="module")
def program(request):
    """One program with the selected test files, which compile faster together."""
    files = [item.callspec.params["test_file"] for item in request.session.items if item.path == request.path]
    tree = render_test_tree(Renderer())
    return build_artifacts(tree, [make_test_job(tree, files, uses_unity_build=True)], quiet=True)[0]


@pytest.mark.parametrize("test_file", sorted(Path(__file__).parent.glob("*Test.cpp")), ids=lambda file: file.stem)
def test_cpp(program, test_file):
    result = subprocess.run([program, f"--source-file=*/{test_file.name}"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"assertions: +[1-9]", result.stdout)
