#pragma once

#include "TestSupport.hpp"
#include "core/passes/Pipeline.hpp"
#include "harness/GraphBuilder.hpp"

template <typename GraphType>
auto& getNode(GraphType& graph, int index) {
    return *std::next(graph.nodes.begin(), index);
}

// Runs `pass`, verifies the graph before and after it, and returns the printed result.
inline std::string runPass(decltype(Pass::run) pass, Graph& graph, const CostModel& costModel = {kTensorCoreDevice}) {
    REQUIRE(verifyGraph(graph).reason == "");
    pass(graph, costModel);
    REQUIRE(verifyGraph(graph).reason == "");
    return printGraph(graph);
}

inline bool modifies(decltype(Pass::run) pass, Graph graph, const CostModel& costModel = {kTensorCoreDevice}) {
    runPass(pass, graph, costModel);
    return graph.isModified;
}

// Makes `value` live-in although a node writes it, as an in-place op would.
inline Graph withSecondDefinition(Graph graph, ValueId value) {
    graph.values[value].isLiveIn = true;
    graph.values[value].isIntermediate = false;
    return graph;
}

// Takes every GEMM with one output and no activation.
constexpr GemmLibrary kPlainGemmLibrary = {
    [](const Gemm& gemm, const DeviceLimits&) { return gemm.targets.size() == 1 && !gemm.params.epilogue.activation; },
    [](const Gemm&, const DeviceLimits&) { return std::optional(Launch{"library", 0, {}, {}, 0}); }};
