"""Parses an op definition. None of its code is executed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from generator.families import FAMILIES
from generator.frontend.op_schema import validate_definition
from generator.frontend.signature_parser import parse_selector, parse_signature
from generator.frontend.test_parser import parse_test_spec
from generator.model.op import CONTAINER_OPS, MnnBinding, OpDef, OpVariant
from generator.model.signature import Attribute, Signature
from generator.schema.yaml_node import MergedNode, Node
from generator.schema.yaml_reader import list_yaml_files, read_yaml
from generator.support.diagnostics import DiagnosticCollector
from generator.support.paths import OPDEFS

# `role` describes a formula, which the inheriting definition may override.
_NOT_INHERITED = ("name", "summary", "mnn", "replaces", "role")

MAX_LIKE_CHAIN = 8
MAX_TYPE_COMBINATIONS = 1024  # summed over an op's variants


def read_definition(path: Path, inheritance_chain: tuple[Path, ...] = ()) -> Node:
    """Reads `path`, merged with the definition that its `like` key names."""
    root = read_yaml(path)
    if (like := root.get("like")) is None:
        return root
    inheritance_chain = (*inheritance_chain, path.resolve())
    if len(inheritance_chain) > MAX_LIKE_CHAIN:
        like.fail(f"the chain of 'like' keys has more than {MAX_LIKE_CHAIN} definitions")
    files = [*list_yaml_files(path.parent), *list_yaml_files(OPDEFS)]
    candidates = [file for file in files if file.resolve() not in inheritance_chain]
    like.as_choice("definition", [file.stem for file in candidates])
    base = read_definition(next(file for file in candidates if file.stem == like.raw), inheritance_chain)
    return MergedNode(root.source, root.node, base, ("attributes", "settings"), _NOT_INHERITED)


def get_container_type(root: Node) -> str | None:
    """Returns the `type` string of an Extra or Plugin op, and None for any other. `root` may be unvalidated."""
    mnn_op, container_type = root.get("mnn", "op"), root.get("mnn", "type") or root.get("name")
    return container_type.raw if container_type and mnn_op and mnn_op.raw in CONTAINER_OPS else None


def parse_definition(root: Node, library: frozenset[str]) -> OpDef:
    """`library` has the names that formulas may use without declaring them."""
    values, context = validate_definition(root, library)
    fields, family = root.as_dict(), FAMILIES[values["family"]]
    if ("select" in fields) != ("operations" in fields):
        root.fail("a table of operations needs both 'select' and 'operations'")
    mnn = MnnBinding(**values["mnn"] | {"type": get_container_type(root)})
    if (type_node := root.get("mnn", "type")) and mnn.type is None:
        type_node.fail(f"only {' and '.join(CONTAINER_OPS)} ops have a 'type'; remove it, or change 'op'")

    nodes: dict[str | None, Node] = {None: root}
    if "operations" in fields:  # an entry that is not a mapping is an alias of another
        nodes = {name: node for name, node in fields["operations"].as_dict().items() if node.is_mapping}
        if not nodes:
            fields["operations"].fail("the table has no operations")
    selector = parse_selector(fields, values["select"]) if "select" in fields else None
    collector, variants = DiagnosticCollector(), []
    for operation, node in nodes.items():
        with collector.collect_errors():
            own_values = values["operations"][operation] if operation else {}
            variants.append(_parse_variant(node, fields | node.as_dict(), values | own_values, selector, operation))
    collector.raise_if_any()

    # Kernel names end in the type of every operand that binds a type variable in any variant.
    suffix_operands = tuple(sorted({each.find_operand(type) for each in variants for type in each.types})) or (0,)
    unit = family.build_unit(variants, suffix_operands)
    return OpDef(
        **{name: getattr(variants[0], name) for name in Signature.__dataclass_fields__},
        location=fields["name"].location,
        summary=fields["summary"].as_line() if "summary" in fields else "",
        family=family.name,
        mnn=mnn,
        variants=tuple(variants),
        suffix_operands=suffix_operands,
        unit=unit,
        required_kernels=tuple(kernel for kernel in unit.kernels if family.requires_coverage(variants[0], kernel)),
        locations=context.locations,
        cpp_lines=tuple(context.cpp_lines),
    )


def _parse_variant(
    node: Node, fields: Mapping[str, Node], values: Mapping[str, Any], selector: Attribute | None, operation: str | None
) -> OpVariant:
    family, mnn = FAMILIES[values["family"]], fields["mnn"].as_dict()
    signature = parse_signature(fields, values, selector)
    operation_count = len(selector.choices) if selector else 1
    if math.prod(len(each.dtypes) for each in signature.types) * operation_count > MAX_TYPE_COMBINATIONS:
        node.fail(f"the op has more than {MAX_TYPE_COMBINATIONS:,} combinations of types and operations")
    spec = family.parse(node, fields, signature)
    if "weights" in mnn and not (family.allows_stored_weights and signature.packed and signature.constant_attributes):
        mnn["weights"].fail("only a contraction of NC4HW4 images, with fields of a table, can have stored weights")
    if "dense_result" in mnn:
        mnn["dense_result"].as_choice("field", [a.name for a in signature.attributes if a.field and a.kind.scalar_type])
    test = parse_test_spec(fields, values, signature, spec.is_bitwise)
    return OpVariant(**vars(signature), operation=operation, spec=spec, test=test)
