"""A sample of the random graphs, and proof that their check can fail."""

import re
import subprocess
import sys
from pathlib import Path

from support import write_override

from generator.families import FAMILIES


def run_random_graphs(plugin, seeds, *options):
    command = [sys.executable, Path(__file__).with_name("random_graphs.py"), plugin, "--seeds", seeds, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def parse_counted_names(output, heading):
    return set(re.findall(r"(\w+) \d+", re.search(f"{heading}.*", output)[0]))


def test_a_sample_agrees_and_reaches_every_family_and_fusion(cuda_plugin):
    status, output = run_random_graphs(cuda_plugin, "0:48")
    assert status == 0, output
    assert parse_counted_names(output, "by feature") == {
        "attention",
        "copies",
        "elementwise",
        "epilogues",
        "graphs",
        "siblings",
    }
    assert parse_counted_names(output, "by family") == FAMILIES.keys()


def test_an_injected_bug_in_a_pass_is_detected(build_test_plugin, tmp_path):
    statement = "gemm.low = finalClamp.low"
    templates = write_override(tmp_path, "core/passes/FuseEpilogue.cu", statement, f"{statement} + 0.001f")
    plugin = build_test_plugin(templates=templates)
    status, output = run_random_graphs(plugin, "20:21")
    assert status == 1
    assert re.search(r"seed (\d+) mismatched: .* rounding explains .*\n  to repeat: .* --seeds \1\n", output)


def test_a_loss_of_three_mantissa_bits_is_detected(host_plugin):
    status, output = run_random_graphs(host_plugin, "2", "--run-in", "bf16")
    assert (status, "seed 2 mismatched" in output) == (1, True)


def test_fallbacks_are_counted(host_plugin, monkeypatch):
    monkeypatch.setenv("MNN_OPGEN_CPU_OPS", "UnaryOp")
    status, output = run_random_graphs(host_plugin, "0:3")
    assert status == 1
    assert re.search(r"fallbacks: UnaryOp: MNN_OPGEN_CPU_OPS names it \d", output)


def test_an_input_may_feed_an_op_on_the_cpu_and_one_on_the_device(host_plugin, monkeypatch):
    monkeypatch.setenv("MNN_OPGEN_CPU_OPS", "UnaryOp,Pooling,Softmax")
    assert " 0 mismatched, 0 crashed" in run_random_graphs(host_plugin, "0:18")[1]


def test_a_worker_that_crashes_is_counted_and_replaced(require_mnn, tmp_path):
    (tmp_path / "plugin.so").write_text("not a plug-in")
    status, output = run_random_graphs(tmp_path / "plugin.so", "0:2")
    assert status == 1
    assert "0 agree, 0 mismatched, 2 crashed" in output
