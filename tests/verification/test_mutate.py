import ctypes
import re
import sys
import tomllib
from collections import Counter

import pytest
from support import write_override

from generator.families import FAMILIES
from generator.verification.cpp_tests import TESTED_SOURCES
from generator.verification.mutation.call_graph import find_definitions
from generator.verification.mutation.isolation import find_first_failure, run_program
from generator.verification.mutation.kernel_target import KernelTarget
from generator.verification.mutation.operators import (
    KERNEL_OPERATORS,
    PLANNER_OPERATORS,
    generate_mutants,
    sample_mutants,
)
from generator.verification.mutation.planner_target import PlannerTarget

SCAN = "kernel/scan/Scan.cuh"

# The operators match identifiers and formatting, so a rename can remove sites silently.
MIN_MUTANT_COUNTS = {
    "kernels": {
        "past": 110,
        "short": 110,
        "barrier": 29,
        "stride": 93,
        "narrow": 48,
        "half": 33,
        "start": 52,
        "unwritten": 76,
    },
    "planners": {"boundary": 270, "negation": 280, "connector": 270, "arithmetic": 450, "deletion": 680},
    "passes": {"boundary": 40, "negation": 90, "connector": 100, "arithmetic": 32, "deletion": 110},
}


@pytest.fixture(scope="module")
def targets():
    return {"kernels": KernelTarget(None)} | {kind: PlannerTarget(None, each) for kind, each in TESTED_SOURCES.items()}


@pytest.mark.parametrize("kind", MIN_MUTANT_COUNTS)
def test_each_operator_finds_its_minimum_number_of_sites(targets, kind):
    counts = Counter(mutant.operator.name for mutant in targets[kind].mutants.values())
    assert counts.keys() == MIN_MUTANT_COUNTS[kind].keys()
    assert {name: count for name, count in counts.items() if count < MIN_MUTANT_COUNTS[kind][name]} == {}


def test_vendor_conditionals_hide_no_code_from_the_operators(targets):
    assert "hasConstantWeights" in targets["kernels"].mutants["Depthwise.depthwiseConv.past.1"].line
    lines = [mutant.line for mutant in KernelTarget(None, target_name="musa").mutants.values()]
    assert "if (row > params.m) {" in lines
    assert not any("hasConstantWeights" in line for line in lines)


def test_planner_operators_skip_templates_strings_comments_and_declarations():
    source = """Status check(const std::vector<int>& sizes, Plan* plan) {
    const int total = sizes[0] * 2;  // a < b
    OPGEN_TRY(require(total >= 1 && plan != nullptr,
                      describe("a == b" + name)));
    plan->offset = last - sizes.begin();
    return {};
}
"""
    mutants = generate_mutants(find_definitions("A.cu", source), PLANNER_OPERATORS)
    assert {name: mutant.line for name, mutant in mutants.items()} == {
        "A.check.boundary.1": "OPGEN_TRY(require(total > 1 && plan != nullptr,",
        "A.check.negation.1": "OPGEN_TRY(require(total >= 1 && plan == nullptr,",
        "A.check.connector.1": "OPGEN_TRY(require(total >= 1 || plan != nullptr,",
        "A.check.arithmetic.1": "const int total = sizes[0] + 2;  // a < b",
        "A.check.deletion.1": "if (false) OPGEN_TRY(require(total >= 1 && plan != nullptr,",
        "A.check.deletion.2": "if (false) plan->offset = last - sizes.begin();",
    }


def test_a_seeded_sample_is_killed(cli):
    status, printed = cli(
        "mutate", "--ops", "CumProd,CumSum,GridSample,Interp,LayerNorm,Softmax", "--sample", 8, "--seed", 1
    )
    assert status == 0, printed
    killed, equivalent = map(int, re.search(r"8 injected, (\d+) killed, (\d+) equivalent", printed).groups())
    assert killed + equivalent == 8
    assert killed > equivalent


@pytest.mark.exhaustive
def test_an_out_of_bounds_read_is_killed_under_the_sanitizers(cli):
    status, printed = cli("mutate", "--ops", "CumSum", "--only", "Scan.scanRows.past.4")
    assert status == 0, printed
    assert "under the sanitizers: crashed" in printed


def test_a_sample_covers_every_family_and_operator(targets):
    families = {mutant: targets["kernels"].get_family(mutant) for mutant in targets["kernels"].mutants.values()}
    sample = sample_mutants(families, 100, seed=0)
    assert len(set(sample)) == 100
    assert {families[mutant] for mutant in sample} == {*FAMILIES, "elementwise", "reduction", "shared"}
    assert {mutant.operator for mutant in sample} == set(KERNEL_OPERATORS)
    assert sample == sample_mutants(dict(reversed(families.items())), 100, 0) != sample_mutants(families, 100, 1)


@pytest.mark.parametrize("kinds", [["kernels"], ["planners", "passes"]], ids=" and ".join)
def test_no_exemption_has_expired(targets, kinds):
    sections = tomllib.loads(targets[kinds[0]].exemptions_path.read_text("utf-8"))
    listed = [name for groups in sections.values() for group in groups for name in group["mutants"]]
    assert listed
    assert sorted(name for kind in kinds for name in targets[kind].find_exemptions()) == sorted(listed)


def test_the_unit_tests_kill_a_mutant_of_a_pass_but_not_one_of_dead_code(cli, tmp_path):
    old = "bool aliasIdentity("
    new = f"bool isZero(int count) {{\n    return count == 0;\n}}\n\n{old}"
    templates = write_override(tmp_path, "core/passes/EliminateCopies.cu", old, new)
    names = "*.aliasIdentity.negation.1,*.isZero.*"
    status, printed = cli("mutate", "--kind", "passes", "--templates", templates, "--only", names)
    assert status == 1
    assert re.search(r"killed EliminateCopies.aliasIdentity.negation.1: .*\n  .* transpose.*: failed", printed)
    assert "passes: 2 injected, 1 killed, 0 equivalent, 0 untestable, 1 survived, 0 not compiled" in printed


def test_planners_cannot_be_mutated_without_the_unit_tests(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(PlannerTarget, "exemptions_path", tmp_path / "missing.toml")
    status, printed = cli("mutate", "--kind", "planners", "--list")
    assert status == 2
    assert "needs tests/cpp" in printed


def test_ops_cannot_select_mutants_of_planners(cli):
    status, printed = cli("mutate", "--kind", "planners", "--ops", "CumSum", "--list")
    assert status == 2
    assert "do not apply to --kind planners" in printed


def test_a_survivor_or_a_mutant_that_does_not_compile_fails_the_command(cli, tmp_path):
    old = "    ScanItem<Rule> item(params);\n    if (!item.isValid) {"
    new = f"    [[maybe_unused]] float total = 0;\n    [[maybe_unused]] void* sum = 0;\n{old}"
    arguments = ["mutate", "--ops", "CumProd", "--templates", write_override(tmp_path, SCAN, old, new), "--only"]
    status, printed = cli(*arguments, "Scan.scanColumns.start.1")
    assert status == 1
    assert "1 injected, 0 killed, 0 equivalent, 0 untestable, 1 survived, 0 not compiled" in printed
    status, printed = cli(*arguments, "Scan.scanColumns.start.2")
    assert status == 1
    assert "0 killed, 0 equivalent, 0 untestable, 0 survived, 1 not compiled" in printed


def test_a_case_that_fails_without_the_mutation_kills_nothing(cli, tmp_path):
    templates = write_override(tmp_path, SCAN, "params.exclusive ? carryIn : item.carry", "carryIn")
    arguments = ["--ops", "CumProd", "--templates", templates, "--only", "Scan.scanColumns.stride.1"]
    status, printed = cli("mutate", *arguments)
    assert status == 1
    assert "fails without a mutation" in printed


def test_mutants_stay_out_of_the_cache(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MNN_OPGEN_CACHE", str(tmp_path))
    assert cli("mutate", "--ops", "CumProd", "--only", "Scan.scanColumns.unwritten.1")[0] == 0
    assert len(list(tmp_path.glob("*/CumProdKernels.so"))) == 1


def test_a_pattern_that_matches_nothing_is_an_error(cli):
    status, printed = cli("mutate", "--ops", "CumSum", "--only", "Sort.*")
    assert status == 2
    assert "no mutant" in printed


def loop_forever():
    while True:
        pass


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda: None, None),
        (lambda: "mismatch", (1, "mismatch")),
        (lambda: ctypes.string_at(8, 1), (1, "crashed")),
        (loop_forever, (1, "timed out")),
    ],
)
def test_a_crash_or_a_timeout_is_a_failure_of_its_step(step, expected):
    assert find_first_failure([lambda: None, step, lambda: None], cpu_seconds=0.2) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("print('output')", None),
        ("print('output'); exit(1)", ("failed", "output\n")),
        ("import os; os.abort()", ("crashed", "")),
        ("while True: pass", ("timed out", "")),
        ("bytes(4 << 30)", ("failed", "")),
    ],
)
def test_a_program_runs_with_a_timeout_and_a_memory_limit(script, expected):
    assert run_program([sys.executable, "-c", script], cpu_seconds=0.5) == expected
