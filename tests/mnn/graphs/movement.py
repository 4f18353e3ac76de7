"""Builders of ops that move elements: those that MNN lowers to a Raster, and its gathers and scatters."""

import math

import numpy as np
from graphs.graph import Rounding, require
from graphs.operands import convert_layout, draw_axis, pick_dense_tensor, pick_operand, pick_tensor


def apply_reshape(graph, x, shape):
    fields = {"dimType": "NHWC" if x.layout == "NHWC" else "NCHW"}
    return graph.add_op("Reshape", "Reshape", fields, [x, graph.create_constant(shape)])


def apply_transpose(graph, x, order):
    return graph.add_op("Transpose", "Transpose", {"Tperm": "DT_INT32"}, [x, graph.create_constant(order)])


def add_layout_conversion(graph, x=None):
    x = x or pick_tensor(graph, (2, 3, 4, 5), "fi")
    require(x.rank > 1)
    return convert_layout(graph, x, graph.choose("NCHW", "NHWC", "NC4HW4"))


def add_reshape(graph, x=None):
    x = x or pick_tensor(graph, kinds="fi")
    shape, remaining = [], x.value.size
    for _ in range(graph.choose(1, 2, 3, 3, 3, 4) if x.layout == "NC4HW4" else graph.choose(0, 1, 2, 3, 3, 4)):
        shape.append(graph.choose(*(n for n in range(1, 70) if remaining % n == 0)))
        remaining //= shape[-1]
    return apply_reshape(graph, x, graph.random.permutation([*shape, remaining]))


def add_transpose(graph, x=None):
    x = x or pick_tensor(graph, (2, 3, 4, 5), "fi")
    order = graph.random.permutation(x.rank)
    if x.layout == "NC4HW4":
        return graph.add_op("Permute", "Permute", {"dims": order.tolist()}, [x])
    return apply_transpose(graph, x, order)


def add_slice(graph, x=None):
    x = x or pick_tensor(graph, kinds="fi")
    starts = [graph.draw_integer(0, extent - 1) * graph.draw_bool(0.4) for extent in x.shape]
    ends = [
        graph.draw_integer(start + 1, extent) if graph.draw_bool(0.4) else extent
        for start, extent in zip(starts, x.shape, strict=True)
    ]
    if graph.draw_bool(0.5):
        return graph.add_op(
            "SliceTf", None, {}, [x, graph.create_constant(starts), graph.create_constant(np.subtract(ends, starts))]
        )
    strides = [graph.choose(1, 1, 2, 3) for _ in x.shape]
    return graph.add_op(
        "StridedSlice", "StridedSliceParam", {}, [x, *map(graph.create_constant, (starts, ends, strides))]
    )


def add_reverse(graph, x=None):
    x = x or pick_dense_tensor(graph, kinds="fi")
    return graph.add_op("Reverse", None, {}, [x, graph.create_constant([draw_axis(graph, x)])])


def add_padding(graph, x=None):
    x = x or pick_tensor(graph, (1, 2, 3, 4), "fi")
    mode = graph.choose("CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC", "EDGE")
    widths = [[graph.draw_integer(0, min(3, extent - 1)) * graph.draw_bool(0.5) for _ in "ab"] for extent in x.shape]
    if mode != "CONSTANT":  # MNN's lowering reads outside the input for any but the last three axes
        widths[:-3] = [[0, 0]] * len(widths[:-3])
    return graph.add_op("Padding", "PadParam", {"mode": mode}, [x, graph.create_constant(widths)])


def add_tile(graph, x=None):
    x = x or pick_dense_tensor(graph, kinds="fi")
    return graph.add_op("Tile", None, {}, [x, graph.create_constant([graph.choose(1, 1, 1, 2, 3) for _ in x.shape])])


def add_concat(graph, x=None):
    x = x or pick_tensor(graph, kinds="fi")
    axis, parts = draw_axis(graph, x), [x]
    for _ in range(graph.draw_integer(1, 3)):
        extent = graph.choose(x.shape[axis], graph.draw_integer(1, 9))
        parts.insert(graph.draw_integer(0, 1), pick_operand(graph, x, (*x.shape[:axis], extent, *x.shape[axis + 1 :])))
    return graph.add_op("Concat", "Axis", {"axis": axis}, parts)


def add_split(graph, x=None):
    x = x or pick_tensor(graph, kinds="fi")
    axis = draw_axis(graph, x)
    require(x.shape[axis] > 1)
    cuts = sorted({0, x.shape[axis], *(graph.draw_integer(1, x.shape[axis] - 1) for _ in "ab")})
    fields = {"axis": axis, "slicePoints": np.diff(cuts).tolist(), "sourceType": "TENSORFLOW"}
    return graph.choose(*graph.add_op("Slice", "Slice", fields, [x], output_count=len(cuts) - 1))


def add_block_rearrangement(graph):
    x = pick_tensor(graph, (4,))
    channels, *plane = np.roll(x.shape[1:], 1) if x.layout == "NHWC" else x.shape[1:]
    require(channels % 4 == 0 or math.gcd(*plane) % 2 == 0)
    fields = {"blockSize": 2, "mode": graph.choose("DCR", "CRD")}
    graph.add_op("SpaceToDepth" if channels % 4 else "DepthToSpace", "DepthSpaceParam", fields, [x])


COPY_BUILDERS = [
    add_layout_conversion,
    add_reshape,
    add_transpose,
    add_slice,
    add_reverse,
    add_padding,
    add_tile,
    add_concat,
    add_split,
]


def add_copy_chain(graph):
    x = pick_tensor(graph, kinds="fi")
    for _ in range(graph.draw_integer(2, 4)):
        x = graph.choose(*COPY_BUILDERS, add_transpose, add_reshape, add_layout_conversion)(graph, x)


def add_gather(graph):
    x = pick_dense_tensor(graph, kinds="fi")
    axis = draw_axis(graph, x)
    shape = graph.choose((1,), (2,), (7,), (40,), (2, 3))
    require(x.rank + len(shape) < 7)
    indices = graph.choose(graph.create_fixed_input, graph.create_constant)(
        graph.random.integers(0, x.shape[axis], shape), x.layout
    )
    graph.add_op("GatherV2", None, {}, [x, indices, graph.create_constant(axis)])


def draw_coordinates(graph, x):
    """Random coordinates along the first axes of `x`."""
    depth = graph.draw_integer(1, x.rank)
    return graph.create_fixed_input(
        graph.random.integers(0, x.shape[:depth], (graph.choose(1, 3, 8, 37), depth)), x.layout
    )


def add_gather_by_coordinates(graph):
    x = pick_dense_tensor(graph, kinds="fi")
    if graph.draw_bool(0.5):
        graph.add_op("GatherND", None, {}, [x, draw_coordinates(graph, x)])
    else:
        axis = draw_axis(graph, x)
        indices = graph.create_fixed_input(graph.random.integers(0, x.shape[axis], x.shape), x.layout)
        graph.add_op("GatherElements", None, {}, [x, indices, graph.create_constant(axis)])


def add_scatter(graph):
    x = pick_dense_tensor(graph)
    indices = draw_coordinates(graph, x)
    updates = pick_operand(graph, x, (indices.shape[0], *x.shape[indices.shape[1] :]))
    inputs = [indices, updates, graph.create_constant(x.shape), x]
    if graph.draw_bool(0.5):
        graph.add_op("ScatterNd", None, {}, inputs)
    else:
        graph.add_op("ScatterNd", "BinaryOp", {"opType": graph.choose("ADD", "SUB")}, inputs, Rounding(1e-6))


BUILDERS = [
    *COPY_BUILDERS,
    add_block_rearrangement,
    add_copy_chain,
    add_copy_chain,
    add_gather,
    add_gather_by_coordinates,
    add_scatter,
]
