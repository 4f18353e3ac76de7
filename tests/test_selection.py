"""The pytest plug-in in selection.py, on a small suite with no GPU visible."""

import os
import subprocess
import sys

import pytest
from selection import COMPILER_FREE_PATHS
from support import ROOT

SUITE = """
import pytest
def test_plain(): pass
@pytest.mark.gpu
@pytest.mark.parametrize("index", range(3))
def test_gpu(index): assert False
@pytest.mark.exhaustive
def test_exhaustive(): pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run_suite(source, *arguments, ci=""):
        (tmp_path / "test_suite.py").write_text(source)
        (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n  gpu\n  exhaustive\n  torch\n")
        search_path = os.pathsep.join([str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
        variables = {"PYTHONPATH": search_path, "CUDA_VISIBLE_DEVICES": "", "CI": ci, "PYTEST_ADDOPTS": ""}
        command = [sys.executable, "-m", "pytest", "-p", "selection", *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    return run_suite


@pytest.mark.parametrize("worker_count", [0, 1])
def test_one_line_counts_the_deselected_groups(run_pytest, worker_count):
    if worker_count:
        pytest.importorskip("xdist", reason="NOT RUN: pip install pytest-xdist")
    status, output = run_pytest(SUITE, *([f"-n{worker_count}"] if worker_count else []), ci="true")
    assert status == 0, output
    (summary,) = (line for line in output.splitlines() if line.startswith("NOT RUN"))
    assert summary.startswith("NOT RUN: 3 gpu (")
    assert summary.endswith(", 1 exhaustive (pass --exhaustive)")
    assert "1 passed" in output


def test_the_exhaustive_option_selects_its_group(run_pytest):
    status, output = run_pytest(SUITE, "--exhaustive", "-m", "not gpu")
    assert (status, "2 passed" in output) == (0, True), output


def test_requesting_the_gpu_tests_without_a_gpu_is_an_error(run_pytest):
    status, output = run_pytest(SUITE, "-m", "gpu")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert "-m selects the gpu tests, which cannot run" in output


def test_the_torch_group_needs_torch_and_transformers(run_pytest, tmp_path):
    suite = SUITE + "@pytest.mark.torch\ndef test_torch(): pass\n"
    # A None in sys.modules hides an installed package.
    (tmp_path / "conftest.py").write_text("import sys\nsys.modules['transformers'] = None\n")
    (tmp_path / "torch.py").touch()
    assert "1 torch (pip install torch transformers)" in run_pytest(suite)[1]
    (tmp_path / "conftest.py").unlink()
    (tmp_path / "transformers.py").touch()
    assert "2 passed" in run_pytest(suite)[1]


@pytest.mark.parametrize(
    "skip", ["def test_tool(): pytest.skip('no tool')", "pytest.skip('no tool', allow_module_level=True)"]
)
def test_a_skip_fails_only_in_ci(run_pytest, tmp_path, skip):
    (tmp_path / "test_other.py").write_text("def test_other(): pass\n")
    assert run_pytest(SUITE + skip)[0] == 0
    status, output = run_pytest(SUITE + skip, ci="true")
    assert status != 0
    assert "no tool" in output
    assert "CI allows no skip" in output


def test_every_compiler_free_path_exists():
    test_files = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("tests/**/test_*.py")]
    assert [prefix for prefix in COMPILER_FREE_PATHS if not any(name.startswith(prefix) for name in test_files)] == []
