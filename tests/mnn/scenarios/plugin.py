"""Loading a plug-in and running the `conv_model` fixture on it. `path` is that model's .mnn file."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from MNN import expr
from mnn_api import create_manager, load_module, read_outputs, run_module, save_expressions, start_module

import generator
from generator.mnn.modules import CPU_FORWARD_TYPE
from scenarios.common import assert_outputs_close


def load_conv_model(path, forward_type, precision="high"):
    return load_module(path, ["x", "flag"], ["y", "z"], create_manager(forward_type, precision))


def create_input_sequence(seed):
    """Pairs of x and flag, with new shapes and with repeats of one shape in new buffers."""
    random = np.random.default_rng(seed)
    shapes = [(1, 3, 9, 11)] * 3 + [(2, 3, 67, 71)] * 2 + [(1, 3, 9, 11), (3, 3, 1, 1)]
    return [
        (random.normal(size=shape).astype(np.float32), np.full((1, 1, 1, 1), index % 2, np.int32))
        for index, shape in enumerate(shapes)
    ]


def run_in_every_precision(forward_type, path):
    cpu_module = load_conv_model(path, CPU_FORWARD_TYPE)
    for seed, (precision, tolerance) in enumerate({"normal": 2e-3, "high": 1e-5, "low": 4e-3, "bf16": 3e-2}.items()):
        module, sequence = load_conv_model(path, forward_type, precision), create_input_sequence(seed)
        retained = [start_module(module, *inputs) for inputs in sequence]  # later runs must not overwrite these
        for inputs, outputs in zip(sequence, retained, strict=True):
            assert_outputs_close(read_outputs(outputs), run_module(cpu_module, *inputs), tolerance)


def run_in_two_threads(forward_type, path):
    cpu_module, seeds = load_conv_model(path, CPU_FORWARD_TYPE), (1, 2)
    references = {seed: [run_module(cpu_module, *inputs) for inputs in create_input_sequence(seed)] for seed in seeds}
    modules = {seed: load_conv_model(path, forward_type) for seed in seeds}

    def run_sequence(seed):
        for _ in range(15):
            for inputs, expected in zip(create_input_sequence(seed), references[seed], strict=True):
                actual = [output.read().copy() for output in start_module(modules[seed], *inputs)]
                assert_outputs_close(actual, expected, 1e-5)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_sequence, seeds))


def run_once(forward_type, path):
    inputs = create_input_sequence(0)[0]
    actual = run_module(load_conv_model(path, forward_type), *inputs)
    assert_outputs_close(actual, run_module(load_conv_model(path, CPU_FORWARD_TYPE), *inputs), 1e-5)


def run_after_out_of_memory(forward_type, path):
    """A hundred tensors of 2 GB fit no GPU, and MNN_OPGEN_HOST_MEMORY limits the host emulator."""
    os.environ["MNN_OPGEN_HOST_MEMORY"] = str(1 << 24)
    expr.lazy_eval(True)
    x = expr.placeholder([1], expr.NCHW, expr.float)
    outputs = [expr.tile(x, expr.const([500_000_000 + index], [1], expr.NCHW, expr.int)) for index in range(100)]
    names = save_expressions([x], outputs, "huge.mnn")
    module = load_module("huge.mnn", *names, create_manager(forward_type, "high"))
    assert module.forward([expr.const([1.0], [1])]) == []
    del module
    run_once(forward_type, path)


def load_second_plugin(forward_type, loaded_plugin, other_plugin):
    assert generator.load(loaded_plugin) == forward_type == 2
    try:
        generator.load(other_plugin)
    except RuntimeError as error:
        print(error)
