"""Parses `role`, which tells the fusion passes how to treat an elementwise op."""

from generator.model.op import FusionRole
from generator.model.signature import Signature
from generator.schema.code_rules import CppRule, find_identifiers
from generator.schema.rules import Either, Key, Record, make_choice
from generator.schema.yaml_node import Node

# The input count of each role.
ROLE_KINDS = {"conversion": 1, "activation": 1, "clamp": 1, "sum": 2, "product": 2, "quotient": 2, "affine": 1}

_KIND, _FORMULA = make_choice("role", ROLE_KINDS), CppRule(groups=("attributes",))
_DETAILS = {
    "is": Key(_KIND, "The role", required=True),
    "low": Key(_FORMULA, "The lower bound of the result"),
    "high": Key(_FORMULA, "The upper bound of the result"),
    "when": Key(_FORMULA, "The role applies only while this is true"),
}
ROLE_KEY = Key(Either(_KIND, Record(_DETAILS)), "How the fusion passes treat the op")


def parse_role(node: Node, signature: Signature, is_pure: bool) -> FusionRole:
    """`is_pure` is true if the result is one formula of the inputs, without attributes."""
    fields = node.as_dict() if node.is_mapping else {"is": node}
    kind = fields["is"].as_text()
    input_count = 2 if signature.variadic else len(signature.inputs)
    has_mixed_types = any(operand.type != signature.output.type for operand in signature.inputs)
    if input_count != ROLE_KINDS[kind] or (has_mixed_types and kind != "conversion"):
        node.fail(f"an op with the role '{kind}' has {ROLE_KINDS[kind]} of its output's type as inputs")
    if kind == "activation" and not is_pure:
        node.fail("an activation is a formula of its input alone")
    if kind == "affine" and sum(attribute.kind.per_channel for attribute in signature.attributes) != 2:
        node.fail("an affine op has two per-channel attributes: the scale, and then the bias")
    low, high, when = (fields[key].as_line() if key in fields else None for key in ("low", "high", "when"))
    low, high = low or "-INFINITY", high or "INFINITY"
    return FusionRole(kind, low, high, when, tuple(sorted(find_identifiers([low, high, when or ""]))))
