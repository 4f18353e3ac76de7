import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT


def test_a_built_wheel_generates_and_verifies_outside_the_checkout(tmp_path):
    pytest.importorskip("build", reason="NOT RUN: pip install build")
    source, site, working_directory = (tmp_path / name for name in ("source", "site", "work"))
    for directory in ("generator", "opdefs", "templates"):
        shutil.copytree(ROOT / directory, source / directory)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    shutil.rmtree(source)
    working_directory.mkdir()

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        result = subprocess.run(
            [sys.executable, *arguments], cwd=working_directory, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert run_python("-c", "from generator.support.paths import TEMPLATES; print(TEMPLATES)").startswith(str(site))
    run_python("-m", "generator")
    manifests = [(directory / "generated/musa/manifest.json").read_text() for directory in (working_directory, ROOT)]
    assert manifests[0] == manifests[1]
    assert " 0 failed" in run_python("-m", "generator", "verify", "--runner", "host", "--ops", "Range,Slice")
