// Reads the commands of an MNN loop, and maps its tensor slots to the plan's buffers.
#pragma once

#include <algorithm>

#include "MNN_generated.h"
#include "glue/PlannedExecution.hpp"
#include "plan/Command.hpp"

namespace MNN::CUDA::inline opgen {

// A recurrence also lists its output among the inputs; that slot maps to the output buffer.
inline BufferId getLoopBuffer(int slot, const LoopParam& loop, const Tensors& inputs, const Tensors& outputs) {
    const auto findSlot = [&](const flatbuffers::Vector<int32_t>* slots, size_t limit) {
        size_t index = 0;
        while (slots != nullptr && index < slots->size() && slots->Get(index) != slot) {
            ++index;
        }
        return slots != nullptr && index < slots->size() ? std::min(index, limit) : limit;
    };
    const size_t input = findSlot(loop.inputIndexes(), inputs.size());
    const size_t output = input < inputs.size()
                              ? std::find(outputs.begin(), outputs.end(), inputs[input]) - outputs.begin()
                              : findSlot(loop.outputIndexes(), outputs.size());
    return static_cast<BufferId>(output == outputs.size() && input < inputs.size() ? input : inputs.size() + output);
}

inline std::string getBinaryOperationName(int operation) {
    const std::string name = EnumNameBinaryOpOperation(static_cast<BinaryOpOperation>(operation));
    return name.empty() ? std::to_string(operation) : name;
}

inline int32_t getInt(const flatbuffers::Vector<int32_t>* list, size_t index, int32_t defaultValue = 0) {
    return list != nullptr && index < list->size() ? list->Get(index) : defaultValue;
}

// MNN treats GEMM operands as dense, and its LSTM lowering sets incorrect strides, so they are recomputed.
inline void configureGemmCommand(LoopCommand& command, bool transposeA, bool transposeB) {
    command.operation = kGemmOperation;
    const auto [m, k, n] = command.size;
    const bool transposeC = command.views[0].stride[0] == 1 && m > 1 && n > 1;
    const Ints strides[] = {transposeC ? Ints{1, 0, m} : Ints{n, 0, 1}, transposeA ? Ints{1, m, 0} : Ints{k, 1, 0},
                            transposeB ? Ints{0, 1, k} : Ints{0, n, 1}, Ints{0, 0, 1}};
    for (size_t i = 0; i < std::min(command.views.size(), std::size(strides)); ++i) {
        std::copy(strides[i].begin(), strides[i].end(), command.views[i].stride);
    }
}

inline LoopCommand readCommand(const RegionCommand& table, const LoopParam& loop, const Tensors& inputs,
                               const Tensors& outputs) {
    LoopCommand command = {{getInt(table.size(), 0), getInt(table.size(), 1), getInt(table.size(), 2)}, {}, {}, {}};
    for (size_t i = 0; table.indexes() != nullptr && i < table.indexes()->size(); ++i) {
        const View* view = table.view() != nullptr && i < table.view()->size() ? table.view()->Get(i) : nullptr;
        const auto* strides = view != nullptr ? view->stride() : nullptr;
        const int indices = getInt(table.iterIndexes(), i, -1);
        command.views.push_back({getLoopBuffer(table.indexes()->Get(i), loop, inputs, outputs),
                                 view != nullptr ? view->offset() : 0,
                                 {getInt(strides, 0), getInt(strides, 1), getInt(strides, 2)},
                                 getInt(table.steps(), i),
                                 indices < 0 ? kNoBuffer : getLoopBuffer(indices, loop, inputs, outputs)});
    }
    if (const Op* op = table.op(); op != nullptr && (op->type() != OpType_UnaryOp || op->main() != nullptr)) {
        command.operation = EnumNameOpType(op->type());
        if (const auto* binary = op->main_as_BinaryOp()) {
            command.operation = getBinaryOperationName(binary->opType());
        } else if (const auto* unary = op->main_as_UnaryOp()) {
            command.operation = EnumNameUnaryOpOperation(unary->opType());
        } else if (const auto* gemm = op->main_as_MatMul(); gemm != nullptr && command.views.size() >= 3) {
            configureGemmCommand(command, gemm->transposeA(), gemm->transposeB());
        }
    }
    command.fuse = table.fuse() < 0 ? "" : getBinaryOperationName(table.fuse());
    return command;
}

inline std::vector<LoopCommand> readCommands(const flatbuffers::Vector<flatbuffers::Offset<RegionCommand>>* list,
                                             const LoopParam& loop, const Tensors& inputs, const Tensors& outputs) {
    std::vector<LoopCommand> commands;
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
        commands.push_back(readCommand(*list->Get(i), loop, inputs, outputs));
    }
    return commands;
}

// MNN ignores the offsets of an initial command.
inline std::vector<LoopCommand> readInitialCommands(const LoopParam& loop, const Tensors& inputs,
                                                    const Tensors& outputs) {
    std::vector<LoopCommand> commands = readCommands(loop.initCommand(), loop, inputs, outputs);
    for (LoopCommand& command : commands) {
        for (LoopView& view : command.views) {
            view.offset = 0;
        }
    }
    return commands;
}

}  // namespace MNN::CUDA::inline opgen
