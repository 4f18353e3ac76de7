"""Calls functions in a forked process, so that a crash or a hang in MNN fails one call only."""

import ctypes
import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path
from tempfile import TemporaryFile

_M_PERTURB = -6  # a parameter of glibc's mallopt
_NO_THREAD_CACHE = "glibc.malloc.tcache_count=0"


def poison_allocations():
    """Makes malloc fill new memory with 0xFF, which is NaN, so that reading it fails every time and not at random.

    Restarts this program if malloc's thread cache, which bypasses the filling, is on.
    """
    if os.environ.get("GLIBC_TUNABLES") != _NO_THREAD_CACHE:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": _NO_THREAD_CACHE})
    ctypes.CDLL(None).mallopt(_M_PERTURB, 0x100)  # the fill is the complement of the low byte


class WorkerError(Exception):
    """The call raised an exception, crashed or timed out."""


class Worker:
    """Forks on the first call, and again after `close` or a failed call. `log` is what the last call printed."""

    def __init__(self, timeout, memory_limit=None):
        self.timeout, self.memory_limit = timeout, memory_limit
        self.log = ""
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def call(self, function, *arguments):
        if self._process is None:
            self._start()
        self._connection.send((function, arguments))
        result, error = None, f"timeout after {self.timeout:g} s"
        try:
            if self._connection.poll(self.timeout):
                result, error = self._connection.recv()
        except (EOFError, ConnectionResetError):
            self._process.join()
            status = self._process.exitcode
            error = f"crash with {signal.Signals(-status).name}" if status < 0 else f"exit with status {status}"
        self._log_file.seek(0)
        self.log = self._log_file.read().decode(errors="replace")
        self._log_file.seek(0)
        self._log_file.truncate()
        if error is not None:
            self.close()
            raise WorkerError(error)
        return result

    def describe_failure(self, cause):
        """`cause`, followed by the last lines of `log`."""
        lines = [line for line in self.log.splitlines() if line.strip() and not line.startswith("The device supports")]
        return " | ".join([str(cause), *lines[-2:]])[:400]

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._log_file.close()
            self._process = None

    def _start(self):
        self._log_file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._connection, child_connection = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(child_connection,), daemon=True
        )
        self._process.start()
        child_connection.close()

    def _serve(self, connection):
        self._connection.close()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if self.memory_limit is not None:  # in addition to the address space that the process inherited
            page_count = int(Path("/proc/self/statm").read_text().split()[0])
            limit = page_count * resource.getpagesize() + self.memory_limit
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for descriptor in (1, 2):
            os.dup2(self._log_file.fileno(), descriptor)
        libc = ctypes.CDLL(None)
        libc.setbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None)  # keeps the lines printed before a crash
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception as error:
                connection.send((None, f"{type(error).__name__}: {error}"))
