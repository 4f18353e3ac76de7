"""Validates a caller's attribute values, and adds the defaults."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from generator.model.region import Command, Region, Triple, View
from generator.model.signature import SELECTOR, Attribute, Signature
from generator.runtime.arrays import Array, to_real_array
from generator.support.errors import format_unknown_name


def complete_attributes(op: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a plain Python value for each attribute of `op`. Raises ValueError for an invalid one."""
    known = {attribute.name for attribute in op.attributes}
    for name in given:
        if name not in known:
            raise ValueError(f"{op.name}: {format_unknown_name('attribute', name, known)}")
    values = {}
    for attribute in op.attributes:
        try:
            values[attribute.name] = _convert_value(attribute, given.get(attribute.name))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{op.name}: bad value for '{attribute.name}': {error}") from error
    return values


def _convert_value(attribute: Attribute, value: Any) -> Any:
    if attribute.choices:
        value = attribute.default_choice if value is None else str(value)
        if value not in (names := [name for name, _ in attribute.choices]):
            kind = "operation" if attribute.kind is SELECTOR else "value"
            raise ValueError(format_unknown_name(kind, str(value), names))
        return value if attribute.enum else int(value)
    scalar = attribute.kind.scalar_type
    if scalar is not None:
        value = attribute.default if value is None else value
        return _to_floats(value).item() if scalar is float else scalar(_to_int32(value))
    if value is None:
        return []
    if attribute.kind.name in ("commands", "initial"):
        return [_convert_record(Command, command) for command in value]
    if attribute.kind.name == "regions":
        return [_convert_record(Region, region) for region in value]
    if attribute.kind.item_type is float:
        return _to_floats(value).reshape(-1).tolist()
    return [_to_int32(item) for item in np.atleast_1d(np.array(value, object))]


def _to_floats(value: Any) -> Array:
    return to_real_array(value).astype(np.float32)


def _to_int32(value: Any) -> int:
    integer = int(value) if isinstance(value, float | np.bool_) and float(value).is_integer() else operator.index(value)
    if not -(2**31) <= integer < 2**31:
        raise ValueError(f"{integer} does not fit in 32 bits")
    return integer


def _to_triple(values: Any) -> Triple:
    z, y, x = map(_to_int32, values)
    return z, y, x


def _convert_record(record_type: Any, values: Any) -> Any:
    """Builds a Region, View or Command from `values`, converting each to the annotated type of its field."""
    converters: dict[Any, Callable[[Any], Any]] = {int: _to_int32, str: str, Triple: _to_triple}
    converters[tuple[View, ...]] = lambda views: tuple(_convert_record(View, view) for view in views)
    fields = zip(record_type.__annotations__.values(), record_type(*values), strict=True)
    return record_type(*(converters[field_type](value) for field_type, value in fields))
