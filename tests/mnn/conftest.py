import pickle
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from networks import build_network
from onnx_builder import OnnxModel
from support import EXTRA_OPDEFS, run_traced

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.plugin import build_plugin, create_emulator_toolset, create_nvcc_toolset, get_mnn_compiler
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts


@pytest.fixture(scope="session")
def require_mnn():
    pytest.importorskip("MNN", reason="NOT RUN INSIDE MNN: pip install MNN==3.6.1")


@pytest.fixture(scope="session")
def require_onnx(require_mnn):
    pytest.importorskip("onnx", reason="NOT RUN INSIDE MNN: pip install onnx")


@pytest.fixture
def run_scenario(require_mnn, tmp_path):
    """Calls `scenario(forward_type, *arguments)` in a subprocess that has loaded `plugin`, and returns its stdout.

    MNN cannot unregister a backend, so each scenario needs its own process. A `plugin` of None selects MNN's CPU
    backend. The working directory is `tmp_path`, tracing is on, and keyword arguments are environment variables.
    """

    def run_in_subprocess(scenario, plugin, *arguments, **environment):
        call_file = tmp_path / "call.pickle"
        call_file.write_bytes(pickle.dumps((scenario, plugin, arguments)))
        return run_traced(Path(__file__).with_name("call_scenario.py"), call_file, **environment)

    return run_in_subprocess


@pytest.fixture(scope="session")
def build_test_plugin(checkout, require_mnn):
    """Builds a plug-in for the host emulator or an NVIDIA GPU. By default it has the built-in ops and templates."""

    def build_for_device(target_name="cuda", device="host", *, ops=None, templates=None):
        toolset = create_emulator_toolset() if device == "host" else create_nvcc_toolset(None)
        (target,) = load_targets(requested=[target_name])
        return build_plugin(checkout, target, load_ops() if ops is None else ops, toolset, Renderer(templates))

    return build_for_device


@pytest.fixture(scope="session")
def get_plugin(build_test_plugin):
    return cache(build_test_plugin)


@pytest.fixture(
    scope="session",
    params=[
        "cuda-host",
        pytest.param("musa-host", marks=pytest.mark.exhaustive),
        *(pytest.param(f"{target}-nvidia", marks=pytest.mark.gpu) for target in ("cuda", "musa", "hip")),
    ],
)
def plugin(request, get_plugin):
    return get_plugin(*request.param.split("-"))


@pytest.fixture(scope="session", params=["host", pytest.param("nvidia", marks=pytest.mark.gpu)])
def cuda_plugin(request, get_plugin):
    return get_plugin("cuda", request.param)


@pytest.fixture(scope="session")
def host_plugin(get_plugin):
    return get_plugin("cuda", "host")


@pytest.fixture(scope="session")
def mutated_plugin(build_test_plugin, tmp_path_factory):
    """A host plug-in with an injected bug: its LeakyRelu squares the slope."""
    directory = tmp_path_factory.mktemp("opdefs")
    definition = (EXTRA_OPDEFS / "LeakyRelu.yaml").read_text()
    (directory / "LeakyRelu.yaml").write_text(definition.replace("x * slope :", "x * slope * slope :"))
    return build_test_plugin(ops=load_ops([directory]))


@pytest.fixture(scope="session")
def convert_network(require_onnx, tmp_path_factory):
    """Converts an entry of networks.NETWORKS with the converter's `options`, and returns the .mnn file."""

    @cache
    def convert_once(name, options=""):
        return build_network(name, tmp_path_factory.mktemp(name)).convert(options.split())

    return convert_once


@pytest.fixture(scope="session")
def build_onnx(require_onnx, tmp_path_factory):
    """Builds an OnnxModel of opset 13 in a new directory."""
    return lambda graph, **initializers: OnnxModel(graph, tmp_path_factory.mktemp("models"), 13, **initializers)


@pytest.fixture(scope="session")
def conv_model(build_onnx):
    """Convolutions with every kind of data movement between them, for any height and width."""
    random = np.random.default_rng(0)
    return build_onnx(
        """
        net (float[N, 3, H, W] x, int32[1, 1, 1, 1] flag) => (float[N, ?, ?, 4] y, float[N, 13, ?, ?] z)
        <int64[8] pads = {0, 0, 1, 2, 0, 0, 2, 1}, int64[2] starts = {1, 1}, int64[2] ends = {12, 999},
         int64[2] axes = {1, 3}, int64[2] steps = {1, 2}>
        {
            [first_conv] a = Conv <pads = [1, 1, 1, 1]> (x, w1)
            [pad] b = Pad (a, pads)
            [leaky_relu] c = LeakyRelu <alpha = 0.25> (b)
            [transpose] d = Transpose <perm = [0, 1, 3, 2]> (b)
            [inverse_transpose] e = Transpose <perm = [0, 1, 3, 2]> (d)
            [cast] condition = Cast <to = 9> (flag)
            [select] z = Where (condition, c, e)
            [concat] f = Concat <axis = 1> (z, e)
            [slice] g = Slice (f, starts, ends, axes, steps)
            [second_conv] h = Conv (g, w2)
            [to_nhwc] y = Transpose <perm = [0, 2, 3, 1]> (h)
        }
        """,
        w1=random.normal(size=(13, 3, 3, 3)).astype(np.float32),
        w2=random.normal(size=(4, 11, 1, 1)).astype(np.float32),
    )


@pytest.fixture(scope="session")
def converted_conv_model(conv_model):
    return conv_model.convert()


@pytest.fixture(scope="session")
def loop_model(build_onnx):
    """Its LeakyRelu and its Softmax occur only in subgraphs."""
    return build_onnx(
        """
        net (float[2, 6] x, bool flag) => (float[2, 6] y) <int64 count = {3}, bool always = {1}> {
            looped = Loop <body = step (int64 index, bool active, float[2, 6] state) => (bool again, float[2, 6] next) {
                again = Identity (active)
                leaked = LeakyRelu <alpha = 0.5> (state)
                next = Neg (leaked)
            }> (count, always, x)
            y = If <
                then_branch = taken () => (float[2, 6] normalized) { normalized = Softmax (looped) },
                else_branch = skipped () => (float[2, 6] negated) { negated = Neg (looped) }
            > (flag)
        }"""
    )


@pytest.fixture(scope="session")
def quantized_model(require_mnn, tmp_path_factory):
    """A .mnn file of sin(x + x) with a scale for each tensor, as MNN's calibration tool writes them."""
    from json_model import JsonModel

    model = JsonModel()
    x = model.add_input(np.zeros((1, 4, 6, 6), np.float32))
    (doubled,) = model.add_op("BinaryOp", "BinaryOp", {"opType": "ADD"}, [x, x])
    model.add_op("UnaryOp", "UnaryOp", {"opType": "SIN"}, [doubled])
    scales = [{"index": index, "quantInfo": {"scale": 0.06, "type": "DT_INT8"}} for index in (x, doubled)]
    with chdir(directory := tmp_path_factory.mktemp("quantized")):
        return model.save(directory, extraTensorDescribe=scales)


@pytest.fixture(scope="session")
def probe_library(checkout):
    toolset = create_emulator_toolset()
    compile_job = CompileJob(get_mnn_compiler(toolset, checkout), "probe.cpp")
    return build_artifacts(
        {"probe.cpp": Path(__file__).with_name("probe.cpp").read_text()},
        [LinkJob(toolset.linker, (compile_job,), "probe.so")],
    )[0]
