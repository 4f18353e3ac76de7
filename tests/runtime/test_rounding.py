"""Conversions to and from float16 and bfloat16, for every value and every tie between adjacent values."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import EXTRA_OPDEFS

from generator import run


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("slope", [1, 0.5, 1.5, 1.0009765625, 1e-3, 70000])
def test_results_are_rounded_once_to_nearest_even(runner, dtype, slope):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        x_float32 = x.astype(np.float32)
        expected = np.where(x_float32 < 0, x_float32 * np.float32(slope), x_float32).astype(dtype).astype(np.float32)
        assert_array_equal(
            run("LeakyRelu", x, slope=slope, opdefs=EXTRA_OPDEFS, runner=runner).astype(np.float32), expected
        )
