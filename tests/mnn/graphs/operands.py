"""Picks or creates the operands of an op. Reusing earlier tensors gives a graph its branches."""

import math

from graphs.graph import MAX_ELEMENTS

# Around the widths of packs, warps and tiles.
EXTENTS = (1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 8, 9, 12, 16, 17, 24, 32, 33, 64, 70, 130, 257, 1030)


def draw_shape(graph, rank):
    while True:
        shape = [graph.choose(*EXTENTS) for _ in range(rank)]
        if math.prod(shape) <= MAX_ELEMENTS // 4:
            return shape


def convert_layout(graph, x, layout):
    if x.layout == layout:
        return x
    return graph.add_op("ConvertTensor", "TensorConvertInfo", {"source": x.layout, "dest": layout}, [x])


def pick_tensor(graph, ranks=(1, 2, 3, 4, 5), kinds="f"):
    """Prefers recent tensors. `kinds` are NumPy's dtype kinds."""
    candidates = [tensor for tensor in graph.tensors if tensor.rank in ranks and tensor.value.dtype.kind in kinds]
    if candidates and graph.draw_bool(0.93):
        return candidates[-min(graph.random.geometric(0.45), len(candidates))]
    rank = graph.choose(*ranks, *((4, 4, 4) if 4 in ranks else ()))
    if "f" not in kinds:
        return graph.create_fixed_input(graph.random.integers(-99, 100, draw_shape(graph, rank)))
    return graph.add_input(draw_shape(graph, rank), graph.choose("NCHW", "NHWC", *(["NC4HW4"] if rank > 1 else [])))


def pick_dense_tensor(graph, ranks=(1, 2, 3, 4, 5), kinds="f"):
    x = pick_tensor(graph, ranks, kinds)
    return convert_layout(graph, x, graph.choose("NCHW", "NHWC")) if x.layout == "NC4HW4" else x


def pick_packed_tensor(graph, ranks=(4,)):
    return convert_layout(graph, pick_tensor(graph, ranks), "NC4HW4")


def pick_operand(graph, prototype, shape=None):
    """A tensor of the layout and type of `prototype`, and by default of its shape."""
    shape = prototype.shape if shape is None else tuple(shape)
    requested = shape, prototype.layout, prototype.is_float
    candidates = [tensor for tensor in graph.tensors if (tensor.shape, tensor.layout, tensor.is_float) == requested]
    if (
        candidates := [tensor for tensor in candidates if tensor is not prototype or graph.draw_bool(0.2)]
    ) and graph.draw_bool(0.85):
        return graph.choose(*candidates)
    layout = "NCHW" if prototype.layout == "NC4HW4" and len(shape) < 2 else prototype.layout
    if not prototype.is_float:
        return graph.create_fixed_input(graph.random.integers(-9, 10, shape), layout)
    if layout != "NC4HW4" and math.prod(shape) < 500 and graph.draw_bool(0.4):
        return graph.create_constant(graph.draw_floats(shape), layout)
    return graph.add_input(shape, layout)


def draw_broadcast_shape(graph, x):
    """A shape that broadcasts to that of x."""
    shape = [extent if graph.draw_bool(0.5) else 1 for extent in x.shape]
    return shape if x.layout == "NC4HW4" else shape[graph.draw_integer(0, x.rank) * graph.draw_bool(0.4) :]


def draw_axis(graph, x):
    return graph.draw_integer(0, x.rank - 1)
