"""Builds the C++ unit tests of the planners, the graph and the passes. They use doctest, and need no MNN or GPU."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from generator.codegen.compiler_flags import CXX_FLAGS
from generator.codegen.renderer import Renderer, SourceTree
from generator.frontend.registry import load_ops, load_targets
from generator.support.paths import TEMPLATES
from generator.toolchain.build_cache import CompileJob, LinkJob
from generator.toolchain.compilers import find_host_compiler
from generator.toolchain.unity_build import add_unity_sources
from generator.verification.cases.fused_reductions import REQUIRED_OPS

TEST_DIRECTORY = TEMPLATES.parent / "tests/cpp"  # absent from an installed package
TESTED_SOURCES = {"planners": r"execution/plan/.*\.cu", "passes": r"core/(ir|passes)/.*\.cu"}  # patterns of paths
_MAIN_SOURCE = "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n"


def render_test_tree(renderer: Renderer) -> SourceTree:
    """Returns the CUDA backend with the harness and the tests. Its ops supply formulas."""
    tree = renderer.render_with_harness(load_targets(requested=["cuda"])[0], load_ops(names=["PReLU", *REQUIRED_OPS]))
    tests = {f"tests/{file.name}": file.read_text("utf-8") for file in TEST_DIRECTORY.glob("*.[ch]pp")}
    return tree | tests | {"tests/Main.cpp": _MAIN_SOURCE}


def make_test_job(tree: SourceTree, test_files: Iterable[Path], uses_unity_build: bool = False) -> LinkJob:
    """With `uses_unity_build`, adds the unity-build files to `tree`."""
    sources = [path for path in tree if any(re.fullmatch(pattern, path) for pattern in TESTED_SOURCES.values())]
    sources += [*(f"tests/{file.name}" for file in sorted(test_files)), "tests/Main.cpp"]
    if uses_unity_build:
        sources = add_unity_sources(
            tree, sources, {"tests": r"tests/\w+Test\.cpp"} | TESTED_SOURCES, [".", "execution"]
        )
    compiler = find_host_compiler().with_flags("-O0", "-D_GLIBCXX_ASSERTIONS", "-I.", "-Iexecution", *CXX_FLAGS)
    linker = find_host_compiler().with_flags(*(["-fuse-ld=gold"] if shutil.which("ld.gold") else []))
    return LinkJob(linker, tuple(CompileJob(compiler, source) for source in sources), "unit_tests")
