"""Mutants of the planners, the graph and the passes, which the C++ unit tests must kill."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from generator.codegen.renderer import SourceTree
from generator.support.errors import CompileError, LaunchError
from generator.toolchain.build_cache import LinkJob, build_artifacts
from generator.verification.cpp_tests import TEST_DIRECTORY, make_test_job, render_test_tree
from generator.verification.mutation.call_graph import find_definitions
from generator.verification.mutation.isolation import run_program
from generator.verification.mutation.operators import PLANNER_OPERATORS, Mutant, generate_mutants
from generator.verification.mutation.runner import MutantResult, MutantStatus, MutationTarget

_PRECOMPILED_HEADER = "execution/plan/Plan.hpp"
_FILE_FILTERS = ("--source-file", "--source-file-exclude")  # for doctest: the tests of the mutated file run first


@dataclass(frozen=True)
class PlannerTarget(MutationTarget):
    exemptions_path = TEST_DIRECTORY / "mutant_exemptions.toml"
    path_pattern: str

    @cached_property
    def tree(self) -> SourceTree:
        return render_test_tree(self.renderer)

    @cached_property
    def mutants(self) -> dict[str, Mutant]:
        paths = filter(re.compile(self.path_pattern).fullmatch, self.tree)
        definitions = (definition for path in paths for definition in find_definitions(path, self.tree[path]))
        return generate_mutants(definitions, PLANNER_OPERATORS)

    @cached_property
    def _job(self) -> LinkJob:
        return make_test_job(self.tree, TEST_DIRECTORY.glob("*Test.cpp"))

    @cached_property
    def _objects(self) -> dict[str, Path]:
        return {job.source: build_artifacts(self.tree, [job])[0] for job in self._job.objects}

    def build_baseline(self, work_directory: Path) -> None:
        if failure := run_program([str(build_artifacts(self.tree, [self._job])[0])]):
            raise LaunchError(f"the unit tests {failure[0]} without a mutation:\n{failure[1]}")
        for path, text in self.tree.items():
            (work_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (work_directory / path).write_text(text, "utf-8")
        self._job.objects[0].tool.run(["-x", "c++-header", _PRECOMPILED_HEADER], work_directory)

    def test_mutant(self, mutant: Mutant, work_directory: Path, is_exempt: bool, sanitize: bool) -> MutantResult:
        path = mutant.definition.path
        program = (work_directory / path).with_name(mutant.name)
        Path(f"{program}.cu").write_text(mutant.file_text, "utf-8")
        objects = [f"{program}.o" if source == path else str(each) for source, each in self._objects.items()]
        for tool, arguments in (
            (self._job.objects[0].tool, ["-include", _PRECOMPILED_HEADER, f"{program}.cu", "-o", f"{program}.o"]),
            (self._job.tool, [*objects, "-o", str(program)]),
        ):
            if (result := tool.run(arguments, work_directory)).returncode != 0:
                raise CompileError(result.stderr)
        commands = ([str(program), "--abort-after=1", f"{flag}=*/{Path(path).stem}Test.cpp"] for flag in _FILE_FILTERS)
        failure = next(filter(None, map(run_program, commands)), None)
        program.unlink()
        if failure is None:
            return MutantResult(MutantStatus.SURVIVED, "the unit tests pass")
        test_case = re.search(r"TEST CASE: +(.*)", failure[1])
        return MutantResult(MutantStatus.KILLED, f"{test_case[1] if test_case else 'the unit tests'}: {failure[0]}")
