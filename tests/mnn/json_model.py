"""Builds a .mnn model op by op, in the terms of MNN's schema."""

import json

import _tools
from mnn_api import load_module

# By NumPy's dtype kind: MNN's DataType, and the field of a Blob that holds the values.
_DATA_TYPES = {"f": ("DT_FLOAT", "float32s"), "i": ("DT_INT32", "int32s")}


class JsonModel:
    """Tensors are identified by their indices."""

    def __init__(self):
        self.ops, self.tensor_names = [], []

    def add_op(self, op_type, table, fields, inputs, output_count=1, layout="NCHW"):
        outputs = list(range(len(self.tensor_names), len(self.tensor_names) + output_count))
        self.tensor_names += [f"t{index}" for index in outputs]
        op = {"type": op_type, "name": self.tensor_names[outputs[0]], "inputIndexes": inputs, "outputIndexes": outputs}
        parameters = {"main_type": table, "main": fields} if table else {}
        self.ops.append(op | {"defaultDimentionFormat": layout} | parameters)
        return outputs

    def add_input(self, array, layout="NCHW"):
        fields = {"dims": array.shape, "dtype": _DATA_TYPES[array.dtype.kind][0], "dformat": layout}
        return self.add_op("Input", "Input", fields, [])[0]

    def add_constant(self, array, layout="NCHW"):
        data_type, field = _DATA_TYPES[array.dtype.kind]
        fields = {"dims": array.shape, "dataType": data_type, "dataFormat": layout, field: array.ravel().tolist()}
        return self.add_op("Const", "Blob", fields, [])[0]

    def add_layout_conversion(self, index, source, target):
        return self.add_op("ConvertTensor", "TensorConvertInfo", {"source": source, "dest": target}, [index])[0]

    def save(self, directory, **net_fields):
        """Writes model.json and model.mnn to `directory`, and returns the path of model.mnn."""
        source, path = directory / "model.json", directory / "model.mnn"
        net = {"oplists": self.ops, "tensorName": self.tensor_names, "sourceType": "ONNX"}
        source.write_text(json.dumps(net | net_fields))
        path.unlink(missing_ok=True)
        _tools.mnnconvert(["", "-f", "JSON", "--modelFile", str(source), "--MNNModel", str(path)])
        return path

    def load(self, inputs, outputs, manager, directory):
        names = ([self.tensor_names[index] for index in indices] for indices in (inputs, outputs))
        return load_module(self.save(directory), *names, manager)
