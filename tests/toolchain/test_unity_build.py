import subprocess

import pytest

from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts
from generator.toolchain.compilers import find_host_compiler
from generator.toolchain.unity_build import add_unity_sources


def wrap_in_anonymous_namespace(code):
    return f"namespace {{\n{code}\n}}  // namespace\n"


@pytest.mark.parametrize(
    "declaration",
    [
        "struct Axis {};",
        "enum class Axis {};",
        "using Axis = int;",
        "constexpr int Axis = 1;",
        "const char* const Axis[] = {};",
        "template <typename T>\nstd::optional<T> Axis(T value) {}",
        "std::function<void(int)> Axis(int value) {}",
    ],
)
@pytest.mark.parametrize("order", [("a.cu", "b.cu"), ("b.cu", "a.cu")])
def test_internal_name_conflicts_with_a_header_of_another_source(declaration, order):
    tree = {"a.cu": wrap_in_anonymous_namespace(declaration), "b.cu": '#include "b.hpp"\n', "b.hpp": "int Axis();\n"}
    assert add_unity_sources(tree, order, {"all": ".*"}) == ["all0.cpp", "all1.cpp"]


def test_sources_are_grouped_by_the_first_matching_pattern():
    tree = dict.fromkeys(["x/a.cu", "x/y/b.cu", "x/c.cu", "d.cu"], "int getValue();\n")
    assert add_unity_sources(tree, list(tree), {"y": "x/y/.*", "x": "x/.*"}) == ["y0.cpp", "x0.cpp", "d.cu"]
    assert tree["x0.cpp"] == '#include "x/a.cu"\n#include "x/c.cu"\n'


def test_overloads_with_internal_linkage_do_not_resolve_across_sources():
    tree = {
        "a.cpp": "static int getValue(int) { return 1; }\nint getFirst() { return getValue(0); }\n",
        "b.cpp": "static int getValue(long) { return 2; }\nint getSecond() { return getValue(0); }\n",
        "main.cpp": "int getFirst();\nint getSecond();\nint main() { return 10 * getFirst() + getSecond(); }\n",
    }
    compiler = find_host_compiler()
    units = add_unity_sources(tree, list(tree), {"all": ".*"})
    job = LinkJob(compiler, tuple(CompileJob(compiler.with_flags("-c"), unit) for unit in units), "program")
    assert len(units) == 2
    assert subprocess.run(build_artifacts(tree, [job])).returncode == 12
