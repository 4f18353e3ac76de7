"""ONNX's node tests and whole models, converted with default options and run through Modules."""

import json
import os
import re
from pathlib import Path

import pytest
from support import run_traced

SCRIPT_DIRECTORY = Path(__file__).parent

# Control flow, recurrent networks and ops whose operands MNN reads on the host, which a random sample rarely has.
FIXED_CASES = r"^test_(if|loop11|gru_bidirectional|lstm_defaults|eyelike_with_dtype|matmul_1d_1d|convtranspose_1d)\b"


def require_modules(*names):
    for name in names:
        pytest.importorskip(name, reason=f"NOT RUN INSIDE MNN: pip install {name}")


def run_script(name, *arguments):
    """Fails unless the script exits with 0, and returns its output. Autotuning would emulate each GEMM many times."""
    require_modules("onnx", "onnxruntime")
    return run_traced(SCRIPT_DIRECTORY / name, *map(str, arguments), MNN_OPGEN_TRACE="0", MNN_OPGEN_OFF="tuning")


def check_nodes(plugin, directory, *options):
    """Returns the reports of the cases that MNN's CPU passes."""
    run_script("node_conformance.py", plugin, "--json", directory / "reports.jsonl", *options)
    reports = map(json.loads, (directory / "reports.jsonl").read_text().splitlines())
    return [report for report in reports if report["cpu"]["status"] == "passed"]


def test_a_seeded_sample_of_node_tests(plugin, tmp_path):
    assert len(check_nodes(plugin, tmp_path, "--sample", 120)) >= 40


def test_node_tests_of_control_flow_and_host_operands(plugin, tmp_path):
    assert len(check_nodes(plugin, tmp_path, "--match", FIXED_CASES)) >= 7


@pytest.mark.exhaustive
def test_every_node_test(plugin, tmp_path):
    assert len(check_nodes(plugin, tmp_path, "--jobs", os.cpu_count())) >= 1500


def test_an_injected_bug_fails_its_node_tests(mutated_plugin, tmp_path):
    with pytest.raises(AssertionError, match=r"test_leakyrelu_example \[high\] wrong"):
        check_nodes(mutated_plugin, tmp_path, "--match", "^test_leakyrelu_example$")


def check_model(plugin, model, precisions=("high", "normal", "low", "bf16")):
    output = run_script("model_conformance.py", plugin, "--models", model, "--precisions", *precisions)
    assert set(re.findall(rf"{model} \[(\w+)\] passed", output)) >= set(precisions)


@pytest.mark.parametrize("model", ["minilm", pytest.param("whisper_decoder", marks=pytest.mark.exhaustive)])
def test_published_models_in_fp16(cuda_plugin, model):
    require_modules("huggingface_hub")
    check_model(cuda_plugin, model, ["low"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("model", ["minilm", "whisper_decoder"])
def test_published_models_in_every_precision(cuda_plugin, model):
    require_modules("huggingface_hub")
    check_model(cuda_plugin, model)


@pytest.mark.exhaustive
def test_speech_synthesis_in_fp32(cuda_plugin):
    require_modules("huggingface_hub")
    check_model(cuda_plugin, "piper", ["high", "normal"])


@pytest.mark.gpu
@pytest.mark.exhaustive
@pytest.mark.parametrize("model", ["whisper_encoder", "distilgpt2", "smollm2"])
def test_published_models_that_are_too_large_to_emulate(get_plugin, model):
    require_modules("huggingface_hub", "torch", "transformers")
    check_model(get_plugin("cuda", "nvidia"), model)


@pytest.mark.torch
@pytest.mark.parametrize("model", ["seeded_bert", "seeded_gpt2", "seeded_llama", "seeded_wav2vec2"])
def test_small_exported_models(cuda_plugin, model):
    check_model(cuda_plugin, model)


def test_the_cpu_is_never_tested_in_place_of_the_plugin(host_plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(AssertionError, match="found no device"):
        check_nodes(host_plugin, tmp_path, "--sample", 1)
