"""Binds `Executor::setCallBack`, which reports each command of a Module and which MNN's Python API lacks.

The structures are those of libstdc++ with the old string ABI, which the wheel is built with.
"""

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int32, c_uint8, c_uint16, c_uint64, c_void_p
from importlib import import_module
from typing import Any

import numpy as np

from generator.runtime.arrays import Array

# Takes the command's name, its op type, and a function that downloads its outputs.
CommandCallback = Callable[[str, str, Callable[[], list[Array]]], None]

_SET_CALLBACK = (
    "_ZN3MNN7Express8Executor11setCallBackEOSt8functionIFbRKSt6vectorIPNS_6TensorESaIS5_EEPKNS_12OperatorInfoEEESF_"
)
_TYPE_KINDS = "iuf"  # by halide_type_code_t


class _Dimension(Structure):  # halide_dimension_t
    _fields_ = tuple((name, c_int32) for name in ("min", "extent", "stride", "flags"))


class _Tensor(Structure):  # halide_buffer_t, the first member of MNN::Tensor
    _fields_ = (
        ("device", c_uint64),
        ("device_interface", c_void_p),
        ("host", c_void_p),
        ("flags", c_uint64),
        ("type_code", c_int32),
        ("type_bits", c_uint8),
        ("type_lanes", c_uint16),
        ("rank", c_int32),
        ("dimensions", POINTER(_Dimension)),
    )


class _Vector(Structure):  # std::vector<Tensor*>
    _fields_ = (("begin", c_void_p), ("end", c_void_p))


class _SharedPointer(Structure):
    """The padding makes ctypes return it through a hidden pointer, as C++ returns a std::shared_ptr."""

    _fields_ = (("object", c_void_p), ("control_block", c_void_p), ("padding", c_void_p))


_Manager = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_int32)
_Invoker = CFUNCTYPE(c_bool, c_void_p, POINTER(_Vector), POINTER(c_void_p))


class _Function(Structure):  # std::function, with no state for its manager to copy or destroy
    _fields_ = (("state", c_void_p * 2), ("manager", _Manager), ("invoker", _Invoker))


_installed: list[Any] = []  # keeps alive the function pointers that MNN holds


def _load_symbol(symbol: str, result_type: Any, *argument_types: Any) -> Any:
    library = ctypes.CDLL(import_module("_mnncengine").__file__)
    return CFUNCTYPE(result_type, *argument_types)((symbol, library))


def set_command_callback(callback: CommandCallback) -> None:
    """Calls `callback` after each command of every Module that was loaded with `enable_callbacks`."""
    get_name = _load_symbol("_ZNK3MNN12OperatorInfo4nameEv", POINTER(c_char_p), c_void_p)
    get_type = _load_symbol("_ZNK3MNN12OperatorInfo4typeEv", POINTER(c_char_p), c_void_p)
    copy_to_host = _load_symbol("_ZN3MNN6Tensor26createHostTensorFromDeviceEPKS0_b", POINTER(_Tensor), c_void_p, c_bool)
    destroy_tensor = _load_symbol("_ZN3MNN6Tensor7destroyEPS0_", None, c_void_p)

    def download_tensor(address: int) -> Array:
        tensor = _Tensor.from_address(address)
        shape = [dimension.extent for dimension in tensor.dimensions[: tensor.rank]]
        if 0 in shape or tensor.type_code >= len(_TYPE_KINDS):  # empty, or not a numeric type
            return np.zeros(0)
        array = np.empty(shape, f"{_TYPE_KINDS[tensor.type_code]}{tensor.type_bits // 8}")
        host_tensor = copy_to_host(address, True)
        ctypes.memmove(array.ctypes.data, host_tensor.contents.host, array.nbytes)
        destroy_tensor(host_tensor)
        return array

    def invoke_callback(_state: int, outputs: Any, info: Any) -> bool:
        slots = range(outputs.contents.begin or 0, outputs.contents.end or 0, ctypes.sizeof(c_void_p))
        addresses = [ctypes.c_size_t.from_address(slot).value for slot in slots]
        name, op_type = (get(info[0])[0].decode(errors="replace") for get in (get_name, get_type))
        callback(name, op_type, lambda: [download_tensor(address) for address in addresses])
        return True

    manager = _Manager(lambda *_: False)
    invokers = (_Invoker(lambda *_: True), _Invoker(invoke_callback))
    before, after = (_Function(manager=manager, invoker=invoker) for invoker in invokers)
    _installed.append((manager, invokers))
    executor = _load_symbol("_ZN3MNN7Express8Executor17getGlobalExecutorEv", _SharedPointer)()
    _load_symbol(_SET_CALLBACK, None, c_void_p, POINTER(_Function), POINTER(_Function))(executor.object, before, after)
