"""After SIGKILL, a full disk or a concurrent run, the next run repairs the output and no data is lost."""

import os
import signal
import subprocess
import sys

import pytest
from support import EXTRA_OPDEFS, ROOT, take_snapshot

from generator.support.files import lock_path
from generator.toolchain.build_cache import CompileJob, build_artifacts
from generator.toolchain.compilers import find_host_compiler

# Runs a command, and kills it when it is about to rename its n-th temporary file, where n is argv[1].
KILL_SCRIPT = """
import os, pathlib, signal, sys
from generator.cli.main import main
steps, replace = iter(range(int(sys.argv[1]) - 1)), pathlib.Path.replace
def replace_or_die(*paths):
    if next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(*paths)
pathlib.Path.replace = replace_or_die
main(sys.argv[2:])
"""
# Runs a command that cannot write more than argv[1] bytes to a file.
FILE_SIZE_LIMIT_SCRIPT = """
import resource, sys
from generator.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(main(sys.argv[2:]))
"""


def start_python(*arguments):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for_exit(process):
    output = process.communicate()[0]
    return process.returncode, output


@pytest.mark.parametrize(
    ("script", "number", "status"), [(KILL_SCRIPT, 4, -signal.SIGKILL), (FILE_SIZE_LIMIT_SCRIPT, 3000, 2)]
)
def test_the_run_after_an_interrupted_one_repairs_the_output(cli, tmp_path, script, number, status):
    command = ("--out", tmp_path, "--target", "musa")
    cli(*command)
    before = take_snapshot(tmp_path)
    assert wait_for_exit(start_python("-c", script, number, *command, "--opdefs", EXTRA_OPDEFS))[0] == status
    status, output = cli(*command)
    assert (status, "not as generated" in output) == (0, False)
    assert take_snapshot(tmp_path) == before


@pytest.mark.parametrize("step", [2, 90])
def test_uninstalling_after_a_killed_install_restores_every_byte(cli, mnn_copy, step):
    before = take_snapshot(mnn_copy)
    assert (
        wait_for_exit(start_python("-c", KILL_SCRIPT, step, "install", mnn_copy, "--target", "musa"))[0]
        == -signal.SIGKILL
    )
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == before


def test_concurrent_runs_leave_one_of_their_outputs(cli, tmp_path):
    commands = [("--out", tmp_path, "--target", "hip", "--ops", ops) for ops in ("Select,While", "Softmax", "Pooling")]
    for status, output in map(wait_for_exit, [start_python("-m", "generator", *command) for command in commands]):
        assert (status, "not as generated" in output) == (0, False)
    assert sorted(cli("check", *command)[0] for command in commands) == [0, 1, 1]
    assert len(list(tmp_path.rglob("*.*"))) == (tmp_path / "hip/manifest.json").read_text().count('": "') + 1


def test_a_run_waits_for_the_lock_on_its_output_directory(tmp_path):
    (tmp_path / "hip").mkdir()
    with lock_path(tmp_path / "hip"):
        process = start_python(
            "-m", "generator", "--out", tmp_path, "--target", "cuda", "--target", "hip", "--ops", "Range"
        )
        while not (tmp_path / "cuda/Register.cpp").exists():
            assert process.poll() is None
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        assert take_snapshot(tmp_path / "hip") == {}
    assert wait_for_exit(process)[0] == 0


def test_the_cache_removes_only_the_work_directories_of_killed_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("MNN_OPGEN_CACHE", str(tmp_path))
    for name in ("partial-killed", "partial-alive"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "half.o").write_text("")
        os.utime(tmp_path / name, (0, 0))
    with lock_path(tmp_path / "partial-alive"):
        (artifact,) = build_artifacts({"a.cpp": "int a;"}, [CompileJob(find_host_compiler().with_flags("-c"), "a.cpp")])
    assert sorted(tmp_path.iterdir()) == sorted(
        [artifact, artifact.with_suffix(".o.sha256"), tmp_path / "partial-alive"]
    )
