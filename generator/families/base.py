"""The interface of a family, and parsing helpers that families share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from generator.model.dtype import get_width_suffix
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.op import FamilySpec, Formula, OpDef, OpVariant
from generator.model.signature import ENUM, AttributeKind, Binding, Signature
from generator.schema.code_rules import CppRule, find_identifiers
from generator.schema.rules import Key
from generator.schema.yaml_node import Node

# The parameter type and the body of each kernel, by the middle part of its name.
EntryPoints = Mapping[str, tuple[str, str]]

_SCALAR_CPP_TYPES = {float: "float", int: "int32_t", bool: "bool"}


def make_scalar_kinds(**types: type[float] | type[int] | type[bool]) -> tuple[AttributeKind, ...]:
    return tuple(AttributeKind(name, _SCALAR_CPP_TYPES[scalar], scalar) for name, scalar in types.items())


SCALAR_KINDS = make_scalar_kinds(float=float, int=int, bool=bool)
BASIC_KINDS = (*SCALAR_KINDS, AttributeKind("ints", "Ints"), ENUM)


class Family(ABC):
    name: str
    keys: Mapping[str, Key]  # that it adds to a definition
    shared_keys: tuple[str, ...] = ()  # no operation may override these, because all variants share one planner
    host_code = CppRule(groups=("attributes", "choices"))  # the rule for requirements and settings
    attribute_kinds: tuple[AttributeKind, ...] = BASIC_KINDS
    reserved_names = frozenset({"shape"})  # already in scope in its formulas
    entry_points: ClassVar[EntryPoints] = {}  # device functions, with {rule} and {element} for C++ types
    rule_suffix = "Rule"  # of the C++ class that contains a variant's formulas
    shared_unit: TranslationUnit | None = None  # replaces the kernels per op
    dependencies: tuple[str, ...] = ()  # families whose shared planners and kernels it calls
    allows_operations = False
    allows_extra_operands = False  # several outputs, or optional inputs
    allows_packed = True  # NC4HW4 tensors, even if the definition does not require them
    allows_stored_weights = False  # that MNN stores in the op
    samples = "any"

    @abstractmethod
    def parse(self, root: Node, fields: Mapping[str, Node], signature: Signature) -> FamilySpec:
        """Parses the family's keys. Raises DefinitionError if it does not support `signature`."""

    def build_unit(self, variants: Sequence[OpVariant], suffix_operands: Sequence[int]) -> TranslationUnit:
        """Returns a kernel for each variant, binding and entry point."""
        kernels = []
        for variant in variants:
            for binding in variant.list_bindings():
                types = [variant.operands[index].resolve_type(binding) for index in suffix_operands]
                suffix = "_".join(get_width_suffix(t.size) if variant.spec.is_bitwise else t.suffix for t in types)
                for name, (params, call) in self.get_entry_points(variant, binding).items():
                    kernels.append(Kernel(f"{variant.kernel_prefix}_{name}_{suffix}", params, call))
        return self.shared_unit or TranslationUnit(f"{variants[0].name}Kernels", tuple(dict.fromkeys(kernels)))

    @property
    def kernel_variants(self) -> list[str]:
        """The middle parts of kernel names that its planner selects. They become a C++ enum."""
        shared_kernels = self.shared_unit.kernels if self.shared_unit else ()
        return [*self.entry_points, *(kernel.name.partition("_")[2].rpartition("_")[0] for kernel in shared_kernels)]

    def get_entry_points(self, variant: OpVariant, binding: Binding) -> EntryPoints:
        rule = format_template_id(variant.type_name + self.rule_suffix, [each.cpp_type for each in binding.values()])
        element = variant.inputs[0].resolve_type(binding).cpp_type
        return {
            name: (params, f"{function.format(rule=rule, element=element)}(params)")
            for name, (params, function) in self.entry_points.items()
        }

    def requires_coverage(self, op: Signature, kernel: Kernel) -> bool:
        """Whether the test cases of `op` must launch `kernel`, which is in its unit."""
        return True

    def list_limits(self, op: OpDef) -> list[str]:
        """For the op table: what the planner does not support, beyond the limits of every op."""
        return []


def format_template_id(name: str, arguments: Sequence[str]) -> str:
    return f"{name}<{', '.join(arguments)}>" if arguments else name


def find_host_names(signature: Signature, *formulas: str) -> frozenset[str]:
    """Returns the identifiers in `formulas` and in the requirements of `signature`."""
    return find_identifiers([*formulas, *(requirement.condition for requirement in signature.requirements)])


def parse_formula(node: Node) -> Formula:
    """The formulas for floats and for integers differ only if `node` is {float: ..., int: ...}."""
    return Formula(*((node.get(key) or node).as_line().removesuffix(";") for key in ("float", "int")))
