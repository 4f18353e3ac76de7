"""Recurrent layers, Loop and If, which MNN runs as subgraphs."""

from itertools import product

import numpy as np
from MNN import expr
from mnn_api import run_module, to_array, to_variable
from numpy.testing import assert_array_equal

from scenarios.common import (
    TOLERANCES,
    ModuleModel,
    make_normal,
    random,
)


def run_recurrent_layer(forward_type, op_type, direction):
    gate_count, direction_count = {"LSTM": 4, "GRU": 3, "RNN": 1}[op_type], 2 if direction == "bidirectional" else 1
    outputs = "y, hidden, cell" if op_type == "LSTM" else "y, hidden"
    options = ", linear_before_reset = 1" if op_type == "GRU" else ""
    model = ModuleModel(
        f"""recurrent (float[6, 2, 5] x) => (float[6, ?, 2, 6] y, float[?, 2, 6] hidden) {{
            {outputs} = {op_type} <hidden_size = 6, direction = "{direction}"{options}> (x, w, r, b)
        }}""",
        w=make_normal(direction_count, gate_count * 6, 5) / 2,
        r=make_normal(direction_count, gate_count * 6, 6) / 2,
        b=make_normal(direction_count, gate_count * 12) / 2,
    )
    for precision in TOLERANCES:
        module = model.load(forward_type, precision)
        for _ in range(2):
            model.check(module, precision, make_normal(6, 2, 5))


def run_whole_layer(forward_type, op_type, batch, units, options=""):
    """A bidirectional layer with an initial state, which is converted to one op."""
    gate_count = {"LSTM": 4, "GRU": 3, "RNN": 1}[op_type]
    outputs, states = ("y, hidden, cell", "state, state") if op_type == "LSTM" else ("y, hidden", "state")
    model = ModuleModel(
        f"""layer (float[4, {batch}, 5] x, float[2, {batch}, {units}] state)
                => (float[4, 2, ?, ?] y, float[2, ?, ?] hidden) {{
            {outputs} = {op_type} <hidden_size = {units}, direction = "bidirectional"{options}> (x, w, r, b, , {states})
        }}""",
        w=make_normal(2, gate_count * units, 5) / 2,
        r=make_normal(2, gate_count * units, units) / units**0.5,
        b=make_normal(2, gate_count * 2 * units) / 2,
    )
    model.converted_path = model.convert(["--useOriginRNNImpl"])
    for precision in ("high", "low"):
        inputs = make_normal(4, batch, 5), make_normal(2, batch, units) / 2
        model.check(model.load(forward_type, precision), precision, *inputs)


def run_loop_that_exits_on_its_counter(forward_type):
    """The trip count only bounds a run that misses its exit."""
    model = ModuleModel(
        """powers (float[3] x) => (float[3] y, float[?, 3] history) {
            y, history = Loop <body = step (int64 index, bool running, float[3] total)
                    => (bool proceed, float[3] updated, float[3] scanned) {
                last = Constant <value = int64 {4}> ()
                proceed = Less (index, last)
                addend = Cast <to = 1> (index)
                updated = Add (total, addend)
                scanned = Neg (updated)
            }> (trip_count, start, x)
        }""",
        trip_count=np.int64(50),
        start=True,
    )
    for precision, shape_mutable in product(TOLERANCES, (True, False)):
        module = model.load(forward_type, precision, shape_mutable=shape_mutable)
        y, history = run_module(module, np.float32([1, 2, 3]))
        assert_array_equal(y, [11, 12, 13])
        assert_array_equal(history, -np.add.outer([0, 1, 3, 6, 10], [1, 2, 3]))


def run_loop_with_branches(forward_type):
    """The If divides the loop's body into submodules, whose inputs are new tensors in every iteration."""
    model = ModuleModel(
        """branches (float[3] x) => (float[3] y) {
            y = Loop <body = step (int64 index, bool running, float[3] state) => (bool proceed, float[3] updated) {
                proceed = Identity (running)
                two = Constant <value = int64 {2}> ()
                remainder = Mod (index, two)
                is_odd = Cast <to = 9> (remainder)
                chosen = If <
                    then_branch = odd () => (float[3] activated) { activated = Tanh (state) },
                    else_branch = even () => (float[3] negated) { negated = Neg (state) }> (is_odd)
                addend = Cast <to = 1> (index)
                updated = Add (chosen, addend)
            }> (trip_count, start, x)
        }""",
        trip_count=np.int64(6),
        start=True,
    )
    original = model.load(forward_type, "high")
    for module in (original, original, original.clone()):
        model.check(module, "high", make_normal(3))


def feed_branch_from_host_and_device(forward_type):
    """MNN identifies an If's inputs by the address of their Tensor, which the allocator reuses."""
    model = ModuleModel(
        """branch (float[3] x, bool condition) => (float[3] y) {
            y = If <then_branch = taken () => (float[3] total) { negated = Neg (x)\n total = Max (x, negated) },
                    else_branch = other () => (float[3] activated) { activated = Tanh (x) }> (condition)
        }""",
    )
    producer = ModuleModel("twice (float[3] x) => (float[3] y) { y = Add (x, x) }")
    module, producer, condition = model.load(forward_type, "high"), producer.load(forward_type, "high"), expr.scalar(1)
    for is_on_device in random.integers(0, 2, 300):
        x = make_normal(3)
        variable = producer.forward([to_variable(x / 2)])[0] if is_on_device else to_variable(x)
        assert_array_equal(to_array(module.forward([variable, condition])[0]), np.abs(x))
        del variable
