"""Tests mutants in parallel, and applies the exemptions to the results."""

import multiprocessing
import os
import re
import tempfile
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, NamedTuple
from unittest.mock import patch

from generator.codegen.renderer import Renderer, SourceTree
from generator.support.errors import CompileError, UserError
from generator.toolchain.host_emulator import get_sanitizer_environment
from generator.verification.mutation.operators import Mutant


class MutantStatus(StrEnum):
    KILLED = "killed"
    EQUIVALENT = "equivalent"
    UNTESTABLE = "untestable"
    SURVIVED = "survived"
    INVALID = "not compiled"


class MutantResult(NamedTuple):
    status: MutantStatus
    detail: str


@dataclass(frozen=True)
class MutationTarget(ABC):
    """The code under mutation. The fields identify it, so that each worker process can render it again."""

    exemptions_path: ClassVar[Path]
    templates: Path | None

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.templates)

    @cached_property
    @abstractmethod
    def tree(self) -> SourceTree: ...

    @cached_property
    @abstractmethod
    def mutants(self) -> dict[str, Mutant]: ...

    @abstractmethod
    def build_baseline(self, work_directory: Path) -> None:
        """Builds the unmutated code, once for all workers."""

    @abstractmethod
    def test_mutant(self, mutant: Mutant, work_directory: Path, is_exempt: bool, sanitize: bool) -> MutantResult:
        """Compiles `mutant` and runs tests until one fails. Raises CompileError if it does not compile."""

    def get_family(self, mutant: Mutant) -> str:
        """Returns the subdirectory of the template that the banner of the mutant's file names."""
        match = re.search(r"templates/\w+/(\w+)/", mutant.file_text.partition("\n")[0])
        return match[1] if match else "shared"

    def find_exemptions(self) -> dict[str, MutantResult]:
        """Returns the entries of `exemptions_path` whose mutant exists, and whose line is unchanged."""
        return {
            name: MutantResult(MutantStatus(status), group["reason"])
            for status, groups in tomllib.loads(self.exemptions_path.read_text("utf-8")).items()
            for group in groups
            for name, line in group["mutants"].items()
            if name in self.mutants and self.mutants[name].line == line
        }


_worker_targets: dict[MutationTarget, MutationTarget] = {}  # keeps the cached properties between a worker's tasks


def run_mutants(target: MutationTarget, mutants: Sequence[Mutant], jobs: int) -> Iterator[tuple[Mutant, MutantResult]]:
    """A survivor that may only read out of bounds is tested again under the sanitizers."""
    exemptions = target.find_exemptions()
    overruns: list[Mutant] = []
    with tempfile.TemporaryDirectory(prefix="mnn-opgen-mutants-") as directory:
        target.build_baseline(Path(directory))
        for sanitize, pending in ((False, mutants), (True, overruns)):
            # `replace` drops the cached properties, which are too large to send with each task.
            test = partial(_test_mutant, replace(target), Path(directory), frozenset(exemptions), sanitize)
            # Spawned, since AddressSanitizer must be the first library that a process loads.
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
            try:
                variables = get_sanitizer_environment() if sanitize and pending else {}
                with patch.dict(os.environ, variables, OPENBLAS_NUM_THREADS="1"):
                    results = pool.map(test, [mutant.name for mutant in pending])
                for mutant, result in zip(pending, results, strict=True):
                    if result.status is MutantStatus.KILLED and mutant.name in exemptions:
                        raise UserError(f"{target.exemptions_path}: exempt {mutant.name} is killed: {result.detail}")
                    if result.status is not MutantStatus.SURVIVED:
                        yield mutant, result
                    elif mutant.operator.may_overrun and not sanitize and mutant.name not in exemptions:
                        overruns.append(mutant)
                    else:
                        yield mutant, exemptions.get(mutant.name, result)
            finally:
                pool.shutdown(cancel_futures=True)


def _test_mutant(target: MutationTarget, directory: Path, exempt: Set[str], sanitize: bool, name: str) -> MutantResult:
    target = _worker_targets.setdefault(target, target)
    try:
        return target.test_mutant(target.mutants[name], directory, name in exempt, sanitize)
    except CompileError as error:
        message = next((line for line in str(error).splitlines() if "error" in line), str(error))
        return MutantResult(MutantStatus.INVALID, message)
