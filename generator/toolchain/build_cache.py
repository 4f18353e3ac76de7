"""Compiles sources of a rendered tree in parallel, and caches the artifacts by content.

Each cache entry has a checksum file, which is also its lock. A thread holds one such lock at a time, so builds cannot
deadlock, and the operating system releases the locks of a killed process.
"""

import os
import posixpath
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from generator.codegen.renderer import SourceTree
from generator.support.errors import CompileError
from generator.support.files import compute_digest, lock_path
from generator.support.paths import get_cache_directory
from generator.support.process import run_captured
from generator.support.progress import Progress
from generator.toolchain.compilers import Tool

_INCLUDE = re.compile(r'^#include [<"](.+?)[>"]', re.MULTILINE)
_HAS_INCLUDE = re.compile(r"__has_include\s*\(\s*(<[^>\n]+>)")
_MAKE_WORD = re.compile(r"(?:\\ |\S)+")

_WORK_PREFIX = "partial-"
_LOCK_GRACE_SECONDS = 60  # a process locks its work directory within this time of creating it


@dataclass(frozen=True)
class CompileJob:
    tool: Tool
    source: str  # a path in the SourceTree
    suffix: str = ".o"


@dataclass(frozen=True)
class LinkJob:
    tool: Tool
    objects: tuple[CompileJob, ...]
    name: str  # of the output file
    libraries: tuple[str, ...] = ()


BuildJob = CompileJob | LinkJob


def build_artifacts(tree: SourceTree, jobs: Sequence[BuildJob], quiet: bool = False) -> list[Path]:
    """Returns the path of each job's artifact. Builds only those that are missing from the cache, or corrupt."""
    links = [job for job in dict.fromkeys(jobs) if isinstance(job, LinkJob)]
    artifacts: dict[BuildJob, Path] = {job: _get_object_path(tree, job) for job in _list_compile_jobs(jobs)}
    for link in links:
        key = repr((link.tool, link.libraries, [artifacts[job].name for job in link.objects]))
        artifacts[link] = get_cache_directory() / compute_digest(key.encode())[:32] / link.name

    missing = [job for job in jobs if not _is_intact(artifacts[job])]
    pending_objects = [job for job in _list_compile_jobs(missing) if not _is_intact(artifacts[job])]
    pending_links = [job for job in links if job in missing]
    if missing:
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        _remove_abandoned_work()
        with (
            tempfile.TemporaryDirectory(dir=get_cache_directory(), prefix=_WORK_PREFIX) as directory,
            lock_path(Path(directory)),
            Progress("compiling", len(pending_objects) + len(pending_links), quiet) as progress,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            for path, text in tree.items():
                Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, path).write_text(text, "utf-8")
            try:
                for stage in (pending_objects, pending_links):
                    for done in as_completed([pool.submit(_run_job, job, artifacts, Path(directory)) for job in stage]):
                        progress.advance(done.result())
            finally:
                pool.shutdown(cancel_futures=True)
    return [artifacts[job] for job in jobs]


def _list_compile_jobs(jobs: Sequence[BuildJob]) -> list[CompileJob]:
    return list(dict.fromkeys(each for job in jobs for each in (job.objects if isinstance(job, LinkJob) else [job])))


def find_included_files(tree: SourceTree, source: str, include_directories: Sequence[str] = ()) -> list[str]:
    """Returns `source` and every file of `tree` that it includes, transitively."""
    paths = [source]
    for path in paths:
        directories = (posixpath.dirname(path), *include_directories)
        for name in _INCLUDE.findall(tree[path]):
            candidates = (posixpath.normpath(posixpath.join(directory, name)) for directory in directories)
            if (header := next(filter(tree.__contains__, candidates), None)) and header not in paths:
                paths.append(header)
    return paths


@cache
def _query_version(program: str) -> str:
    return run_captured([program, "--version"]).stdout


def _get_object_path(tree: SourceTree, job: CompileJob) -> Path:
    paths = find_included_files(tree, job.source, [flag[2:] for flag in job.tool.command if flag.startswith("-I")])
    texts = [tree[path] for path in paths]
    key = repr((job, _query_version(job.tool.command[0]), texts))
    if optional_headers := sorted({header for text in texts for header in _HAS_INCLUDE.findall(text)}):
        key += repr(_hash_system_headers(job.tool, optional_headers))
    return get_cache_directory() / f"{compute_digest(key.encode())[:32]}{job.suffix}"


def _hash_system_headers(tool: Tool, headers: Sequence[str]) -> dict[str, str]:
    """Returns the digest, by path, of each of `headers` that `tool` finds, and of every file that those include."""
    preprocessor = replace(tool, command=tuple(flag for flag in tool.command if flag != "-c"))
    with tempfile.TemporaryDirectory() as directory:
        source = "".join(f"#if __has_include({header})\n#include {header}\n#endif\n" for header in headers)
        Path(directory, "probe.cpp").write_text(source, "utf-8")
        rule = preprocessor.run(["-M", "probe.cpp"], Path(directory)).stdout
    paths = (Path(word.replace("\\ ", " ")) for word in _MAKE_WORD.findall(rule))
    return {str(path): compute_digest(path.read_bytes()) for path in paths if path.is_absolute() and path.is_file()}


def _remove_abandoned_work() -> None:
    for directory in get_cache_directory().glob(f"{_WORK_PREFIX}*"):
        with suppress(OSError):  # its process is alive, or another process has removed it
            if time.time() - directory.stat().st_mtime > _LOCK_GRACE_SECONDS:
                with lock_path(directory, blocking=False):
                    shutil.rmtree(directory)


def _run_job(job: BuildJob, artifacts: dict[BuildJob, Path], directory: Path) -> str:
    """Builds the artifact of `job`, unless another process has done so in the meantime. Returns the job's name."""
    if isinstance(job, LinkJob):
        name, inputs = job.name, [*(str(artifacts[each]) for each in job.objects), *job.libraries]
    else:
        name, inputs = job.source, [job.source]
    artifact, checksum_path = artifacts[job], _get_checksum_path(artifacts[job])
    artifact.parent.mkdir(exist_ok=True)
    checksum_path.touch()
    with lock_path(checksum_path):
        if not _is_intact(artifact):
            output = directory / f"{artifact.parent.name}-{artifact.name}"
            result = job.tool.run([*inputs, "-o", str(output)], directory)
            if result.returncode != 0:
                program = Path(job.tool.command[0]).name
                raise CompileError(f"{program} failed on {name}:\n{result.stdout}{result.stderr}".rstrip())
            checksum = compute_digest(output.read_bytes())
            output.replace(artifact)
            checksum_path.write_text(checksum, "ascii")  # in place, because the lock belongs to the inode
    return name


def _get_checksum_path(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.sha256")


def _is_intact(entry: Path) -> bool:
    """Whether `entry` exists with the content that it was created with."""
    try:
        return _get_checksum_path(entry).read_bytes() == compute_digest(entry.read_bytes()).encode()
    except FileNotFoundError:
        return False
