"""Runs whole models through MNN's Module API on a plug-in. Exits with 1 if one differs from onnxruntime."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.backends import get_forward_type, require_device, validate_plugin
from conformance.entry_point import run_and_exit
from conformance.models import FP32_ONLY_MODELS, MODELS, Workspace
from conformance.scenarios import OnnxModule
from conformance.worker import Worker, WorkerError

from generator.mnn.compare import compute_relative_error
from generator.mnn.converter import open_model
from generator.mnn.log_parser import TOLERANCES, count_fallback_types
from generator.mnn.modules import Module
from generator.mnn.onnx_rewrite import match_converted_gelu
from generator.support.errors import UserError
from generator.support.process import map_in_processes


def parse_arguments():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=list(TOLERANCES), default=list(TOLERANCES))
    parser.add_argument("--directory", type=Path, help="read DIRECTORY/OWNER/REPOSITORY/FILE, and download nothing")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS", help="for each run")
    return parser.parse_args()


def run_scenario(scenario, model, plugin, precision):
    return dict(scenario(Module(model, get_forward_type(plugin), precision)))


def check_backend(scenario, model, expected, plugin, precision, timeout):
    """Returns whether every array is within the tolerance, and a description."""
    with Worker(timeout) as worker:
        try:
            actual = worker.call(run_scenario, scenario, model, plugin, precision)
        except WorkerError as error:
            return False, f"ERROR: {worker.describe_failure(error)}"
        finally:
            require_device(worker.log)
    errors = {name: compute_relative_error(actual[name], array) for name, array in expected.items()}
    worst_name = max(errors, key=errors.get)
    is_correct = errors[worst_name] <= TOLERANCES[precision]
    description = f"{'passed' if is_correct else 'MISMATCH'}: error {errors[worst_name]:.2g} in {worst_name}"
    if actual[worst_name].shape != expected[worst_name].shape:
        description += f", shape {actual[worst_name].shape}, expected {expected[worst_name].shape}"
    return is_correct, f"{description}; fallbacks: {', '.join(sorted(count_fallback_types(worker.log))) or 'none'}"


def prepare_model(name, workspace, timeout):
    """In a worker, because importing `transformers` may initialise the GPU's driver."""
    with Worker(timeout) as worker:
        try:
            return worker.call(MODELS[name], workspace)
        except WorkerError as error:
            raise UserError(f"{name}: cannot download or export the model: {error}") from error


def check_model(name, arguments):
    """MNN's CPU backend is reported for comparison, and does not affect the result."""
    results = []
    with TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory, "model.onnx"), arguments.directory)
        source, scenario = prepare_model(name, workspace, arguments.timeout)
        backends = [("cpu", None, "high"), *((mode, arguments.plugin, mode) for mode in arguments.precisions)]
        with open_model(source) as model:
            # The converter's change of GELU exceeds the tolerance of `high` only. Other modes use the source.
            paths = (source, match_converted_gelu(model))
            outputs = {path: dict(scenario(OnnxModule(path))) for path in set(paths)}
            for label, plugin, precision in backends:
                if name in FP32_ONLY_MODELS and precision in ("low", "bf16"):
                    print(f"{name} [{label}] not run: the model is too sensitive to rounding", flush=True)
                    continue
                expected = outputs[paths[precision == "high"]]
                is_correct, description = check_backend(
                    scenario, model.path, expected, plugin, precision, arguments.timeout
                )
                print(f"{name} [{label}] {description}", flush=True)
                results.append(is_correct)
    return all(results[1:])


def main():
    arguments = parse_arguments()
    validate_plugin(arguments.plugin, arguments.timeout)
    names = arguments.models
    results = map_in_processes(lambda index: check_model(names[index], arguments), len(names), arguments.jobs)
    return not all(list(results))


if __name__ == "__main__":
    run_and_exit(main)
