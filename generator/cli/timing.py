"""`time` and `models`: whole models on plug-ins and built MNN libraries, side by side."""

import math
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from generator.benchmark import zoo
from generator.benchmark.backends import Backend, open_backends
from generator.benchmark.model_report import Results, format_report, format_speedups
from generator.benchmark.model_suite import ModelSuite
from generator.benchmark.models import DEFAULT_TIMEOUT, ModelRun, ModelTiming, measure_runs
from generator.cli.flags import Count, Names, Options, flag
from generator.cli.options import mnn_root_flag, precision_flag
from generator.mnn.converter import convert_model
from generator.mnn.log_parser import PRECISIONS
from generator.support.errors import UserError, require_known_names
from generator.support.paths import get_cache_directory
from generator.support.progress import Progress
from generator.support.table import format_table


class BackendOptions(Options):
    build: list[Path] = flag("a directory with libMNN.so; repeatable; the first is the baseline", "DIR", default=list)
    plugin: list[Path] = flag("a plug-in for MNN's wheel; repeatable; these follow the builds", "FILE", default=list)
    forward: int | None = flag("default: that of each build's backend library", "TYPE")
    jobs: Count = flag("prepare this many models concurrently", default=1)
    mnn_root: Path = mnn_root_flag()

    def open_backends(self) -> list[Backend]:
        return open_backends(self.build, self.plugin, self.forward, self.mnn_root)


class TimeOptions(BackendOptions):
    models: list[Path] = flag(metavar="MODEL", positional=True, nargs="+", action="store")
    precision: str = precision_flag()


class _ZooOptions(Options):
    models: Names | None = flag(f"models, or the groups {', '.join(zoo.GROUPS)}; default: the first three groups")
    precisions: Names = flag("default: %(default)s", default="high,normal,low")
    folder: Path = flag("caches the converted models", "DIR", default=lambda: get_cache_directory().parent / "models")
    json: Path | None = flag("write the results here after each model", "FILE")
    from_json: Path | None = flag("print the report of these results, and time nothing", "FILE")
    timeout: float = flag(
        "of each export, compilation or load; default: %(default)g", "SECONDS", default=DEFAULT_TIMEOUT
    )
    no_torch: bool = flag("do not time PyTorch")


class ModelsOptions(BackendOptions, _ZooOptions):
    pass


def _require_timing(run: ModelRun, result: ModelTiming | UserError) -> ModelTiming:
    if isinstance(result, UserError):
        raise UserError(f"{run.model} on {run.backend.name}: {result}")
    return result


def run_time(options: TimeOptions) -> int:
    backends = options.open_backends()
    results: list[tuple[ModelTiming, ...]] = []
    with TemporaryDirectory() as scratch, Progress("timing", math.ceil(len(options.models) / options.jobs)) as progress:
        files = [convert_model(model, Path(mkdtemp(dir=scratch))) for model in options.models]
        for batch in batched(files, options.jobs):
            runs = [ModelRun(backend, file, options.precision) for file in batch for backend in backends]
            results += batched(map(_require_timing, runs, measure_runs(runs)), len(backends))
            progress.advance(batch[-1].name)

    def format_cell(timing: ModelTiming, baseline: ModelTiming) -> str:
        speedup = "" if timing is baseline else f" ({baseline.microseconds / timing.microseconds:.2f}x)"
        return f"{timing.microseconds:.1f}{speedup}{timing.format_warnings(options.precision)}"

    pairs = zip(options.models, results, strict=True)
    rows = [[model.stem, *(format_cell(each, row[0]) for each in row)] for model, row in pairs]
    times = [[each.microseconds if each.is_correct(options.precision) else None for each in row] for row in results]
    table = format_table(["Model", *(f"{each.name}, us" for each in backends)], rows)
    print(table, *format_speedups([each.name for each in backends], times), sep="\n")
    return int(any(None in row for row in times))


def run_models(options: ModelsOptions) -> int:
    results = Results.read_json(options.from_json) if options.from_json else _measure_models(options)
    print(format_report(results))
    return int(results.has_failed())


def _measure_models(options: ModelsOptions) -> Results:
    names = zoo.select_models(options.models or ["core", "architectures", "recurrent"])
    require_known_names("precision", options.precisions, PRECISIONS)
    backends = options.open_backends()
    if not (options.models or options.plugin):
        names = [name for name in names if not zoo.MODELS[name].has_subgraphs]
    options.folder.mkdir(parents=True, exist_ok=True)
    suite = ModelSuite(
        backends, options.precisions, options.folder, not options.no_torch, options.jobs, options.timeout
    )
    results = Results([each.name for each in backends])
    with Progress("timing", len(names)) as progress:
        for name in suite.measure_models(names, results):
            if options.json:
                results.write_json(options.json)
            progress.advance(name)
    return results
