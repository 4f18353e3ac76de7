"""Converts ONNX files with the converter in MNN's wheel.

`convert_model` runs it in a subprocess, because it can crash: python -m generator.mnn.converter SOURCE OUTPUT OPTION...
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from generator.mnn.log_parser import format_output_tail
from generator.support.errors import MissingToolError, UserError
from generator.support.process import run_captured


@dataclass(frozen=True)
class ConvertedModel:
    source: Path  # the .onnx or .mnn file that the user named
    path: Path  # the .mnn file
    directory: Path  # for temporary files


def require_wheel() -> None:
    if find_spec("MNN") is None:
        raise MissingToolError("MNN not found: install it with 'pip install MNN==3.6.1'")


def run_converter(source: Path, output: Path, options: Sequence[str] = ()) -> None:
    """Converts in this process. A failed conversion raises nothing, and does not write `output`."""
    arguments = ["-f", "ONNX", "--modelFile", str(source.resolve()), "--MNNModel", str(output.resolve()), *options]
    # The converter stores weights under a fixed file name in the working directory.
    with TemporaryDirectory(dir=output.resolve().parent) as working_directory, chdir(working_directory):
        # `_tools` is the converter alone. `MNN.tools` also installs a package and sends usage logs.
        import_module("_tools").mnnconvert(["mnnconvert", *arguments])


def convert_model(model: Path, output_directory: Path, options: Sequence[str] = ()) -> Path:
    """Returns a .mnn `model` itself, and converts a .onnx `model` into `output_directory`."""
    if not model.is_file():
        raise UserError(f"{model}: there is no such file")
    if model.suffix.lower() == ".mnn":
        return model
    if model.suffix.lower() != ".onnx":
        raise UserError(f"{model}: expected a .mnn or .onnx file")
    require_wheel()
    output = output_directory / f"{model.stem}.mnn"
    output.unlink(missing_ok=True)
    command = [sys.executable, "-m", "generator.mnn.converter", str(model), str(output), *options]
    result = run_captured(command)
    if result.returncode != 0 or not output.is_file():
        raise UserError(f"{model}: MNN's converter failed:\n{format_output_tail(result)}")
    return output


@contextmanager
def open_model(model: Path) -> Iterator[ConvertedModel]:
    """Converts `model` with default options, into a directory that is removed on exit."""
    with TemporaryDirectory() as directory:
        path = convert_model(model, Path(directory))
        require_wheel()  # which runs a .mnn file too
        yield ConvertedModel(model, path, Path(directory))


if __name__ == "__main__":
    run_converter(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
