"""The results of `models`: their JSON form, and the report."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from generator.benchmark import zoo
from generator.benchmark.models import ModelTiming
from generator.support.errors import UserError
from generator.support.files import write_atomically
from generator.support.table import format_table

_PEER_PRECISION = "low"  # PyTorch runs in fp16


@dataclass(frozen=True)
class RunRecord:
    model: str
    build: str  # the backend's name
    precision: str
    result: ModelTiming
    peak_mib: float | None


@dataclass(frozen=True)
class Failure:
    model: str
    build: str | None  # None for the export, the reference and PyTorch
    message: str


@dataclass
class Results:
    builds: list[str]  # the first of several is the baseline
    runs: list[RunRecord] = field(default_factory=list)
    torch: dict[str, float] = field(default_factory=dict)  # eager, in microseconds
    torch_compiled: dict[str, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    @staticmethod
    def read_json(path: Path) -> "Results":
        """A file of release 0.1.0 has only `runs` and `torch`."""
        try:
            fields = json.loads(path.read_text("utf-8"))
            runs = [RunRecord(**each | {"result": ModelTiming(**each["result"])}) for each in fields["runs"]]
            failures = [Failure(**each) for each in fields.get("failures", [])]
            builds = list(dict.fromkeys(run.build for run in runs))
            return Results(**{"builds": builds} | fields | {"runs": runs, "failures": failures})
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not a file from 'models --json': {error!r}") from error

    def write_json(self, path: Path) -> None:
        write_atomically(path, (json.dumps(asdict(self), indent=1) + "\n").encode())

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys([run.model for run in self.runs] + [each.model for each in self.failures]))

    @property
    def tested_builds(self) -> list[str]:
        return self.builds[1:] or self.builds

    def has_failed(self) -> bool:
        """A failure, mismatch or fallback of the baseline does not count."""
        failed = [run.build for run in self.runs if run.result.format_warnings(run.precision)]
        return any(each in (None, *self.tested_builds) for each in (*failed, *(each.build for each in self.failures)))


def format_report(results: Results) -> str:
    sections = [_format_runs(results.runs)]
    if len(results.builds) > 1:
        sections.append(_format_best_times(results))
    if results.torch and any(run.precision == _PEER_PRECISION for run in results.runs):
        sections += [_format_peer_comparison(results, build) for build in results.tested_builds]
    if results.failures:
        lines = [f"FAILED: {f.model}{f' on {f.build}' if f.build else ''}: {f.message}" for f in results.failures]
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def format_speedups(build_names: Sequence[str], times: Sequence[Sequence[float | None]]) -> list[str]:
    """`times` has a row per model and a column per build, the baseline first. None marks an incorrect result."""
    return [
        f"{name}: {_summarize_speedups(speedups, len(times))} where both are correct"
        for column, name in enumerate(build_names[1:], 1)
        if (speedups := [baseline / time for row in times if (baseline := row[0]) and (time := row[column])])
    ]


def _summarize_speedups(speedups: Sequence[float], model_count: int) -> str:
    return (
        f"{geometric_mean(speedups):.2f}x as a geometric mean, {median(speedups):.2f}x at the median, "
        f"{min(speedups):.2f}x at worst, on the {len(speedups)} of {model_count} models"
    )


def _format_number(value: float | None, digits: int = 0, divisor: float = 1) -> str:
    return "" if value is None else f"{value / divisor:.{digits}f}"


def _format_time(run: RunRecord) -> str:
    return f"{run.result.microseconds:.0f}{run.result.format_warnings(run.precision)}"


def _format_runs(runs: Sequence[RunRecord]) -> str:
    header = ["Model", "Build", "Precision", "us", "Error", "Launches", "First result, s", "Peak, MiB"]
    rows = [
        [
            *(run.model, run.build, run.precision, _format_time(run), f"{run.result.error:.1e}"),
            *map(_format_number, (run.result.launch_count, run.result.first_seconds, run.peak_mib), (0, 2, 0)),
            _format_number(run.result.resize_microseconds, 2, 1000),
            _format_number(run.result.resized_run_microseconds, 2, 1000),
        ]
        for run in runs
    ]
    return format_table([*header, "Resize, ms", "Next run, ms"], rows)


def _format_best_times(results: Results) -> str:
    def find_best_time(model: str, build: str) -> float | None:
        runs = [run for run in results.runs if (run.model, run.build) == (model, build)]
        return min((run.result.microseconds for run in runs if run.result.is_correct(run.precision)), default=None)

    times = {model: [find_best_time(model, build) for build in results.builds] for model in results.models}
    table = format_table(["Model", *results.builds], [[name, *map(_format_number, row)] for name, row in times.items()])
    summary = format_speedups(results.builds, list(times.values()))
    return "\n".join(["Each build in its fastest correct precision mode, in us:\n", table, *summary])


def _format_peer_comparison(results: Results, build: str) -> str:
    """A model without a speedup sorts first."""
    runs = {run.model: run for run in results.runs if (run.build, run.precision) == (build, _PEER_PRECISION)}
    speedups = {
        model: min(eager, results.torch_compiled.get(model, eager)) / run.result.microseconds
        for model, run in runs.items()
        if (eager := results.torch.get(model)) and run.result.is_correct(run.precision)
    }
    rows = [
        [
            *(model, _format_number(speedups.get(model), 2), _format_time(runs[model]) if model in runs else "not run"),
            *map(_format_number, (results.torch.get(model), results.torch_compiled.get(model))),
            _format_number(runs[model].result.launch_count if model in runs else None),
        ]
        for model in sorted(results.models, key=lambda model: speedups.get(model, 0))
    ]
    title = f"{build} in fp16 against the faster of PyTorch's eager and compiled graph replay, in us:\n"
    table = format_table(["Model", "Speedup", build, "Eager", "Compiled", "Launches"], rows)
    return "\n".join([title, table, *_summarize_groups(results.models, speedups)])


def _summarize_groups(models: Sequence[str], speedups: Mapping[str, float]) -> list[str]:
    groups = {name: [each for each in models if each in group] for name, group in zoo.GROUPS.items()}
    return [
        f"{name}: {_summarize_speedups(values, len(members))} with a speedup"
        for name, members in groups.items()
        if (values := [speedups[each] for each in members if each in speedups])
    ]
