"""The backends that can be timed: plug-ins for MNN's wheel, and directories with a built libMNN.so."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from generator.frontend.registry import load_targets
from generator.mnn.checkout import Checkout
from generator.mnn.converter import require_wheel
from generator.mnn.loader import is_plugin
from generator.mnn.modules import CPU_FORWARD_TYPE
from generator.support.errors import UserError
from generator.support.paths import TEMPLATES
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts
from generator.toolchain.compilers import find_host_compiler

_FORWARD_CUDA = 2


@dataclass(frozen=True)
class Backend:
    """The command of its worker is `program`, `selector`, the model and the precision mode."""

    name: str
    program: tuple[object, ...]
    selector: object  # a forward type, or the path of a plug-in
    has_module_api: bool
    variables: Mapping[str, str] = field(default_factory=dict, compare=False)

    def select_cpu(self) -> "Backend":
        """Returns the CPU backend of the same MNN."""
        return replace(self, selector=CPU_FORWARD_TYPE)


def open_backends(
    builds: Sequence[Path], plugins: Sequence[Path], forward: int | None, mnn_root: Path
) -> list[Backend]:
    """Returns the builds and then the plug-ins. Each is named by its path if the last components are not unique."""
    backends = [*(_open_build(each, forward, mnn_root) for each in builds), *map(open_plugin, plugins)]
    if not backends:
        raise UserError("no backend to time: give --plugin FILE or --build DIR")
    if len({each.name for each in backends}) < len(backends):
        backends = [replace(each, name=str(path)) for each, path in zip(backends, (*builds, *plugins), strict=True)]
    if len({each.name for each in backends}) < len(backends):
        raise UserError("--build or --plugin names the same path twice")
    return backends


def open_plugin(path: Path) -> Backend:
    if not (path.is_file() and is_plugin(path.read_bytes())):
        raise UserError(f"{path} is not a plug-in from 'python -m generator build'")
    require_wheel()
    program = (sys.executable, "-m", "generator.benchmark.plugin_worker")
    return Backend(path.stem, program, path.resolve(), has_module_api=True)


def _open_build(directory: Path, forward: int | None, mnn_root: Path) -> Backend:
    """The backend's library is beside libMNN.so, or under source/backend/."""
    if not (directory / "libMNN.so").is_file():
        raise UserError(f"{directory} is not a built MNN: it has no libMNN.so")
    directory = directory.resolve()
    directories = [directory, *directory.glob("source/backend/*")]
    if forward is None:
        libraries = {path.name for each in directories for path in each.glob("*.so")}
        detected = (each.forward_type for each in load_targets() if f"lib{each.library}.so" in libraries)
        forward = next(detected, _FORWARD_CUDA)
    search_path = os.pathsep.join([*map(str, directories), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])
    program = (_build_session_timer(Checkout.from_path(mnn_root), directory),)
    return Backend(directory.name, program, forward, has_module_api=False, variables={"LD_LIBRARY_PATH": search_path})


def _build_session_timer(checkout: Checkout, library_directory: Path) -> Path:
    compiler = replace(find_host_compiler(), salt=checkout.headers_digest)
    source = CompileJob(compiler.with_flags("-std=c++17", "-O2", *checkout.include_flags, "-c"), "SessionTimer.cpp")
    libraries = (f"-L{library_directory}", "-lMNN", "-Wl,--allow-shlib-undefined")
    tree = {source.source: (TEMPLATES / "harness" / source.source).read_text("utf-8")}
    return build_artifacts(tree, [LinkJob(compiler, (source,), "session_timer", libraries)])[0]
