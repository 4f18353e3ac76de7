"""The install record: what `install` changed in one backend directory, and the state that `uninstall` restores."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from generator.support.errors import UserError
from generator.support.files import is_contained_path

_FORMAT = 1


@dataclass
class FileEntry:
    original: str | None  # SHA-256 of the original content, or None if there was no file
    mode: int | None
    installed: list[str | None]  # two digests while a run replaces one version with the other
    link: str | None = None  # the target, if the original was a symbolic link


@dataclass
class InstallRecord:
    whole: bool = False
    hook: str | None = None  # the block added to MNN's top-level CMakeLists.txt
    files: dict[str, FileEntry] = field(default_factory=dict)
    stock_paths: list[str] | None = None  # the backend's files before the first install
    directory_modes: dict[str, int] = field(default_factory=dict)  # of the directories that existed then

    def serialize(self) -> bytes:
        return (json.dumps({"format": _FORMAT, **asdict(self)}, indent=1) + "\n").encode()


def read_record(path: Path, recovery_advice: str) -> InstallRecord:
    """Raises UserError, ending in `recovery_advice`, if the file is corrupt or has another format."""
    try:
        data = json.loads(path.read_bytes())
        if (version := data.pop("format")) != _FORMAT:
            raise UserError(f"{path}: the install record has format {version!r}, but this version reads {_FORMAT}")
        files = {name: FileEntry(**entry) for name, entry in data.pop("files").items()}
        record = InstallRecord(data.pop("whole"), data.pop("hook"), files, **data)
        _validate_record(record)
        return record
    except json.JSONDecodeError as error:
        location, cause = f"{path}:{error.lineno}", error.msg
    except KeyError as error:
        location, cause = str(path), f"the key {error} is missing"
    except (ValueError, TypeError, AttributeError) as error:
        location, cause = str(path), str(error)
    raise UserError(f"{location}: the install record is corrupt ({cause}). {recovery_advice}")


def _validate_record(record: InstallRecord) -> None:
    for path in (*record.files, *(record.stock_paths or ()), *(record.directory_modes.keys() - {"."})):
        if not is_contained_path(path):
            raise ValueError(f"the path {path!r} is outside the backend directory")
    validity = {
        "whole": isinstance(record.whole, bool),
        "hook": isinstance(record.hook, str | None),
        "stock_paths": isinstance(record.stock_paths, list | None),
        "directory_modes": all(isinstance(mode, int) for mode in record.directory_modes.values()),
    }
    for path, entry in record.files.items():
        validity[path] = (
            isinstance(entry.installed, list)
            and all(map(_is_optional_digest, [entry.original, *entry.installed]))
            and isinstance(entry.mode, int | None)
            and isinstance(entry.link, str | None)
        )
    if invalid := [key for key, is_valid in validity.items() if not is_valid]:
        raise ValueError(f"the value of {invalid[0]!r} is invalid")


def _is_optional_digest(value: Any) -> bool:
    return value is None or (isinstance(value, str) and re.fullmatch(r"[0-9a-f]{64}", value) is not None)
