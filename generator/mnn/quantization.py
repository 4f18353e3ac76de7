"""Makes MNN's CPU backend lower a quantised model as a generated backend does.

The CPU backend runs a tensor that has `quantInfo` in int8, and inserts conversions. A generated backend ignores the
field and computes in floating point.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

from generator.support.errors import UserError

# Offsets within a FlatBuffers vtable, from schema/default/MNN.fbs.
_NET_TENSOR_DESCRIPTIONS = 6
_NET_SUBGRAPHS = 24
_SUBGRAPH_TENSOR_DESCRIPTIONS = 14
_DESCRIPTION_QUANT_INFO = 12


def _read_number(data: bytearray, code: str, offset: int) -> int:
    return int(struct.unpack_from(f"<{code}", data, offset)[0])


def _read_vtable(data: bytearray, table: int) -> bytearray:
    start = table - _read_number(data, "i", table)
    return data[start : start + _read_number(data, "H", start)]


def _find_field(data: bytearray, table: int, slot: int) -> int | None:
    vtable = _read_vtable(data, table)
    offset = _read_number(vtable, "H", slot) if slot < len(vtable) else 0
    return table + offset if offset else None


def _list_tables(data: bytearray, table: int, slot: int) -> Iterator[int]:
    if (field := _find_field(data, table, slot)) is not None:
        vector = field + _read_number(data, "I", field)
        for element in range(vector + 4, vector + 4 + 4 * _read_number(data, "I", vector), 4):
            yield element + _read_number(data, "I", element)


def _find_quantized_tensors(data: bytearray) -> list[int]:
    net = _read_number(data, "I", 0)
    descriptions = list(_list_tables(data, net, _NET_TENSOR_DESCRIPTIONS))
    for subgraph in _list_tables(data, net, _NET_SUBGRAPHS):
        descriptions += _list_tables(data, subgraph, _SUBGRAPH_TENSOR_DESCRIPTIONS)
    return [table for table in descriptions if _find_field(data, table, _DESCRIPTION_QUANT_INFO) is not None]


def remove_activation_quantization(model: Path, output_directory: Path) -> Path:
    """Returns a copy of `model` without `quantInfo`, or `model` itself if it has none."""
    data = bytearray(model.read_bytes())
    try:
        tables = _find_quantized_tensors(data)
    except struct.error as error:
        raise UserError(f"{model}: not a valid .mnn file: {error}") from error
    if not tables:
        return model
    for table in tables:
        # Tables of other types may share the vtable, so each of these gets a new one at the end of the buffer.
        vtable = _read_vtable(data, table)
        struct.pack_into("<H", vtable, _DESCRIPTION_QUANT_INFO, 0)
        data += bytes(len(data) % 2)
        struct.pack_into("<i", data, table, table - len(data))
        data += vtable
    output = output_directory / "float.mnn"
    output.write_bytes(data)
    # MNN reads external weights, if the model has any, from this name.
    Path(f"{output}.weight").symlink_to(f"{model.resolve()}.weight")
    return output
