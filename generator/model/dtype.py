"""The element types that kernels store."""

from dataclasses import dataclass

# Channels of a packed (NC4HW4) device tensor are padded to a multiple of this, as in MNN's CUDA backend.
CHANNEL_PACK = 8


@dataclass(frozen=True)
class DataType:
    name: str  # NumPy's
    enumerator: str
    suffix: str  # in kernel names
    cpp_type: str
    size: int  # in bytes
    is_float: bool = False


FLOAT32 = DataType("float32", "Float32", "f32", "float", 4, is_float=True)
FLOAT16 = DataType("float16", "Float16", "f16", "__half", 2, is_float=True)
BFLOAT16 = DataType("bfloat16", "BFloat16", "bf16", "BFloat16", 2, is_float=True)
INT32 = DataType("int32", "Int32", "i32", "int32_t", 4)

FLOAT_TYPES = (FLOAT32, FLOAT16, BFLOAT16)
DATA_TYPES = (
    *FLOAT_TYPES,
    INT32,
    DataType("int16", "Int16", "i16", "int16_t", 2),
    DataType("uint16", "UInt16", "u16", "uint16_t", 2),
    DataType("int8", "Int8", "i8", "int8_t", 1),
    DataType("uint8", "UInt8", "u8", "uint8_t", 1),
)

# The type names in a definition. MNN's precision mode selects the data type of `float`.
TYPE_NAMES: dict[str, tuple[DataType, ...]] = {
    "float": FLOAT_TYPES,
    **{dtype.name: (dtype,) for dtype in DATA_TYPES if not dtype.is_float},
}


def get_width_suffix(width: int) -> str:
    """Returns the kernel name suffix for an untyped word of `width` bytes."""
    return f"b{8 * width}"
