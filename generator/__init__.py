"""Generates GPU backends for MNN from YAML op definitions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from generator.api import run
    from generator.mnn.loader import load
    from generator.model.region import Command, Region, View

__all__ = ["Command", "Region", "View", "load", "run"]

# Imported on first use, so that generating does not wait for NumPy.
_MODULES = {"load": "mnn.loader", "run": "api", **dict.fromkeys(("Command", "Region", "View"), "model.region")}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'generator' has no attribute {name!r}")
    return getattr(import_module(f"generator.{_MODULES[name]}"), name)
