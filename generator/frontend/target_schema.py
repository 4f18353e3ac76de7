"""The keys of a target definition."""

from generator.schema.rules import BOOLEAN, INTEGER, NAME, JsonSchema, Key, ListOf, Record, Scalar, make_pattern
from generator.schema.yaml_node import Node

# Every name that generated code uses from a vendor's runtime, as CUDA spells it after its prefix.
_USED_NAMES = """DeviceProp Error_t EventCreateWithFlags EventDestroy EventDisableTiming EventElapsedTime EventRecord
    EventSynchronize Event_t Free FuncAttributes FuncGetAttributes GetDevice GetDeviceCount
    GetDeviceProperties GetErrorString GetLastError GraphAddKernelNode GraphCreate GraphDestroy
    GraphExecDestroy GraphExec_t GraphInstantiate GraphLaunch GraphNode_t Graph_t KernelNodeParams
    Malloc MallocHost MemcpyAsync MemcpyDeviceToDevice MemcpyDeviceToHost MemcpyHostToDevice
    MemsetAsync SetDevice StreamCreateWithFlags Stream_t Success"""
RUNTIME_NAMES = _USED_NAMES.split()
# Format 1 also lets a target definition spell these. Generated code does not use them.
_UNUSED_NAMES = "StreamBeginCapture StreamCaptureModeRelaxed StreamDestroy StreamEndCapture StreamNonBlocking"

TARGET_NAME_PATTERN = r"[a-z][a-z0-9]{0,31}"

# One plain argument, both in CMake and on a command line.
_WORD = make_pattern(r"[A-Za-z0-9_./=+:-]+", "letters, digits and _ . / = + : - only")
_HEADER = make_pattern(r"([A-Za-z0-9_]+/){0,8}[A-Za-z0-9_]+\.h", "a header's name, such as vendor/runtime.h")

_SDK = {
    "compiler": Key(_WORD, "The device compiler", required=True),
    "flags": Key(ListOf(_WORD), "Its flags"),
    "environment": Key(ListOf(_WORD), "NAME=value, for the compiler"),
    "architecture_flag": Key(_WORD, "The prefix of an architecture's name in its flag", required=True),
    "architectures": Key(ListOf(_WORD), "The default architectures", required=True),
    "architectures_variable": Key(NAME, "The CMake variable that overrides them", required=True),
    "detector": Key(_WORD, "A program that prints the architectures of the installed GPUs"),
    "root_variables": Key(ListOf(_WORD), "Environment variables that may name the SDK's directory"),
    "roots": Key(ListOf(_WORD), "Directories to search for the SDK"),
    "library": Key(_WORD, "The runtime library", required=True),
    "host_defines": Key(ListOf(_WORD), "Macros that the SDK's headers need in host code"),
}
_FORWARD = {"enum": Key(NAME, "Its name in MNNForwardType", True), "value": Key(INTEGER, "Its number", True)}
_HEADERS = {"runtime": Key(_HEADER, "The runtime API", True), "half": Key(_HEADER, "The half type", True)}
_SPELLINGS = {name: Key(NAME, f"For cuda{name}") for name in RUNTIME_NAMES + _UNUSED_NAMES.split()}
_API = {
    "prefix": Key(NAME, "The replacement for 'cuda' in the runtime's names", required=True),
    "irregular": Key(Record(_SPELLINGS), "Names that differ by more than the prefix"),
}
TARGET_RULE = Record(
    {
        "name": Key(make_pattern(TARGET_NAME_PATTERN, "lowercase letters and digits"), "The backend's directory", True),
        "title": Key(Scalar(Node.as_line), "The name used in comments", required=True),
        "namespace": Key(NAME, "As MUSA in MNN::MUSA::MusaBackend", required=True),
        "class_prefix": Key(NAME, "As Musa in MNN::MUSA::MusaBackend", required=True),
        "forward": Key(Record(_FORWARD), "MNN's forward type", required=True),
        "headers": Key(Record(_HEADERS), "The vendor's headers", required=True),
        "api": Key(Record(_API), "How the vendor spells the runtime's names", required=True),
        "masked_shuffles": Key(BOOLEAN, "Whether shuffles are the _sync forms with a 32-bit mask", required=True),
        "max_blocks": Key(INTEGER, "The maximum number of blocks of 256 threads in one launch; by default 2^31 - 1"),
        "graphs": Key(BOOLEAN, "Whether runs are replayed as graphs by default"),
        "tensor_cores": Key(BOOLEAN, "Whether to generate kernels for NVIDIA's tensor cores"),
        "library_products": Key(BOOLEAN, "Whether large GEMMs use cuBLASLt"),
        "sdk": Key(Record(_SDK), "How to find and call a compiler other than nvcc"),
    }
)


def build_target_schema() -> JsonSchema:
    return {"title": "A target definition for mnn-opgen", **TARGET_RULE.to_json_schema()}
