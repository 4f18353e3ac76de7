"""Single-op models, run through MNN: python benchmarks/single_ops.py DIRECTORY [--plugin FILE]

It writes the models of common shapes into DIRECTORY, for `python -m generator time`. With --plugin, it instead writes
large cases of odd sizes, and times them against the bandwidth bound, which needs an NVIDIA GPU, nvcc and PyCUDA.
"""

import json
import math
import sys
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import _tools
import MNN
import numpy as np
from MNN import expr

from generator.benchmark.backends import Backend, open_plugin
from generator.benchmark.kernels import KernelTimer
from generator.benchmark.models import ModelRun, ModelTiming, measure_runs
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_targets
from generator.runtime.runners.cuda import CudaRunner
from generator.support.errors import UserError, require_known_names
from generator.support.table import format_table

type OpTable = tuple[str, list[int], str, dict[str, Any]]  # op type, input shape, layout and parameter table

_FLOAT_BYTES = {"high": 4, "low": 2}  # by precision mode


def _make_input(*shape: int, layout: Any = expr.NCHW, dtype: Any = expr.float) -> Any:
    return expr.placeholder(list(shape), layout, dtype)


def _make_constant(values: Any) -> Any:
    return expr.const(np.array(values, np.int32), [len(values)], expr.NCHW, expr.int)


def _make_slice(x: Any, starts: list[int], sizes: list[int]) -> Any:
    return expr.slice(x, _make_constant(starts), _make_constant(sizes))


def _build_expressions() -> dict[str, Any]:
    floats, ints, image = _make_input, partial(_make_input, dtype=expr.int), partial(_make_input, layout=expr.NC4HW4)
    rows = np.random.default_rng(0).integers(0, 50000, 32768)
    return {
        "select": expr.select(ints(2**25), floats(2**25), floats(2**25)),
        "select_mask": expr.select(ints(8, 1, 512, 512), floats(8, 16, 512, 512), floats(1)),
        "transpose_2d": expr.transpose(floats(8192, 4096), [1, 0]),
        "transpose_heads": expr.transpose(floats(32, 1024, 16, 64), [0, 2, 1, 3]),
        "transpose_keys": expr.transpose(floats(32, 1024, 16, 64), [0, 2, 3, 1]),
        "transpose_rgb": expr.transpose(floats(16, 3, 720, 1280), [0, 2, 3, 1]),
        "transpose_6d": expr.transpose(floats(64, 8, 7, 8, 7, 192), [0, 1, 3, 2, 4, 5]),
        "slice_inner": _make_slice(floats(32, 1024, 3072), [0, 0, 1024], [32, 1024, 1024]),
        "slice_odd": _make_slice(floats(32, 1025, 1025), [0, 1, 1], [32, 1023, 1023]),
        "concat_8": expr.concat([floats(32, 1024, 128) for _ in range(8)], 2),
        "gather_rows": expr.gather(floats(50000, 1024), _make_constant(rows)),
        "relu": expr.relu(floats(2**25)),
        "sigmoid": expr.sigmoid(floats(2**25)),
        "add": floats(2**25) + floats(2**25),
        "add_row": floats(32768, 1024) + floats(1024),
        "add_channel": floats(32, 256, 64, 64) + floats(1, 256, 1, 1),
        "add_mask": floats(8, 16, 512, 512) + floats(8, 1, 1, 512),
        "cast_to_int": expr.cast(floats(2**25), expr.int),
        "sum_all": expr.reduce_sum(floats(2**25), [0]),
        "sum_rows": expr.reduce_sum(floats(32768, 1024), [1]),
        "sum_columns": expr.reduce_sum(floats(32768, 1024), [0]),
        "sum_middle": expr.reduce_sum(floats(64, 512, 1024), [1]),
        "softmax_rows": expr.softmax(floats(65536, 512), 1),
        "softmax_vocab": expr.softmax(floats(256, 151936), 1),
        "softmax_channels": expr.softmax(floats(8, 21, 512, 512), 1),
        "argmax_vocab": expr.argmax(floats(256, 151936), 1),
        "cumsum_rows": expr.cumsum(floats(8192, 1024), 1),
        "max_pool": expr.max_pool(image(32, 64, 112, 112), [3, 3], [2, 2], expr.Padding_Mode.SAME),
        "average_pool": expr.avg_pool(image(256, 2048, 7, 7), [7, 7], [1, 1]),
        "small_add_row": floats(128, 768) + floats(768),
        "small_transpose": expr.transpose(floats(1, 128, 12, 64), [0, 2, 1, 3]),
        "small_softmax": expr.softmax(floats(1536, 128), 1),
        "small_argmax": expr.argmax(floats(1, 151936), 1),
    }


def _make_norm_table(length: int, **fields: Any) -> dict[str, Any]:
    return {"axis": [-1], "epsilon": 1e-5, "gamma": [1.5] * length, "beta": [0.25] * length, **fields}


def _build_op_tables() -> dict[str, OpTable]:
    """Returns the ops that MNN's Python API cannot express."""
    upsample_2x = {"outputHeight": 128, "outputWidth": 128, "resizeType": 2, "ctm": "HalfPixels"}
    return {
        "gelu": ("UnaryOp", [2**25], "NCHW", {"opType": "GELU"}),
        "layer_norm": ("LayerNorm", [32768, 1024], "NCHW", _make_norm_table(1024)),
        "rms_norm": ("LayerNorm", [8192, 4096], "NCHW", _make_norm_table(4096, useRMSNorm=True)),
        "resize": ("Interp", [8, 256, 64, 64], "NC4HW4", upsample_2x),
    }


def _build_odd_cases() -> dict[str, Any]:
    """Returns expressions and op tables. Each reads all of its inputs, except for a slice's border of one element."""
    floats, ints, image = _make_input, partial(_make_input, dtype=expr.int), partial(_make_input, layout=expr.NC4HW4)
    rows = np.random.default_rng(0).permutation(30011)
    upsample_2x = {"outputHeight": 134, "outputWidth": 122, "resizeType": 2, "ctm": "HalfPixels"}
    return {
        "select_mask": expr.select(ints(7, 1, 577, 577), floats(7, 13, 577, 577), floats(1)),
        "select": expr.select(ints(30_000_001), floats(30_000_001), floats(30_000_001)),
        "cumsum_rows": expr.cumsum(floats(9000, 1501), 1),
        "softmax_vocab": expr.softmax(floats(600, 50257), 1),
        "softmax_rows": expr.softmax(floats(150000, 197), 1),
        "softmax_long_rows": expr.softmax(floats(20001, 1501), 1),
        "softmax_channels": expr.softmax(floats(7, 19, 513, 513), 1),
        "concat_columns": expr.concat([floats(67001, columns) for columns in range(21, 92, 10)], 1),
        "concat_channels": expr.concat([floats(9, channels, 149, 149) for channels in (35, 67, 49)], 1),
        "sum_columns": expr.reduce_sum(floats(100003, 300), [0]),
        "sum_rows": expr.reduce_sum(floats(60001, 999), [1]),
        "mean_middle": expr.reduce_mean(floats(301, 197, 771), [1]),
        "max_short_rows": expr.reduce_max(floats(1_000_003, 49), [1]),
        "argmax_rows": expr.argmax(floats(4500, 6625), 1),
        "argmax_channels": expr.argmax(floats(9, 21, 513, 513), 1),
        "transpose_2d": expr.transpose(floats(7001, 4099), [1, 0]),
        "transpose_heads": expr.transpose(floats(65, 577, 11, 72), [0, 2, 1, 3]),
        "transpose_keys": expr.transpose(floats(65, 577, 11, 72), [0, 2, 3, 1]),
        "transpose_rgb": expr.transpose(floats(11, 3, 719, 1279), [0, 2, 3, 1]),
        "slice_border": _make_slice(floats(29, 1027, 1027), [0, 1, 1], [29, 1025, 1025]),
        "gather_rows": expr.gather(floats(len(rows), 1001), _make_constant(rows)),
        "sigmoid": expr.sigmoid(floats(30_000_001)),
        "add": floats(30_000_001) + floats(30_000_001),
        "add_row": floats(30011, 1001) + floats(1001),
        "multiply_column": floats(150001, 197) * floats(150001, 1),
        "add_channel": floats(37, 255, 57, 57) + floats(1, 255, 1, 1),
        "max_pool": expr.max_pool(image(33, 72, 113, 113), [3, 3], [2, 2], expr.Padding_Mode.SAME),
        "layer_norm": ("LayerNorm", [30011, 1001], "NCHW", _make_norm_table(1001)),
        "rms_norm": ("LayerNorm", [9001, 3333], "NCHW", _make_norm_table(3333, useRMSNorm=True)),
        "resize": ("Interp", [19, 200, 67, 61], "NC4HW4", upsample_2x),
    }


def _write_table_model(path: Path, op_type: str, shape: list[int], layout: str, table: dict[str, Any]) -> None:
    source = {"type": "Input", "main_type": "Input", "main": {"dims": shape, "dformat": layout}, "outputIndexes": [0]}
    op = {"type": op_type, "main_type": op_type, "main": table, "inputIndexes": [0], "outputIndexes": [1]}
    json_path = path.with_suffix(".json")
    net = {"oplists": [source | {"name": "x"}, op | {"name": "y"}], "tensorName": ["x", "y"]}
    json_path.write_text(json.dumps(net))
    _tools.mnnconvert(["", "-f", "JSON", "--modelFile", str(json_path), "--MNNModel", str(path)])
    json_path.unlink()


def _write_models(cases: Mapping[str, Any], output_directory: Path) -> list[Path]:
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = [output_directory / f"{name}.mnn" for name in cases]
    for path, case in zip(paths, cases.values(), strict=True):
        if isinstance(case, tuple):
            _write_table_model(path, *case)
        else:
            expr.save([case], str(path), False)
    return paths


def _count_bytes(model: Path, precision: str) -> int:
    """Returns the size of the model's inputs and outputs on the device."""
    interpreter = MNN.Interpreter(str(model))
    session = interpreter.createSession()
    tensors = [*interpreter.getSessionInputAll(session).values(), *interpreter.getSessionOutputAll(session).values()]
    return sum(
        math.prod(each.getShape()) * (_FLOAT_BYTES[precision] if each.getDataType() is MNN.Halide_Type_Float else 4)
        for each in tensors
    )


def _measure_bandwidth() -> float:
    """Returns the bytes per microsecond of a streaming copy."""
    (target,) = load_targets(requested=["cuda"])
    return KernelTimer(CudaRunner(), Renderer().render_with_harness(target, []), with_torch=False).bytes_per_microsecond


def format_ratios(timings: Mapping[ModelRun, ModelTiming], bandwidth: float) -> str:
    """Formats each time over its bound, with the worst case first. `bandwidth` is in bytes per microsecond."""
    ratios = {run: t.microseconds * bandwidth / _count_bytes(run.model, run.precision) for run, t in timings.items()}
    rows: dict[str, dict[str, str]] = {}
    for run in sorted(ratios, key=lambda run: -ratios[run]):
        cell = f"{ratios[run]:.2f} ({timings[run].microseconds:.1f} us){timings[run].format_warnings(run.precision)}"
        rows.setdefault(run.model.stem, {})[run.precision] = cell
    cells = [[name, *(row.get(precision, "failed") for precision in _FLOAT_BYTES)] for name, row in rows.items()]
    lines = [f"Time over the bound at {bandwidth / 1000:,.0f} GB/s:", "", format_table(["Case", "fp32", "fp16"], cells)]
    for precision, size in _FLOAT_BYTES.items():
        if values := [ratio for run, ratio in ratios.items() if run.precision == precision]:
            mean, worst = geometric_mean(values), max(values)
            lines.append(f"fp{8 * size}: {mean:.2f} as a geometric mean of {len(values)} cases, {worst:.2f} at worst")
    return "\n".join(lines)


def _time_models(backend: Backend, models: Sequence[Path], job_count: int) -> int:
    """Returns 1 if a case fails, or has a mismatch or a fallback, and otherwise 0."""
    bandwidth = _measure_bandwidth()
    timings: dict[ModelRun, ModelTiming] = {}
    for batch in batched(models, job_count):
        runs = [ModelRun(backend, model, precision) for model in batch for precision in _FLOAT_BYTES]
        for run, result in zip(runs, measure_runs(runs), strict=True):
            if isinstance(result, ModelTiming):
                timings[run] = result
            else:
                print(f"FAILED: {run.model.stem} in {run.precision}: {result}")
    print(format_ratios(timings, bandwidth))
    clean_count = sum(not timing.format_warnings(run.precision) for run, timing in timings.items())
    return int(clean_count < len(models) * len(_FLOAT_BYTES))


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--plugin", type=Path, metavar="FILE", help="time the odd sizes on this plug-in")
    parser.add_argument("--cases", type=lambda text: text.split(","), metavar="A,B", help="only these cases")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="load N cases concurrently")
    options = parser.parse_args()
    expr.lazy_eval(True)  # otherwise each graph is evaluated as it is built, and saved as a constant
    cases = _build_odd_cases() if options.plugin else _build_expressions() | _build_op_tables()
    try:
        require_known_names("case", options.cases or [], cases)
        models = _write_models({name: cases[name] for name in options.cases or cases}, options.output_directory)
        return _time_models(open_plugin(options.plugin), models, max(1, options.jobs)) if options.plugin else 0
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
