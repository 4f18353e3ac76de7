"""Test cases for GEMMs and convolutions."""

from dataclasses import replace
from typing import Any

from generator.families.contraction import ContractionFamily
from generator.families.request import RequestSpec
from generator.model.case import FLOAT32_ONLY, CaseSpec, Input, Shape
from generator.model.op import OpVariant

_BOUNDS = (-0.5, 0.5)


def build_cases(op: OpVariant) -> list[CaseSpec]:
    """The cases set no attribute, so the definition's defaults must describe a plain GEMM."""
    assert isinstance(op.spec, RequestSpec)
    is_transposed = "transposed" in op.spec.settings

    def make_gemm(name: str, m: int, k: int, n: int, bias: bool = True, **distribution: Any) -> CaseSpec:
        shapes: list[Shape] = [(m, k), (k, n)]
        if op.packed:
            shapes = [(1, k, 1, m), (k, n, 1, 1) if is_transposed else (n, k, 1, 1)]
        inputs = Input(shapes[0], op.packed), Input(shapes[1]), Input((n,))
        return CaseSpec(name, inputs if bias else inputs[:2], packed_output=op.packed).replace_inputs(**distribution)

    def make_depthwise(name: str, height: int, width: int, taps: tuple[int, int] = (2, 4)) -> CaseSpec:
        inputs = Input((1, 1, height, width), packed=True), Input((1, 1, *taps)), Input((1,))
        return CaseSpec(name, inputs, packed_output=True).replace_inputs(bounds=_BOUNDS)

    depthwise_cases = [
        make_depthwise("depthwise", 9, 13),
        make_depthwise("depthwise_bands", 450, 447),  # enough pixels for the band kernel on a GPU with 192 SMs
        make_depthwise("depthwise_rows", 37, 27, (3, 9)),
        make_depthwise("depthwise_columns", 14, 3, (5, 2)),
    ]
    return [
        make_gemm("ragged_tiles", 131, 75, 261),
        make_gemm("whole_vectors", 70, 64, 72, bias=False),
        make_gemm("one_term", 5, 1, 3),
        make_gemm("one_row", 1, 200, 37),
        make_gemm("one_column", 150, 24, 1, bias=False),
        make_gemm("split_depth", 9, 1601, 24),
        make_gemm("split_depth_odd", 3, 2048, 13, bias=False),
        make_gemm("split_depth_large_sums", 3, 1601, 8, choices=(3, 4)),
        # Tensor cores are within the tolerance only if the operands are rounded to TF32, not truncated.
        replace(make_gemm("just_below_one", 3, 4, 5, bias=False, choices=(1 - 2**-24,)), types=("float32",)),
        make_gemm("no_rows", 0, 8, 8),
        make_gemm("real_numbers", 33, 40, 24, bounds=_BOUNDS),
        replace(make_gemm("many_columns", 1, 1, 66001, bounds=_BOUNDS), types=FLOAT32_ONLY),
        replace(make_gemm("many_whole_vectors", 260, 1, 256, bounds=_BOUNDS), types=FLOAT32_ONLY),
        *(depthwise_cases if op.packed else []),
    ]


def derive_cases(cases: list[CaseSpec]) -> list[CaseSpec]:
    """Repeats the first case and the first example with every tile, and the others with the 64 x 64 tiles."""
    return [
        replace(case, name=f"{case.name}_{tile.name}", tile_index=index, shared_bytes=tile.shared_bytes)
        for case in cases
        if case.inputs[0].bounds is None  # the values must be exact in TF32
        for index, tile in enumerate(ContractionFamily.tiles)
        if case is cases[0] or case.name == "example_1" or (tile.m, tile.n) == (64, 64)
    ]


def adapt_benchmark(op: OpVariant, case: CaseSpec) -> CaseSpec:
    """Packs the filter, as MNN does when it loads a model."""
    first, second, *bias = case.inputs
    return replace(case, inputs=(first, replace(second, packed=op.packed), *bias), is_bandwidth_bound=False)
