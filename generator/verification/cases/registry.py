"""Combines a family's cases with those of a definition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

from generator.model.case import CaseSpec
from generator.model.op import OpVariant

from . import contraction, copy, custom, loop, normalise, reduce, resample, scan, topk, window
from . import map as elementwise


@dataclass(frozen=True)
class _CaseSuite:
    """The cases of one family. Their attribute values are keyed by attribute kind."""

    build_cases: Callable[[OpVariant], list[CaseSpec]] = lambda op: []  # edge cases, small enough for the host runner
    build_benchmarks: Callable[[OpVariant], list[CaseSpec]] = lambda op: []
    build_examples: Callable[[OpVariant], list[CaseSpec]] = lambda op: []  # with attribute values keyed by name
    derive_cases: Callable[[list[CaseSpec]], list[CaseSpec]] = lambda cases: []  # from the edge cases and the examples
    adapt_benchmark: Callable[[OpVariant, CaseSpec], CaseSpec] = lambda op, case: case


_SUITES = {
    "contraction": _CaseSuite(
        contraction.build_cases, derive_cases=contraction.derive_cases, adapt_benchmark=contraction.adapt_benchmark
    ),
    "copy": _CaseSuite(copy.build_cases, copy.build_benchmarks),
    "custom": _CaseSuite(derive_cases=custom.derive_cases),
    "fusion": _CaseSuite(),  # these ops have examples only
    "loop": _CaseSuite(loop.build_cases, loop.build_benchmarks, loop.build_examples),
    "map": _CaseSuite(elementwise.build_cases, elementwise.build_benchmarks),
    "normalise": _CaseSuite(normalise.build_cases, normalise.build_benchmarks),
    "reduce": _CaseSuite(reduce.build_cases, reduce.build_benchmarks),
    "resample": _CaseSuite(resample.build_cases, resample.build_benchmarks),
    "scan": _CaseSuite(scan.build_cases, scan.build_benchmarks),
    "topk": _CaseSuite(topk.build_cases, topk.build_benchmarks),
    "window": _CaseSuite(window.build_cases),
}


def collect_cases(op: OpVariant) -> list[CaseSpec]:
    suite = _SUITES[op.test.case_suite]
    cases = [_bind_attributes(op, case) for case in suite.build_cases(op)]
    if op.test.variations:
        pairs = product(op.test.variations.items(), cases)
        cases = [replace(case, name=f"{name}_{case.name}", attributes=values) for (name, values), case in pairs]
    cases += [*op.test.examples, *suite.build_examples(op)]
    return cases + suite.derive_cases(cases)


def collect_benchmarks(op: OpVariant, is_first_variant: bool) -> list[CaseSpec]:
    """The variants of an op share their kernel skeleton, so only the first gets all of the family's benchmarks."""
    suite = _SUITES[op.test.case_suite]
    cases = [_bind_attributes(op, case) for case in suite.build_benchmarks(op)[: None if is_first_variant else 1]]
    return [suite.adapt_benchmark(op, case) for case in (*cases, *op.test.benchmarks)]


def _bind_attributes(op: OpVariant, case: CaseSpec) -> CaseSpec:
    """Rekeys `case.attributes` from attribute kinds to the names of `op`'s attributes."""
    values = {a.name: case.attributes[a.kind.name] for a in op.attributes if a.kind.name in case.attributes}
    return replace(case, attributes=values)
