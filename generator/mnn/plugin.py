"""Builds a whole backend as a shared library that loads into MNN's Python wheel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from generator.codegen.compiler_flags import CXX_FLAGS, DEVICE_FLAGS, GEMM_SOURCES, LIBRARY_FLAGS, enable_wgmma
from generator.codegen.renderer import Renderer, SourceTree
from generator.codegen.translation_units import list_backend_units, list_host_sources
from generator.mnn.architectures import select_gencode_flags, select_sdk_architectures
from generator.mnn.checkout import Checkout
from generator.model.op import OpDef
from generator.model.target import Sdk, Target
from generator.support.errors import MissingToolError
from generator.toolchain import host_emulator as emulator
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts
from generator.toolchain.compilers import Tool, find_host_compiler, find_nvcc, find_sdk_program
from generator.toolchain.source_map import map_compile_errors
from generator.toolchain.unity_build import add_unity_sources

# MNN's wheel is built with libstdc++'s old string ABI. A plug-in with the new one loads, and corrupts the heap.
_WHEEL_ABI = "-D_GLIBCXX_USE_CXX11_ABI=0"

UNITY_GROUPS = {  # patterns of paths
    "executions": r"execution/\w+Execution\.cu",
    "planners": r"execution/plan/.*",
    "passes": r"core/(ir|passes)/.*",
    "core": r"(core|execution/glue)/.*",
}


@dataclass(frozen=True)
class Toolset:
    device: Tool  # compiles kernels
    host: Tool  # compiles sources without device code
    linker: Tool
    extra_objects: tuple[CompileJob, ...] = ()
    libraries: tuple[str, ...] = ()
    adapt_sources: Callable[[SourceTree], SourceTree] = dict

    def get_device_tool(self, source: str) -> Tool:
        return (
            replace(self.device, command=enable_wgmma(self.device.command)) if source in GEMM_SOURCES else self.device
        )


def create_emulator_toolset() -> Toolset:
    host = emulator.get_host_tool().with_flags("-O0", "-fno-rtti", "-Icompat", "-Ihost", *CXX_FLAGS)
    linker, objects = emulator.get_host_tool().with_flags("-shared"), emulator.get_emulator_objects()
    return Toolset(emulator.get_kernel_tool(), host, linker, objects, adapt_sources=emulator.adapt_to_emulator)


def create_nvcc_toolset(architectures: Sequence[str] | None) -> Toolset:
    nvcc = find_nvcc()
    compiler = nvcc.with_flags(*DEVICE_FLAGS, f"-Xcompiler={','.join(LIBRARY_FLAGS)}", "-Icompat", "-c")
    device = compiler.with_flags(*select_gencode_flags(nvcc, architectures))
    return Toolset(device, host=compiler.with_flags("-x", "c++"), linker=nvcc.with_flags("-shared"))


def create_sdk_toolset(target: Target, sdk: Sdk, architectures: Sequence[str] | None) -> Toolset:
    if (program := find_sdk_program(sdk.compiler, sdk)) is None:
        raise MissingToolError(
            f"{sdk.compiler} not found: install the {target.title} SDK, or build for an NVIDIA GPU with --on-nvidia"
        )
    root = Path(program).resolve().parent.parent
    compiler = Tool((program, *sdk.flags, *DEVICE_FLAGS, *LIBRARY_FLAGS, "-c"), environment=sdk.environment)
    names = architectures or select_sdk_architectures(compiler, sdk)
    defines = [f"-D{name}" for name in sdk.host_defines]
    return Toolset(
        device=compiler.with_flags(*(sdk.architecture_flag + name for name in names)),
        host=find_host_compiler().with_flags("-O2", *LIBRARY_FLAGS, *defines, f"-I{root / 'include'}", *CXX_FLAGS),
        linker=find_host_compiler().with_flags("-shared"),
        libraries=(f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", f"-l{sdk.library}"),
    )


def get_mnn_compiler(toolset: Toolset, checkout: Checkout) -> Tool:
    """Returns the compiler for host sources that include MNN's headers."""
    return replace(toolset.host, salt=checkout.headers_digest).with_flags(_WHEEL_ABI, *checkout.include_flags)


def build_plugin(
    checkout: Checkout, target: Target, ops: Sequence[OpDef], toolset: Toolset, renderer: Renderer
) -> Path:
    tree = toolset.adapt_sources(renderer.render_with_harness(target, ops))
    host = get_mnn_compiler(toolset, checkout)
    objects = (
        *(CompileJob(toolset.get_device_tool(unit.source), unit.source) for unit in list_backend_units(ops)),
        *(CompileJob(host, source) for source in add_unity_sources(tree, list_host_sources(tree, ops), UNITY_GROUPS)),
        CompileJob(host.with_flags(f"-DOPGEN_HEADERS=h{checkout.fingerprint}"), "harness/Plugin.cpp"),
        *toolset.extra_objects,
    )
    link = LinkJob(toolset.linker, objects, f"libmnn_opgen_{target.name}.so", toolset.libraries)
    with map_compile_errors(ops, tree):
        return build_artifacts(tree, [link])[0]
