"""Builders of ops that pool or sample an image."""

import numpy as np
from graphs.arithmetic import ACCUMULATION
from graphs.graph import Rounding, Tensor, require
from graphs.operands import convert_layout, pick_packed_tensor, pick_tensor

# The rounding of a coordinate below 128 moves a sample by up to this fraction of a pixel.
SAMPLED = Rounding(4e-6)


def add_pooling(graph):
    x, name = pick_packed_tensor(graph), graph.choose("MAXPOOL", "AVEPOOL")
    fields = {"type": name, "isGlobal": graph.draw_bool(0.2), "ceilModel": False}
    fields |= {"padType": graph.choose("CAFFE", "CAFFE", "VALID", "SAME")}
    fields |= {"countType": graph.choose("DEFAULT", "INCLUDE_PADDING", "EXCLUDE_PADDING")}
    for axis, extent in zip("YX", x.shape[2:], strict=True):
        kernel = graph.draw_integer(1, min(extent, 4))
        padding = graph.draw_integer(0, kernel // 2) * (fields["padType"] == "CAFFE")
        fields |= {f"kernel{axis}": kernel, f"stride{axis}": graph.draw_integer(1, 3), f"pad{axis}": padding}
    # SAME may pad more after the input than before it, which the CPU's mean miscounts. test_onnx_ops.py checks that.
    require((name, fields["padType"], fields["countType"]) != ("AVEPOOL", "SAME", "INCLUDE_PADDING"))
    graph.add_op("Pooling", "Pool", fields, [x], ACCUMULATION if name == "AVEPOOL" else None)


def add_resize(graph):
    x = pick_packed_tensor(graph, (4, 4, 4, 5))
    kind = graph.draw_integer(1, 4) if x.rank == 4 else 1  # the CPU has no other for volumes
    require(max(x.shape[2:]) <= 70)
    sizes = [graph.choose(2 * extent, graph.draw_integer(1, 2 * extent + 3)) for extent in x.shape[2:]]
    fields = {"resizeType": kind} | dict(zip(("outputWidth", "outputHeight", "outputDepth"), sizes[::-1], strict=False))
    fields["ctm"] = graph.choose("Asymmetric", "HalfPixels", "AlignCorners")
    # The CPU's cubic filter is incorrect at negative source coordinates. test_onnx_ops.py checks those.
    require(kind != 3 or fields["ctm"] != "HalfPixels" or all(np.less_equal(sizes, x.shape[2:])))
    graph.add_op("Interp" if x.rank == 4 else "Interp3D", "Interp", fields, [x], SAMPLED if kind in (2, 3) else None)


def add_grid_sample(graph):
    x, mode = pick_packed_tensor(graph, (4, 4, 5)), graph.choose("BILINEAR", "NEAREST")
    require(max(x.shape[2:]) <= 70)
    grid = graph.add_input((x.shape[0], *(graph.draw_integer(1, 6) for _ in x.shape[2:]), x.rank - 2))
    fields = {"mode": mode, "paddingMode": graph.choose("ZEROS", "CLAMP"), "alignCorners": graph.draw_bool(0.5)}
    if mode == "NEAREST":  # The CPU rounds ties up, not to even. test_onnx_ops.py checks them.
        extents = np.array(x.shape[:1:-1], np.float32)
        require(not np.any((grid.value * ((extents - fields["alignCorners"]) / 2) + (extents - 1) / 2) % 2 == 0.5))
    graph.add_op("GridSample", "GridSample", fields, [x, grid], SAMPLED if mode == "BILINEAR" else None)


def draw_boxes(graph, extents, box_count):
    """Corners (low, low, high, high) in eighths, which every precision mode represents exactly."""
    corners = np.sort(graph.random.integers(0, 8 * np.minimum(extents, 24) + 1, (box_count, 2, 2)), 1) / 8
    return corners.reshape(box_count, 4).astype(np.float32)


def add_crop(graph):
    x = convert_layout(graph, pick_tensor(graph, (4,)), "NHWC")
    require(max(x.shape[1:3]) <= 70)
    box_count, method = graph.draw_integer(1, 5), graph.choose("BILINEAR", "NEAREST")
    boxes = Tensor(draw_boxes(graph, (1, 1), box_count), "NHWC", "fixed")
    sizes = graph.create_constant([graph.choose(2, 3, 5, 9) for _ in "yx"], "NHWC")
    inputs = [x, boxes, graph.create_fixed_input(graph.random.integers(0, x.shape[0], box_count), "NHWC"), sizes]
    graph.add_op(
        "CropAndResize", "CropAndResize", {"method": method}, inputs, SAMPLED if method == "BILINEAR" else None
    )


def add_roi_op(graph):
    x, box_count = pick_packed_tensor(graph), graph.draw_integer(1, 5)
    corners, images = draw_boxes(graph, x.shape[:1:-1], box_count), graph.random.integers(0, x.shape[0], box_count)
    fields = {"pooledHeight": graph.choose(1, 2, 4), "pooledWidth": graph.choose(1, 2, 4), "spatialScale": 1.0}
    if graph.draw_bool(0.5):
        boxes = Tensor(np.float32(np.c_[images % 256, corners]).reshape(box_count, 5, 1, 1), "NC4HW4", "fixed")
        graph.add_op("ROIPooling", "RoiParameters", fields, [x, boxes])
    else:
        fields |= {"samplingRatio": graph.choose(1, 2), "aligned": graph.draw_bool(0.5)}
        fields["poolType"] = graph.choose("AVEPOOL", "MAXPOOL")
        inputs = [x, Tensor(corners, "NCHW", "fixed"), graph.create_fixed_input(images)]
        graph.add_op("ROIAlign", "RoiParameters", fields, inputs, SAMPLED)


BUILDERS = [add_pooling, add_pooling, add_resize, add_resize, add_grid_sample, add_crop, add_roi_op]
