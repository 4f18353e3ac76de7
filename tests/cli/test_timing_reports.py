"""The reports and exit statuses of `time` and `models`, from given measurements."""

import re
from pathlib import Path

import pytest

from generator.benchmark import zoo
from generator.benchmark.backends import Backend
from generator.benchmark.model_report import Failure, Results, RunRecord
from generator.benchmark.models import ModelTiming
from generator.cli import timing

# Microseconds and relative error, by model, build and precision.
MEASUREMENTS = {
    ("bert", "stock", "high"): (800, 0),
    ("bert", "stock", "low"): (100, 9),
    ("bert", "new", "high"): (400, 0),
    ("bert", "new", "low"): (200, 0),
    ("resnet50", "stock", "high"): (900, 0),
    ("resnet50", "stock", "low"): (900, 0),
    ("resnet50", "new", "high"): (100, 0),
    ("resnet50", "new", "low"): (50, 9),
}


def make_timing(microseconds, error=0):
    return ModelTiming(microseconds, 0.5, error, ())


@pytest.fixture
def run_time(cli, tmp_path, monkeypatch):
    def measure_runs(runs):
        return [make_timing(*MEASUREMENTS[run.model.stem, run.backend.name, run.precision]) for run in runs]

    models = [tmp_path / "bert.mnn", tmp_path / "resnet50.mnn"]
    for model in models:
        model.touch()
    monkeypatch.setattr(timing, "open_backends", lambda *_: [Backend(name, (), 2, False) for name in ("stock", "new")])
    monkeypatch.setattr(timing, "measure_runs", measure_runs)
    return lambda *arguments: cli("time", *models, *arguments)


@pytest.fixture
def print_report(cli, tmp_path):
    def report_through_json(results):
        results.write_json(tmp_path / "results.json")
        return cli("models", "--from-json", tmp_path / "results.json")

    return report_through_json


@pytest.mark.parametrize("job_count", [1, 2, 3])
def test_time_reports_speedup_over_first_build(run_time, job_count):
    status, output = run_time("--jobs", job_count)
    assert status == 0
    assert "| bert     | 800.0     | 400.0 (2.00x) |" in output
    assert "new: 4.24x as a geometric mean, 5.50x at the median, 2.00x at worst, on the 2 of 2 models" in output


def test_time_fails_on_mismatch_and_omits_its_speedup(run_time):
    status, output = run_time("--precision", "low")
    assert status == 1
    assert output.count("MISMATCH by 9") == 2
    assert "geometric mean" not in output


@pytest.mark.parametrize(("model", "expected_status", "speedup"), [("bert", 0, "4.00x"), ("resnet50", 1, "9.00x")])
def test_models_compares_fastest_correct_modes(print_report, model, expected_status, speedup):
    """A mismatch of the baseline build does not fail the command."""
    runs = [RunRecord(*key, make_timing(*values), 64) for key, values in MEASUREMENTS.items() if key[0] == model]
    status, output = print_report(Results(["stock", "new"], runs))
    assert status == expected_status
    assert f"new: {speedup} as a geometric mean" in output


def test_models_sorts_by_the_speedup_over_the_faster_pytorch_mode(print_report):
    errors = {"unet": 0, "swin_t": 0, "bert": 0, "detector": 9}
    results = Results(
        ["new"],
        [RunRecord(model, "new", "low", make_timing(100, error), None) for model, error in errors.items()],
        torch={"unet": 400, "swin_t": 900, "bert": 300, "detector": 800},
        torch_compiled={"unet": 500, "swin_t": 100, "detector": 800},
        failures=[Failure("upscaler", "new", "low: load_session failed")],
    )
    status, output = print_report(results)
    rows = re.findall(r"(?m)^\| (\w+) +\| ([\d.]*) +\|", output.partition("| Speedup |")[2])
    assert rows == [("detector", ""), ("upscaler", ""), ("swin_t", "1.00"), ("bert", "3.00"), ("unet", "4.00")]
    assert "architectures: 2.00x as a geometric mean, 2.50x at the median, 1.00x at worst, on the 2 of 4" in output
    assert "core: 3.00x as a geometric mean" in output
    assert "FAILED: upscaler on new: low: load_session failed" in output
    assert status == 1


@pytest.mark.parametrize(("build", "expected_status"), [("stock", 0), ("new", 1), (None, 1)])
def test_only_a_failure_of_the_baseline_is_tolerated(print_report, build, expected_status):
    assert print_report(Results(["stock", "new"], failures=[Failure("bert", build, "crash")]))[0] == expected_status


def test_results_of_release_0_1_0_are_readable(cli, tmp_path):
    result = '{"microseconds": 250, "first_seconds": 0.4, "error": 0.001, "fallbacks": []}'
    run = f'{{"model": "resnet50", "build": "whole", "precision": "low", "result": {result}, "peak_mib": 605}}'
    (tmp_path / "old.json").write_text(f'{{"runs": [{run}], "torch": {{"resnet50": 1000}}}}')
    status, output = cli("models", "--from-json", tmp_path / "old.json")
    assert status == 0
    assert "core: 4.00x as a geometric mean" in output


def test_published_results_cover_the_core_models():
    results = Results.read_json(Path(__file__).parents[2] / "docs" / "models.json")
    assert zoo.GROUPS["core"].keys() <= set(results.models)


@pytest.mark.parametrize("text", ["", "[]", '{"runs": [{}]}'])
def test_other_json_is_rejected(cli, tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    status, output = cli("models", "--from-json", tmp_path / "other.json")
    assert status == 2
    assert "is not a file from 'models --json'" in output


def test_groups_expand_without_duplicates():
    assert zoo.select_models(["crnn_origin", "recurrent", "bert"]) == ["crnn_origin", "crnn", "bert"]
