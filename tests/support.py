import os
import subprocess
import sys
from pathlib import Path

from generator.support.paths import TEMPLATES

ROOT = Path(__file__).resolve().parent.parent
EXTRA_OPDEFS = ROOT / "tests/opdefs"

# At least one op of each family except loop, which depends on four other ops. Targets share their kernels' logic.
ONE_OF_EACH = ["Raster", "Select", "ArgMax", "Softmax", "CumSum", "TopKV2", "Pooling", "Interp", "GridSample"]
ONE_OF_EACH += ["ConvolutionDepthwise"]


def run_traced(script, *arguments, **variables):
    """Runs a script in a fresh process with the backend's trace on, and returns its stdout."""
    search_path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"MNN_OPGEN_TRACE": "1", "PYTHONPATH": search_path} | variables
    command = [sys.executable, script, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return result.stdout


def take_snapshot(directory):
    """Returns every file's bytes and mode, every symbolic link's target, and every directory."""

    def read_state(path):
        if path.is_symlink():
            return path.readlink()
        return (path.read_bytes(), path.stat().st_mode) if path.is_file() else None

    return {path.relative_to(directory).as_posix(): read_state(path) for path in directory.rglob("*")}


def write_override(directory, template, old, new):
    """Writes a copy of `template` with `old` replaced by `new`, and returns the directory to pass as --templates."""
    text = (TEMPLATES / template).read_text("utf-8")
    assert old in text
    (directory / template).parent.mkdir(parents=True, exist_ok=True)
    (directory / template).write_text(text.replace(old, new), "utf-8")
    return directory
