"""Progress reports on a terminal and in a log."""

import re
import sys
import threading
import time

import generator.support.progress
from generator.support.progress import Progress


def run_steps(count, seconds_per_step, quiet=False):
    with Progress("compiling", count, quiet) as progress:
        for index in range(count):
            time.sleep(seconds_per_step)
            progress.advance(f"file{index}.cu")


def test_a_terminal_shows_a_time_estimate_on_one_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    threads = set(threading.enumerate())
    run_steps(2, 0.15)
    output = capsys.readouterr().err
    assert re.search(r"\rcompiling: .* 1/2 \[\d\d:\d\d<\d\d:\d\d, .*file0\.cu\]", output)
    assert "\n" not in output
    assert set(threading.enumerate()) <= threads
    run_steps(2, 0.15, quiet=True)
    assert capsys.readouterr().err == ""


def test_a_log_gets_at_most_one_line_per_interval(capsys, monkeypatch):
    run_steps(100, 0)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(generator.support.progress, "_LOG_INTERVAL_SECONDS", 0.2)
    start = time.monotonic()
    run_steps(100, 0.005)
    max_line_count = (time.monotonic() - start) / 0.2
    *lines, remainder = capsys.readouterr().err.split("\n")
    assert remainder == ""
    assert 1 <= len(lines) <= max_line_count
    assert all(re.fullmatch(r"compiling: +\d+% \d+/100 \[.*<.*, file\d+\.cu\]", line) for line in lines)
