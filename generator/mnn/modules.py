"""Runs a .mnn file on NumPy arrays through MNN's Module API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from generator.mnn.log_parser import PRECISIONS
from generator.runtime.arrays import Array

CPU_FORWARD_TYPE = 0

_SESSION_DEBUG = 0  # Interpreter::Session_Debug
_DTYPE_NAMES = {"float": np.float32, "int": np.int32, "int8": np.int8, "uint8": np.uint8}


@dataclass(frozen=True)
class InputSpec:
    shape: tuple[int, ...]  # a dynamic dimension is negative
    dtype: np.dtype[Any]


def cast_array(array: Array, dtype: np.dtype[Any]) -> Array:
    """Saturates int64 values, as MNN's converter does with constants."""
    if array.dtype == np.int64 and dtype == np.int32:
        array = np.clip(array, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(array, dtype, order="C")


def create_runtime_manager(forward_type: int, precision: str) -> Any:
    config = {"backend": forward_type, "precision": PRECISIONS[precision], "numThread": 1}
    return import_module("MNN.nn").create_runtime_manager((config,))


class Module:
    def __init__(self, model: Path, forward_type: int, precision: str, enable_callbacks: bool = False) -> None:
        nn, self._expr = import_module("MNN.nn"), import_module("MNN.expr")
        self._runtime_manager = create_runtime_manager(forward_type, precision)
        if enable_callbacks:
            self._runtime_manager.set_mode(_SESSION_DEBUG)
        self._module = nn.load_module_from_file(str(model), [], [], runtime_manager=self._runtime_manager)
        info = self._module.get_info()
        self._placeholders = dict(zip(info["inputNames"], info["inputs"], strict=True))
        self.inputs = {name: self._get_spec(placeholder) for name, placeholder in self._placeholders.items()}
        self.output_names: list[str] = info["outputNames"]

    def _get_spec(self, placeholder: Any) -> InputSpec:
        dtype = next(dtype for name, dtype in _DTYPE_NAMES.items() if placeholder.dtype == getattr(self._expr, name))
        return InputSpec(tuple(placeholder.shape), np.dtype(dtype))

    def create_variable(self, name: str, array: Array) -> Any:
        """Returns `array` as a variable with the element type and the layout of the input `name`."""
        expr, placeholder = self._expr, self._placeholders[name]
        values = cast_array(array, self.inputs[name].dtype)
        is_packed = placeholder.data_format == expr.NC4HW4
        layout = expr.NCHW if is_packed else placeholder.data_format
        variable = expr.const(values.tobytes(), list(values.shape), layout, placeholder.dtype)
        return expr.convert(variable, expr.NC4HW4) if is_packed else variable

    def read_variable(self, variable: Any) -> Array:
        if variable.data_format == self._expr.NC4HW4:
            variable = self._expr.convert(variable, self._expr.NCHW)
        spec = self._get_spec(variable)
        return np.zeros(spec.shape, spec.dtype) if 0 in spec.shape else np.array(variable.read())

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays or the variables of an earlier run, and returns variables."""
        values = [(name, inputs[name]) for name in self.inputs]
        outputs: Sequence[Any] = self._module.forward(
            [self.create_variable(name, value) if isinstance(value, np.ndarray) else value for name, value in values]
        )
        if len(outputs) != len(self.output_names):
            raise RuntimeError(f"Module.forward returned {len(outputs)} of {len(self.output_names)} outputs")
        return dict(zip(self.output_names, outputs, strict=True))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.read_variable(variable) for name, variable in self.forward(inputs).items()}
