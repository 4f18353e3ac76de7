"""`suite`: the classification of MNN's own test cases."""

import sys

import pytest

from generator.mnn.test_runner import CaseStatus, parse_test_result

# A mock of MNN's run_test.out, with each kind of failure that can look like a pass.
MOCK_PROGRAM = r"""
import os, sys, time
cases = {
    "op/good": "[opgen] gpu Raster: copy_direct_b32",
    "op/good_but_wrong": "",
    "op/stock": "CUDABackend Don't support type Svd, name",
    "op/opgen": "CUDABackend The Creator Don't support type Select",
    "op/missing": "Can't Find type=2 backend, use 0 instead",
    "op/crash": "",
    "op/slow": "",
}
failed = passed = 0
for name in (name for name in cases if name.startswith(sys.argv[1])):
    if name in os.environ["MNN_TEST_SKIP"].split(","):
        print(f"\tskip {name} (in MNN_TEST_SKIP)")
        continue
    print(f"\trunning {name}.\n{cases[name]}")
    if name == "op/crash":
        sys.exit(0)
    time.sleep(60 * (name == "op/slow"))
    failed += "wrong" in name
    passed += "wrong" not in name
print(f'TEST_CASE={{"name":"Unit Test ","failed":{failed},"passed":{passed}}}')
"""


@pytest.fixture
def program(tmp_path):
    names = ["good", "good_but_wrong", "stock", "opgen", "missing", "crash", "slow", "not_a_case"]
    (tmp_path / "program.py").write_text(MOCK_PROGRAM)
    path = tmp_path / "run_test.out"
    strings = "".join(f"op/{name}\0" for name in names)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/program.py" "$@"\n{strings}')
    path.chmod(0o755)
    return path


def test_each_case_is_classified_by_its_output(cli, program):
    status, output = cli("suite", program, "--timeout", "3")
    assert status == 1
    assert output.splitlines() == [
        "failed     op/crash: terminated early with status 0: running op/crash.",
        "passed     op/good: generated ops ran 1 times",
        "failed     op/good_but_wrong: result mismatch",
        "failed     op/missing: MNN does not have this backend, or found no device",
        "fell back  op/opgen: Select on the CPU; generated ops ran 0 times",
        "failed     op/slow: timed out after 3 s",
        "fell back  op/stock: Svd on the CPU; generated ops ran 0 times",
        "7 cases: 1 passed with no fallback, 2 passed by falling back (1 for a generated op), 4 failed",
    ]


@pytest.mark.parametrize(("match", "expected"), [("stock", 0), ("OPGEN", 1), ("nothing", 2)])
def test_exit_status(cli, program, match, expected):
    assert cli("suite", program, "--match", match)[0] == expected


@pytest.mark.parametrize(
    ("case", "case_output", "expected"),
    [
        ("op/Interp", "[opgen] gpu Interp: kernel\nInterpType:3 test failed!", CaseStatus.CPU_BUG),
        ("op/InterpInt8", "[opgen] gpu Interp: kernel\nInterpType:3 test failed!", CaseStatus.CPU_BUG),
        ("op/Interp", "[opgen] gpu Interp: kernel\nInterpType:2 test failed!", CaseStatus.FAILED),
        ("op/Interp", "InterpType:3 test failed!", CaseStatus.FAILED),
        ("op/resize", "[opgen] gpu Interp: kernel\nInterpType:3 test failed!", CaseStatus.FAILED),
    ],
)
def test_only_the_cubic_check_of_a_generated_interp_counts_as_a_cpu_bug(case, case_output, expected):
    output = f'running {case}.\n{case_output}\nTEST_CASE={{"name":"Unit Test ","failed":1,"passed":0}}'
    assert parse_test_result(case, 1, output).status is expected


def test_a_case_that_expects_a_cpu_bug_is_listed_and_does_not_fail_the_suite(cli, program, tmp_path):
    source = MOCK_PROGRAM.replace(
        '"op/good_but_wrong": ""', '"op/Interp": "[opgen] gpu Interp:\\nInterpType:3 test failed!"'
    )
    (tmp_path / "program.py").write_text(source.replace('"wrong"', '"Interp"'))
    status, output = cli("suite", program, "--match", "Interp")
    assert status == 0
    assert output.startswith("CPU bug    op/Interp: ")
    assert output.endswith("0 failed, 1 expecting a bug of MNN's CPU backend\n")
