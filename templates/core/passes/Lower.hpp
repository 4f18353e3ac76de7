// Turns the optimised graph into launches. Only this step, and the cost model that queries it, knows the device.
#pragma once

#include <optional>

#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {

// A vendor's BLAS library. `planLaunch` queries its heuristic, and may still decline a GEMM that it `supports`.
struct GemmLibrary {
    bool (*supports)(const Gemm& gemm, const DeviceLimits& device);
    std::optional<Launch> (*planLaunch)(const Gemm& gemm, const DeviceLimits& device);
};

// Defined only by a target that has such a library.
const GemmLibrary* getGemmLibrary();

Problem makeProblem(const Node& node, const DeviceLimits& device);

struct CostModel {
    DeviceLimits device;
    const GemmLibrary* library = nullptr;

    // Whether a node that a pass has created can be lowered.
    bool isSupported(const Node& node) const;

    // Also requires that `fused` goes to the library if `original` would, which gains more than fusing does, and
    // that its tiles lose less time than is saved by not writing and reading a tensor of `savedBytes`.
    bool isFusionProfitable(const Node& original, const Node& fused, int64_t savedBytes = 0) const;
};

struct Program {
    struct Buffer {
        int64_t bytes;
        size_t slot = Value::kNoSlot;
        bool isIntermediate = true;
        bool isLiveIn = false;
        bool isWritten = false;
        bool isConstant = false;  // an intermediate that is constant keeps its contents between runs
    };

    // The launches of one node.
    struct Step {
        std::string_view label;
        std::vector<Launch> launches;
        std::vector<BufferAddress> buffers = {};  // the node's inputs, outputs and scratch

        // A GEMM whose tile the autotuner may change. It indexes `buffers`, and its launches follow the first
        // stagingCount.
        std::optional<Gemm> gemm = {};
        size_t stagingCount = 0;

        bool isInitializer = false;  // it computes a constant, and so runs only once
    };

    std::vector<Buffer> buffers;  // the graph's values, then the scratch of the nodes that passes created
    std::vector<Step> steps;
};

// Lowering an unmodified graph adds no buffer.
Status lowerGraph(const Graph& graph, const CostModel& costModel, Program& program);

}  // namespace MNN::CUDA::inline opgen
