"""Random inputs for tests and benchmarks."""

import math

import numpy as np

from generator.model.case import Input, Shape
from generator.model.dtype import DataType
from generator.runtime.arrays import Array, get_numpy_dtype

# Larger arrays repeat with this period. It is prime, so a misplaced element is still detected.
_PERIOD = 1_048_573

_FLOAT_EDGES = (0, -0.0, 1, -1, 0.5, -0.5, 2.5, -2.5, 3, -3, 12, -12, 60, -60, 1e-4, 6e4, math.inf, -math.inf, math.nan)
_INT_EDGES = (0, 1, -1, 2, 31, 32, -32, 2**24 + 1, 2**31 - 1, -(2**31))


def generate_constrained_values(random: np.random.Generator, spec: Input) -> Array | None:
    """Returns values that meet the constraints of `spec`, or None if it has none."""
    if spec.bounds is not None:
        return random.uniform(*spec.bounds, spec.shape)
    if spec.choices is not None:
        return random.choice(spec.choices, spec.shape)
    if spec.values is not None:
        return np.resize(spec.values, spec.shape)
    if spec.is_warp_grid:  # a small rotation
        y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in spec.shape[1:3]), indexing="ij")
        return np.broadcast_to(np.stack([x + 0.05 * y, y - 0.05 * x], -1), spec.shape)
    return None


def generate_samples(
    random: np.random.Generator, dtype: DataType, shape: Shape, kind: str | tuple[float, ...], reduction_size: int
) -> Array:
    """`kind` is a definition's `samples`, or "bits" or "booleans".

    With a tuple, about one value in `reduction_size` differs from its first item, and so determines an output.
    """
    total = math.prod(shape)
    count, numpy_dtype = min(total, _PERIOD), get_numpy_dtype(dtype)
    bits = random.integers(0, 2**64, -(-count * dtype.size // 8), np.uint64).view(numpy_dtype)[:count]
    if isinstance(kind, tuple):
        values = np.where(random.random(count) * max(reduction_size, 2) < 1, random.choice(kind[1:], count), kind[0])
    elif kind == "bits":  # NaNs with payloads, subnormals, and integers that no float represents
        values = bits
    elif kind == "booleans":
        values = bits * random.integers(0, 2, count, np.int8)
    elif kind == "whole":  # their sums are exact in any order
        values = random.integers(-30, 60, count)
    elif kind == "small":  # and so are the sums of their products, within the range of float16
        values = random.integers(-4, 5, count) / (2 if dtype.is_float else 1)
    elif dtype.is_float:
        values = 3 * random.standard_normal(count)
    else:  # of every magnitude
        values = bits >> random.integers(0, 8 * dtype.size, count, np.int8)
    if kind == "any" and total <= _PERIOD:
        edges = np.array(_FLOAT_EDGES if dtype.is_float else _INT_EDGES).astype(values.dtype)
        values = np.where(random.random(count) < 0.2, random.choice(edges, count), values)
    return np.resize(values.astype(numpy_dtype, copy=False), shape)
