"""Norms and squeeze-and-excitation, as exporters write them."""

import numpy as np

from scenarios.common import TOLERANCES, ModuleModel, make_normal


def _check_model(forward_type, input_shapes, graph, **initializers):
    model = ModuleModel(graph, **initializers)
    inputs = [make_normal(*shape) for shape in input_shapes]
    for precision in TOLERANCES:
        model.check(model.load(forward_type, precision), precision, *inputs)


def run_group_norm(forward_type):
    _check_model(
        forward_type,
        [(2, 8, 5, 7)],
        """block (float[2, 8, 5, 7] x) => (float[2, 8, 5, 7] y) {
            image = Conv (x, w0)
            rows = Reshape (image, row_shape)
            normalised_rows = InstanceNormalization (rows, ones, zeros)
            normalised = Reshape (normalised_rows, image_shape)
            scaled = Mul (normalised, gain)
            shifted = Add (scaled, bias)
            gate = Sigmoid (shifted)
            activated = Mul (shifted, gate)
            y = Conv (activated, w1)
        }""",
        w0=make_normal(40, 8, 1, 1),
        w1=make_normal(8, 40, 1, 1),
        row_shape=np.int64([2, 2, -1]),
        image_shape=np.int64([2, 40, 5, 7]),
        ones=np.ones(2, np.float32),
        zeros=np.zeros(2, np.float32),
        gain=make_normal(40, 1, 1),
        bias=make_normal(40, 1, 1),
    )


def run_window_norm(forward_type):
    _check_model(
        forward_type,
        [(4, 3, 24), (3, 4, 24)],
        """block (float[4, 3, 24] x, float[3, 4, 24] windows) => (float[3, 4, 24] y) {
            merged = Transpose <perm = [1, 0, 2]> (windows)
            total = Add (x, merged)
            normalised = LayerNormalization (total, gain, bias)
            y = Transpose <perm = [1, 0, 2]> (normalised)
        }""",
        gain=make_normal(24),
        bias=make_normal(24),
    )


def run_l2_norm(forward_type):
    _check_model(
        forward_type,
        [(5, 37)],
        """embedding (float[5, 37] x) => (float[5, 37] y) {
            norm = ReduceL2 <axes = [-1], keepdims = 1> (x)
            clipped = Max (norm, epsilon)
            y = Div (x, clipped)
        }""",
        epsilon=np.float32(1e-12),
    )


def run_squeeze_and_excitation(forward_type):
    _check_model(
        forward_type,
        [(2, 20, 3, 3)],
        """block (float[2, 20, 3, 3] x) => (float[2, 20, 3, 3] y) {
            pooled = GlobalAveragePool (x)
            squeezed = Conv (pooled, w0, b0)
            hidden = Relu (squeezed)
            excited = Conv (hidden, w1, b1)
            gate = HardSigmoid (excited)
            y = Mul (x, gate)
        }""",
        w0=make_normal(5, 20, 1, 1),
        b0=make_normal(5),
        w1=make_normal(20, 5, 1, 1),
        b1=make_normal(20),
    )
