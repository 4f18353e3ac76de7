"""Computes the file changes that add generated ops to MNN's stock backend."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from generator.codegen.renderer import SourceTree
from generator.model.op import OpDef

_REGISTRATION = re.compile(rb"^[ \t]*(?:static +)?\w+CreatorRegister<(.*)>.*\(OpType_(\w+)\);", re.MULTILINE)
_INCLUDE = re.compile(rb'^\s*#\s*include\s*"(?:[^"]*/)?([^"/]+)"', re.MULTILINE)

# The entry point through which a generated Creator falls back to the stock Creator.
_STOCK_ENTRY = b"""
inline namespace opgen {
Execution* createStock%s(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs, const Op* op,
                         Backend* backend) {
    return %s().onCreate(inputs, outputs, op, backend);
}
}"""

# The stock core treats an NC4HW4 vector as a padded matrix when it converts precision, which corrupts it.
# It must also keep a tensor dense if labelDenseIfResult has marked it.
_FORMATS_READ = b"auto dstDimensionFormat = TensorUtils::getDescribe(dstTensor)->dimensionFormat;"
_KEEP_DENSE = b"""
    // Added by mnn-opgen
    if (srcTensor->dimensions() <= 1 || (TensorUtils::getDescribe(srcTensor)->channel_pack_num == 1 &&
                                         dstTensor->deviceId() <= 1 && dstDimensionFormat == MNN_DATA_FORMAT_NC4HW4)) {
        srcDimensionFormat = dstDimensionFormat = MNN_DATA_FORMAT_NCHW;
    }"""


def plan_drop_in(
    stock: Mapping[str, bytes], user_paths: Collection[str], tree: SourceTree, ops: Sequence[OpDef]
) -> dict[str, bytes | None]:
    """Returns the new content of each path that must change, or None to remove it.

    The first registration of an op type takes precedence, so the stock one must be removed. Its file is removed too,
    unless the rest of the backend or the generated op needs it, or it is in `user_paths`. Then only the registration
    is commented out.
    """
    types = {op.mnn.op.encode() for op in ops}
    fallback_types = {op.mnn.op.encode() for op in ops if op.mnn.declined == "stock"}

    def disable_registration(match: re.Match[bytes]) -> bytes:
        line, creator, mnn_op = match.group(0, 1, 2)
        entry = _STOCK_ENTRY % (mnn_op, creator) if mnn_op in fallback_types else b""
        return b"// Replaced by mnn-opgen: " + line + entry if mnn_op in types else line

    includes = {path: _INCLUDE.findall(text) for path, text in stock.items()}
    changes: dict[str, bytes | None] = {}
    for path, text in stock.items():
        if path.startswith("core/") and _FORMATS_READ in text:
            changes[path] = text.replace(_FORMATS_READ, _FORMATS_READ + _KEEP_DENSE)
        registered = {mnn_op for _, mnn_op in _REGISTRATION.findall(text)}
        if not registered & types:
            continue
        header = posixpath.splitext(path)[0] + ".hpp"
        included = {name for other in stock.keys() - {path, header} for name in includes[other]}
        is_needed = posixpath.basename(header).encode() in included or path in user_paths or header in user_paths
        if registered <= types - fallback_types and not is_needed:
            changes |= dict.fromkeys({path, header} & stock.keys())
        else:
            changes[path] = _REGISTRATION.sub(disable_registration, text)

    kept = {path for path in stock if changes.get(path, b"") is not None}
    generated = {path: text for path, text in tree.items() if path.startswith("execution/")}
    for op in ops:
        # Generated classes are in their own inline namespace, so only file names can clash.
        stem = f"execution/{op.name}Execution"
        if kept & {f"{stem}.cu", f"{stem}.hpp"}:
            source = generated.pop(f"{stem}.cu").replace(f'"{op.name}Execution.hpp"', f'"{op.name}Execution.opgen.hpp"')
            generated |= {f"{stem}.opgen.cu": source, f"{stem}.opgen.hpp": generated.pop(f"{stem}.hpp")}
    return changes | {path: text.encode() for path, text in generated.items()}
