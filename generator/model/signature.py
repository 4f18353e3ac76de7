"""The operands and attributes of an op."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

from generator.model.dtype import DataType

# The data type of each of an op's type variables.
Binding = Mapping[str, DataType]


@dataclass(frozen=True)
class TypeVariable:
    name: str
    type_names: tuple[str, ...]  # as the definition lists them
    dtypes: tuple[DataType, ...]


@dataclass(frozen=True)
class Operand:
    name: str
    type: TypeVariable | DataType
    is_boolean: bool = False  # stored as int32; any non-zero value is true
    is_optional: bool = False

    @property
    def cpp_type(self) -> str:
        return self.type.name if isinstance(self.type, TypeVariable) else self.type.cpp_type

    @property
    def is_float(self) -> bool:
        return isinstance(self.type, TypeVariable) and self.type.type_names == ("float",)

    def resolve_type(self, binding: Binding) -> DataType:
        return binding[self.type.name] if isinstance(self.type, TypeVariable) else self.type


@dataclass(frozen=True)
class AttributeKind:
    name: str
    cpp_type: str
    scalar_type: type[int] | type[float] | type[bool] | None = None  # None for a list
    default: float | None = None
    item_type: type[int] | type[float] = int  # of a list
    per_axis: bool = False  # a list with one value for each axis of a window
    per_channel: bool = False  # a list with one value for each channel; if it is empty, the default applies to all
    reader: str | None = None  # the glue's expression for it, if it is neither a field nor an input
    header: str | None = None  # the glue header that declares the reader
    reads_table: bool = False  # the reader needs MNN's parameter table on every resize


# The attribute that selects one of an op's variants.
SELECTOR = AttributeKind("operation", "Operation")
# A value of an enumeration in MNN's schema.
ENUM = AttributeKind("enum", "int")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: AttributeKind
    default: float | None = None
    field: str | None = None  # of the op's parameter table
    input: int | None = None  # index of the constant input that contains it
    enum: str | None = None  # its type in MNN's schema; a selector without one is an integer there
    choices: tuple[tuple[str, str], ...] = ()  # each allowed value, and the enumerator that it maps to
    default_choice: str | None = None

    @property
    def enumerators(self) -> list[str]:
        """In the order of the C++ enumeration."""
        return list(dict.fromkeys(enumerator for _, enumerator in self.choices))


@dataclass(frozen=True)
class Requirement:
    condition: str
    message: str


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    types: tuple[TypeVariable, ...]
    inputs: tuple[Operand, ...]
    variadic: bool  # the one input repeats any number of times
    outputs: tuple[Operand, ...]  # all of one shape
    attributes: tuple[Attribute, ...]
    requirements: tuple[Requirement, ...]
    packed: bool  # the first input and the outputs are always NC4HW4

    @property
    def snake_name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", self.name).lower()

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def min_inputs(self) -> int:
        return sum(not operand.is_optional for operand in self.inputs)

    @property
    def min_outputs(self) -> int:
        return sum(not operand.is_optional for operand in self.outputs)

    @property
    def has_one_float_type(self) -> bool:
        return self.output.is_float and all(operand.type == self.output.type for operand in self.operands)

    @property
    def selector(self) -> Attribute | None:
        return self.attributes_by_kind.get(SELECTOR.name)

    @property
    def attributes_by_kind(self) -> dict[str, Attribute]:
        return {attribute.kind.name: attribute for attribute in self.attributes}

    @property
    def constant_attributes(self) -> list[Attribute]:
        """The attributes that the Creator reads once."""
        return [a for a in self.attributes if a.field is not None or a.input is not None]

    def has_any_attribute(self, names: Collection[str]) -> bool:
        return any(attribute.name in names for attribute in self.attributes)

    def get_inputs(self, count: int) -> tuple[Operand, ...]:
        return self.inputs * count if self.variadic else self.inputs[:count]

    def count_outputs(self, input_count: int) -> int:
        """Returns the default number of outputs: each optional input adds an optional output."""
        extra = 0 if self.variadic else input_count - self.min_inputs
        return min(self.min_outputs + extra, len(self.outputs))

    def find_operand(self, variable: TypeVariable) -> int:
        """Returns the index in `operands` of the first one with the type `variable`."""
        return [operand.type for operand in self.operands].index(variable)

    def list_bindings(self) -> list[Binding]:
        """Returns every binding with at most one float type, since a precision mode applies to all floats."""
        names = [variable.name for variable in self.types]
        choices = product(*(variable.dtypes for variable in self.types))
        return [dict(zip(names, c, strict=True)) for c in choices if len({each for each in c if each.is_float}) <= 1]
