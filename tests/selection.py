"""A pytest plug-in that selects and orders the tests, and reports the groups that it deselects.

A test that is not expected to run is deselected, so a skip always means a missing tool. In CI that is a failure.
"""

import os
import re
from collections import Counter
from functools import cache
from importlib.util import find_spec

import pytest

from generator.runtime.runners.cuda import CudaRunner
from generator.support.errors import MissingToolError

GROUPS = ("gpu", "exhaustive", "torch")  # a test with several of these markers counts toward the first
DESELECTED_COUNTS = pytest.StashKey[dict[str, int]]()

# Tests that compile nothing, or only a few lines. They run first, so that their failures appear early.
COMPILER_FREE_PATHS = (
    "tests/benchmark/",
    "tests/cli/test_interruptions.py",
    "tests/codegen/test_generate.py",
    "tests/codegen/test_overrides.py",
    "tests/codegen/test_vendor_port.py",
    "tests/frontend/",
    "tests/mnn/test_install",
    "tests/mnn/test_schema.py",
    "tests/schema/",
    "tests/test_selection.py",
    "tests/toolchain/test_build_cache.py",
)


@cache
def get_gpu_error():
    try:
        CudaRunner()
    except MissingToolError as error:
        return str(error)
    return None


def get_deselection_reason(group, config):
    """Returns None if the tests of `group` can run."""
    if group == "gpu":
        return get_gpu_error()
    if group == "exhaustive":
        return None if config.getoption("exhaustive") else "pass --exhaustive"
    return None if find_spec("torch") and find_spec("transformers") else "pip install torch transformers"


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the tests that compile for minutes")


def pytest_configure(config):
    config.stash[DESELECTED_COUNTS] = {}
    # Runs in xdist's controller too, which collects nothing, and reports a worker's usage error as a crash.
    requested = re.findall(r"\w+", re.sub(r"\bnot\s*(\w+|\([^()]*\))", "", config.getoption("markexpr")))
    for group in GROUPS:
        if group in requested and (reason := get_deselection_reason(group, config)):
            raise pytest.UsageError(f"-m selects the {group} tests, which cannot run: {reason}")


@pytest.hookimpl(trylast=True)  # after -k and -m, and after pytest has grouped the tests by fixture
def pytest_collection_modifyitems(config, items):
    selected, deselected, counts = [], [], Counter()
    for item in items:
        groups = (group for group in GROUPS if item.get_closest_marker(group))
        if group := next((group for group in groups if get_deselection_reason(group, config)), None):
            counts[group] += 1
            deselected.append(item)
        else:
            selected.append(item)
    items[:] = sorted(selected, key=lambda item: not item.nodeid.startswith(COMPILER_FREE_PATHS))
    config.hook.pytest_deselected(items=deselected)
    config.stash[DESELECTED_COUNTS] = dict(counts)
    if hasattr(config, "workeroutput"):
        config.workeroutput["deselected_counts"] = dict(counts)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Takes the counts from an xdist worker. Every worker collects the same tests."""
    node.config.stash[DESELECTED_COUNTS] |= getattr(node, "workeroutput", {}).get("deselected_counts", {})


def pytest_terminal_summary(terminalreporter, config):
    counts = config.stash[DESELECTED_COUNTS]
    parts = [
        f"{counts[group]} {group} ({get_deselection_reason(group, config)})" for group in GROUPS if group in counts
    ]
    if parts:
        terminalreporter.write_line(f"NOT RUN: {', '.join(parts)}", yellow=True)


def fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"{reason} ({path}:{line}). CI allows no skip."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))
