"""An MNN source directory."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from generator.support.errors import UserError
from generator.support.files import compute_digest

_INCLUDE_DIRECTORIES = ("include", "source", "schema/current", "3rd_party/flatbuffers/include")

# The headers that define the ABI between MNN and a backend.
_ABI_HEADERS = (
    "include/MNN/HalideRuntime.h",
    "include/MNN/MNNDefine.h",
    "include/MNN/MNNForwardType.h",
    "include/MNN/Tensor.hpp",
    "source/core/Backend.hpp",
    "source/core/BufferAllocator.hpp",
    "source/core/Execution.hpp",
    "source/core/TensorUtils.hpp",
    "schema/current/MNN_generated.h",
)

# Releases that the output is tested with, and the fingerprint of their ABI headers.
TESTED_RELEASES = {"3.6.1": "b29d8e1cde9d26d8"}


@dataclass(frozen=True)
class Checkout:
    root: Path

    @staticmethod
    def from_path(root: Path) -> "Checkout":
        for name in ("CMakeLists.txt", *_ABI_HEADERS):
            if not (root / name).is_file():
                raise UserError(f"{root} is not an MNN checkout: it has no {name}")
        return Checkout(root.resolve())

    @cached_property
    def version(self) -> str:
        text = (self.root / "include/MNN/MNNDefine.h").read_text("utf-8", "replace")
        return ".".join(re.findall(r"#define MNN_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text)) or "unknown"

    @cached_property
    def fingerprint(self) -> str:
        return compute_digest(b"".join(b"".join((self.root / name).read_bytes().split()) for name in _ABI_HEADERS))[:16]

    @cached_property
    def headers_digest(self) -> str:
        """Changes with any header that a backend may include."""
        directories = ("include/MNN", "source/core", "source/shape", "schema/current")
        paths = sorted(path for directory in directories for path in (self.root / directory).rglob("*.h*"))
        return compute_digest(b"".join(path.read_bytes() for path in paths))

    @cached_property
    def forward_types(self) -> dict[str, int]:
        """The enumerators of MNNForwardType."""
        path = self.root / "include/MNN/MNNForwardType.h"
        code = re.sub(r"//.*|/\*(?s:.*?)\*/", "", path.read_text("utf-8", "replace"))
        body = re.search(r"\{([^{}]*)\}\s*MNNForwardType\b", code)
        if body is None:
            raise UserError(f"{path}: the enumeration MNNForwardType is missing")
        values: dict[str, int] = {}
        value = -1
        for name, initializer in re.findall(r"(\w+)\s*(?:=\s*([^,]*[^,\s]))?", body[1]):
            try:
                value = values[initializer] if initializer in values else int(initializer or str(value + 1), 0)
            except ValueError as error:
                raise UserError(f"{path}: the value of {name}, '{initializer}', is not an integer literal") from error
            values[name] = value
        return values

    @property
    def include_flags(self) -> list[str]:
        return [flag for directory in _INCLUDE_DIRECTORIES for flag in ("-isystem", str(self.root / directory))]

    def get_version_warning(self) -> str | None:
        if self.version not in TESTED_RELEASES:
            return f"warning: MNN {self.version} is untested; the output is tested with {', '.join(TESTED_RELEASES)}"
        if self.fingerprint != TESTED_RELEASES[self.version]:
            return f"warning: this checkout is untested: its backend headers differ from those of MNN {self.version}"
        return None
