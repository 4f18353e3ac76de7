// Optimises and lowers sequences of ops. A Program holds no addresses, so a resize to a recent shape reuses it.
#pragma once

#include <list>

#include "core/executor/LaunchGraph.hpp"
#include "core/ir/ImportGraph.hpp"
#include "core/passes/Lower.hpp"
#include "glue/ResizeCache.hpp"

namespace MNN::CUDA::inline opgen {

struct CompiledProgram : Program {
    struct Recording {
        Addresses addresses;  // of each buffer
        std::unique_ptr<LaunchGraph> graph;
    };

    std::vector<std::string> labels;  // that the steps refer to
    bool isModified = false;          // by a pass, so that MNN's allocation of the intermediates is invalid
    bool isTuned = false;
    std::list<Recording> recordings;  // the most recently used first
};

// Also resolves the kernels.
Status lowerToProgram(const Graph& graph, const CostModel& costModel, std::shared_ptr<CompiledProgram>& program);

// Runs the enabled passes, and verifies the graph after each if tracing or printing is on.
Status optimiseGraph(Graph& graph, const CostModel& costModel);

// Covers everything that the passes and the lowering read. `graph` is that of `sequence`, before any pass.
CacheKey makeProgramKey(const OpSequence& sequence, const Graph& graph, const CostModel& costModel);

using ProgramCache = ResizeCache<std::shared_ptr<CompiledProgram>>;

}  // namespace MNN::CUDA::inline opgen
