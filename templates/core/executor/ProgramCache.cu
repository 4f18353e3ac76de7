#include "core/executor/ProgramCache.hpp"

#include "core/passes/Pipeline.hpp"
#include "glue/Core.hpp"
#include "tables/SharedKernels.hpp"

namespace MNN::CUDA::inline opgen {

Status lowerToProgram(const Graph& graph, const CostModel& costModel, std::shared_ptr<CompiledProgram>& program) {
    program = std::make_shared<CompiledProgram>();
    program->isModified = graph.isModified;
    OPGEN_TRY(lowerGraph(graph, costModel, *program));
    program->labels.reserve(program->steps.size());
    for (Program::Step& step : program->steps) {
        step.label = program->labels.emplace_back(step.label);
        OPGEN_TRY(resolveKernels(step.launches, getSharedKernelTables()));
    }
    return {};
}

Status optimiseGraph(Graph& graph, const CostModel& costModel) {
    const bool prints = isFlagSet("MNN_OPGEN_PRINT_GRAPH");
    const auto inspect = [&](const char* name) -> Status {
        if (prints) {
            MNN_PRINT("[opgen] graph after %s:\n%s", name, printGraph(graph).c_str());
        }
        const Status status = prints || isTracing() ? verifyGraph(graph) : Status{};
        return {status.ok() ? "" : "invalid graph after " + std::string(name) + ": " + status.reason};
    };
    OPGEN_TRY(inspect("importGraph"));
    for (const Pass& pass : kPasses) {
        if (isFeatureEnabled(pass.feature)) {
            pass.run(graph, costModel);
            OPGEN_TRY(inspect(pass.name));
        }
    }
    return {};
}

CacheKey makeProgramKey(const OpSequence& sequence, const Graph& graph, const CostModel& costModel) {
    CacheKey key;
    key.append(costModel.device, costModel.library != nullptr, sequence.ops.size());
    for (const Pass& pass : kPasses) {
        key.append(isFeatureEnabled(pass.feature));
    }
    for (const auto& op : sequence.ops) {
        key.append(op->planId, op->label);
    }
    for (const Node& node : graph.nodes) {
        forEachUse(node, [&](const Operand& operand, bool) { key.append(operand.value); });
    }
    for (const Value& value : graph.values) {
        key.append(value.isIntermediate, value.isLiveIn, value.isConstant);
    }
    return key;
}

}  // namespace MNN::CUDA::inline opgen
