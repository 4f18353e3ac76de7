"""Installs a generated backend into an MNN checkout, and uninstalls it.

The originals and a record are saved before any file changes, so whatever interrupts a run, the next
install or uninstall completes or undoes it.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from generator.codegen.renderer import BANNER, SourceTree
from generator.frontend.target_schema import TARGET_NAME_PATTERN
from generator.mnn.checkout import Checkout
from generator.mnn.dropin import plan_drop_in
from generator.mnn.install_record import FileEntry, InstallRecord, read_record
from generator.model.op import OpDef
from generator.model.target import Target
from generator.support.errors import UserError
from generator.support.files import (
    compute_digest,
    get_mode,
    link_atomically,
    read_if_present,
    read_link,
    remove_file,
    remove_partial_files,
    save_backup,
    write_atomically,
)

RECORDS = ".mnn-opgen"
EDITS = "mnn-opgen-edits"

# Every drop-in and whole backend has this file.
_MARKER_PATH = "execution/kernel/Device.cuh"

# MNN's top-level build file lists only the stock backends. The block for any other is inserted before this line.
_HOOK_ANCHOR = b"# Express"
_HOOK = """# Added by mnn-opgen.
option({option} "Enable the {name} backend" OFF)
if({option})
  add_subdirectory(${{CMAKE_CURRENT_LIST_DIR}}/source/backend/{name}/)
  list(APPEND MNN_TARGETS {option})
  list(APPEND MNN_OBJECTS_TO_LINK $<TARGET_OBJECTS:{option}>)
  list(APPEND MNN_EXTRA_DEPENDS ${{{option}_LIBS}})
endif()

"""

_RECOVERY_ADVICE = (
    "Nothing was changed. Restore the record from a backup. Or delete it, restore CMakeLists.txt and "
    "source/backend/{name} from version control, remove the generated files, and run uninstall, which "
    f"copies each saved original that differs to {EDITS}/"
)


def _hash_content(data: bytes | None) -> str | None:
    return None if data is None else compute_digest(data)


def _has_generated_files(backend_directory: Path) -> bool:
    return BANNER.encode() in (read_if_present(backend_directory / _MARKER_PATH) or b"")


def list_installed_targets(checkout: Checkout) -> list[str]:
    directories = (path for path in (checkout.root / RECORDS).glob("*") if path.is_dir())
    return sorted(path.name for path in directories if re.fullmatch(TARGET_NAME_PATTERN, path.name))


def find_generated_backends(checkout: Checkout) -> list[str]:
    """Returns the backends that contain generated files, with or without an install record."""
    return sorted(path.name for path in checkout.root.glob("source/backend/*") if _has_generated_files(path))


class Installation:
    """One target's files in a checkout. Methods return a line for each change.

    The constructor raises UserError if the record or a saved original is unusable, before any file changes.
    """

    def __init__(self, checkout: Checkout, name: str, dry_run: bool = False) -> None:
        self._root = checkout.root
        self._name = name
        self._dry_run = dry_run
        self._backend = self._root / "source/backend" / name
        self._state_directory = self._root / RECORDS / name
        self._record_path = self._state_directory / "record.json"
        self._originals_directory = self._state_directory / "originals"
        self._recovery_advice = _RECOVERY_ADVICE.format(name=name)
        self._record = self._load_record()
        self._notes: list[str] = []
        self._originals = self._load_originals()
        if not dry_run:
            remove_partial_files(self._root, recursive=False)
            remove_partial_files(self._backend)
            remove_partial_files(self._root / EDITS)

    def install(self, target: Target, tree: SourceTree, ops: Sequence[OpDef], whole: bool) -> list[str]:
        originals = {path: self._read_original(path) for path in sorted({*self._record.files, *self._list_files()})}
        files = {path: data for path, data in originals.items() if data is not None}
        if self._record.stock_paths is None:
            self._record_stock(files)
        added_paths = files.keys() - set(self._record.stock_paths or ())
        expected: dict[str, bytes | None]
        if whole:
            expected = dict.fromkeys(files.keys() - added_paths) | {path: text.encode() for path, text in tree.items()}
        elif f"core/{target.backend}.hpp" in files:
            expected = plan_drop_in(files, added_paths, tree, ops)
        else:
            raise UserError(f"{self._backend} has no stock backend to drop ops into; use --whole")
        self._record.whole = whole
        for directory in sorted({self._backend / each for path in expected for each in Path(path).parents[:-1]}):
            if directory.is_symlink():
                raise UserError(f"{directory} is a symbolic link; replace it with a copy of the directory to install")

        build_file = (self._root / "CMakeLists.txt").read_bytes()
        if f"source/backend/{self._name}/".encode() in build_file:
            return self._apply_changes(expected)
        newline = "\r\n" if b"\r\n" in build_file else "\n"
        anchor = newline.encode() + _HOOK_ANCHOR + newline.encode()
        if anchor not in build_file:
            raise UserError(f"{self._root / 'CMakeLists.txt'}: cannot find where MNN adds its backends")
        self._record.hook = _HOOK.format(option=target.cmake_option, name=self._name).replace("\n", newline)
        position = build_file.index(anchor) + len(newline)
        patched = build_file[:position] + self._record.hook.encode() + build_file[position:]
        return self._apply_changes(expected) + self._write_build_file(patched)

    def uninstall(self) -> list[str]:
        if not self._record_path.is_file() and _has_generated_files(self._backend):
            raise self._make_missing_record_error()
        lines = self._save_unrecorded_originals() + self._apply_changes({})
        if self._record.hook is not None:
            # Only the generated block is removed, which preserves other edits to this file.
            build_file, hook = (self._root / "CMakeLists.txt").read_bytes(), self._record.hook.encode()
            if hook in build_file:
                lines += self._write_build_file(build_file.replace(hook, b""))
            elif f"source/backend/{self._name}/".encode() in build_file:
                lines.append(f"kept     CMakeLists.txt: its {self._name} block was edited, so remove it manually")
        if not self._dry_run:
            shutil.rmtree(self._state_directory)
            remove_file(self._state_directory, self._root)
        return lines

    def _list_files(self) -> list[str]:
        return [path.relative_to(self._backend).as_posix() for path in self._backend.rglob("*") if path.is_file()]

    def _record_stock(self, files: Mapping[str, bytes]) -> None:
        """Records which files and directories predate the install. Files added later are the user's."""
        # A whole install has an entry for every stock file.
        self._record.stock_paths = [path for path in files if path in self._record.files or not self._record.whole]
        if not self._record.files:
            directories = (path for path in (self._backend, *self._backend.rglob("*")) if path.is_dir())
            self._record.directory_modes = {
                path.relative_to(self._backend).as_posix(): get_mode(path)
                for path in directories
                if not path.is_symlink()
            }

    def _read_original(self, path: str) -> bytes | None:
        return self._originals[path] if path in self._originals else read_if_present(self._backend / path)

    def _load_originals(self) -> dict[str, bytes | None]:
        """Returns the original content of each recorded path. A file that the user restored replaces a missing copy."""
        originals, missing_paths = {}, []
        for path, entry in self._record.files.items():
            data = read_if_present(self._originals_directory / entry.original) if entry.original else None
            if _hash_content(data) != entry.original:
                data = read_if_present(self._backend / path)
                if _hash_content(data) != entry.original and entry.link is None:
                    if data is None or compute_digest(data) in entry.installed:
                        missing_paths.append(path)
                    self._notes.append(f"kept     source/backend/{self._name}/{path}, whose saved original is lost")
                entry.original = _hash_content(data)
            originals[path] = data
        if missing_paths:
            raise UserError(
                f"{self._originals_directory}: the saved originals of these files are missing or corrupt. Nothing was "
                f"changed. Restore them in {self._backend} from version control, and run the command again:\n  "
                + "\n  ".join(missing_paths)
            )
        return originals

    def _save_unrecorded_originals(self) -> list[str]:
        """Copies to EDITS each saved original that neither the record nor a file of the backend accounts for."""
        recorded = {entry.original for entry in self._record.files.values()}
        saved = (path for path in sorted(self._originals_directory.glob("[!.]*")) if path.name not in recorded)
        lines = []
        if unrecorded := {path: path.read_bytes() for path in saved}:
            present = {(self._backend / path).read_bytes() for path in self._list_files()}
            for path in (path for path, data in unrecorded.items() if data not in present):
                copy = self._save_copy(path, self._root / EDITS / "originals" / self._name / path.name)
                lines.append(f"saved    an original that the install record does not list, as {copy}")
        return lines

    def _save_copy(self, file: Path, copy: Path) -> Path:
        """Returns the path of the copy, relative to the checkout."""
        if not self._dry_run:
            copy = save_backup(file.resolve() if file.is_symlink() else file.read_bytes(), copy)
        return copy.relative_to(self._root)

    def _apply_changes(self, expected: Mapping[str, bytes | None]) -> list[str]:
        """Gives each path in `expected` its content, or removes it for None. Restores every other recorded path."""
        files, lines = self._record.files, list(self._notes)
        originals = {path: self._read_original(path) for path in sorted({*files, *expected})}
        pending: dict[str, bytes | str | None] = {}  # content, a link's target, or None to remove
        for path, original in originals.items():
            file = self._backend / path
            data, link = read_if_present(file), read_link(file)
            mode = get_mode(file) if data is not None and link is None else None
            entry = files.setdefault(path, FileEntry(_hash_content(original), mode, [], link))
            present, initial = link or data, entry.link or original
            new = expected.get(path, initial)
            is_equivalent_link = entry.link is None and data is not None and data == new
            if present != new and not is_equivalent_link:
                relative_path = file.relative_to(self._root)
                if present not in (None, initial) and (link or _hash_content(data) not in entry.installed):
                    copy = self._save_copy(file, self._root / EDITS / relative_path)
                    lines.append(f"saved    {relative_path}, which was edited, as {copy}")
                verb = "restored" if new == initial else "added" if present is None else "replaced"
                lines.append(f"{'removed' if new is None else verb:8} {relative_path}")
                pending[path] = new
            entry.installed.append(_hash_content(expected.get(path, original)))
        if not self._dry_run:
            self._write_changes(pending, originals, set(expected))
        return lines

    def _write_changes(
        self, pending: Mapping[str, bytes | str | None], originals: Mapping[str, bytes | None], installed: set[str]
    ) -> None:
        """`installed` has the paths that stay in the record."""
        files = self._record.files
        for data in originals.values():
            if data is not None and read_if_present(saved := self._originals_directory / compute_digest(data)) != data:
                write_atomically(saved, data)
        write_atomically(self._record_path, self._record.serialize())
        for path, new in pending.items():
            if new is None:
                remove_file(self._backend / path, self._root)
            elif isinstance(new, str):
                link_atomically(self._backend / path, new)
            else:
                write_atomically(self._backend / path, new, files[path].mode)
        if not installed:
            # `remove_file` prunes empty directories, and `write_atomically` creates them with the default mode.
            parents = {str(parent) for path in files for parent in PurePosixPath(path).parents}
            for path, mode in self._record.directory_modes.items():
                if path in parents:
                    (self._backend / path).mkdir(parents=True, exist_ok=True)
                    if get_mode(self._backend / path) != mode:
                        (self._backend / path).chmod(mode)
        self._record.files = {
            path: replace(entry, installed=entry.installed[-1:]) for path, entry in files.items() if path in installed
        }
        write_atomically(self._record_path, self._record.serialize())
        restored = {entry.original for entry in files.values()} - {files[path].original for path in installed}
        for name in filter(None, restored):
            (self._originals_directory / name).unlink()

    def _write_build_file(self, text: bytes) -> list[str]:
        path = (self._root / "CMakeLists.txt").resolve()
        if not self._dry_run:
            write_atomically(path, text, get_mode(path))
        return ["changed  CMakeLists.txt"]

    def _load_record(self) -> InstallRecord:
        if self._record_path.is_file():
            return read_record(self._record_path, self._recovery_advice)
        # Without generated files, the directory is what an interrupted run left before or after its changes.
        if self._state_directory.is_dir() and _has_generated_files(self._backend):
            raise self._make_missing_record_error()
        return InstallRecord()

    def _make_missing_record_error(self) -> UserError:
        cause = f"the install record is missing, but {self._backend} has generated files"
        return UserError(f"{self._record_path}: {cause}. {self._recovery_advice}")
