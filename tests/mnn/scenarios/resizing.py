"""Resizes to shapes whose plans and programs are cached."""

import ctypes

import numpy as np

from scenarios.common import ModuleModel, make_normal


def alternate_shapes(forward_type, row_counts):
    """Prints a line before each run. The two slices, and the two scalars, differ only in what a key could miss."""
    model = ModuleModel(
        """alternate (float[rows, 16] x) => (float[rows, 8] y) {
            hidden = MatMul (x, weights)
            activated = Relu (hidden)
            left, right = Split <axis = 1> (activated)
            left_squares = Mul (left, left)
            products = Mul (left, right)
            first_variance = Add (left_squares, one)
            right_squares = Mul (right, right)
            second_variance = Add (right_squares, four)
            first_root = Sqrt (first_variance)
            second_root = Sqrt (second_variance)
            y = Sum (first_root, second_root, products)
        }""",
        weights=make_normal(16, 16) / 4,
        one=np.float32(1),
        four=np.float32(4),
    )
    module = model.load(forward_type, "low")
    for row_count in row_counts:
        ctypes.CDLL(None).puts(b"next run")  # in order with the output of native code
        model.check(module, "low", make_normal(row_count, 16))
