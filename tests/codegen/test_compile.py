"""The output under real compilers, with warnings as errors."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import EXTRA_OPDEFS, ONE_OF_EACH

from generator.codegen.compiler_flags import get_gencode_flag
from generator.codegen.renderer import Renderer
from generator.codegen.translation_units import list_backend_units, list_host_sources
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.plugin import UNITY_GROUPS, create_sdk_toolset
from generator.support.errors import MissingToolError
from generator.toolchain.build_cache import CompileJob, build_artifacts
from generator.toolchain.compilers import find_nvcc
from generator.toolchain.unity_build import add_unity_sources

WARNINGS = ("-Wall", "-Wextra", "-Werror")

# Headers of libraries that come with a full toolkit, or as wheels.
NVIDIA_WHEELS = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/include")]


def find_strict_nvcc():
    try:
        tool = find_nvcc()
    except MissingToolError as error:
        pytest.skip(f"NOT COMPILED: {error}")
    return tool.with_flags("-std=c++17", "-Werror=all-warnings", f"-Xcompiler={','.join(WARNINGS)}", "-Icompat", "-c")


def add_mnn_includes(tool, checkout, *directories):
    includes = [*checkout.include_flags, *(flag for directory in directories for flag in ("-isystem", str(directory)))]
    return replace(tool, salt=checkout.headers_digest).with_flags(*includes)


def render_backend(name):
    """MUSA's output goes through the same compilers as CUDA's here, so a sample of its ops is enough."""
    ops = load_ops([EXTRA_OPDEFS], ONE_OF_EACH if name == "musa" else None)
    (target,) = load_targets(requested=[name])
    return target, ops, Renderer().render_backend(target, ops)


def assert_compiles(tree, tool, sources):
    assert sources
    assert all(path.stat().st_size for path in build_artifacts(tree, [CompileJob(tool, source) for source in sources]))


def add_unity_source(tree, sources):
    """Batches the sources as a plug-in's build does. One Execution stays alone, and clang-tidy compiles each other."""
    alone = [path for path in sources if re.fullmatch(r"execution/\w+Execution.cu", path)][:1]
    return [*alone, *add_unity_sources(tree, [path for path in sources if path not in alone], UNITY_GROUPS)]


@pytest.mark.parametrize("name", ["cuda", pytest.param("musa", marks=pytest.mark.exhaustive)])
def test_kernels_compile_with_nvcc(name):
    target, ops, tree = render_backend(name)
    tool = find_strict_nvcc().with_flags(get_gencode_flag("90a"), "-O3")
    artifacts = build_artifacts(tree, [CompileJob(tool, unit.source) for unit in list_backend_units(ops)])
    for unit, artifact in zip(list_backend_units(ops), artifacts, strict=True):
        symbols = set(re.findall(rf"mnn_{name}_(\w+)", artifact.read_bytes().decode("latin-1")))
        assert {kernel.name for kernel in unit.select_kernels(target)} <= symbols


@pytest.mark.parametrize("name", ["cuda", pytest.param("musa", marks=pytest.mark.exhaustive)])
def test_host_sources_compile_against_mnn(checkout, name):
    _, ops, tree = render_backend(name)
    tool = add_mnn_includes(find_strict_nvcc(), checkout, *NVIDIA_WHEELS).with_flags("-x", "c++")
    assert_compiles(tree, tool, add_unity_source(tree, [*list_host_sources(tree, ops), "Register.cpp"]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["cuda", "musa"])
def test_every_header_is_self_contained(checkout, name):
    _, ops, tree = render_backend(name)
    tool = add_mnn_includes(find_strict_nvcc(), checkout, *NVIDIA_WHEELS).with_flags("-x", "c++")
    # A source includes its own header first, which already shows this for that header.
    standalone = [path for path in tree if path.endswith(".hpp") and path.removesuffix("hpp") + "cu" not in tree]
    # The headers of a family's ops come from the same templates.
    redundant_ops = {op.name for op in ops} - {op.name for op in {op.family: op for op in ops}.values()}
    standalone = [
        path for path in standalone if re.sub(r"(Kernels|Plan)\.hpp", "", Path(path).name) not in redundant_ops
    ]
    headers = {f"standalone/{Path(path).name}.cpp": f'#include "../{path}"\n' for path in standalone}
    assert_compiles(tree | headers, tool, list(headers))


@pytest.mark.parametrize("name", ["cuda", pytest.param("musa", marks=pytest.mark.exhaustive)])
def test_ops_compile_against_the_stock_core(checkout, name):
    # MNN's CUDA core includes cuBLAS and cuSOLVER.
    toolkit = [Path("/usr/local/cuda/include"), Path("/usr/include")]
    if name == "cuda" and not any((directory / "cusolverDn.h").exists() for directory in [*NVIDIA_WHEELS, *toolkit]):
        pytest.skip("NOT COMPILED: pip install --no-deps nvidia-cublas nvidia-cusolver")
    target, ops, tree = render_backend(name)
    tree[f"core/{target.backend}.hpp"] = f"#include <backend/{name}/core/{target.backend}.hpp>\n"
    sources = add_unity_source(
        tree,
        [
            path
            for path in list_host_sources(tree, ops)
            if path.startswith("execution/glue/") or path.endswith("Execution.cu")
        ],
    )
    assert_compiles(
        tree, add_mnn_includes(find_strict_nvcc(), checkout, *NVIDIA_WHEELS).with_flags("-x", "c++"), sources
    )


def test_a_handwritten_op_compiles_against_the_generated_core(checkout):
    _, _, tree = render_backend("cuda")
    for name in ("ArgMinExecution.cu", "ArgMinExecution.hpp"):
        tree[f"execution/{name}"] = (checkout.root / "source/backend/cuda/execution" / name).read_text("utf-8")
    tree["backend/cuda/core/CUDABackend.hpp"] = '#include "../../../core/CUDABackend.hpp"\n'
    tool = add_mnn_includes(find_strict_nvcc(), checkout).with_flags("-w", "-I.")
    assert_compiles(tree, tool, ["execution/ArgMinExecution.cu"])


@pytest.mark.parametrize("architecture", ["75", pytest.param("80", marks=pytest.mark.exhaustive)])
def test_gemm_kernels_compile_for_older_architectures(architecture):
    _, _, tree = render_backend("cuda")
    assert_compiles(
        tree,
        find_strict_nvcc().with_flags(get_gencode_flag(architecture)),
        ["execution/kernel/contraction/ContractionKernels.cu"],
    )


@pytest.mark.parametrize(
    ("architecture", "names"),
    [
        ("gfx90a", [*ONE_OF_EACH, "Histogram", "ROIAlign", "Where"]),
        *(pytest.param(item, None, marks=pytest.mark.exhaustive) for item in ("gfx90a", "gfx1030")),
    ],
)
def test_hip_compiles_with_hipcc(checkout, architecture, names):
    if shutil.which("hipcc") is None:
        pytest.skip("NOT COMPILED: install hipcc, libamdhip64-dev and rocm-device-libs")
    target, _, tree = render_backend("hip")
    ops = load_ops(names=names)
    toolset = create_sdk_toolset(target, target.sdk, [architecture])
    device = toolset.device.with_flags(*WARNINGS, "-Wno-unused-command-line-argument")
    artifacts = build_artifacts(tree, [CompileJob(device, unit.source) for unit in list_backend_units(ops)])
    assert all(architecture.encode() in path.read_bytes() for path in artifacts)
    tree = Renderer().render_backend(target, ops := load_ops(names=["Raster", "Select"]))
    # The planners, the IR and the passes include no vendor header, so the sample leaves them out.
    vendor_neutral = ("execution/plan/", "core/ir/", "core/passes/") if names else ()
    sources = [path for path in list_host_sources(tree, ops) if not path.startswith(vendor_neutral)]
    assert_compiles(
        tree, add_mnn_includes(toolset.host, checkout).with_flags("-O0", *WARNINGS), add_unity_source(tree, sources)
    )
