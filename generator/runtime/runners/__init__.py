"""Runners execute the kernel launches of a generated plan."""

from generator.runtime.runners.base import Runner
from generator.runtime.runners.cuda import CudaRunner
from generator.runtime.runners.host import HostRunner
from generator.support.errors import MissingToolError, UserError, format_unknown_name

__all__ = ["Runner", "open_runner"]


def open_runner(name: str | None = None) -> Runner:
    """Without `name`, returns the CUDA runner if a GPU is usable, and otherwise the host runner."""
    if name == "host":
        return HostRunner()
    if name not in (None, "cuda"):
        raise UserError(format_unknown_name("runner", str(name), ["cuda", "host"]))
    try:
        return CudaRunner()
    except MissingToolError:
        if name == "cuda":
            raise
        return HostRunner()
