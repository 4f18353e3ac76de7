"""Test and benchmark cases for resampling."""

from generator.model.case import FLOAT32_ONLY, CaseSpec, Input, Shape
from generator.model.op import OpVariant

# The shape of an input, and the spatial shape of its sampling grid.
_IMAGES: dict[str, tuple[Shape, Shape]] = {
    "odd": ((2, 3, 5, 9), (7, 4)),
    "pixel": ((1, 8, 1, 1), (3, 2)),
    "large": ((2, 35, 41, 29), (31, 19)),
    "long_rows": ((1, 1, 2, 33001), (257, 131)),
    "long_columns": ((1, 1, 33001, 1), (3, 2)),
}
_VOLUMES: dict[str, tuple[Shape, Shape]] = {"volume": ((2, 11, 3, 5, 4), (4, 3, 6))}


def build_cases(op: OpVariant) -> list[CaseSpec]:
    cases = []
    for name, (shape, points) in (_IMAGES | _VOLUMES if len(op.inputs) > 1 else _IMAGES).items():
        inputs = Input(shape, packed=True), Input((shape[0], *points, len(points)), bounds=(-1.3, 1.3))
        types = FLOAT32_ONLY if name.startswith("long") else None
        cases.append(CaseSpec(name, inputs[: len(op.inputs)], packed_output=True, types=types))
    return cases


def build_benchmarks(op: OpVariant) -> list[CaseSpec]:
    def make_warp(name: str, shape: Shape) -> CaseSpec:
        grid = Input((shape[0], *shape[2:], 2), is_warp_grid=True)
        return CaseSpec(name, (Input(shape, packed=True), grid), packed_output=True)

    shapes = {"warp": (8, 64, 256, 256), "warp_odd": (7, 37, 311, 353), "small": (1, 32, 40, 40)}
    return [make_warp(*each) for each in shapes.items()] if len(op.inputs) > 1 else []
