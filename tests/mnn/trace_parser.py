"""Parses what the backend prints under MNN_OPGEN_TRACE and MNN_OPGEN_PRINT_GRAPH."""

import re
from collections import Counter


def parse_device_ops(output):
    """Returns the op type and the kernel names of each op that ran on the device. A fused op has no kernels."""
    matches = re.findall(r"(?m)^\[opgen\] gpu (\w+).*:(.*)$", output)
    return [(op_type, kernels.split()) for op_type, kernels in matches]


def find_device_op_types(output):
    return {op_type for op_type, _ in parse_device_ops(output)}


def count_kernels(output):
    return Counter(kernel for _, kernels in parse_device_ops(output) for kernel in kernels)


def find_gemm_variants(output):
    """Returns a subset of {"simt", "tensor_core"}."""
    return set(re.findall(r"\bgemm_(simt|tensor_core)_", output))


def parse_graphs(output):
    """Returns the name of the preceding pass and the node lines of each printed graph."""
    matches = re.findall(r"(?m)^\[opgen\] graph after (\w+):\n((?:[%@].*\n)*)", output)
    return [(pass_name, text.splitlines()) for pass_name, text in matches]


def count_node_kinds(node_lines):
    return Counter(re.search(r" = (\w+)\(", line)[1] for line in node_lines)
