"""Which formulas become operations of elementwise programs."""

import pytest

from generator.families.map import MapFamily
from generator.frontend.registry import load_ops

DEFINITION = """
name: Mine
family: map
mnn: {{op: Selu}}
types: {{T: [float, int32, int8]}}
inputs: {{x: T}}
output: T
compute: "{}"
reference: x
"""


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x + x", {"ff": True, "ii": False}),
        ("tanf(x)", {"ff": False, "ii": False}),
        ("realPower<T>(x, 2)", {"ff": False, "ii": False}),
        ("x * sizeof(T)", {}),
    ],
)
def test_a_formula_is_an_operation_for_each_32_bit_type(tmp_path, formula, expected):
    (tmp_path / "Mine.yaml").write_text(DEFINITION.format(formula))
    operations = MapFamily().list_operations(load_ops([tmp_path], names=["Mine"]))
    assert {each.signature: each.is_embedded for each in operations} == expected
