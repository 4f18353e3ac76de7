"""Translates a C++ source from CUDA's spelling into a target's, as hipify does."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from generator.model.target import Target

# Each alternative starts with a literal, which makes the search several times faster than a leading \b.
_CUDA_NAME = re.compile(
    r"cuda(?<!\wcuda)(?:_\w+\.h\b|\w+)|CUDA(?<!\wCUDA)(?:\w+|(?=::)|(?<=::CUDA)|(?<=namespace CUDA))"
    r"|getCUDA(?<!\wgetCUDA)\w+|mnn_cuda_(?<!\wmnn_cuda_)|MNN_FORWARD_CUDA(?<!\wMNN_FORWARD_CUDA)\b"
)
_CONDITIONAL = re.compile(r"^#(if|elif|else|endif)(.*)\n?", re.MULTILINE)

# The sources use C++20's one-line form, which the compilers of some vendors lack.
_OPEN_NAMESPACE = "namespace MNN::CUDA::inline opgen {"
_CLOSE_NAMESPACE = "}  // namespace MNN::CUDA::inline opgen"


class _Branch(Enum):
    ACTIVE = auto()
    PENDING = auto()  # inactive, and so were the earlier branches
    FINISHED = auto()  # inactive, because an earlier branch was active
    UNRESOLVED = auto()  # the compiler evaluates the condition


_VISIBLE = frozenset({_Branch.ACTIVE, _Branch.UNRESOLVED})


class VendorPort:
    def __init__(self, target: Target) -> None:
        self.namespace_lines = {
            "open_namespace": f"namespace MNN::{target.namespace} {{\ninline namespace opgen {{",
            "close_namespace": f"}}  // namespace opgen\n}}  // namespace MNN::{target.namespace}",
        }
        self.capability_macros = {
            "OPGEN_NVIDIA": target.sdk is None,
            "OPGEN_TENSOR_CORES": target.tensor_cores,
            "OPGEN_CUBLASLT": target.library_products,
            "OPGEN_MASKED_SHUFFLES": target.masked_shuffles,
        }
        classes = ("Backend", "Runtime", "RuntimeWrapper", "CreatorRegister")
        self._spellings = {
            "CUDA": target.namespace,
            "MNN_FORWARD_CUDA": target.forward_enum,
            "cuda_runtime.h": target.runtime_header,
            "cuda_fp16.h": target.half_header,
            "getCUDARuntime": f"get{target.runtime}",
            "mnn_cuda_": target.symbol(""),
            **{f"CUDA{name}": target.class_prefix + name for name in classes},
            **{f"cuda{name}": spelling for name, spelling in target.api.items()},
        }

    def translate_names(self, text: str) -> str:
        """Replaces whole identifiers and header names."""
        return _CUDA_NAME.sub(lambda match: self._spellings.get(match[0], match[0]), text)

    def translate_source(self, text: str) -> str:
        text = text.replace(_OPEN_NAMESPACE, self.namespace_lines["open_namespace"])
        text = self.translate_names(text.replace(_CLOSE_NAMESPACE, self.namespace_lines["close_namespace"]))
        return _resolve_conditionals(text, self.capability_macros) if "#if OPGEN_" in text else text


def _resolve_conditionals(text: str, macros: Mapping[str, bool]) -> str:
    """Keeps only the active branch of each `#if MACRO` whose macro is in `macros`, as unifdef does."""
    chunks, position = [], 0
    branches: list[_Branch] = []  # one for each enclosing conditional
    for match in _CONDITIONAL.finditer(text):
        if _VISIBLE.issuperset(branches):
            chunks.append(text[position : match.start()])
        position, directive, line = match.end(), match[1], match[0]
        branch = branches.pop() if branches and directive != "if" else _Branch.UNRESOLVED
        is_kept = branch is _Branch.UNRESOLVED
        if directive == "if" or (directive == "elif" and branch is _Branch.PENDING):
            value = macros.get(match[2].strip())
            branch = _Branch.UNRESOLVED if value is None else _Branch.ACTIVE if value else _Branch.PENDING
            is_kept, line = value is None, line.replace("#elif", "#if", 1)
        elif not is_kept:
            branch = _Branch.ACTIVE if branch is _Branch.PENDING else _Branch.FINISHED
        if is_kept and _VISIBLE.issuperset(branches):
            chunks.append(line)
        if directive != "endif":
            branches.append(branch)
    return re.sub(r"\n{3,}", "\n\n", "".join(chunks) + text[position:])
