"""Creates the inputs of a model from `--input` values and seeded random numbers."""

import re
from collections.abc import Mapping

import numpy as np

from generator.mnn.modules import InputSpec, cast_array
from generator.runtime.arrays import Array
from generator.support.errors import UserError

# Token ids are below this limit, so that they are valid even in a vocabulary of characters.
_TOKEN_ID_LIMIT = 28


def create_inputs(specs: Mapping[str, InputSpec], given: Mapping[str, str]) -> dict[str, Array]:
    """`given` has a shape such as 1x3x224x224, or the path of a .npy file, for some of the names in `specs`."""
    if unknown_names := given.keys() - specs.keys():
        raise UserError(f"the model has no input '{min(unknown_names)}'; it has {', '.join(specs)}")
    dynamic_shapes = {
        name: spec.shape for name, spec in specs.items() if name not in given and min(spec.shape, default=1) <= 0
    }
    if dynamic_shapes:
        options = (
            f"--input {name}={'x'.join(str(extent) if extent > 0 else '?' for extent in shape)}"
            for name, shape in dynamic_shapes.items()
        )
        raise UserError("\n  ".join(["these inputs have dynamic dimensions; give a number for each ?", *options]))
    return {name: _create_input(name, spec, given.get(name)) for name, spec in specs.items()}


def _create_input(name: str, spec: InputSpec, given: str | None) -> Array:
    if given is not None and given.endswith(".npy"):
        try:
            return cast_array(np.load(given), spec.dtype)
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"{given}: cannot read an array: {error}") from error
    shape = tuple(map(int, given.split("x"))) if given else spec.shape
    return cast_array(_generate_values(name, shape, spec.dtype.kind == "f"), spec.dtype)


def _generate_values(name: str, shape: tuple[int, ...], is_float: bool) -> Array:
    """The role of an input is inferred from the names that exporters use."""
    random = np.random.default_rng(list(name.encode()))
    role = name.lower()
    if "mask" in role:
        mask = np.ones(shape)
        if len(shape) > 1 and shape[0] > 1:
            mask[-1, ..., shape[-1] - shape[-1] // 4 :] = 0  # the batch's last sequence is padded
        return mask
    if is_float:
        return random.standard_normal(shape)
    if "position" in role and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape)
    if re.search("type|segment", role):
        return np.zeros(shape)
    if re.search("ids$|token", role):
        return random.integers(1, _TOKEN_ID_LIMIT, shape)
    # 0 and 1 are valid as indices and as Booleans. A single value is a count or a condition, which 0 would disable.
    return np.ones(shape) if np.prod(shape) == 1 else random.integers(0, 2, shape)
