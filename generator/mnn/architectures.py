"""Selects the GPU architectures that a plug-in is compiled for."""

import re
import sys
from collections.abc import Sequence

from generator.codegen.compiler_flags import CPU_AGENT, get_gencode_flag
from generator.mnn.devices import list_visible_gpus
from generator.model.target import Sdk, Target
from generator.support.errors import CompileError, UserError
from generator.support.process import run_captured
from generator.toolchain.build_cache import CompileJob, build_artifacts
from generator.toolchain.compilers import Tool, find_sdk_program


def select_gencode_flags(compiler: Tool, requested: Sequence[str] | None) -> list[str]:
    """Returns nvcc's flags for machine code and PTX: for `requested`, or else the visible GPUs, or the defaults."""
    result = run_captured([*compiler.command, "--list-gpu-code"])
    supported = sorted(map(int, re.findall(r"(?m)^sm_(\d+)$", result.stdout)))
    if not supported:
        raise CompileError(f"'nvcc --list-gpu-code' failed:\n{result.stdout}{result.stderr}".rstrip())
    if requested:
        machine_code = {name.removeprefix("sm_") for name in requested}
        ptx = {name.rstrip("af") for name in machine_code}
        if unknown := [name for name in machine_code if name.rstrip("af") not in map(str, supported)]:
            choices = ", ".join(f"sm_{number}" for number in supported)
            raise UserError(f"--arch: this nvcc cannot compile for '{min(unknown)}'; choose from {choices}")
    else:
        baseline = max(supported[0], Target.default_capabilities[0])
        visible = {gpu.capability for gpu in list_visible_gpus()}
        usable = {capability for capability in visible if capability >= supported[0]}
        _report_unsupported("nvcc", [f"sm_{capability}" for capability in sorted(visible - usable)], bool(usable))
        nearest = {
            capability: max(number for number in supported if number <= capability)
            for capability in usable or {max(capability, baseline) for capability in Target.default_capabilities}
        }
        # Machine code runs only within its major version. The baseline's PTX keeps the plug-in working on older GPUs.
        machine_code = {str(number) for capability, number in nearest.items() if number // 10 == capability // 10}
        ptx = set(map(str, {baseline, *nearest.values()}))
    return [*map(get_gencode_flag, sorted(machine_code)), *(get_gencode_flag(name, "compute") for name in sorted(ptx))]


def select_sdk_architectures(compiler: Tool, sdk: Sdk) -> list[str]:
    """Returns those of the installed GPUs, or else the target's defaults, except those that `compiler` rejects."""
    detector = find_sdk_program(sdk.detector, sdk) if sdk.detector else None
    result = run_captured([detector]) if detector else None
    installed = sorted(set(result.stdout.split()) - {CPU_AGENT}) if result and result.returncode == 0 else []
    errors: dict[str, CompileError] = {}
    candidates = installed or list(sdk.architectures)
    for name in candidates:
        try:
            job = CompileJob(compiler.with_flags(sdk.architecture_flag + name), "probe.cu")
            build_artifacts({"probe.cu": ""}, [job], quiet=True)
        except CompileError as error:
            errors[name] = error
    accepted = [name for name in candidates if name not in errors]
    _report_unsupported(sdk.compiler, list(errors), bool(accepted), next(iter(errors.values()), None))
    return accepted


def _report_unsupported(compiler: str, names: Sequence[str], has_others: bool, cause: Exception | None = None) -> None:
    """Prints a warning, or without `has_others` raises UserError."""
    message = f"this {compiler} cannot compile for {', '.join(names)}"
    if names and not has_others:
        raise UserError(f"{message}; install a version that can, or pass --arch" + (f"\n{cause}" if cause else ""))
    if names:
        print(f"warning: {message}, which the plug-in will not support", file=sys.stderr)
