// Pattern-matches the loops that MNN's lowering emits, and plans each as a whole. Other loops are unsupported.
#pragma once

#include "kernel/contraction/ContractionKernels.hpp"
#include "kernel/loop/LoopParams.hpp"
#include "plan/Command.hpp"
#include "plan/copy/RegionPlan.hpp"

namespace MNN::CUDA::inline opgen {

// The initial commands run once. Then each iteration runs the commands in order.
struct Loop {
    const std::vector<LoopCommand>& initial;
    const std::vector<LoopCommand>& commands;
    int64_t iterations;
};

// `op`, `scans` and `sort` are the kernel name prefixes of this op and of the ops that it calls.
struct LoopRequest {
    std::string op;
    std::vector<std::string> fuses;            // indexed by opcode
    std::map<std::string, std::string> scans;  // keyed by the combining operation
    std::map<std::string, int> activations;    // opcodes by name
    std::string sort;
    Status (*binary)(const std::string& operation, const Problem& problem, Plan& plan);

    std::string getKernelName(KernelVariant variant, DataType dtype) const {
        return formatKernelName(op, variant, getDataTypeSuffix(dtype));
    }
};

Status planLoop(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan);

// Batched GEMMs, and the recurrences of LSTM and RNN. These may write any of their tensors.
bool isSequence(const Problem& problem, const Loop& loop);
Status planSequence(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan);

// For a loop of one copy command. The runs of a scatter must be identical or disjoint, as in MNN's lowering.
Status planGather(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan);
Status planScatter(const Problem& problem, const Loop& loop, const LoopRequest& request, int fuse, Plan& plan);

// Returns iteration 0 of `command` as a copy from views[viewIndex] to views[0].
StridedCopy toStridedCopy(const LoopCommand& command, int viewIndex);

}  // namespace MNN::CUDA::inline opgen
