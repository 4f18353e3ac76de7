"""An op's generated planner and kernels, built and loaded on a runner."""

import fnmatch
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from generator.codegen.compiler_flags import CXX_FLAGS
from generator.codegen.renderer import Renderer, SourceTree
from generator.codegen.translation_units import list_op_units, split_into_shards
from generator.model.dtype import DATA_TYPES
from generator.model.op import OpDef, add_dependencies
from generator.model.target import Target
from generator.runtime.arrays import Array, find_data_type, from_device_bytes, to_device_bytes
from generator.runtime.planner import Plan, Planner, Tensor, UnsupportedError
from generator.runtime.runners.base import Launcher, Runner
from generator.support.errors import LaunchError
from generator.toolchain.build_cache import BuildJob, CompileJob, LinkJob, build_artifacts
from generator.toolchain.host_emulator import get_host_tool
from generator.toolchain.source_map import map_compile_errors
from generator.toolchain.unity_build import add_unity_sources

# Outputs, scratch and guard bands are initialised to this byte.
POISON = 0xA5


def describe_tensor(array: Array, packed: bool = False) -> Tensor:
    dtype = find_data_type(array.dtype)
    if dtype is None:
        raise UnsupportedError(f"no kernel stores {array.dtype}; use {', '.join(each.name for each in DATA_TYPES)}")
    return Tensor(dtype, array.shape, packed, float(array.reshape(-1)[0]) if array.size == 1 else 0)


@dataclass(frozen=True)
class CompiledOp:
    op: OpDef
    runner: Runner
    planner: Planner
    launch: Launcher

    def write_constants(self, plan: Plan, addresses: Sequence[int]) -> None:
        for buffer, data in plan.constants.items():
            self.runner.write(addresses[buffer], np.frombuffer(data, np.uint8))

    def execute(
        self, plan: Plan, inputs: Sequence[Array], tensors: Sequence[Tensor], guarded: bool = False
    ) -> list[Array]:
        """Returns the outputs. With `guarded`, an out-of-bounds write or nonzero padding raises LaunchError."""
        runner = self.runner
        guard = runner.guard_bytes if guarded else 0
        stored = [to_device_bytes(array, tensor.packed) for array, tensor in zip(inputs, tensors, strict=True)]
        with runner.activate(), ExitStack() as stack:
            addresses = [stack.enter_context(runner.allocate(size + 2 * guard)) + guard for size in plan.buffer_bytes]
            for address, size in zip(addresses, plan.buffer_bytes, strict=True) if guarded else ():
                runner.fill(address - guard, POISON, size + 2 * guard)
            for address, data in zip(addresses, stored, strict=False):
                runner.write(address, data)
            self.write_constants(plan, addresses)
            for launch in plan.launches:
                params = launch.bind_params(addresses)
                self.launch(launch.kernel, launch.blocks, launch.threads, launch.shared_bytes, params)
            output_indices = range(len(stored), len(stored) + len(plan.outputs))
            written = [runner.read(addresses[index], plan.buffer_bytes[index]) for index in output_indices]
            if guarded:
                self._check_buffers(plan, addresses, stored)
        results = [from_device_bytes(d, o.dtype, o.shape, o.packed) for d, o in zip(written, plan.outputs, strict=True)]
        if guarded and any(np.ascontiguousarray(padding).view(np.uint8).any() for _, padding in results):
            raise LaunchError("the output's padding lanes are not all zero")
        return [output for output, _ in results]

    def _check_buffers(self, plan: Plan, addresses: Sequence[int], inputs: Sequence[Array]) -> None:
        guard = self.runner.guard_bytes
        names = [f"input {index}" for index in range(len(inputs))] + ["the output"] * len(plan.outputs)
        for index, (address, size) in enumerate(zip(addresses, plan.buffer_bytes, strict=True)):
            name = names[index] if index < len(names) else "scratch"
            for side, start in (("before", address - guard), ("after", address + size)):
                if (self.runner.read(start, guard) != POISON).any():
                    raise LaunchError(f"a kernel wrote into the guard band {side} {name}")
            if index < len(inputs) and not np.array_equal(self.runner.read(address, size), inputs[index]):
                raise LaunchError(f"a kernel wrote into {name}")


def compile_ops(
    ops: Sequence[OpDef],
    target: Target,
    runner: Runner,
    renderer: Renderer,
    quiet: bool = False,
    tree: SourceTree | None = None,
) -> list[CompiledOp]:
    """The fusion test ops have no sources of their own, so they need the `tree` of the ops that they accompany."""
    tree = runner.adapt_sources(tree or renderer.render_with_harness(target, ops))
    # Planners run for microseconds here, so they are compiled without optimisation.
    tool = get_host_tool(runner.sanitize)
    compiler = tool.with_flags("-O0", *CXX_FLAGS)
    units = list(dict.fromkeys(unit for op in ops for unit in list_op_units(op)))
    # If `tree` has shards of an op's unit, they replace the unit.
    shards = {op.unit: list(split_into_shards(op)) for op in add_dependencies(ops)} if runner.name == "host" else {}
    units = [each for unit in units for each in [s for s in shards.get(unit, ()) if s.source in tree] or [unit]]
    jobs: list[BuildJob] = [runner.make_kernel_job(unit) for unit in units]
    for op in ops:
        patterns = op.harness_sources or (f"harness/{op.name}Planner.cpp",)
        sources = [path for pattern in patterns for path in fnmatch.filter(tree, pattern)]
        sources = add_unity_sources(tree, sources, {"passes": "core/.*"}) + renderer.list_planner_sources(op)
        objects = tuple(CompileJob(compiler, path) for path in sources if path in tree)
        jobs.append(LinkJob(tool.with_flags("-shared"), objects, "Planner.so"))
    with map_compile_errors(ops, tree):
        artifacts = build_artifacts(tree, jobs, quiet)
    launchers: dict[str, Launcher] = {}
    with runner.activate():
        for unit, artifact in zip(units, artifacts, strict=False):
            launchers |= dict.fromkeys((kernel.name for kernel in unit.kernels), runner.load_kernels(artifact, target))

    def launch(kernel: str, blocks: int, threads: int, shared_bytes: int, params: bytes) -> None:
        if kernel not in launchers:
            raise LaunchError(f"there is no kernel {kernel}")
        launchers[kernel](kernel, blocks, threads, shared_bytes, params)

    planners = zip(ops, artifacts[len(units) :], strict=True)
    limits = runner.sm_count, runner.tensor_core_shared_bytes if target.tensor_cores else 0
    return [CompiledOp(op, runner, Planner(op, planner, *limits), launch) for op, planner in planners]
