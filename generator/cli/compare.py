"""`compare`: compares a model's outputs on the plug-in with a reference."""

from pathlib import Path

from generator.cli.backends import PluginOptions, build_selected_plugin
from generator.cli.flags import Options, flag
from generator.cli.options import precision_flag
from generator.mnn.compare import MNN_CPU, Comparison, compare_outputs, find_first_difference
from generator.mnn.converter import open_model
from generator.mnn.log_parser import TOLERANCES, format_fallbacks
from generator.support.table import format_table


class _FileOptions(Options):
    model: Path = flag("a .mnn or .onnx file", "MODEL", positional=True)
    plugin: Path | None = flag("default: build one, from the options below", "FILE")


class CompareOptions(PluginOptions, _FileOptions):
    tolerance: float | None = flag("default: by precision mode", "ERROR")
    precision: str = precision_flag()


def run_compare(options: CompareOptions) -> int:
    inputs, precision = options.parse_model_inputs(), options.precision
    tolerance = TOLERANCES[precision] if options.tolerance is None else options.tolerance
    with open_model(options.model) as model:
        plugin = options.plugin or build_selected_plugin(options, model if options.for_model == model.source else None)
        comparison = compare_outputs(model, plugin, precision, inputs)
        _print_comparison(comparison, tolerance)
        if all(output.error <= tolerance for output in comparison.outputs):
            return 0
        first = find_first_difference(model, plugin, precision, inputs, comparison.onnx_path, tolerance)
    if first is not None:
        print(f'\nFirst op that differs: {first.op_type} "{first.name}", {list(first.shape)}, by {first.error:.2g}')
        print(f"Its reference is {first.reference}. To try it on the CPU: MNN_OPGEN_CPU_OPS={first.op_type}")
    elif any(output.cpu_error > tolerance for output in comparison.outputs):
        print(f"\nNo op differs. {MNN_CPU} differs from the reference too, so suspect MNN or its converter.")
    else:
        print("\nNo op differs when the ops run one at a time. To try without fusion and graphs: MNN_OPGEN_OFF=all")
    return 1


def _print_comparison(comparison: Comparison, tolerance: float) -> None:
    header = ["Output", "Shape", "Relative error", f"At {tolerance:g}", "MNN's CPU"]
    rows = [
        [
            *(output.name, str(list(output.shape)), f"{output.error:.2g}"),
            *("same" if output.error <= tolerance else "DIFFERS", f"{output.cpu_error:.2g}"),
        ]
        for output in comparison.outputs
    ]
    column_count = len(header) - 1 if comparison.reference == MNN_CPU else len(header)
    print(f"Reference: {comparison.reference}\n")
    print(format_table(header[:column_count], [row[:column_count] for row in rows]))
    print(f"\nOps that fell back to the CPU: {format_fallbacks(comparison.fallbacks)}", flush=True)
