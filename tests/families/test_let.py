"""A custom op's `let` values reach its kernels unchanged, or are rejected."""

import numpy as np
import pytest

from generator import run

DEFINITION = """name: Offset
family: custom
mnn: {op: Det}
inputs: {x: float}
output: float
shape: x.shape
let:
  %s
compute: %s
reference: x
examples: [{x: [4]}]
"""


def write_definition(directory, lets, compute="x[i] + value"):
    (directory / "Offset.yaml").write_text(DEFINITION % ("\n  ".join(lets), compute))
    return directory


def test_values_reach_the_kernel(tmp_path, runner):
    lets = [
        "half: {type: float, value: 0.5f}",
        "mean: {type: float, value: half / x.count}",
        "rounded: ceilf(x.count / 3.0f)",
        "mask: 0xFFFFFFFFu",
        "wide: x.count * (int64_t{1} << 40)",
        "narrow: {type: int, value: wide >> 40}",
    ]
    compute = "x[i] + half + mean + 10 * (7 % rounded) + 100 * (narrow & mask)"
    result = run("Offset", np.zeros(4, np.float32), opdefs=write_definition(tmp_path, lets, compute), runner=runner)
    assert result.tolist() == [410.625] * 4


@pytest.mark.parametrize("literal", ["0.5f", "-.25", "1e-5f"])
def test_a_fractional_literal_is_an_error(cli, tmp_path, literal):
    opdefs = write_definition(tmp_path, [f"value: {literal}"])
    status, output = cli("check", "--definitions-only", "--target", "cuda", "--opdefs", opdefs)
    assert status == 2
    assert f"Offset.yaml:8:10: 'value' must be an integer, but is {literal}; for a float, write" in output


def test_a_computed_fraction_or_overflow_is_unsupported(tmp_path):
    lets = ["half: x.count * 0.5f", "value: half * 1000000000"]
    opdefs = write_definition(tmp_path, lets, "x[i] + half + value")
    assert run("Offset", np.zeros(2, np.float32), opdefs=opdefs).tolist() == [1e9] * 2
    with pytest.raises(ValueError, match=r"Offset\.yaml:8: let 'half' is 1\.5, which int32 cannot hold"):
        run("Offset", np.zeros(3, np.float32), opdefs=opdefs)
    with pytest.raises(ValueError, match=r"Offset\.yaml:9: let 'value' is 3000000000, which int32 cannot hold"):
        run("Offset", np.zeros(6, np.float32), opdefs=opdefs)
