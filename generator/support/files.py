"""File operations that never leave a partial file after an interruption or a full disk."""

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath

_PARTIAL_SUFFIX = ".opgen-partial"


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_if_present(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def read_link(path: Path) -> str | None:
    """Returns the target as it is stored, or None if `path` is not a symbolic link."""
    return os.readlink(path) if path.is_symlink() else None  # noqa: PTH115 - Path.readlink normalizes the target


def get_mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


@contextmanager
def _replace_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with _replace_atomically(path) as partial:
        partial.write_bytes(data)
        if mode is not None:
            partial.chmod(mode)


def link_atomically(path: Path, target: str) -> None:
    with _replace_atomically(path) as partial:
        partial.symlink_to(target)


@contextmanager
def lock_path(path: Path, blocking: bool = True) -> Iterator[None]:
    """Locks a file or directory. If it is locked already and `blocking` is false, raises BlockingIOError."""
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def remove_partial_files(directory: Path, recursive: bool = True) -> None:
    """Removes the temporary files of interrupted atomic writes. The caller holds the lock."""
    for path in list((directory.rglob if recursive else directory.glob)(f".*{_PARTIAL_SUFFIX}")):
        remove_file(path, directory)


def remove_file(path: Path, root: Path) -> None:
    """Removes a file, and the directories below `root` that become empty."""
    path.unlink(missing_ok=True)
    for directory in path.parents:
        if directory == root or directory.is_symlink() or not directory.is_dir() or any(directory.iterdir()):
            break
        directory.rmdir()


def save_backup(content: bytes | Path, path: Path) -> Path:
    """Saves file data, or a symbolic link to a Path, as `path`. Returns the path used.

    If `path` has other content, it uses the first of `path`.1, `path`.2, ... that does not.
    """
    stored = str(content) if isinstance(content, Path) else content
    candidates = (path.with_name(f"{path.name}.{number}") if number else path for number in count())
    copy = next(each for each in candidates if (read_link(each) or read_if_present(each)) in (None, stored))
    if isinstance(stored, str):
        link_atomically(copy, stored)
    else:
        write_atomically(copy, stored)
    return copy


def is_contained_path(relative: str) -> bool:
    path = PurePosixPath(relative)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
