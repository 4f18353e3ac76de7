"""Runs test cases as one-op models inside MNN, and prints each mismatch with the NumPy reference.

On MNN's CPU backend this validates the references. On a plug-in it validates the glue.
"""

import math
import platform
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from json_model import JsonModel
from mnn_api import create_manager, start_module

from generator.frontend.registry import load_ops
from generator.mnn.modules import CPU_FORWARD_TYPE
from generator.model.case import Input
from generator.verification.reference import compute_reference, find_mismatch
from generator.verification.test_case import build_test_cases

# MNN's lowering removes these ops or supplies their operands. The scenarios of lowering.py run them.
LOWERED_OPS = {"Range", "Raster", "Slice", "Transpose"}


@dataclass
class Node:
    """An MNN op and its input arrays."""

    type: str
    table: str | None
    fields: dict
    inputs: list
    constants: list = field(default_factory=list)  # int32 inputs that follow the others
    packed: tuple = ()
    output_count: int = 1
    converts_outputs: bool = True
    has_byte_output: bool = False  # which MNN's Python API cannot read


def build_node(case, arrays, attributes):
    op = case.op
    fields, constants = {}, []
    for attribute in op.attributes:
        value = attributes[attribute.name]
        if attribute.field and value != []:
            fields[attribute.field] = int(value) if isinstance(value, bool) and op.name == "CaffeArgMax" else value
        if attribute.input is not None or (attribute.kind.name == "k" and not attribute.field):
            constants.append(value)
    if op.name == "PReLU":
        fields["slopeCount"] = len(fields["slope"])
    if op.name == "Scale":
        fields["channels"] = len(fields["scaleData"])
    packed = tuple(operand.packed for operand in case.spec.inputs)
    if op.mnn.weights:
        fields, arrays = build_convolution_fields(case, fields, arrays)
    table = "Extra" if op.name == "Where" else op.mnn.table  # without it, MNN does not count the rows
    node = Node(op.mnn.op, table, fields, arrays, constants, packed, len(case.output_dtypes))
    return replace(node, has_byte_output=case.output_dtypes[0].size == 1)


def build_convolution_fields(case, common, arrays):
    """A definition's examples have their weights stored in the op, and the family's cases as inputs."""
    x, weight, *bias = arrays
    output_channels = weight.shape[1] * common["group"] if "transposed" in case.op.spec.settings else len(weight)
    groups = common["group"] if "transposed" in case.op.spec.settings else x.shape[1] // weight.shape[1]
    common |= {"outputCount": output_channels, "inputCount": x.shape[1], "group": groups}
    common |= {"kernelY": weight.shape[2], "kernelX": weight.shape[3]}
    if "example" not in case.spec.name:
        return {"common": common}, arrays
    values = {"weight": weight, "bias": bias[0] if bias else np.zeros(output_channels)}
    return {"common": common} | {key: array.astype(float).ravel().tolist() for key, array in values.items()}, [x]


def adapt_interp_case(case, half_pixel):
    """MNN's lowering derives the scales and offsets from the sizes."""
    sizes = {"outputHeight": 13, "outputWidth": 7}
    steps = [np.float32(a) / np.float32(b) for a, b in zip(case.spec.inputs[0].shape[2:], sizes.values(), strict=True)]
    offsets = [float((np.float32(0.5) * step - np.float32(0.5)) * half_pixel) for step in steps]
    mode = {"resizeType": case.spec.attributes["resizeType"], **sizes}
    attributes = {**mode, "heightOffset": offsets[0], "widthOffset": offsets[1]}
    fields = {key: int(value) for key, value in mode.items()} | {"ctm": "HalfPixels" if half_pixel else "Asymmetric"}
    return replace(case, spec=replace(case.spec, attributes=attributes)), fields


def adapt_interp3d_case(case):
    sizes = {"Depth": 5, "Height": 13, "Width": 7}
    scales = {
        f"{axis.lower()}Scale": n / size
        for (axis, size), n in zip(sizes.items(), case.spec.inputs[0].shape[2:], strict=True)
    }
    mode = {"resizeType": case.resolve_attributes()["resizeType"]}
    fields = mode | {f"output{axis}": size for axis, size in sizes.items()} | {"ctm": "Asymmetric"}
    return replace(case, spec=replace(case.spec, attributes=mode | scales)), fields


def build_loop_node(case, arrays, attributes):
    """Returns the op that MNN lowers to this loop, or None."""
    name, (command, *_) = case.spec.name, attributes["commands"]
    if name.startswith("gather_runs"):
        arrays[1] %= arrays[0].shape[1]
        return Node("GatherV2", None, {}, arrays, [1])
    if name.startswith("scatter") and arrays[2].ndim:
        arrays[1] %= len(arrays[2])
        fields = {"opType": command.fuse} if command.fuse else {}
        inputs = [arrays[1][:, None], arrays[0], np.int32(arrays[2].shape), arrays[2]]
        return Node("ScatterNd", "BinaryOp" if fields else None, fields, inputs)
    if name.startswith("binary") and name != "binary_transposed":
        return Node("BinaryOp", "BinaryOp", {"opType": command.operation}, arrays)
    if name.startswith("col2im") and arrays[0].dtype.kind == "f":
        kernel, stride, pad = {"col2im": (3, 1, 1), "col2im_strided": (3, 2, 0), "col2im_apart": (2, 3, 0)}[name]
        common = {
            f"{key}{axis}": n for key, n in (("kernel", kernel), ("stride", stride), ("pad", pad)) for axis in "XY"
        }
        return Node("Col2Im", "Convolution2D", {"common": common}, arrays, [list(attributes["shape"][2:])])
    return None


def run_node(node, forward_type, precision):
    model = JsonModel()

    def add_cast(index, dtype):
        return model.add_op("Cast", "CastParam", {"dstT": dtype}, [index])[0]

    arrays = [array.astype(np.float32 if array.dtype.kind == "f" else np.int32) for array in node.inputs]
    model_inputs = [model.add_input(array) for array in arrays]
    inputs = [
        model.add_layout_conversion(index, "NCHW", "NC4HW4") if any(node.packed[position : position + 1]) else index
        for position, index in enumerate(model_inputs)
    ]
    if node.inputs[0].itemsize == 1:
        inputs[0] = add_cast(inputs[0], f"DT_{node.inputs[0].dtype.name.upper()}")
    inputs += [model.add_constant(np.array(value, np.int32)) for value in node.constants]
    layout = "NC4HW4" if any(node.packed) else "NCHW"
    outputs = model.add_op(node.type, node.table, node.fields, inputs, node.output_count, layout)
    outputs = [add_cast(outputs[0], "DT_INT32")] if node.has_byte_output else outputs
    if any(node.packed) and node.converts_outputs:
        outputs = [model.add_layout_conversion(index, "NC4HW4", "NCHW") for index in outputs]

    module = model.load(model_inputs, outputs, create_manager(forward_type, precision), Path())
    return [np.array(output.read()).reshape(output.shape) for output in start_module(module, *arrays)]


def select_cases(op, types):
    """Small cases that MNN can express: one for each operation of a large table, and otherwise all."""
    if op.family == "custom" or op.name == "LinSpace":
        cases = build_test_cases(op, types=(*types, "uint8"))
        return [
            case
            for case in cases
            if "packed" not in case.spec.name and 0 < math.prod(case.spec.inputs[0].shape) < 20000
        ]
    if "Int8" in op.name:
        (case,) = build_test_cases(op, names=["example_1"], types=(*types, "int8"))
        bias = {"bias": 128 * (platform.machine() == "x86_64")}
        packed = replace(case.spec, inputs=(Input((1, 3, 35), True),), packed_output=True)
        return [replace(case, spec=replace(packed, attributes=case.spec.attributes | bias))]
    cases = [
        case
        for case in build_test_cases(op, types=types)
        if all(operand.shape and 0 < math.prod(operand.shape) < 20000 for operand in case.spec.inputs)
        and all(operand.packed == case.spec.packed_output for operand in case.spec.inputs[: 1 if op.packed else None])
        and case.output_dtypes[0].name in types
        and "default" not in case.spec.name
        and case.spec.tile_index < 0
    ]
    if op.family == "map":
        cases = [case for case in cases if case.spec.name.endswith(("whole_packs", "packed_21", "_of_3", "example_1"))]
        cases = [case for case in cases if len(op.variants) < 10 or "packed" not in case.spec.name]
    if op.name == "Scale":  # the CPU assumes that every input is NC4HW4
        cases = [case for case in cases if case.spec.packed_output]
    if op.name == "LayerNorm":  # MNN's lowering drops the residual of any other layout
        cases = [case for case in cases if case.spec.packed_output or len(case.spec.inputs) == 1]
    if op.name == "Pooling":
        cases += [
            replace(case, spec=replace(case.spec, name=f"{case.spec.name}_alone", output_count=1))
            for case in cases
            if case.spec.output_count > 1
        ]
    if op.family == "contraction":
        cases = [
            case
            for case in cases
            if "example" in case.spec.name or (case.spec.name == "one_row" and "Depth" not in op.name)
        ]
    if op.family == "reduce":
        cases = [case for case in cases if case.spec.name.endswith(("rows_of_33", "columns_of_21", "two_axes"))]
    return cases


def generate_cpu_safe_inputs(case):
    """Values that MNN's CPU kernels support: no ties, NaNs or extremes, no zero divisors and no wide shifts."""
    random = np.random.default_rng(0)
    arrays = case.generate_inputs()
    if case.op.name == "MatrixBandPart":
        arrays[0] = np.nan_to_num(arrays[0])
    if case.op.name.startswith("ROI"):  # the CPU reads out of bounds for a box whose image index is out of range
        images = arrays[2] if len(arrays) > 2 else arrays[1][:, 0]
        images[...] = images.clip(0, len(arrays[0]) - 1)
    for index, array in enumerate(arrays if case.op.name != "LinSpace" and arrays[0].itemsize > 1 else ()):
        if case.op.family == "map" and array.dtype.kind == "i":
            arrays[index] = random.choice([1, 2, 3, 7] if index else [-9, -2, 0, 1, 4, 5], array.shape).astype(np.int32)
            arrays[index] *= (
                1 if "SHIFT" in case.spec.name or "POW" in case.spec.name else random.choice([-1, 1], array.shape)
            )
        elif case.op.family in ("map", "topk") or case.op.name in ("ArgMax", "ArgMin") or "MAXPOOL" in case.spec.name:
            distinct = random.permutation(array.size).reshape(array.shape) + 0.37
            arrays[index] = (distinct / array.size * 6 - 3 if array.dtype.kind == "f" else distinct).astype(array.dtype)
    return arrays


def check_case(case, forward_type, precision):
    """Returns a description of the mismatch, "skipped", or None if the outputs match."""
    fields, is_cpu = None, forward_type == CPU_FORWARD_TYPE
    if case.op.name == "Interp":
        case, fields = adapt_interp_case(case, "doubled" in case.spec.name)
    if case.op.name == "Interp3D":
        case, fields = adapt_interp3d_case(case)
    # MNN's CPU backend corrupts the heap for a volume's trilinear resizing, and misplaces channels when it rounds.
    if case.spec.attributes.get("rows") or (case.op.name == "Interp3D" and fields["resizeType"] != 1 and is_cpu):
        return "skipped"
    arrays, attributes = generate_cpu_safe_inputs(case) if is_cpu else case.generate_inputs(), case.resolve_attributes()
    node = (build_loop_node if case.op.name == "While" else build_node)(case, arrays, attributes)
    if node is None:
        return "skipped"
    node.fields = fields or node.fields
    node.type = "Interp" if node.type == "Interp3D" else node.type  # which MNN lowers to it
    expected_outputs = compute_reference(case.variant, arrays, attributes, case.output_dtypes, widen=True)
    actual_outputs = run_node(node, forward_type, precision)
    if len(actual_outputs) != len(expected_outputs):
        return "MNN does not run it"
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        if not is_cpu:
            test = case.variant.test
            tolerance = test.tolerance if case.spec.tolerance is None else case.spec.tolerance
            mismatch = find_mismatch(actual.astype(expected.dtype), expected, tolerance, False, test.is_relative)
        else:  # the CPU approximates some functions, and its results outside their domains are unspecified
            if actual.shape == expected.shape:
                actual = np.where(np.isfinite(expected), actual, expected).astype(expected.dtype)
            mismatch = find_mismatch(actual, expected, 1e-3 / np.finfo(np.float32).eps, False)
        if mismatch:
            return mismatch
    return None


def run_cases(forward_type):
    """Prints the name and the result of each case. MNN's CPU backend runs fp32 only."""
    modes = {"high": "float32"} if forward_type == CPU_FORWARD_TYPE else {"high": "float32", "low": "float16"}
    for op in load_ops():
        if op.name in LOWERED_OPS:
            continue
        for precision, float_type in modes.items():
            for case in select_cases(op, (float_type, "int32")):
                print(f"\ncase {op.name} {case.spec.name} {case.types}", flush=True)
                print(f"\nresult: {check_case(case, forward_type, precision) or 'same'}", flush=True)
