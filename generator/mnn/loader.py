"""`generator.load`: loads a built plug-in into the MNN module."""

import ctypes
import os
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path

from generator.mnn.checkout import TESTED_RELEASES
from generator.support.errors import UserError
from generator.support.files import compute_digest

_LABEL = re.compile(rb"mnn-opgen plug-in target=(\w+) forward=(\d+) mnn=([\d.]+) headers=h(\w+);")

# A function of MNN's that takes a std::string, mangled with the old string ABI that plug-ins use.
_OLD_ABI_SYMBOL = "_ZN3MNN9Execution18searchExtraCreatorERKSs14MNNForwardType"

_loaded: dict[int, tuple[str, Path]] = {}  # by forward type: the file's digest and path


class PluginError(UserError, RuntimeError):
    """The plug-in cannot be used with the installed MNN. None of its code has run."""


def load(path: str | os.PathLike[str]) -> int:
    """Registers the plug-in's backend with MNN, and returns the forward type that selects it.

    Warns if no device can run it, since MNN then uses its CPU backend.
    """
    file = Path(path).resolve()
    try:
        data = file.read_bytes()
    except OSError as error:
        raise PluginError(f"{path}: {error.strerror}") from error
    label = _LABEL.search(data)
    if label is None or not _is_complete_elf(data):
        raise PluginError(f"{path} is not a complete plug-in from 'python -m generator build'")
    target, forward, version, headers = label[1].decode(), int(label[2]), label[3].decode(), label[4].decode()
    if forward in _loaded:
        if _loaded[forward][0] != compute_digest(data):
            raise PluginError(f"forward type {forward} is used by {_loaded[forward][1]}; MNN cannot replace a backend")
        return forward

    _check_wheel(path, version, headers)
    try:
        library = ctypes.CDLL(str(file), os.RTLD_NOW)
    except OSError as error:
        raise PluginError(f"{path} cannot be loaded beside the installed MNN: {error}") from error
    add_library_directories(library, target)
    register = library[f"mnn_{target}_register"]
    register.restype = ctypes.c_bool
    if not register():
        raise PluginError(f"the installed MNN already has a backend of forward type {forward}")
    _loaded[forward] = compute_digest(data), file
    if get_device_error := getattr(library, f"mnn_{target}_get_device_error", None):
        get_device_error.restype = ctypes.c_char_p
        if reason := get_device_error().decode(errors="replace"):
            message = f"{path} has no usable device, so MNN will run models on the CPU: {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return forward


def add_library_directories(plugin: ctypes.CDLL, target_name: str) -> None:
    """Passes pip's and conda's library directories, which the dynamic loader omits, to a plug-in that uses cuBLASLt."""
    if add_directory := getattr(plugin, f"mnn_{target_name}_add_library_directory", None):
        add_directory.restype = None
        wheel_directories = (path for entry in sys.path for path in sorted(Path(entry).glob("nvidia/*/lib")))
        for directory in dict.fromkeys([*wheel_directories, Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib")]):
            add_directory(os.fsencode(directory.absolute()))


def is_plugin(data: bytes) -> bool:
    return _LABEL.search(data) is not None


def _is_complete_elf(data: bytes) -> bool:
    """A 64-bit ELF file ends with its section table. Loading a truncated one would crash the process."""
    offset, size, count = (int.from_bytes(data[a:b], "little") for a, b in ((40, 48), (58, 60), (60, 62)))
    return data.startswith(b"\x7fELF") and offset + size * count <= len(data)


def _check_wheel(path: str | os.PathLike[str], version: str, headers: str) -> None:
    try:
        installed = import_module("MNN").version()
    except ImportError as error:
        raise PluginError(f"MNN not found: install it with 'pip install MNN=={version}'") from error
    if installed != version:
        raise PluginError(
            f"{path} was built for MNN {version}, but MNN {installed} is installed: "
            f"install MNN=={version}, or build against a checkout of {installed}"
        )
    if TESTED_RELEASES.get(version, headers) != headers:
        raise PluginError(f"{path} was built against headers that differ from MNN {version}'s: check out that tag")
    # Reopening the module makes its symbols visible to the plug-in.
    engine = ctypes.CDLL(import_module("_mnncengine").__file__, os.RTLD_GLOBAL)
    if not hasattr(engine, _OLD_ABI_SYMBOL):
        raise PluginError("the installed MNN hides its symbols or has another C++ ABI: install the wheel from PyPI")
