"""Cases and references for the kernels that run elementwise programs. Their graphs are built of BinaryOp's formulas."""

from dataclasses import replace

from generator.families.contraction import ContractionFamily
from generator.model.case import CaseSpec, Input, Shape

# Every intermediate is exact in each float type, and on tensor cores.
_HALVES = (-1, -0.5, 0, 0.5, 1)

ELEMENTWISE_REFERENCE = "((a - b) * c + np.maximum(a - b, np.swapaxes(d, -1, -2))) * np.maximum(a - b + c, 0)"

CONVOLUTION_REFERENCE = """
x = x if scale is None else np.maximum(x * scale + shift, 0)
y = np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0]) if w.shape[1] > 1 else x * w[:, 0]
y = y + bias[:, None, None]
np.maximum(y, y * slope) + residual
"""


def build_elementwise_cases() -> list[CaseSpec]:
    def make_case(name: str, *shapes: Shape, packed: bool = False) -> CaseSpec:
        inputs = tuple(Input(shape, packed and len(shape) == 4, choices=_HALVES) for shape in shapes)
        return CaseSpec(f"program_{name}", inputs, packed_output=packed)

    return [
        make_case("whole_packs", (3, 50, 16), (3, 1, 16), (50, 1), (1, 1)),
        make_case("odd_rows", (3, 67, 13), (13,), (3, 67, 1), (3, 13, 67)),
        make_case("short_rows", (5, 7, 3), (5, 1, 3), (), (3, 7)),
        make_case("partial_pack", (1, 2053), (1, 2053), (1,), (2053, 1)),
        make_case("one_element", (1, 1), (), (), (1, 1)),
        make_case("padded", (2, 11, 3, 5), (2, 11, 1, 1), (11, 1, 1), (1, 1), packed=True),
        make_case("one_channel", (2, 1, 3, 5), (2, 1, 3, 5), (5,), (5, 3), packed=True),
    ]


def build_convolution_cases() -> list[CaseSpec]:
    def make_case(name: str, pixels: int, channels: int, outputs: int, fan_in: int, has_prologue: bool) -> CaseSpec:
        images = (1, channels, pixels, 1), (1, outputs, 1, 1), (1, outputs, pixels, 1), (1, channels, 1, 1)
        x, slope, residual, scale = (Input(shape, packed=True) for shape in images)
        inputs = x, Input((outputs, fan_in, 1, 1)), Input((outputs,)), slope, residual, *[scale] * 2 * has_prologue
        return CaseSpec(f"program_{name}", inputs, packed_output=True).replace_inputs(choices=_HALVES)

    gemms = [make_case("odd_sizes", 131, 139, 75, 139, True), make_case("split", 9, 1027, 13, 1027, True)]
    tiles = [(index, tile) for index, tile in enumerate(ContractionFamily.tiles) if tile.has_fused_kernel]
    return [
        make_case("no_prologue", 70, 24, 16, 24, False),
        make_case("depthwise", 37, 11, 11, 1, False),
        *(
            replace(case, name=f"{case.name}_{tile.name}", tile_index=index, shared_bytes=tile.shared_bytes)
            for case in gemms
            for index, tile in tiles
        ),
    ]
