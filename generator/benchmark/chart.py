"""Plots each op's time relative to the bandwidth bound, with PyTorch's for comparison."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from generator.benchmark.kernels import KernelTiming
from generator.support.errors import MissingToolError, UserError

_TICKS = (1, 1.5, 2, 3, 5, 10, 20)


def require_chart_support(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise UserError(f"{path}: a chart is a .svg, .png or .pdf file")
    if find_spec("matplotlib") is None:
        raise MissingToolError("matplotlib not found: install it with 'pip install matplotlib'")


def draw_chart(timings: Sequence[KernelTiming], device: str, path: Path) -> None:
    """Plots one point per case that has a bandwidth bound. Ratios are clamped to the last tick."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    bounded = [each for each in timings if each.floor]
    if not bounded:
        raise UserError("there is nothing to chart: none of these cases has a bandwidth bound")
    ops = list(dict.fromkeys(each.op for each in bounded))
    types = list(dict.fromkeys(each.storage for each in bounded))
    figure = Figure(figsize=(2 + 4 * len(types), 1.5 + 0.3 * len(ops)), layout="constrained")
    for axes, storage in zip(figure.subplots(1, len(types), sharey=True, squeeze=False)[0], types, strict=True):
        cases = [each for each in bounded if each.storage == storage]
        for label, field, color, offset in (
            ("mnn-opgen", "microseconds", "#0072b2", -0.15),
            ("PyTorch", "torch", "#e69f00", 0.15),
        ):
            timed = [each for each in cases if getattr(each, field)]
            ratios = [min(getattr(each, field) / each.floor, _TICKS[-1]) for each in timed]
            axes.scatter(ratios, [ops.index(each.op) + offset for each in timed], s=14, c=color, alpha=0.7, label=label)
        axes.set(xscale="log", xlim=(0.65, 1.1 * _TICKS[-1]), ylim=(len(ops) - 0.5, -0.5), title=storage)
        axes.set_xticks(_TICKS, [*map(str, _TICKS[:-1]), f"{_TICKS[-1]}+"])
        axes.set_yticks(range(len(ops)), ops)
        axes.minorticks_off()
        axes.grid(axis="x", alpha=0.4)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    figure.supxlabel(f"Time over that of a plain copy of the same bytes, on {device}", fontsize="medium")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix.lower() == ".svg" else None)
