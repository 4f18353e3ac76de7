import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from generator.support.errors import CompileError
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts
from generator.toolchain.compilers import Tool, find_host_compiler


def test_only_what_includes_a_changed_file_is_rebuilt(monkeypatch, tmp_path):
    monkeypatch.setenv("MNN_OPGEN_CACHE", str(tmp_path / "a cache"))
    tree = {
        "a.cpp": '#include "x/a.hpp"\n',
        "x/a.hpp": '#include "../b.hpp"\n',
        "b.hpp": "int b;\n",
        "c.cpp": "int c;\n",
    }
    jobs = [CompileJob(find_host_compiler().with_flags("-c"), source) for source in ("a.cpp", "c.cpp")]
    a, c = build_artifacts(tree, jobs)
    modification_time = c.stat().st_mtime_ns
    new_a, same_c = build_artifacts(tree | {"b.hpp": "int changed;\n"}, jobs)
    assert new_a != a
    assert b"changed" in new_a.read_bytes()
    assert (same_c, same_c.stat().st_mtime_ns) == (c, modification_time)

    with pytest.raises(CompileError, match=r"b\.hpp:1"):
        build_artifacts(tree | {"b.hpp": "not C++\n"}, jobs)
    assert {path for path in (tmp_path / "a cache").iterdir() if path.suffix != ".sha256"} == {a, new_a, c}


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MNN_OPGEN_CACHE", str(tmp_path / "cache"))


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:500]),
        lambda path: path.write_bytes(path.read_bytes()[:100] + bytes(400) + path.read_bytes()[500:]),
        lambda path: path.with_name(f"{path.name}.sha256").write_bytes(b"\xff"),
        lambda path: path.unlink(),
    ],
    ids=["empty", "truncated", "overwritten", "checksum", "deleted"],
)
def test_corrupt_entries_are_rebuilt(corrupt):
    tree = {"main.cpp": "int main() { return 42; }\n"}
    compile_job = CompileJob(find_host_compiler().with_flags("-c"), "main.cpp")
    link_job = LinkJob(find_host_compiler(), (compile_job,), "program")
    object_file, program = build_artifacts(tree, [compile_job, link_job])
    expected = object_file.read_bytes()
    corrupt(object_file)
    corrupt(program)
    assert build_artifacts(tree, [link_job]) == [program]
    assert object_file.read_bytes() == expected
    assert subprocess.run([program]).returncode == 42


@pytest.mark.usefixtures("empty_cache")
def test_concurrent_builds_compile_an_object_once(tmp_path):
    log, compiler = tmp_path / "log", tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exit\necho "$1" >> "{log}"\nsleep 1\ncp "$1" "$3"\n')
    compiler.chmod(0o755)
    jobs = [CompileJob(Tool((str(compiler),)), "a.cpp")]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: build_artifacts({"a.cpp": "int a;"}, jobs)[0].read_text(), range(2)))
    assert results == ["int a;"] * 2
    assert log.read_text() == "a.cpp\n"


BUILD_SCRIPT = """
import sys
from generator.toolchain.build_cache import CompileJob, build_artifacts
from generator.toolchain.compilers import Tool
compiler, *sources = sys.argv[1:]
jobs = [CompileJob(Tool((compiler,)), source) for source in sources]
print(*(path.read_text() for path in build_artifacts({source: source for source in sources}, jobs)))
"""


@pytest.fixture
def start_build(empty_cache, tmp_path):
    """Starts a process whose mock compiler logs its source, and then blocks until the file `gate` exists."""
    compiler, processes = tmp_path / "compiler", []
    compiler.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exit\necho "$1" >> "{tmp_path}/log"\n'
        f'until [ -e "{tmp_path}/$GATE" ]; do sleep 0.05; done\ncp "$1" "$3"\n'
    )
    compiler.chmod(0o755)

    def start_process(*sources, gate="gate"):
        command = [sys.executable, "-c", BUILD_SCRIPT, compiler, *sources]
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        processes.append(subprocess.Popen(command, env=os.environ | {"GATE": gate}, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_processes_with_opposite_job_orders_compile_each_object_once(start_build, tmp_path):
    orders = (list("abcdef"), list("fedcba"))
    processes = [start_build(*sources) for sources in orders]
    # A process creates its work directory only after it has found the objects missing.
    wait_until(lambda: len(list(tmp_path.glob("cache/partial-*"))) == 2)
    (tmp_path / "gate").touch()
    assert [process.communicate(timeout=120)[0].split() for process in processes] == list(orders)
    assert sorted((tmp_path / "log").read_text().split()) == orders[0]


def test_a_killed_process_releases_its_lock_while_its_compiler_still_runs(start_build, tmp_path):
    (tmp_path / "gate").touch()
    holder = start_build("a", gate="never_created")
    wait_until((tmp_path / "log").exists)
    waiter = start_build("a")
    wait_until(lambda: len(list(tmp_path.glob("cache/partial-*"))) == 2)
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(timeout=0.5)
    holder.kill()
    assert waiter.communicate(timeout=120)[0] == "a\n"
    assert (tmp_path / "log").read_text() == "a\na\n"


@pytest.mark.usefixtures("empty_cache")
def test_the_key_covers_optional_system_headers(tmp_path, monkeypatch):
    directory = tmp_path / "system headers"
    directory.mkdir()
    monkeypatch.setenv("CPATH", str(directory))
    tree = {"a.cpp": "#if __has_include(<optional.h>)\n#include <optional.h>\n#endif\nint NAME;\n"}

    def compile_source():
        return build_artifacts(tree, [CompileJob(find_host_compiler().with_flags("-c"), "a.cpp")])[0]

    without_header = compile_source()
    assert b"NAME" in without_header.read_bytes()
    (directory / "optional.h").write_text('#include "version.h"\n')
    for name in ("first_version", "second_version"):
        (directory / "version.h").write_text(f"#define NAME {name}\n")
        assert name.encode() in compile_source().read_bytes()
    (directory / "optional.h").unlink()
    assert compile_source() == without_header
