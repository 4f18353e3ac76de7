"""Convolutions that MNN's converter splits, or that have phases."""

from dataclasses import dataclass

import numpy as np

from scenarios.common import ModuleModel, make_normal

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    image: Shape
    weights: Shape
    attributes: str
    op_type: str = "Conv"

    def count_outputs(self) -> int:
        return self.weights[0] if self.op_type == "Conv" else self.weights[1] * self.count_groups()

    def count_groups(self) -> int:
        return self.image[1] // self.weights[1] if self.op_type == "Conv" else 1


LAYERS = {
    "narrow_groups": Layer((2, 24, 5, 4), (30, 4, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 1]"),
    "three_outputs_per_group": Layer((2, 24, 5, 4), (18, 4, 3, 3), "pads = [1, 1, 1, 1]"),
    "one_output_per_group": Layer((1, 16, 5, 4), (8, 2, 3, 1), "strides = [1, 2]"),
    "channel_multiplier": Layer((2, 8, 5, 4), (16, 1, 2, 3), "strides = [1, 1]"),
    "wide_groups_1d": Layer((1, 80, 7), (80, 40, 4), "pads = [2, 2]"),
    "groups_of_one_pixel": Layer((1, 16, 1, 1), (16, 8, 1, 1), "strides = [1, 1]"),
    "volumes": Layer((2, 5, 4, 3, 4), (9, 5, 3, 3, 3), "pads = [1, 1, 1, 1, 1, 1]"),
    "strided_volumes": Layer((2, 8, 7, 3, 3), (8, 8, 2, 1, 2), "strides = [2, 1, 1]"),
    "pointwise_volumes": Layer((2, 8, 5, 3, 3), (8, 8, 1, 1, 1), "strides = [2, 2, 2]"),
    "seven_depth_taps": Layer((1, 3, 8, 2, 3), (8, 3, 7, 1, 1), "pads = [3, 0, 0, 3, 0, 0], strides = [2, 1, 1]"),
    "grouped_volumes": Layer((1, 8, 3, 3, 3), (8, 4, 3, 3, 3), "pads = [1, 1, 1, 1, 1, 1]"),
    "depthwise_volumes": Layer((2, 6, 3, 4, 5), (6, 1, 3, 3, 3), "pads = [1, 1, 1, 1, 1, 1], strides = [1, 2, 2]"),
    "transposed": Layer((2, 8, 3, 4), (8, 5, 4, 4), "pads = [1, 1, 1, 1], strides = [2, 2]", "ConvTranspose"),
}


def run_layers(forward_type: int, precision: str) -> None:
    for name in LAYERS:
        run_layer(forward_type, name, precision)


def run_layer(forward_type: int, name: str, precision: str) -> None:
    """Runs the layer between two pointwise convolutions."""
    layer = LAYERS[name]
    inputs, outputs, ones = layer.image[1], layer.count_outputs(), [1] * (len(layer.image) - 2)
    window = f"kernel_shape = {list(layer.weights[2:])}, {layer.attributes}"
    model = ModuleModel(
        f"""{name} (float{list(layer.image)} x) => (float[{", ".join("?" * len(layer.image))}] y) {{
            first = Conv <kernel_shape = {ones}> (x, before)
            positive = Relu (first)
            second = {layer.op_type} <group = {layer.count_groups()}, {window}> (positive, weights, bias)
            activated = Relu (second)
            y = Conv <kernel_shape = {ones}> (activated, after)
        }}""",
        before=make_normal(inputs, inputs, *ones) / np.float32(inputs**0.5),
        weights=make_normal(*layer.weights),
        bias=make_normal(outputs),
        after=make_normal(3, outputs, *ones),
    )
    model.check(model.load(forward_type, precision), precision, make_normal(*layer.image))
