"""Evaluates a definition's NumPy reference, and compares a kernel's output with its result."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from types import CodeType
from typing import Any

import numpy as np

from generator.model.dtype import FLOAT32, DataType
from generator.model.op import OUTPUT_SHAPE, Code, OpDef, OpVariant
from generator.model.signature import Signature
from generator.runtime.arrays import Array, find_data_type, get_numpy_dtype, view_bits
from generator.support.errors import UserError

_ROLE_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "clamp": np.positive,
    "sum": np.add,
    "product": np.multiply,
    "quotient": np.divide,
    "affine": lambda x, scale, bias: x * scale + bias,
}


def compile_function(code: Code, names: Sequence[str], **scope: Any) -> Callable[..., Any]:
    """Returns a function of `names` whose body is `code`. A final expression is its result."""
    scope |= {"np": np, "math": math}
    exec(_compile_body(code, tuple(names)), scope)
    body: Callable[..., Any] = scope["body"]
    return body


@lru_cache(maxsize=64)
def _compile_body(code: Code, names: tuple[str, ...]) -> CodeType:
    module = ast.parse(f"def body({', '.join(names)}): pass")
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = ast.parse(code.text).body
    if isinstance(last := function.body[-1], ast.Expr):
        function.body[-1] = ast.Return(last.value)
    return compile(ast.fix_missing_locations(module), str(code.location.path), "exec")


def bind_arguments(op: Signature, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments by name. An omitted optional input is None."""
    values = [list(inputs)] if op.variadic else inputs
    return {**{operand.name: value for operand, value in zip_longest(op.inputs, values)}, **attributes}


def add_output_shape(op: OpDef, inputs: Sequence[Array], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Adds OUTPUT_SHAPE to `attributes` if `op` defines it. Raises ValueError if its expression fails."""
    if (code := op.spec.output_shape) is None:
        return dict(attributes)
    arguments = bind_arguments(op, inputs, attributes)
    try:
        shape = [operator.index(extent) for extent in compile_function(code, list(arguments))(**arguments)]
    except Exception as error:
        raise ValueError(f"{op.name}: these inputs give the output no shape ({code.location}: {error!r})") from error
    return {**attributes, OUTPUT_SHAPE: shape}


def compute_reference(
    op: OpVariant, inputs: Sequence[Array], attributes: Mapping[str, Any], dtypes: Sequence[DataType], widen: bool
) -> list[Array]:
    """Returns the reference's results, computed in 64 bits if `widen`, and rounded to `dtypes` as by a kernel."""
    with np.errstate(all="ignore"):
        if widen:
            inputs = [array.astype(np.int64 if array.dtype.kind in "iu" else np.float64) for array in inputs]
        arguments = bind_arguments(op, inputs, attributes)
        arguments |= bind_channels(op, attributes, inputs[0].ndim)
        code = op.test.int_reference if inputs[0].dtype.kind in "iu" else op.test.reference
        try:
            result = compile_function(code, list(arguments))(**arguments)
            if op.test.then_reference is not None:
                code = op.test.then_reference
                arguments["y"] = result if dtypes[0].is_float else _round_to_type(result, dtypes[0])
                result = compile_function(code, list(arguments))(**arguments)
            results = result[: len(dtypes)] if isinstance(result, tuple) else [result]
            return [_round_to_type(each, dtype) for each, dtype in zip(results, dtypes, strict=True)]
        except Exception as error:
            raise UserError(f"{code.location}: the reference raised {error!r}") from error


def bind_channels(op: OpVariant, attributes: Mapping[str, Any], rank: int) -> dict[str, Array]:
    """Returns the per-channel attributes, as arrays that broadcast along the channels of a tensor of `rank`."""
    lists = {each.name: attributes[each.name] or [each.default] for each in op.attributes if each.kind.per_channel}
    return {name: np.reshape(each, [-1, *[1] * (rank - 2)] if len(each) > 1 else []) for name, each in lists.items()}


def compute_role_result(
    role: tuple[str, float, float], inputs: Sequence[Array], channels: Iterable[Array], dtype: DataType
) -> Array | None:
    """Returns the op's result when it is fused, or None if it is never fused or keeps its own formula."""
    kind, low, high = role
    if kind == "conversion":
        return inputs[0] if inputs[0].dtype == get_numpy_dtype(dtype) else None
    if kind == "activation" or not dtype.is_float or len(inputs) > 2:
        return None
    with np.errstate(all="ignore"):
        result = _ROLE_FUNCTIONS[kind](
            *(each.astype(np.float64) for each in inputs), *(channels if kind == "affine" else ())
        )
        return _round_to_type(np.minimum(np.maximum(result, low), high), dtype)


def _round_to_type(values: Any, dtype: DataType) -> Array:
    array = np.asarray(values)
    if dtype.is_float and array.dtype != get_numpy_dtype(dtype):
        array = array.astype(np.float32)
    return array.astype(get_numpy_dtype(dtype), copy=False)


def find_mismatch(
    actual: Array, expected: Array, tolerance: float, bitwise: bool, relative: bool = False
) -> str | None:
    """Describes the first element of `actual` that differs from `expected`, or returns None."""
    if actual.shape != expected.shape:
        return f"the output has shape {list(actual.shape)}, but the reference gives {list(expected.shape)}"
    mismatches = np.asarray(view_bits(actual) != view_bits(expected))
    dtype = find_data_type(actual.dtype)
    if mismatches.any() and dtype is not None and dtype.is_float and not bitwise:
        with np.errstate(all="ignore"):
            actual64, expected64 = actual.astype(np.float64), expected.astype(np.float64)
            allowed = tolerance * np.finfo(np.float32).eps * np.maximum(np.abs(expected64), 1e-30 if relative else 1)
            if tolerance and dtype is not FLOAT32:
                # A float32 with a small error may round to the neighbouring value.
                allowed += np.abs(np.spacing(expected).astype(np.float64))
            close = np.isfinite(expected64) & (np.abs(actual64 - expected64) <= allowed)
            mismatches &= ~(close | (np.isnan(actual64) & np.isnan(expected64)))
    if not mismatches.any():
        return None
    index = tuple(int(i) for i in np.unravel_index(mismatches.argmax(), mismatches.shape))
    return (
        f"first wrong index {list(index)}: got {actual[index]}, expected {expected[index]} "
        f"({np.count_nonzero(mismatches)} of {mismatches.size} elements differ)"
    )
