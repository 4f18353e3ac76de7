"""Runs a model once through the Module API, and saves its inputs, its outputs and its commands.

`record_run` does so in a subprocess, to read what MNN prints and to survive a crash:
python -m generator.mnn.record JOB_JSON
"""

import json
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

import numpy as np

from generator.mnn.callbacks import set_command_callback
from generator.mnn.converter import ConvertedModel
from generator.mnn.loader import load
from generator.mnn.log_parser import format_output_tail, is_backend_missing
from generator.mnn.model_inputs import create_inputs
from generator.mnn.modules import CPU_FORWARD_TYPE, Module
from generator.mnn.quantization import remove_activation_quantization
from generator.runtime.arrays import Array
from generator.support.errors import LaunchError, MissingToolError, UserError
from generator.support.process import run_captured

# What to record of each command. With "nothing" the run has no callbacks, which synchronise and could hide a race.
CommandDetail = Literal["nothing", "types", "outputs"]


@dataclass(frozen=True)
class Command:
    name: str
    op_type: str
    output_files: list[str]


@dataclass(frozen=True)
class Recording:
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    commands: list[Command]  # in execution order
    log: str


def record_run(
    model: ConvertedModel, plugin: Path | None, precision: str, inputs: Mapping[str, str], detail: CommandDetail
) -> Recording:
    """Without `plugin` it uses MNN's CPU backend, with the commands that a generated backend would be given."""
    directory = Path(mkdtemp(dir=model.directory))
    path = model.path if plugin else remove_activation_quantization(model.path, directory)
    job = json.dumps([path, plugin, precision, inputs, detail, directory], default=str)
    result = run_captured([sys.executable, "-u", "-m", "generator.mnn.record", job], {"MNN_OPGEN_TRACE": "1"})
    if result.returncode == 2:
        raise UserError(result.stderr.strip())
    if plugin and is_backend_missing(result.stdout):
        raise MissingToolError(f"the plug-in found no device to run on: {result.stdout.strip().splitlines()[0]}")
    if result.returncode != 0 and plugin:
        raise LaunchError(f"{model.source}: the run on the plug-in failed:\n{format_output_tail(result)}")
    if result.returncode != 0:
        raise UserError(f"{model.source}: MNN cannot run this model on its CPU backend:\n{format_output_tail(result)}")
    input_arrays, output_arrays, commands = pickle.loads((directory / "result.pickle").read_bytes())
    return Recording(input_arrays, output_arrays, [Command(*fields) for fields in commands], result.stdout)


def _run_job(
    model: str, plugin: str | None, precision: str, given: dict[str, str], detail: CommandDetail, directory: str
) -> None:
    file_numbers = count()
    commands: list[Any] = []

    def save_array(array: Array) -> str:
        path = Path(directory, f"{next(file_numbers)}.npy")
        np.save(path, array)
        return str(path)

    def record_command(name: str, op_type: str, download_outputs: Callable[[], list[Array]]) -> None:
        commands.append([name, op_type, list(map(save_array, download_outputs())) if detail == "outputs" else []])

    module = Module(Path(model), load(plugin) if plugin else CPU_FORWARD_TYPE, precision, detail != "nothing")
    inputs = create_inputs(module.inputs, given)
    if detail != "nothing":
        set_command_callback(record_command)
    outputs = module.run(inputs)
    Path(directory, "result.pickle").write_bytes(pickle.dumps((inputs, outputs, commands)))


if __name__ == "__main__":
    try:
        _run_job(*json.loads(sys.argv[1]))
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
