"""Parses a target definition."""

from pathlib import Path

from generator.frontend.target_schema import RUNTIME_NAMES, TARGET_RULE
from generator.model.target import Capability, Sdk, Target
from generator.schema.rules import ValidationContext
from generator.schema.yaml_reader import read_yaml


def load_target(path: Path) -> Target:
    context = ValidationContext()
    values = context.parse(TARGET_RULE, read_yaml(path))
    context.raise_if_any()

    locations = context.locations
    forward, headers, api, sdk = (values.pop(key, None) for key in ("forward", "headers", "api", "sdk"))
    if not sdk and api["prefix"] != "cuda":
        context.add(locations["api", "prefix"], "a target with its own runtime needs an 'sdk' section")
    if sdk and not sdk["architectures"]:
        context.add(locations["sdk", "architectures"], "expected at least one architecture")
    for key in ("tensor_cores", "library_products"):
        if sdk and values.get(key):
            context.add(locations[key,], f"'{key}' requires NVIDIA's toolkit")
    if values.get("max_blocks", 1) <= 0:
        context.add(locations["max_blocks",], f"max_blocks must be positive, not {values['max_blocks']}")
    context.raise_if_any()

    supported: dict[Capability, bool] = {"tensor_cores": values.get("tensor_cores", False), "dependent_launch": not sdk}
    return Target(
        **values,
        forward_enum=forward["enum"],
        forward_type=forward["value"],
        forward_location=locations["forward", "enum"],
        runtime_header=headers["runtime"],
        half_header=headers["half"],
        api={name: api.get("irregular", {}).get(name, api["prefix"] + name) for name in RUNTIME_NAMES},
        sdk=Sdk(**sdk) if sdk else None,
        capabilities=frozenset(name for name, is_supported in supported.items() if is_supported),
    )
