"""`generator.run`: one generated op on NumPy arrays."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from generator.codegen.renderer import Renderer
from generator.frontend.registry import get_file_stamps, load_ops, load_targets
from generator.model.dtype import DataType
from generator.model.op import OpDef
from generator.model.signature import Operand
from generator.runtime.arrays import Array, get_numpy_dtype, to_real_array
from generator.runtime.attribute_values import complete_attributes
from generator.runtime.compiled_op import CompiledOp, compile_ops, describe_tensor
from generator.runtime.runners import open_runner
from generator.support.errors import MissingToolError, UserError
from generator.verification.reference import add_output_shape


def run(
    op: str,
    /,
    *inputs: Any,
    runner: str | None = None,
    target: str = "cuda",
    opdefs: str | os.PathLike[str] | None = None,
    templates: str | os.PathLike[str] | None = None,
    outputs: int | None = None,
    **attributes: Any,
) -> Any:
    """Runs the generated planner and kernels of `op`, and returns an array, or a tuple of them.

    The arrays' dtype selects the data type. `runner` is "cuda" or "host"; the default is the GPU if
    one can be used. `outputs` is the output count, which requests optional outputs. An unsupported case raises
    ValueError with the reason.
    """
    directories = () if opdefs is None else (Path(opdefs).resolve(),)
    overrides = None if templates is None else Path(templates).resolve()
    stamps = get_file_stamps(directories, [overrides] if overrides else [])
    compiled = _compile_op(op, runner, target, directories, overrides, stamps)
    definition, arrays = compiled.op, _convert_inputs(compiled.op, inputs)
    tensors = [describe_tensor(array, definition.packed and index == 0) for index, array in enumerate(arrays)]
    values = add_output_shape(definition, arrays, complete_attributes(definition, attributes))
    output_count = definition.count_outputs(len(arrays)) if outputs is None else outputs
    if not definition.min_outputs <= output_count <= len(definition.outputs):
        raise ValueError(f"{op} cannot have {output_count} outputs")
    dtypes = compiled.planner.infer_output_dtypes(tensors, values)[:output_count]
    plan = compiled.planner.create_plan(tensors, values, definition.packed, dtypes)
    results = compiled.execute(plan, arrays, tensors)
    return results[0] if output_count == 1 else tuple(results)


@cache
def _compile_op(
    name: str, runner: str | None, target: str, directories: tuple[Path, ...], templates: Path | None, _stamps: object
) -> CompiledOp:
    """`_stamps` is only a cache key, so that editing a definition or template recompiles the op."""
    try:
        ops, targets = load_ops(directories, [name], templates), load_targets(directories, [target])
        op_runner, renderer = open_runner(runner), Renderer(templates)
    except MissingToolError:
        raise
    except UserError as error:
        raise ValueError(str(error)) from error
    return compile_ops(ops, targets[0], op_runner, renderer, quiet=True)[0]


def _convert_inputs(op: OpDef, inputs: tuple[Any, ...]) -> list[Array]:
    if not inputs or not (op.variadic or op.min_inputs <= len(inputs) <= len(op.inputs)):
        names = ", ".join(operand.name for operand in op.inputs)
        raise ValueError(f"{op.name} takes the inputs ({names}), but {len(inputs)} were given")
    pairs = list(zip(op.get_inputs(len(inputs)), inputs, strict=True))

    def infer_dtype(operand: Operand) -> np.dtype[Any]:
        """Returns the dtype for an untyped input, or for one whose type the definition fixes."""
        if isinstance(operand.type, DataType):
            return get_numpy_dtype(operand.type)
        same_type = [value for other, value in pairs if other.type == operand.type]
        dtypes = [value.dtype for value in same_type if isinstance(value, np.ndarray | np.generic)]
        has_floats = any(np.asarray(value).dtype.kind == "f" for value in same_type)
        return dtypes[0] if dtypes else np.dtype(np.float32 if has_floats else np.int32)

    arrays = []
    for operand, value in pairs:
        try:
            array = to_real_array(value)
        except ValueError as error:
            raise ValueError(f"{op.name}: bad value for input '{operand.name}': {error}") from error
        dtype = infer_dtype(operand)
        untyped = not isinstance(value, np.ndarray | np.generic)
        if untyped or (isinstance(operand.type, DataType) and array.dtype.kind in "biu" and array.dtype != dtype):
            range_error = ValueError(f"{op.name}: {operand.name} has values that {dtype} cannot represent")
            try:
                with np.errstate(all="ignore"):
                    converted = np.asarray(array != 0 if operand.is_boolean else array).astype(dtype)
            except OverflowError as error:  # a Python integer of more than 64 bits
                raise range_error from error
            if converted.dtype.kind in "iu" and not operand.is_boolean and not np.array_equal(converted, array):
                raise range_error
            array = converted
        arrays.append(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))
    return arrays
