import sys
from itertools import pairwise

import pytest

from generator.benchmark.workers import Worker, WorkerError, measure_latencies

PROGRAM = """
import sys, time
from generator.benchmark.workers import serve_requests

class Handler:
    def count_characters(self, text):
        print("a log line without its newline", end="")
        return [len(text), 0.5]

    def exit_process(self):
        sys.exit("out of memory")

    def sleep_forever(self):
        time.sleep(1000)

serve_requests(Handler())
"""
COMMAND = [sys.executable, "-c", PROGRAM]


def test_reply_is_separated_from_the_log():
    with Worker(COMMAND, timeout=60) as worker:
        assert worker.send_request("count_characters", "a b  c") == [6, 0.5]
        assert worker.log == "a log line without its newline\n"


@pytest.mark.parametrize(
    ("request_name", "timeout", "cause"),
    [("exit_process", 60, "exit status 1: out of memory"), ("sleep_forever", 0.2, "a timeout of 0.2 s")],
)
def test_every_request_after_a_failure_reports_its_cause(request_name, timeout, cause):
    with Worker(COMMAND, timeout) as worker:
        for name in (request_name, "count_characters"):
            with pytest.raises(WorkerError, match=f"{request_name} failed with {cause}"):
                worker.send_request(name)


def test_batches_are_interleaved_and_a_failed_timer_is_omitted():
    batches = []

    def make_timer(name, microseconds, batch_limit=100):
        def time_runs(run_count):
            if run_count > 10:
                batches.append(name)
            if batches.count(name) > batch_limit:
                raise WorkerError
            return microseconds * (9 if batches.count(name) == 2 else 1)  # one outlier

        return time_runs

    timers = {"a": make_timer("a", 100), "b": make_timer("b", 50), "failing": make_timer("failing", 10, 3)}
    assert measure_latencies(timers) == {"a": 100, "b": 50}
    assert {("a", "b"), ("b", "a")} <= set(pairwise(batches))
