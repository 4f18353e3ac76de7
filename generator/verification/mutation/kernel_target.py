"""Mutants of the device code, which the cases of `verify` must kill on the host emulator."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from generator.codegen.renderer import SourceTree
from generator.codegen.translation_units import list_op_units
from generator.frontend.registry import load_ops, load_targets
from generator.model.dtype import BFLOAT16
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.op import OpDef
from generator.model.target import Target
from generator.runtime.compiled_op import CompiledOp, compile_ops
from generator.runtime.runners.host import HostRunner
from generator.support.errors import LaunchError
from generator.support.paths import TEMPLATES
from generator.toolchain.build_cache import build_artifacts
from generator.verification.cases.fusion import build_fusion_ops, select_supported_ops
from generator.verification.mutation.call_graph import CppDefinition, find_reaching_kernels
from generator.verification.mutation.isolation import find_first_failure
from generator.verification.mutation.operators import KERNEL_OPERATORS, PRELUDE, Mutant, generate_mutants
from generator.verification.mutation.runner import MutantResult, MutantStatus, MutationTarget
from generator.verification.test_case import TestCase, build_test_cases
from generator.verification.verifier import plan_test_case, run_test_case, select_runnable

# The limit on ops of one structure, and on kernels of one device function and data type (variants or GEMM tiles).
_MAX_SIMILAR = 4

type _PlannedCase = tuple[TestCase, set[str]]  # with the kernels that it launches
type _Batch = tuple[TranslationUnit, frozenset[str]]  # kernels that are compiled together with a mutation


@dataclass(frozen=True)
class KernelTarget(MutationTarget):
    exemptions_path = TEMPLATES / "harness/mutant_exemptions.toml"
    opdefs: tuple[Path, ...] = ()
    op_names: tuple[str, ...] | None = None
    target_name: str = "cuda"

    @cached_property
    def target(self) -> Target:
        return load_targets(self.opdefs, [self.target_name])[0]

    @cached_property
    def _defined_ops(self) -> list[OpDef]:
        return load_ops(self.opdefs, self.op_names, self.templates)

    @cached_property
    def _ops(self) -> list[OpDef]:
        return select_supported_ops([*self._defined_ops, *build_fusion_ops(self._defined_ops)], self.target)

    @cached_property
    def tree(self) -> SourceTree:
        return self.renderer.render_with_shards(self.target, self._defined_ops)

    @cached_property
    def _reaching_kernels(self) -> dict[TranslationUnit, dict[CppDefinition, list[str]]]:
        return {unit: find_reaching_kernels(self.tree, unit) for unit in dict.fromkeys(op.unit for op in self._ops)}

    @cached_property
    def mutants(self) -> dict[str, Mutant]:
        return generate_mutants(set().union(*self._reaching_kernels.values()), KERNEL_OPERATORS)

    def build_baseline(self, work_directory: Path) -> None:
        compile_ops(self._ops, self.target, HostRunner(), self.renderer, tree=self.tree)

    def test_mutant(self, mutant: Mutant, work_directory: Path, is_exempt: bool, sanitize: bool) -> MutantResult:
        runner = HostRunner(sanitize)
        case_count = 0
        for unit, kernels in self._plan_batches(mutant, is_exempt):
            tree = runner.adapt_sources(self._apply_mutant(mutant, unit, kernels))
            with patch.dict(os.environ, MNN_OPGEN_CACHE=str(work_directory)):
                (library,) = build_artifacts(tree, [runner.make_kernel_job(unit)], quiet=True)
            for op in self._find_unit_users(unit):
                compiled_op, planned_cases = _plan_cases(self, op, sanitize)
                cases = [case for case, launched in planned_cases if launched & kernels]
                case_count += len(cases)
                steps = [partial(self._run_case, compiled_op, library, kernels, case) for case in cases]
                if failure := find_first_failure(steps):
                    case = cases[failure[0]]
                    if baseline_failure := find_first_failure([partial(run_test_case, compiled_op, case)]):
                        raise LaunchError(f"{case} fails without a mutation: {baseline_failure[1]}")
                    mode = " under the sanitizers" if sanitize else ""
                    return MutantResult(MutantStatus.KILLED, f"{case}{mode}: {failure[1]}")
        return MutantResult(MutantStatus.SURVIVED, f"{case_count} cases pass")

    def _run_case(self, op: CompiledOp, library: Path, kernels: frozenset[str], case: TestCase) -> str | None:
        """Runs `case` with `kernels` taken from the mutated `library`."""
        launch_mutated = op.runner.load_kernels(library, self.target)

        def launch(kernel: str, *arguments: Any) -> None:
            (launch_mutated if kernel in kernels else op.launch)(kernel, *arguments)

        return run_test_case(replace(op, launch=launch), case)

    def _find_unit_users(self, unit: TranslationUnit) -> list[OpDef]:
        """Returns the ops that launch kernels of `unit`, starting with those that define it."""
        return sorted((op for op in self._ops if unit in list_op_units(op)), key=lambda op: op.unit != unit)

    def _plan_batches(self, mutant: Mutant, is_exempt: bool) -> list[_Batch]:
        """The first round has one kernel for each device function. The second has other types, tiles and variants."""
        rounds: tuple[list[_Batch], list[_Batch]] = [], []
        counts: Counter[object] = Counter()
        for unit, reaching_kernels in self._reaching_kernels.items():
            names = set(reaching_kernels.get(mutant.definition, ()))
            kernels = [kernel for kernel in unit.select_kernels(self.target) if kernel.name in names]
            op = self._find_unit_users(unit)[0]
            kinds = frozenset(attribute.kind for attribute in op.attributes if attribute.kind.scalar_type is not float)
            structure = frozenset(map(_get_function, kernels)), op.variadic, len(op.inputs), len(op.outputs), kinds
            counts[structure] += 1
            for batches, selected in zip(rounds, _split_into_rounds(kernels), strict=True):
                if selected and counts[structure] <= _MAX_SIMILAR:
                    batches.append((unit, selected))
        return rounds[0] if is_exempt else rounds[0] + rounds[1]

    def _apply_mutant(self, mutant: Mutant, unit: TranslationUnit, kernels: frozenset[str]) -> SourceTree:
        """Returns the mutated tree, in which the other kernels of `unit` have empty bodies."""
        symbols = {self.target.symbol(name) for name in kernels}
        tree = self.tree | {mutant.definition.path: mutant.file_text}
        tree[unit.source] = PRELUDE + re.sub(
            r"^(OPGEN_\w*KERNEL\S* void\s+(\w+)\([^{]*\{$).*?^\}",
            lambda entry: entry[0] if entry[2] in symbols else entry[1] + "}",
            tree[unit.source],
            flags=re.MULTILINE | re.DOTALL,
        )
        return tree


@cache
def _plan_cases(code: KernelTarget, op: OpDef, sanitize: bool) -> tuple[CompiledOp, list[_PlannedCase]]:
    """Returns the unmutated `op`, and its cases in ascending order of buffer size."""
    (compiled_op,) = compile_ops([op], code.target, HostRunner(sanitize), code.renderer, True, code.tree)
    plans = [(case, plan_test_case(compiled_op, case)) for case in select_runnable(compiled_op, build_test_cases(op))]
    plans.sort(key=lambda pair: sum(pair[1].buffer_bytes))
    return compiled_op, [(case, {launch.kernel for launch in plan.launches}) for case, plan in plans]


def _get_function(kernel: Kernel) -> str:
    return re.sub(r"<.*>", "", kernel.call.partition("(")[0])


def _split_into_rounds(kernels: Sequence[Kernel]) -> tuple[frozenset[str], frozenset[str]]:
    first: dict[str, str] = {}
    others = []
    counts: Counter[tuple[str, str]] = Counter()
    for kernel in sorted(kernels, key=lambda each: not each.name.endswith("32")):
        function, suffix = _get_function(kernel), kernel.name.rpartition("_")[2]
        counts[function, suffix] += 1
        is_first = first.setdefault(function, kernel.name) == kernel.name
        if not is_first and suffix != BFLOAT16.suffix and counts[function, suffix] <= _MAX_SIMILAR:
            others.append(kernel.name)
    return frozenset(first.values()), frozenset(others)
