"""Finds and runs compilers."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from generator.model.target import Sdk
from generator.support.errors import MissingToolError
from generator.support.process import run_captured


@dataclass(frozen=True)
class Tool:
    command: tuple[str, ...]
    salt: str = ""  # added to the cache key: a digest of inputs that are not in the SourceTree
    environment: tuple[str, ...] = ()  # NAME=value

    def with_flags(self, *flags: str) -> Self:
        return replace(self, command=(*self.command, *flags))

    def run(self, arguments: Sequence[str], directory: Path) -> subprocess.CompletedProcess[str]:
        environment = dict(setting.partition("=")[::2] for setting in self.environment)
        return run_captured([*self.command, *arguments], environment, cwd=directory)


def find_host_compiler() -> Tool:
    for command in (shlex.split(os.environ["CXX"]),) if os.environ.get("CXX") else (["c++"], ["g++"], ["clang++"]):
        if shutil.which(command[0]):
            return Tool(tuple(command))
    raise MissingToolError("no C++ compiler found: install g++ or clang++, or name one in CXX")


def find_sdk_program(name: str, sdk: Sdk | None = None) -> str | None:
    """Searches PATH, and then the bin directory of each root of `sdk`. None means the CUDA toolkit."""
    variables, defaults = (sdk.root_variables, sdk.roots) if sdk else (("CUDA_HOME", "CUDA_PATH"), ("/usr/local/cuda",))
    roots = filter(None, [*map(os.environ.get, variables), *defaults])
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(f"{root}/bin" for root in roots))


def find_nvcc() -> Tool:
    if (program := find_sdk_program("nvcc")) is None:
        raise MissingToolError("nvcc not found: install the CUDA toolkit, and put it on the PATH or in CUDA_HOME")
    return Tool((program,))
