"""NumPy arrays in the types and layouts that kernels use."""

from decimal import Decimal
from numbers import Real
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from generator.model.case import Shape
from generator.model.dtype import BFLOAT16, CHANNEL_PACK, DATA_TYPES, DataType

Array = NDArray[Any]


def get_numpy_dtype(dtype: DataType) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype is BFLOAT16 else dtype.name)


def find_data_type(numpy_dtype: np.dtype[Any]) -> DataType | None:
    return next((dtype for dtype in DATA_TYPES if dtype.name == numpy_dtype.name), None)


def get_float_range(dtype: DTypeLike) -> tuple[float, float]:
    """Returns the smallest positive and the largest finite value of a float type, bfloat16 included."""
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return float(limits.smallest_subnormal), float(limits.max)


def _is_real(numpy_dtype: np.dtype[Any]) -> bool:
    return numpy_dtype.kind in "biuf" or find_data_type(numpy_dtype) is not None


def to_real_array(value: Any) -> Array:
    """Like `np.asarray`, but raises ValueError for None, text and other elements that are not real numbers."""
    array = np.asarray(value)
    if _is_real(array.dtype):
        return array
    # dtype=object keeps each element's type, where NumPy would convert all of [1, "2"] to text.
    for item in (array if isinstance(value, np.ndarray | np.generic) else np.asarray(value, object)).flat:
        if not (_is_real(item.dtype) if isinstance(item, np.generic) else isinstance(item, Real | Decimal)):
            raise ValueError(f"expected a real number, but got {item!r:.60}")
    return array


def view_bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def to_device_bytes(array: Array, packed: bool) -> Array:
    """Returns `array` in the device layout. Padding has all bits set, which is NaN in every float type."""
    if packed and array.ndim >= 2:
        rows = np.moveaxis(view_bits(array), 1, -1)
        padding = [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % CHANNEL_PACK)]
        array = np.pad(rows, padding, constant_values=np.iinfo(rows.dtype).max)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def from_device_bytes(data: Array, dtype: DataType, shape: Shape, packed: bool) -> tuple[Array, Array]:
    """Returns the logical array that `data` stores, and its padding lanes."""
    values = data.view(get_numpy_dtype(dtype))
    if not packed or len(shape) < 2:
        return values.reshape(shape), values[:0]
    channels = shape[1]
    rows = values.reshape(shape[0], *shape[2:], channels + -channels % CHANNEL_PACK)
    return np.moveaxis(rows[..., :channels], -1, 1), rows[..., channels:]
