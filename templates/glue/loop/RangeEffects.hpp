// The effect of an MNN loop on the dynamic range of its inputs.
#pragma once

#include "glue/loop/Commands.hpp"

namespace MNN::CUDA::inline opgen {

// A loop has the effects of its commands if those are all alike, as they are in a gather, a broadcasting binary op or
// a batched matrix product. `binaryEffects` is keyed by the name of the operation.
inline RangeEffects getLoopRangeEffects(const LoopParam& loop,
                                        const std::map<std::string, RangeEffects>& binaryEffects) {
    const auto getEffects = [&](const RegionCommand* command) -> RangeEffects {
        const Op* op = command->op();
        if (op == nullptr || command->fuse() >= 0) {
            return 0;
        }
        if (const auto* binary = op->main_as_BinaryOp()) {
            const auto entry = binaryEffects.find(getBinaryOperationName(binary->opType()));
            return entry != binaryEffects.end() ? entry->second : 0;
        }
        if (op->type() == OpType_MatMul) {
            return RangeEffect::kContraction;
        }
        return op->type() == OpType_UnaryOp && op->main() == nullptr ? RangeEffects{RangeEffect::kPreserves} : 0;
    };
    const auto* commands = loop.commands();
    const RangeEffects effects = commands != nullptr && commands->size() > 0 ? getEffects(commands->Get(0)) : 0;
    const auto isAlike = [&](const RegionCommand* command) { return getEffects(command) == effects; };
    return effects != 0 && std::all_of(commands->begin(), commands->end(), isAlike) ? effects : 0;
}

}  // namespace MNN::CUDA::inline opgen
