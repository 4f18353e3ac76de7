"""The paths of the built-in definitions, the templates and the cache."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent

# An installed package contains both directories. In a checkout they are its siblings.
_DATA = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
TEMPLATES = _DATA / "templates"
OPDEFS = _DATA / "opdefs"


def _get_cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mnn-opgen"


def get_cache_directory() -> Path:
    """Build artifacts, keyed by content. Safe to delete."""
    return Path(os.environ.get("MNN_OPGEN_CACHE") or _get_cache_root() / "compiled").resolve()


def get_default_mnn_root() -> Path:
    return Path(os.environ.get("MNN_ROOT") or _get_cache_root() / "MNN")
