"""`mutate`."""

from collections import Counter
from collections.abc import Callable, Mapping
from fnmatch import filter as filter_names

from generator.cli.flags import Count, Names, flag
from generator.cli.options import DefinitionOptions, target_flag
from generator.support.errors import UserError
from generator.support.table import format_table
from generator.verification.cpp_tests import TESTED_SOURCES
from generator.verification.mutation.kernel_target import KernelTarget
from generator.verification.mutation.operators import Mutant, sample_mutants
from generator.verification.mutation.planner_target import PlannerTarget
from generator.verification.mutation.runner import MutantStatus, MutationTarget, run_mutants


class MutateOptions(DefinitionOptions):
    kind: str = flag("the code to mutate; default: kernels", choices=["kernels", *TESTED_SOURCES], default="kernels")
    target: str = target_flag()
    sample: Count | None = flag("this many mutants; default: all")
    seed: int = flag("of the sample; default: %(default)s", "N", default=0)
    only: Names | None = flag("names of mutants, or patterns such as 'Scan.*'")
    jobs: Count = flag("default: %(default)s", default=1)
    list: bool = flag("only print the mutants")

    def create_target(self) -> MutationTarget:
        if self.kind == "kernels":
            return KernelTarget(self.templates, tuple(self.opdefs), tuple(self.ops) if self.ops else None, self.target)
        if self.ops or self.opdefs or self.target != "cuda":
            raise UserError(f"--ops, --opdefs and --target do not apply to --kind {self.kind}")
        if not PlannerTarget.exemptions_path.is_file():
            raise UserError(f"--kind {self.kind} needs tests/cpp, which only a checkout of the repository has")
        return PlannerTarget(self.templates, TESTED_SOURCES[self.kind])


def run_mutate(options: MutateOptions) -> int:
    target = options.create_target()
    families: dict[Mutant, str] = {}
    for pattern in options.only or ["*"]:
        if not (names := filter_names(target.mutants, pattern)):
            raise UserError(f"no mutant of these {options.kind} matches '{pattern}'; --list prints their names")
        families |= {target.mutants[name]: target.get_family(target.mutants[name]) for name in names}
    mutants = sample_mutants(families, options.sample, options.seed)
    if options.list:
        print("\n".join(f"{mutant.name}: {mutant.line}" for mutant in mutants))
        return 0
    print(f"Injecting {len(mutants)} of {len(target.mutants)} mutations into the {options.kind}", flush=True)
    statuses = {}
    for mutant, result in run_mutants(target, mutants, options.jobs):
        statuses[mutant] = result.status
        print(f"{result.status} {mutant.name}: {mutant.line}\n  {result.detail}", flush=True)
    print(f"\n{_format_counts('Operator', statuses, lambda mutant: mutant.operator.name)}")
    print(f"\n{_format_counts('Family', statuses, target.get_family)}\n")
    counts = Counter(statuses.values())
    if counts[MutantStatus.SURVIVED]:
        print(f"Add a test for each survivor, or record in {target.exemptions_path} why none can kill it.")
    print(f"{options.kind}: {len(mutants)} injected, " + ", ".join(f"{counts[each]} {each}" for each in MutantStatus))
    return 1 if counts[MutantStatus.SURVIVED] or counts[MutantStatus.INVALID] else 0


def _format_counts(title: str, statuses: Mapping[Mutant, MutantStatus], get_group: Callable[[Mutant], str]) -> str:
    counts = Counter((get_group(mutant), status) for mutant, status in statuses.items())
    rows = [[name, *(str(counts[name, each]) for each in MutantStatus)] for name in sorted({key[0] for key in counts})]
    return format_table([title, *(status.capitalize() for status in MutantStatus)], rows)
