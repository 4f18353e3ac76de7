"""Builds ONNX models from ONNX's text format. Imports are lazy, so that tests are collected without `onnx`."""

from pathlib import Path

import numpy as np

from generator.mnn.converter import convert_model


class OnnxModel:
    """Saves `graph` to `directory`, under the graph's name. Further keyword arguments become initializers."""

    def __init__(self, graph, directory=Path(), opset=17, **initializers):
        import onnx

        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')
        for name, value in initializers.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        self.input_names = [value.name for value in model.graph.input]
        self.output_names = [value.name for value in model.graph.output]
        self.path = directory / f"{model.graph.name}.onnx"
        onnx.save(model, self.path)

    def convert(self, options=()):
        """Runs MNN's converter, and returns the path of the .mnn file."""
        return convert_model(self.path, self.path.parent, options)

    def run_reference(self, *inputs):
        import onnxruntime

        return onnxruntime.InferenceSession(self.path).run(None, dict(zip(self.input_names, inputs, strict=True)))
