"""Builders of recurrent layers. The larger number of units needs a launch for each step."""

from graphs.graph import Rounding, require
from graphs.operands import pick_tensor

ROUNDING = Rounding(1e-6, absolute=1e-4, allows_tf32=True, stages=3)


def draw_weights(graph, shape, k):
    return graph.create_constant(graph.draw_floats(shape, 0.5 * k**-0.5))


def add_gru(graph, x, units, directions):
    _, batch, width = x.shape
    shapes = [(width + units, 2 * units), (1, 2 * units), (width + units, units), (1, units), (1, 3 * units)]
    inputs = [x, *(draw_weights(graph, shape, width + units) for shape in shapes * directions)]
    inputs += [draw_weights(graph, (directions, batch, units), 1)] * graph.draw_bool(0.5)
    fields = {"numUnits": units, "isBidirectionalRNN": directions == 2}
    fields |= {name: graph.draw_bool(0.6) for name in ("linearBeforeReset", "keepAllOutputs")}
    graph.add_op("RNNSequenceGRU", "RNNParam", fields, inputs, ROUNDING)


def add_layer_with_state(graph, x, units, directions):
    _, batch, width = x.shape
    op_type, gate_count, state_count = graph.choose(("LSTM", 4, 2), ("RNN", 1, 1))
    inputs = [x, *(draw_weights(graph, (directions, gate_count * units, k), k) for k in (width, units))]
    inputs.append(draw_weights(graph, (directions, gate_count * units), 1))
    inputs += [draw_weights(graph, (directions, batch, units), 1) for _ in range(state_count)]
    graph.add_op(op_type, "LSTM", {"outputCount": units}, inputs, ROUNDING, output_count=1 + state_count)


def add_recurrent_layer(graph):
    x = pick_tensor(graph, (3,))
    require(x.layout == "NCHW" and x.shape[0] <= 5 and x.shape[1] <= 9 and x.shape[2] <= 33)
    graph.choose(add_gru, add_layer_with_state)(graph, x, graph.choose(1, 5, 8, 16, 76), graph.draw_integer(1, 2))


BUILDERS = [add_recurrent_layer]
