"""Ways to run an entry of networks.NETWORKS, each validated against MNN's CPU backend. `path` is its .mnn file."""

from pathlib import Path

import MNN
import numpy as np
from json_model import JsonModel
from mnn_api import create_manager, load_module, read_outputs, run_module, start_module
from networks import create_network_inputs

from generator.mnn.log_parser import PRECISIONS
from generator.mnn.modules import CPU_FORWARD_TYPE
from scenarios.common import assert_outputs_close

TOLERANCES = {"normal": 5e-3, "high": 2e-5, "low": 1e-2, "bf16": 8e-2}


def load_network(path, forward_type, precision="high", **options):
    return load_module(path, ["x"], ["y", "z"], create_manager(forward_type, precision), **options)


def run_network(module, x):
    return read_outputs(start_module(module, x))


def run_on_cpu(path, x):
    return run_network(load_network(path, CPU_FORWARD_TYPE), x)


def run_each_shape(forward_type, network, path, *precisions):
    for precision in precisions:
        module = load_network(path, forward_type, precision)
        for x in create_network_inputs(network):
            assert_outputs_close(run_network(module, x), run_on_cpu(path, x), TOLERANCES[precision])


def run_repeatedly(forward_type, network, path):
    """Each run has new values. Outputs are released or retained, and the shape changes twice."""
    module = load_network(path, forward_type)
    large, small = create_network_inputs(network)
    for base, retains_outputs in ((small, False), (large, False), (small, True)):
        inputs = [base * np.float32(1 - index / 8) for index in range(4)]
        results = [start_module(module, x) if retains_outputs else run_network(module, x) for x in inputs]
        for x, result in zip(inputs, results, strict=True):
            actual = read_outputs(result) if retains_outputs else result
            assert_outputs_close(actual, run_on_cpu(path, x), TOLERANCES["high"])


def create_session(path, forward_type, shape):
    interpreter = MNN.Interpreter(str(path))
    session = interpreter.createSession({"backend": forward_type, "precision": PRECISIONS["high"]})
    interpreter.resizeTensor(interpreter.getSessionInput(session), shape)
    interpreter.resizeSession(session)
    return interpreter, session


def upload_tensor(tensor, x):
    tensor.copyFrom(MNN.Tensor(x.shape, MNN.Halide_Type_Float, x.tobytes(), MNN.Tensor_DimensionType_Caffe))


def download_tensor(tensor):
    host_tensor = MNN.Tensor(tensor, MNN.Tensor_DimensionType_Caffe)
    tensor.copyToHostTensor(host_tensor)
    return np.array(host_tensor.getNumpyData())


def collect_callback_results(forward_type, path, x):
    """Returns two arrays for each op and each kind of callback."""
    interpreter, session = create_session(path, forward_type, x.shape)
    op_names, results = [], {}

    def run_session(after_op=None):
        upload_tensor(interpreter.getSessionInput(session), x)
        if after_op is None:
            interpreter.runSession(session)
        else:
            interpreter.runSessionWithCallBackInfo(session, lambda *_: True, after_op)
        return [download_tensor(interpreter.getSessionOutput(session, name)) for name in "yz"]

    def record_op_name(_outputs, info):
        if info.getType() != "Raster":
            op_names.append(info.getName())
        return True

    run_session(record_op_name)
    for name in op_names:
        last_outputs = []

        def overwrite_output(outputs, info, name=name):
            if info.getName() == name:
                results["read", name] = [download_tensor(outputs[0])] * 2
                upload_tensor(outputs[0], results["read", name][0] / 2)
            return True

        def stop_run(outputs, info, name=name, last_outputs=last_outputs):
            if info.getName() == name:
                last_outputs.extend(outputs)
            return info.getName() != name

        results["overwritten", name] = run_session(overwrite_output)
        run_session(stop_run)
        results["stopped", name] = [download_tensor(last_outputs[0])] * 2
        results["no callback", name] = run_session()
    return results


def run_with_callbacks(forward_type, network, path):
    """Between replayed runs, callbacks read the output of each op in turn, overwrite it, or stop the run there."""
    x = create_network_inputs(network)[1]
    expected, actual = (collect_callback_results(backend, path, x) for backend in (CPU_FORWARD_TYPE, forward_type))
    assert expected.keys() == actual.keys()
    for key, arrays in expected.items():
        assert_outputs_close(actual[key], arrays, TOLERANCES["high"])


def run_clone(forward_type, network, path):
    """Rearranging strips the weights from the model, so that the clone has only those that it shares."""
    module = load_network(path, forward_type, rearrange=True)
    clone = module.clone()
    del module
    for x in create_network_inputs(network):
        assert_outputs_close(run_network(clone, x), run_on_cpu(path, x), TOLERANCES["high"])


def run_with_cache(forward_type, network, path, cache_file):
    manager = create_manager(forward_type, "low")
    manager.set_cache(str(cache_file))
    module = load_module(path, ["x"], ["y", "z"], manager)
    outputs = run_network(module, create_network_inputs(network)[1])
    manager.update_cache()
    print("result", [output.tobytes().hex() for output in outputs])


def run_handwritten_op(forward_type):
    """The plug-in implements Det as a copy, which is correct for 1 x 1 matrices."""
    model, x = JsonModel(), np.arange(12, dtype=np.float32).reshape(12, 1, 1)
    inputs = [model.add_input(x)]
    copied = model.add_op("Det", None, {}, model.add_op("UnaryOp", "UnaryOp", {"opType": "SQUARE"}, inputs))
    negated = model.add_op("UnaryOp", "UnaryOp", {"opType": "NEG"}, copied)
    module = model.load(inputs, negated, create_manager(forward_type, "high"), Path())
    for values in (x, 2 * x, 3 * x):
        assert np.array_equal(run_module(module, values)[0], -np.square(values).ravel())
