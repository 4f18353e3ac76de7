"""A parsed op definition. Templates see these immutable objects, never YAML."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from generator.model.case import CaseSpec
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.signature import Signature
from generator.support.diagnostics import Location

# The pseudo-attribute that passes the output's shape to a planner that cannot infer it.
OUTPUT_SHAPE = "outputShape"

# MNN op types that represent any number of ops. The `type` string in the table of the same name identifies the op.
CONTAINER_OPS = ("Extra", "Plugin")


@dataclass(frozen=True)
class Code:
    """Python or C++ from a definition."""

    text: str
    location: Location


@dataclass(frozen=True)
class Formula:
    """A C++ expression, which may differ between floats and integers."""

    for_float: str
    for_int: str


@dataclass(frozen=True)
class OpReference:
    """A definition's reference to another op."""

    op: str
    family: str  # that the op must belong to
    location: Location


@dataclass(frozen=True)
class FusionRole:
    """How the fusion passes treat an elementwise op. `low`, `high` and `when` are C++ over its attributes."""

    kind: str
    low: str  # bounds of the result
    high: str
    when: str | None  # the role applies only while this is true
    names: tuple[str, ...]  # identifiers in those three


@dataclass(frozen=True, kw_only=True)
class FamilySpec:
    """The parsed values of a family's own keys. Each family extends it."""

    host_names: frozenset[str] = frozenset()  # identifiers in its host code and requirements
    is_bitwise: bool = False  # the op does no arithmetic, so it must preserve every bit
    calls: tuple[OpReference, ...] = ()
    role: FusionRole | None = None
    output_shape: Code | None = None  # Python, if the planner cannot infer it; MNN always supplies the shape

    @property
    def is_activation(self) -> bool:
        return self.role is not None and self.role.kind == "activation"


@dataclass(frozen=True)
class MnnBinding:
    """Where the op is in MNN's schema. The fields are the keys under `mnn`."""

    op: str
    type: str | None = None  # the `type` string to match, if `op` is one of CONTAINER_OPS
    table: str | None = None
    within: str | None = None  # the member of the table that contains the fields
    format: str | None = None
    weights: str | None = None  # if set, the second and third inputs may be stored in the table
    dense_result: str | None = None  # while this attribute is non-zero, a graph output is dense
    declined: str = "cpu"  # the backend that runs the cases that a drop-in does not support
    drop_in: bool = True  # if false, a drop-in leaves the op type to the stock backend


@dataclass(frozen=True)
class TestSpec:
    """How a variant is verified and benchmarked."""

    reference: Code
    int_reference: Code  # for integer inputs
    then_reference: Code | None  # applied to the result `y` of the reference
    peer: Code | None  # PyTorch
    tolerance: float  # in float32 epsilons of max(1, |result|)
    is_relative: bool  # the tolerance is relative to |result| instead
    samples: tuple[float, ...] | str  # the distribution of random inputs
    case_suite: str  # selects the edge cases in verification/cases
    variations: Mapping[str, Mapping[str, object]]  # named attribute values, each applied to every edge case
    examples: tuple[CaseSpec, ...]
    benchmarks: tuple[CaseSpec, ...]


@dataclass(frozen=True, eq=False)
class OpVariant(Signature):
    """One entry of a definition's `operations`, or the whole of a definition without that key."""

    operation: str | None
    spec: FamilySpec
    test: TestSpec

    @property
    def type_name(self) -> str:
        """The prefix of its C++ types."""
        return self.name + to_camel_case(self.operation or "")

    @property
    def kernel_prefix(self) -> str:
        return f"{self.snake_name}_{self.operation.lower()}" if self.operation else self.snake_name


@dataclass(frozen=True, eq=False)
class OpDef(Signature):
    """A definition. It has the signature of its first variant."""

    location: Location
    summary: str
    family: str
    mnn: MnnBinding
    variants: tuple[OpVariant, ...]
    suffix_operands: tuple[int, ...]  # indices of the operands whose data types end a kernel's name
    unit: TranslationUnit
    required_kernels: tuple[Kernel, ...]  # its test cases must launch these
    locations: Mapping[tuple[str, ...], Location] = field(repr=False)  # of its values, by key path
    cpp_lines: tuple[Code, ...] = field(repr=False)  # all C++ in its file
    callees: Mapping[str, OpDef] = field(default_factory=dict)  # the ops of `spec.calls`, by name
    packed_op: OpDef | None = None  # the op that handles the NC4HW4 tensors of its MNN type
    harness_sources: tuple[str, ...] = ()  # the planner's entry point, if that is not generated
    parent_ops: tuple[str, ...] = ()  # for an op with no definition, the `--ops` that select it

    @property
    def spec(self) -> FamilySpec:
        """For the keys that all variants share."""
        return self.variants[0].spec

    def select_variant(self, attributes: Mapping[str, object]) -> OpVariant:
        operation = dict(self.selector.choices)[str(attributes[self.selector.name])] if self.selector else None
        return next(variant for variant in self.variants if variant.operation == operation)


def add_dependencies(ops: Iterable[OpDef]) -> list[OpDef]:
    """Returns `ops` with their callees and NC4HW4 counterparts, sorted by name."""
    by_name = {each.name: each for op in ops for each in (op, *op.callees.values(), op.packed_op) if each}
    return sorted(by_name.values(), key=lambda op: op.name)


def format_mnn_op(mnn_op: str, container_type: str | None) -> str:
    return mnn_op if container_type is None else f'{mnn_op} "{container_type}"'


def to_camel_case(name: str) -> str:
    return "".join(word.title() if word.isupper() else word for word in name.split("_"))
