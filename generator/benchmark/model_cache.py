"""Caches the zoo's models as .mnn files, each with a fingerprint of the code and libraries that produced it.

As a program, it prepares one model: python -m generator.benchmark.model_cache MODEL DIRECTORY
"""

import sys
from collections.abc import Mapping
from importlib.metadata import distributions
from inspect import getfile
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory

from generator.benchmark import zoo
from generator.mnn import converter
from generator.mnn.log_parser import format_output_tail
from generator.support.errors import UserError
from generator.support.files import compute_digest, read_if_present, write_atomically
from generator.support.process import run_captured

_LIBRARIES = ("MNN", "onnx", "torch", "torchvision", "transformers")
_NETWORKS_SOURCE = Path(__file__).with_name("networks.py")  # importing it would need PyTorch


def prepare_model(name: str, directory: Path) -> Path:
    """Returns the .mnn file of model `name` in `directory`, after exporting it if it is missing or stale.

    A library that is not installed invalidates nothing, so that a machine without PyTorch can time copied models.
    """
    model, fingerprint_path = directory / f"{name}.mnn", directory / f"{name}.fingerprint"
    sources = (Path(getfile(zoo)), Path(getfile(converter)), _NETWORKS_SOURCE)
    fingerprint = {f"{each.name}={compute_digest(each.read_bytes())}" for each in sources}
    fingerprint |= {f"{library}={each.version}" for library in _LIBRARIES for each in distributions(name=library)}
    stored = (read_if_present(fingerprint_path) or b"").decode(errors="replace").splitlines()
    if not (model.is_file() and fingerprint.issubset(stored)):
        with TemporaryDirectory(dir=directory) as scratch:
            exported = zoo.export_model(name, Path(scratch))
            converted = converter.convert_model(exported, Path(scratch), zoo.MODELS[name].converter_options)
            fingerprint_path.unlink(missing_ok=True)  # an interruption must not leave it with the new model
            converted.replace(model)
        write_atomically(fingerprint_path, "\n".join(sorted(fingerprint)).encode())
    return model


def prepare_model_in_subprocess(name: str, directory: Path, timeout: float, variables: Mapping[str, str]) -> Path:
    command = [sys.executable, "-m", "generator.benchmark.model_cache", name, str(directory)]
    try:
        result = run_captured(command, variables, timeout=timeout)
    except TimeoutExpired as error:
        raise UserError(f"the export exceeded the timeout of {timeout:g} s") from error
    if result.returncode != 0:
        raise UserError(f"the export failed:\n{format_output_tail(result)}")
    return directory / f"{name}.mnn"


if __name__ == "__main__":
    prepare_model(sys.argv[1], Path(sys.argv[2]))
