"""Compiler settings for building generated sources for the host emulator, which needs no GPU."""

import ctypes
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from generator.codegen.compiler_flags import ALIASING_FLAG, CXX_FLAGS
from generator.codegen.renderer import SourceTree
from generator.support.errors import MissingToolError
from generator.support.process import run_captured
from generator.toolchain.build_cache import CompileJob
from generator.toolchain.compilers import Tool, find_host_compiler

_SHARED = re.compile(r"//.*|\bextern __shared__|\b__shared__\s+([^;]+);")


def adapt_to_emulator(tree: SourceTree) -> SourceTree:
    """Rewrites each static __shared__ variable as a reference into `simt::shared`. Preserves line numbers."""

    def rewrite_declaration(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        declarators, count = match[1], 1
        while count:
            declarators, count = re.subn(r"\[[^][]*\]|<[^][<>]*>", " ", declarators)
        names = [re.findall(r"\w+", declarator)[-1] for declarator in declarators.split(",")]
        struct_name = f"Shared_{names[0]}"
        references = "".join(f" auto& {name} = simt::shared<{struct_name}>().{name};" for name in names)
        return f"struct {struct_name} {{ {match[1]}; }};{references}"

    return tree | {path: _SHARED.sub(rewrite_declaration, text) for path, text in tree.items() if "__shared__" in text}


def get_host_tool(sanitize: bool = False) -> Tool:
    compiler = find_host_compiler()
    flags = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1", "-DSIMT_SANITIZE")
    # The compiler itself is slower with the sanitizer's library preloaded, as it is in the process that starts it.
    return replace(compiler.with_flags(*flags), environment=("LD_PRELOAD=",)) if sanitize else compiler


def get_kernel_tool(sanitize: bool = False) -> Tool:
    flags = ("-O1", ALIASING_FLAG, "-ffp-contract=off", "-fsanitize=alignment", "-Icompat", "-Ihost")
    return get_host_tool(sanitize).with_flags(*flags, *CXX_FLAGS)


def get_emulator_objects(sanitize: bool = False) -> tuple[CompileJob, ...]:
    tool = get_host_tool(sanitize).with_flags("-O2", *CXX_FLAGS)
    return CompileJob(tool, "host/simt.cpp"), CompileJob(tool, "host/runtime.cpp")


def get_sanitizer_environment() -> dict[str, str]:
    """Returns the environment variables that preload AddressSanitizer, which must be a process's first library."""
    # The C++ library must also be loaded when the sanitizer resolves the functions that it intercepts.
    command, names = find_host_compiler().command, ("libasan.so", "libstdc++.so")
    libraries = [run_captured([*command, f"-print-file-name={name}"]).stdout.strip() for name in names]
    if not all(Path(library).is_absolute() for library in libraries):
        raise MissingToolError("the sanitizers need g++ with its AddressSanitizer library: install libasan")
    return {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}


def rerun_under_sanitizers(arguments: list[str]) -> int | None:
    """Runs the command again with AddressSanitizer preloaded. Returns its exit status, or None if it is loaded."""
    if hasattr(ctypes.CDLL(None), "__asan_init"):
        return None
    command = [sys.executable, "-m", "generator", *arguments]
    return subprocess.run(command, env=os.environ | get_sanitizer_environment()).returncode
