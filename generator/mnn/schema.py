"""Reads MNN's FlatBuffers schema with flatc."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from generator.support.errors import MissingToolError, UserError
from generator.support.process import run_captured


@dataclass(frozen=True)
class Field:
    type: str  # integer, number, boolean, string, or the name of a table or an enumeration
    is_list: bool

    def __str__(self) -> str:
        return f"a list of {self.type}" if self.is_list else self.type


@dataclass(frozen=True)
class Schema:
    enums: Mapping[str, list[str]]
    tables: Mapping[str, Mapping[str, Field]]
    cpu_ops: frozenset[str]  # the op types that MNN's CPU backend has a Creator for


def read_schema(root: Path) -> Schema:
    source = root.resolve() / "schema/default/MNN.fbs"
    if not source.is_file():
        raise UserError(f"{root} is not an MNN checkout: it has no schema/default/MNN.fbs")
    if shutil.which("flatc") is None:
        raise MissingToolError("flatc not found: install the FlatBuffers compiler (Debian: flatbuffers-compiler)")
    with TemporaryDirectory() as directory:
        result = run_captured(["flatc", "--jsonschema", "--no-warnings", "-o", directory, str(source)])
        if result.returncode != 0:
            raise UserError(f"flatc cannot read {source}:\n{result.stdout}{result.stderr}".rstrip())
        definitions = json.loads(Path(directory, "MNN.schema.json").read_bytes())["definitions"]
    types = {name.removeprefix("MNN_"): each for name, each in definitions.items()}
    registrations = b"".join(path.read_bytes() for path in root.glob("source/backend/cpu/CPUOPRegister.cpp"))
    return Schema(
        enums={name: each["enum"] for name, each in types.items() if "enum" in each},
        tables={
            name: {member: _parse_field(spec) for member, spec in each["properties"].items()}
            for name, each in types.items()
            if "properties" in each
        },
        cpu_ops=frozenset(name.decode() for name in re.findall(rb"__OpType_(\w+?)__", registrations)),
    )


def _parse_field(spec: Mapping[str, Any]) -> Field:
    item = spec.get("items", spec)
    return Field(item.get("type") or item.get("$ref", "union").removeprefix("#/definitions/MNN_"), "items" in spec)
