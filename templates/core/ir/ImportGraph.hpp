// Builds the graph of the ops that MNN executes in one run.
#pragma once

#include "core/ir/Graph.hpp"
#include "glue/PlannedOp.hpp"

namespace MNN::CUDA::inline opgen {

// Ops in execution order, and the concatenated addresses of their buffers.
struct OpSequence {
    std::vector<std::shared_ptr<PlannedOp>> ops;
    Addresses addresses;

    void append(const std::shared_ptr<PlannedOp>& op, const Addresses& opAddresses) {
        ops.push_back(op);
        addresses.insert(addresses.end(), opAddresses.begin(), opAddresses.end());
    }
};

// The graph refers to the ops' plans and labels. Values are numbered in the order of their first use. If the run
// `isInterrupted`, a debug callback may be about to read the operands of the last op.
Graph importGraph(const OpSequence& sequence, bool isInterrupted);

}  // namespace MNN::CUDA::inline opgen
