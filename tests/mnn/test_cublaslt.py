"""A plug-in finds cuBLASLt in the Python environment, and traces the outcome. This needs no GPU."""

import sys
from pathlib import Path

import pytest
from support import run_traced

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.plugin import create_emulator_toolset, create_nvcc_toolset, get_mnn_compiler
from generator.support.errors import MissingToolError
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts

# Loads the library. In a build without its header, queries support for a large GEMM, which prints the reason.
PROBE_SOURCE = """
#include "core/executor/nvidia/CublasLt.cu"
#include "execution/glue/DebugOptions.cu"

extern "C" __attribute__((visibility("default"))) void probe() {
    using namespace MNN::CUDA;
#ifdef OPGEN_HAS_CUBLASLT_HEADER
    CublasLt::get();
#else
    Gemm gemm{};
    gemm.params.m = gemm.params.n = gemm.params.channels = 4096;
    getGemmLibrary()->supports(gemm, {});
#endif
}
"""
LOADER_SCRIPT = """
import ctypes, sys
from generator.mnn.loader import add_library_directories
plugin = ctypes.CDLL(sys.argv[1])
sys.path[:] = sys.argv[2:]
add_library_directories(plugin, "cuda")
plugin.probe()
"""


@pytest.fixture
def run_probe(checkout, tmp_path):
    def build_and_run(toolset, search_path, *flags):
        sources = Renderer().render_with_harness(load_targets(requested=["cuda"])[0], load_ops(names=["Range"]))
        compiler = get_mnn_compiler(toolset, checkout).with_flags(*flags)
        # Discarding unused sections drops the references to the rest of the backend.
        link_job = LinkJob(
            toolset.linker.with_flags("-Xlinker", "--gc-sections"), (CompileJob(compiler, "probe.cpp"),), "probe.so"
        )
        (library,) = build_artifacts(sources | {"probe.cpp": PROBE_SOURCE}, [link_job])
        (tmp_path / "script.py").write_text(LOADER_SCRIPT)
        return run_traced(tmp_path / "script.py", library, *search_path)

    return build_and_run


def test_a_build_without_the_header_is_traced(run_probe):
    assert (
        run_probe(create_emulator_toolset(), [], "-ffunction-sections")
        == "[opgen] cuBLASLt: not used: built without cublasLt.h\n"
    )


def test_the_library_of_a_wheel_is_found(run_probe):
    headers = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/include/cublasLt.h")]
    if not headers:
        pytest.skip("NOT RUN: pip install --no-deps nvidia-cublas")
    try:
        toolset = create_nvcc_toolset(["sm_80"])
    except MissingToolError as error:
        pytest.skip(f"NOT RUN: {error}")
    flags = ("-isystem", str(headers[0].parent), "-Xcompiler=-ffunction-sections,-fdata-sections")
    without_wheel = run_probe(toolset, [], *flags)
    if "loaded" in without_wheel:
        pytest.skip("NOT RUN: the dynamic loader finds another cuBLASLt first")
    assert "[opgen] cuBLASLt: not used: libcublasLt.so." in without_wheel
    with_wheel = run_probe(toolset, [headers[0].parents[3]], *flags)
    assert with_wheel.startswith(f"[opgen] cuBLASLt: loaded {headers[0].parents[1]}/lib/libcublasLt.so.")
    assert "not used" not in with_wheel
