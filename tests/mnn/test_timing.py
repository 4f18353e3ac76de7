"""`time`, `models` and benchmarks/single_ops.py, with tiny models on the host plug-in. No time is asserted."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from generator.benchmark import model_suite
from generator.benchmark.backends import open_plugin
from generator.benchmark.models import ModelRun, ModelTiming, compute_reference
from generator.benchmark.workers import Worker
from generator.support.errors import UserError

# Stands in for torch_worker, and crashes in the compiler.
PEER_PROGRAM = """
import sys
for line in sys.stdin:
    print("reply 5000", flush=True) if "compile" not in line else sys.exit("no Triton")
"""


@pytest.fixture(scope="module")
def tiny_model(build_onnx):
    """Takes one launch, and accepts any batch size."""
    return build_onnx("net (float[2, 6] x) => (float[2, 6] y) { y = Softmax (x) }").convert()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["time", "model.mnn"], "it has no libMNN.so"),
        (["models"], "it has no libMNN.so"),
        (["models", "--models", "bert,resnet5"], "unknown model 'resnet5'; did you mean 'resnet50'?"),
        (["models", "--precisions", "half"], "unknown precision 'half'"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_work(cli, tmp_path, arguments, cause):
    status, output = cli(*arguments, "--build", tmp_path)
    assert status == 2
    assert cause in output


def test_a_backend_is_required_and_validated(cli, tmp_path):
    (tmp_path / "other.so").touch()
    assert "give --plugin FILE or --build DIR" in cli("models")[1]
    assert "other.so is not a plug-in" in cli("models", "--plugin", tmp_path / "other.so")[1]


def test_time_names_the_model_that_cannot_be_loaded(cli, tmp_path, host_plugin):
    (tmp_path / "invalid.mnn").write_text("text")
    status, output = cli("time", tmp_path / "invalid.mnn", "--plugin", host_plugin)
    assert status == 2
    assert f"invalid.mnn on {host_plugin.stem}: load_session failed" in output


def test_inputs_of_a_plugin_are_those_of_session_timer(build_onnx, host_plugin):
    """The C++ standard gives 399268537 as the 10000th number of std::minstd_rand."""
    model = build_onnx("net (float[9999] b, float[1] a) => (float[9999] y, float[1] x) { y = Neg (b)\n x = Neg (a) }")
    first, others = compute_reference(ModelRun(open_plugin(host_plugin), model.convert(), "high"), timeout=60)
    assert [*first, others[-1]] == pytest.approx([2 - n % 4001 / 1000 for n in (48271, 399268537)], abs=1e-6)


def test_models_continues_after_failures(cli, tmp_path, monkeypatch, host_plugin, tiny_model, loop_model):
    files, results_file = {"resnet50": tiny_model, "crnn": loop_model.convert()}, tmp_path / "results.json"

    def prepare_model(name, *_):
        if name == "bert":
            raise UserError("the export failed")
        assert results_file.is_file() == (name == "crnn")  # the first batch's results are already saved
        return files[name]

    monkeypatch.setattr(model_suite, "prepare_model_in_subprocess", prepare_model)
    monkeypatch.setattr(model_suite, "Worker", lambda _, *rest: Worker([sys.executable, "-c", PEER_PROGRAM], *rest))
    options = ["--precisions", "low", "--jobs", 2, "--folder", tmp_path, "--json", results_file]
    status, output = cli("models", "--plugin", host_plugin, "--models", "bert,resnet50,crnn", *options)
    assert status == 1
    assert "FAILED: bert: the export failed" in output
    assert "FAILED: crnn: torch.compile: compile_model failed with exit status 1: no Triton" in output
    results = json.loads(results_file.read_text())
    assert (results["torch"], results["torch_compiled"]) == ({"resnet50": 5000, "crnn": 5000}, {})
    session, module = (run["result"] for run in results["runs"])
    assert all(0 < each["error"] < 2e-2 and each["launch_count"] for each in (session, module))
    assert session["launch_count"] == 1
    assert session["resize_microseconds"] is not None
    assert module["resize_microseconds"] is None


def test_single_ops_divides_by_the_bytes_of_each_precision(tiny_model):
    """The model has 24 input and output elements."""
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "single_ops.py"))
    timings = {ModelRun(None, tiny_model, precision): ModelTiming(3, 0, 0, ()) for precision in ("high", "low")}
    report = script["format_ratios"](timings, bandwidth=48)
    assert "| 1.50 (3.0 us) | 3.00 (3.0 us) |" in report
    assert "fp16: 3.00 as a geometric mean of 1 cases" in report
