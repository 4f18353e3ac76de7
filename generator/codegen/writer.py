"""Updates an output directory to match a rendered tree.

A manifest records what was written. Files that it does not list are not touched, and a file that was edited manually
is backed up before it is replaced or removed. During an update the manifest lists both the old and the new digests,
so that the run after an interruption recognises both as generated.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from generator.codegen.renderer import SourceTree
from generator.support import files
from generator.support.errors import UserError
from generator.support.files import compute_digest, read_if_present

MANIFEST = "manifest.json"
_FORMAT = 1


@dataclass(frozen=True)
class Change:
    path: Path
    new: bytes | None  # None removes the file
    old: bytes | None = None
    is_edited: bool = False  # `old` is not generated content


def list_changes(directory: Path, tree: SourceTree) -> list[Change]:
    """Returns the changes that `update_directory` would make, with the manifest last. Empty if there are none."""
    records = _read_manifest(directory / MANIFEST)
    expected = {path: text.encode() for path, text in tree.items()}
    changes = []
    for path in sorted({*expected, *(path for record in records for path in record)}):
        present = read_if_present(directory / path)
        if present != expected.get(path):
            is_edited = present is not None and compute_digest(present) not in [record.get(path) for record in records]
            changes.append(Change(directory / path, expected.get(path), present, is_edited))
    manifest = _serialize_manifest(tree)
    if changes or read_if_present(directory / MANIFEST) != manifest:
        changes.append(Change(directory / MANIFEST, manifest))
    return changes


def update_directory(directory: Path, tree: SourceTree, log: Callable[[str], None]) -> int:
    """Returns the number of sources written. Logs each file that it removes, or that had been edited."""
    directory.mkdir(parents=True, exist_ok=True)
    with files.lock_path(directory):
        files.remove_partial_files(directory)
        changes = list_changes(directory, tree)
        if changes:
            unedited = {each.path: each.old for each in changes if each.old is not None and not each.is_edited}
            earlier = {path.relative_to(directory).as_posix(): compute_digest(old) for path, old in unedited.items()}
            files.write_atomically(directory / MANIFEST, _serialize_manifest(tree, earlier=earlier))
        for change in changes:
            if change.is_edited:
                copy = files.save_backup(change.old or b"", change.path.with_name(change.path.name + ".edited"))
                log(f"{change.path} was not as generated; its content is kept in {copy}")
            if change.new is None:
                files.remove_file(change.path, directory)
                log(f"removed {change.path}")
            else:
                files.write_atomically(change.path, change.new)
    return sum(change.new is not None for change in changes[:-1])


def _serialize_manifest(tree: SourceTree, **extra_sections: Mapping[str, str]) -> bytes:
    digests = {path: compute_digest(text.encode()) for path, text in tree.items()}
    return (json.dumps({"format": _FORMAT, "files": digests, **extra_sections}, indent=1) + "\n").encode()


def _read_manifest(path: Path) -> list[dict[str, str]]:
    if (data := read_if_present(path)) is None:
        return []
    try:
        manifest = json.loads(data)
        records = [dict(manifest["files"]), dict(manifest.get("earlier", {}))]
        if manifest["format"] == _FORMAT and all(map(files.is_contained_path, records[0] | records[1])):
            return records
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise UserError(f"{path}: this is not a manifest that this version can read; rename it and run again")
