"""A graph under construction. MNN's CPU backend runs each op as it is added, which gives shapes and values."""

import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from json_model import JsonModel
from mnn_api import create_manager, get_layout, to_array, to_variable

from generator.mnn.modules import CPU_FORWARD_TYPE

# Inputs and weights are drawn from the values that a mode represents exactly. TF32 has the mantissa of fp16.
SAMPLE_DTYPES = {"high": np.float32, "normal": np.float16, "low": np.float16, "bf16": ml_dtypes.bfloat16}

MAX_ELEMENTS = 12_000
MAX_MAGNITUDE = 1000  # well within fp16

WINOGRAD_MEMORY_LEVEL = 3  # an Interpreter::HintMode


class UnsuitableOperandsError(Exception):
    """The op does not accept the tensors that were picked for it."""


def require(condition):
    if not condition:
        raise UnsuitableOperandsError


def is_within_limits(array):
    max_magnitude = MAX_MAGNITUDE if array.dtype.kind == "f" else MAX_MAGNITUDE * 30
    return 0 < array.size <= MAX_ELEMENTS and np.abs(array).max() <= max_magnitude


@dataclass(eq=False)
class Tensor:
    value: np.ndarray  # NC4HW4 is stored in NCHW order
    layout: str
    source: "Node | str"  # or "input", "fixed" (an input that is the same in every run) or "constant"
    is_output: bool = False  # of the graph, even if it has consumers

    @property
    def shape(self):
        return self.value.shape

    @property
    def rank(self):
        return self.value.ndim

    @property
    def is_float(self):
        return self.value.dtype.kind == "f"


@dataclass(frozen=True)
class Rounding:
    """How two correct results of an op may differ, beyond the rounding of its outputs."""

    accumulation: float = 0  # the error of fp32 accumulation, relative to the largest operand
    absolute: float = 0  # the error of the CPU's approximation
    allows_tf32: bool = False  # a GEMM, whose operands may be rounded to TF32
    stages: int = 0  # MNN lowers it to this many more ops, each of which stores its result


@dataclass(eq=False)
class Node:
    type: str
    table: str | None
    fields: dict
    inputs: list
    rounding: Rounding | None  # None if it is exact
    # Takes the inputs and the CPU's results, and replaces the results that are unspecified or incorrect.
    correct_reference: object = None
    prologue: tuple = ()  # the type, table and fields of a producer whose result is never downloaded
    outputs: list = field(default_factory=list)
    module: object = None

    def add_to_model(self, model, tensor_indices, output_count):
        layout = "NHWC" if self.inputs[0].layout == "NHWC" else "NCHW"
        for tensor in self.inputs:
            if tensor not in tensor_indices:
                add_tensor = model.add_constant if tensor.source == "constant" else model.add_input
                tensor_indices[tensor] = add_tensor(tensor.value, tensor.layout)
        inputs = [tensor_indices[tensor] for tensor in self.inputs]
        inputs = model.add_op(*self.prologue, inputs) if self.prologue else inputs
        return model.add_op(self.type, self.table, self.fields, inputs, output_count, layout)

    @property
    def runtime_inputs(self):
        return [tensor for tensor in dict.fromkeys(self.inputs) if tensor.source != "constant"]

    def run_on_cpu(self, arrays):
        """`arrays` are the values of `runtime_inputs`. Returns the results and their layouts."""
        values = dict(zip(self.runtime_inputs, arrays, strict=True))
        variables = self.module.forward([to_variable(array, tensor.layout) for tensor, array in values.items()])
        results = [to_array(variable) for variable in variables]
        if self.correct_reference:
            results = self.correct_reference([values.get(tensor, tensor.value) for tensor in self.inputs], results)
        return results, [get_layout(variable) for variable in variables]


class Graph:
    def __init__(self, seed, precision, directory):
        self.random = np.random.default_rng(seed)
        self.precision, self.directory = precision, directory
        self.nodes, self.tensors = [], []  # `tensors` are the candidate operands of further ops
        self._cpu_manager = create_manager(CPU_FORWARD_TYPE, "high")
        self._cpu_manager.set_hint(WINOGRAD_MEMORY_LEVEL, 0)  # direct convolution: Winograd's error is 100 times larger

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def draw_integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def draw_bool(self, probability):
        return bool(self.random.random() < probability)

    def draw_floats(self, shape, scale=1.0):
        values = np.asarray(self.random.normal(size=shape) * scale)
        return values.astype(SAMPLE_DTYPES[self.precision]).astype(np.float32)

    def add_input(self, shape, layout="NCHW"):
        require(math.prod(shape) <= MAX_ELEMENTS)
        self.tensors.append(Tensor(self.draw_floats(shape), layout, "input"))
        return self.tensors[-1]

    def create_fixed_input(self, values, layout="NCHW"):
        return Tensor(np.array(values, np.int32), layout, "fixed")

    def create_constant(self, values, layout="NCHW"):
        array = np.asarray(values)
        return Tensor(array.astype(np.float32 if array.dtype.kind == "f" else np.int32), layout, "constant")

    def add_op(
        self, op_type, table, fields, inputs, rounding=None, *, output_count=1, discontinuous_inputs=(), **options
    ):
        """Returns the output, or a list of them. The op is not continuous in `discontinuous_inputs`."""
        node, model, tensor_indices = Node(op_type, table, fields, inputs, rounding, **options), JsonModel(), {}
        require(node.runtime_inputs)
        outputs = node.add_to_model(model, tensor_indices, output_count)
        node.module = model.load(
            [tensor_indices[tensor] for tensor in node.runtime_inputs], outputs, self._cpu_manager, self.directory
        )
        arrays, layouts = node.run_on_cpu([tensor.value for tensor in node.runtime_inputs])
        assert len(arrays) == output_count, f"the CPU does not run {format_node(node, {})}"
        require(all(map(is_within_limits, arrays)))
        node.outputs = [Tensor(array, layout, node) for array, layout in zip(arrays, layouts, strict=True)]
        for tensor in discontinuous_inputs:
            tensor.is_output |= tensor.is_float
        self.nodes.append(node)
        self.tensors += node.outputs
        return node.outputs[0] if output_count == 1 else list(node.outputs)

    @property
    def inputs(self):
        consumed = dict.fromkeys(tensor for node in self.nodes for tensor in node.inputs)
        return [tensor for tensor in consumed if tensor.source in ("input", "fixed")]

    @property
    def outputs(self):
        consumed = {tensor for node in self.nodes for tensor in node.inputs}
        return [tensor for node in self.nodes for tensor in node.outputs if tensor.is_output or tensor not in consumed]

    def load(self, manager):
        """Returns the whole graph as a Module, and its tensors' names."""
        model, tensor_indices = JsonModel(), {}
        for node in self.nodes:
            outputs = node.add_to_model(model, tensor_indices, len(node.outputs))
            tensor_indices |= zip(node.outputs, outputs, strict=True)
        boundary = ([tensor_indices[tensor] for tensor in group] for group in (self.inputs, self.outputs))
        names = {tensor: model.tensor_names[index] for tensor, index in tensor_indices.items()}
        return model.load(*boundary, manager, self.directory), names


def format_node(node, names):
    def format_tensor(tensor):
        if tensor.source == "constant" and tensor.value.size < 10:
            return str(tensor.value.tolist())
        return f"{names.get(tensor, '')}:{tensor.value.dtype.kind}{list(tensor.shape)}{tensor.layout}"

    fields = {key: value for key, value in node.fields.items() if not isinstance(value, list) or len(value) < 10}
    outputs, inputs = (", ".join(map(format_tensor, tensors)) for tensors in (node.outputs, node.inputs))
    return f"{outputs} = {node.type}({inputs}) {fields or ''}"
