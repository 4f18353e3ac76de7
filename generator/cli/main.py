"""Dispatches commands. The exit status is 0 on success, 1 for a failed check, and 2 for bad input or a missing tool."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import fields
from inspect import get_annotations
from io import TextIOWrapper
from pkgutil import resolve_name

from generator.cli.watch import WatchOptions, watch_files
from generator.support.errors import LaunchError, UserError

# Each command's module and summary. Its handler is the module's `run_<command>`.
_COMMANDS = {
    "check": ("sources", "validate the definitions, and fail if the output is stale"),
    "list": ("sources", "print the op table"),
    "new": ("authoring", "write a commented definition that passes verify unmodified"),
    "schema": ("authoring", "print the JSON Schema of a definition, for editors"),
    "path": ("authoring", "print the path of a built-in definition, template or the CMake include"),
    "verify": ("verify", "compile, run, and compare with the NumPy references"),
    "mutate": ("mutate", "inject mutations into the C++ sources, and fail if a mutant survives the tests"),
    "bench": ("bench", "time kernels against a streaming copy and PyTorch"),
    "install": ("backends", "install generated ops, or a whole backend, into an MNN checkout"),
    "uninstall": ("backends", "restore an MNN checkout"),
    "build": ("backends", "build the plug-in for MNN's Python wheel, and print its path"),
    "compare": ("compare", "compare a model on the plug-in with onnxruntime or MNN's CPU"),
    "suite": ("suite", "count passes, fallbacks and failures of MNN's own test program"),
    "time": ("timing", "time models through the Session API, on plug-ins or built MNN libraries"),
    "models": ("timing", "benchmark whole models against PyTorch"),
}


def _register_handler(parser: ArgumentParser, module: str, command: str) -> None:
    """Imports the handler of `command`, and adds the flags of its parameter's type to `parser`."""
    handler = resolve_name(f"generator.cli.{module}:run_{command}")
    options_type = next(iter(get_annotations(handler).values()))
    options_type.add_flags(parser)
    parser.set_defaults(handler=handler, options_type=options_type)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv[:1] == ["verify"]:  # it runs one process per core, so NumPy's own threads only add contention
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = ArgumentParser(
        prog="python -m generator",
        description="Generates GPU backends for MNN. With no command, it writes every target's sources.",
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    _register_handler(parser, "sources", "generate")
    for command, (module, summary) in _COMMANDS.items():
        subparser = subparsers.add_parser(command, help=summary, description=summary)
        if command in argv:  # the other modules are not imported, so that generating does not wait for NumPy
            _register_handler(subparser, module, command)
    parser.set_defaults(argv=[word for word in argv if word not in ("--wat", "--watc", "--watch")])
    values = vars(parser.parse_args(argv))
    if values["command"] and argv[0].startswith("-"):
        parser.error("options go after the command")
    options = values["options_type"](**{each.name: values[each.name] for each in fields(values["options_type"])})
    if isinstance(sys.stdout, TextIOWrapper):  # the locale may lack a definition's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if isinstance(options, WatchOptions) and options.watch:
            watch_files(options, lambda: _run_handler(values["handler"], options))
        return _run_handler(values["handler"], options)
    except KeyboardInterrupt:
        return 130


def _run_handler[T](handler: Callable[[T], int], options: T) -> int:
    try:
        return handler(options)
    except (LaunchError, UserError, OSError, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, LaunchError) else 2
