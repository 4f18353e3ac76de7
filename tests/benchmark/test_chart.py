import pytest

from generator.benchmark.chart import draw_chart
from generator.benchmark.kernels import KernelTiming
from generator.benchmark.report import format_timings

TIMINGS = [
    KernelTiming("Softmax", "rows", "float32", "float32", (), 120.0, 100.0, 300.0),
    KernelTiming("Cast", "flat", "int32,float32", "float32", (), 270.0, 100.0, 250.0),
    KernelTiming("Softmax", "rows", "float16", "float16", (), 55.0, 50.0, None),
    KernelTiming("TopKV2", "small", "float16", "float16", (), 2.05, None, 2.0),
]


def test_the_summary_gives_the_mean_and_worst_ratios():
    assert format_timings(TIMINGS).splitlines()[-3:] == [
        "float32: time over bound is 1.80 as a geometric mean, and 2.70 at worst",
        "float16: time over bound is 1.10 as a geometric mean, and 1.10 at worst",
        "More than 5% slower than PyTorch, of 3 cases: Cast flat int32,float32",
    ]


def test_the_chart_shows_the_ops_that_have_a_bandwidth_bound(tmp_path):
    pytest.importorskip("matplotlib", reason="NOT DRAWN: pip install matplotlib")
    draw_chart(TIMINGS, "Some GPU", tmp_path / "chart.svg")
    svg = (tmp_path / "chart.svg").read_text()
    assert all(f"{label}<" in svg for label in ("Softmax", "Cast", "float16", "PyTorch", "Some GPU"))
    assert "TopKV2" not in svg


def test_an_unsupported_chart_format_is_rejected_before_timing(cli):
    assert cli("bench", "--chart", "times.doc") == (2, "error: times.doc: a chart is a .svg, .png or .pdf file\n")
