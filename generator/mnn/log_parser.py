"""Parses the log output of MNN and of a generated backend."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from subprocess import CompletedProcess

# MNN's BackendConfig::PrecisionMode.
PRECISIONS = {"normal": 0, "high": 1, "low": 2, "bf16": 3}

# The maximum relative error against the reference, by precision mode.
TOLERANCES = {"high": 1e-4, "normal": 2e-2, "low": 2e-2, "bf16": 1e-1}


def is_backend_missing(output: str) -> bool:
    """Whether MNN ran on the CPU, or not at all, because it could not create the requested backend."""
    return re.search(r"Can't Find type=|Can't create (executor|Runtime)", output) is not None


def count_fallback_types(output: str) -> Counter[str]:
    """Counts the op types that fell back to the CPU, as both the stock and the generated core report them."""
    return Counter(re.findall(r"Don't support type (\w+)", output))


def parse_fallbacks(output: str) -> Counter[str]:
    """Counts each op that fell back to the CPU, with its reason. Needs MNN_OPGEN_TRACE."""
    return Counter(re.findall(r"^\[opgen\] cpu (.*)$", output, re.MULTILINE))


def format_fallbacks(fallbacks: Collection[str]) -> str:
    """Counts the entries of `parse_fallbacks`, with a line for each op type and reason."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for fallback in fallbacks:
        for op_type, name, reason in re.findall(r'^(\w+)(?: (".*?"))?: (.*)', fallback):
            groups[op_type, reason].append(name)
    lines = [
        f"{op_type} ({len(names)}{f', first {names[0]}' if names[0] else ''}): {reason}"
        for (op_type, reason), names in sorted(groups.items())
    ]
    return "\n  ".join([str(len(fallbacks) or "none"), *lines])


def count_device_runs(output: str) -> int:
    """Counts the executions of generated ops. Needs MNN_OPGEN_TRACE."""
    return output.count("[opgen] gpu ")


def format_output_tail(result: CompletedProcess[str]) -> str:
    """Returns the last lines that a failed subprocess printed, indented for an error message."""
    lines = [*result.stdout.splitlines()[-8:], *result.stderr.splitlines()[-1:]]
    lines += [f"killed by signal {-result.returncode}"] if result.returncode < 0 else []
    return "\n".join(f"  {line}" for line in lines)
