#include "core/passes/Lower.hpp"

#include "core/passes/LowerGemmFusion.hpp"
#include "core/passes/LowerSlices.hpp"
#include "plan/copy/CopyPlan.hpp"
#include "plan/elementwise/ElementwisePlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Estimates for an elementwise launch of its own, in the cycles of one multiprocessor.
constexpr int64_t kLaunchCycles = 3000;
constexpr int64_t kBytesPerCycle = 16;

// Adds the copies that stage the operands to `plan`, and returns the prepared GEMM that follows them.
Status lowerGemm(const Node& graphNode, Problem problem, Plan& plan, Gemm& gemm) {
    const GemmNode& node = *graphNode.as<GemmNode>();
    const BufferId lastInput = plan.output() - 1;
    if (const auto* conv = std::get_if<ConvRequest>(&node.problem)) {
        problem.inputs.resize(std::min(problem.inputs.size() - node.fusedInputCount, size_t{3}));
        std::vector<Gemm> phases;
        OPGEN_TRY(buildConvGemms(problem, *conv, plan, phases));
        gemm = std::move(phases.front());
    } else {
        BatchedGemm matrices = std::get<BatchedGemm>(node.problem);
        matrices.output.buffer = plan.output();
        OPGEN_TRY(applyPitches(graphNode, matrices));
        OPGEN_TRY(buildGemm(matrices, plan, gemm));
    }
    const auto outputCount = static_cast<int>(problem.outputs.size());
    OPGEN_TRY(require(outputCount == 1 || (outputCount <= kMaxFusedGemms && plan.launches().empty()),
                      "these convolutions cannot share a launch"));
    for (int index = 1; index < outputCount; ++index) {
        gemm.targets.push_back({1 + 2 * index, 2 + 2 * index, plan.output(index)});
    }
    gemm.residual = node.hasResidual ? lastInput : kNoBuffer;
    gemm.params.epilogue = {nullptr, node.activation, node.clamps(), node.low, node.high};
    OPGEN_TRY(lowerGemmFusion(graphNode, gemm));
    OPGEN_TRY(applyPitches(graphNode, plan, gemm));
    prepareGemm(gemm, plan);
    return require(!gemm.fusion || !rankTiles(gemm, plan.device()).empty(), "no fused tile fits the shared memory");
}

Status lowerElementwise(const Node& node, Plan& plan) {
    while (node.plan != nullptr && plan.bufferCount() < node.plan->bufferCount()) {
        plan.addScratch(node.plan->bytes(plan.bufferCount()));  // the expression may load its op's constants
    }
    Expression expression = node.as<ElementwiseNode>()->expression;
    OPGEN_TRY(applyPitches(node, expression));
    const auto& [value, type, slice] = node.outputs[0];
    if (slice.pitch != 0 && type.padding() == 0) {
        const TensorType rows = {type.dtype, Layout::Dense, {type.count() / slice.rowLength, slice.rowLength}};
        return planElementwise(expression, rows, slice.pitch, plan);
    }
    OPGEN_TRY(requirePixelRows(node.outputs[0]));
    return planElementwise(expression, type, slice.pitch, plan);
}

// Lowers a node from its op's plan, or else from its kind. A GEMM's own launches are left to the caller.
Status lowerNode(const Node& node, const DeviceLimits& device, Plan& plan, std::optional<Gemm>& gemm) {
    const Problem problem = makeProblem(node, device);
    plan = makeEmptyPlan(node, device);
    if (node.as<GemmNode>() != nullptr) {
        return lowerGemm(node, problem, plan, gemm.emplace());
    }
    if (node.as<ElementwiseNode>() != nullptr && (node.plan == nullptr || hasPitch(node))) {
        return lowerElementwise(node, plan);
    }
    if (node.plan != nullptr) {
        plan.launches() = node.plan->launches();
        if (const auto* scan = node.as<ScanNode>(); scan != nullptr && !scan->request.seeded) {
            unbindSeeds(plan.launches());
        }
        return applyPitches(node, plan.launches());
    }
    if (node.as<CopyNode>() != nullptr) {
        return lowerCopyNode(node, plan);
    }
    OPGEN_TRY(require(!hasPitch(node), "this kind of node takes no pitch"));
    if (const auto* attentionNode = node.as<AttentionNode>()) {
        return planAttention(attentionNode->attention, plan);
    }
    if (const auto* fused = node.as<FusedReductionNode>()) {
        return planFusedReduction(fused->reduction, problem, plan);
    }
    return {"only the plan of its op can lower this node"};
}

void addGemm(const CostModel& costModel, Plan& plan, std::optional<Gemm>& gemm) {
    const auto& [device, library] = costModel;
    const bool isCandidate = library != nullptr && library->supports(*gemm, device);
    if (auto launch = isCandidate ? library->planLaunch(*gemm, device) : std::nullopt) {
        plan.launches().push_back(std::move(*launch));
        gemm.reset();
    } else {
        addGemmLaunches(*gemm, rankTiles(*gemm, device).front(), plan);
    }
}

// Makes `buffer` a constant of zeros.
void addZeroInitializer(BufferId buffer, const DeviceLimits& device, Program& program) {
    program.buffers[buffer].isConstant = true;
    Plan plan(Problem{{}, {}, device});
    planCopies(plan, {makeZeroFill(0, program.buffers[buffer].bytes / sizeof(int32_t))}, buffer, DataType::Int32);
    program.steps.insert(program.steps.begin(), {"split-K", plan.launches()})->isInitializer = true;
}

}  // namespace

Problem makeProblem(const Node& node, const DeviceLimits& device) {
    Problem problem = {{}, {}, device};
    const auto getType = [](const Operand& operand) { return operand.type; };
    std::transform(node.inputs.begin(), node.inputs.end(), std::back_inserter(problem.inputs), getType);
    std::transform(node.outputs.begin(), node.outputs.end(), std::back_inserter(problem.outputs), getType);
    return problem;
}

bool CostModel::isSupported(const Node& node) const {
    Plan plan;
    std::optional<Gemm> gemm;
    return lowerNode(node, device, plan, gemm).ok();
}

bool CostModel::isFusionProfitable(const Node& original, const Node& fused, int64_t savedBytes) const {
    Plan plan;
    std::optional<Gemm> before;
    std::optional<Gemm> after;
    if (!lowerNode(fused, device, plan, after).ok()) {
        return false;
    }
    const auto usesLibrary = [&](const Gemm& gemm) { return library != nullptr && library->supports(gemm, device); };
    const bool mayBeSlower = after && (after->fusion || (library != nullptr && !usesLibrary(*after)));
    if (!mayBeSlower || !lowerNode(original, device, plan, before).ok() || !before) {
        return true;
    }
    const int64_t savedCycles = kLaunchCycles + 2 * savedBytes / (kBytesPerCycle * device.multiprocessorCount);
    return !usesLibrary(*before) &&
           (!after->fusion || estimateCycles(*after, device) <= estimateCycles(*before, device) + savedCycles);
}

Status lowerGraph(const Graph& graph, const CostModel& costModel, Program& program) {
    program = {};
    for (const Value& value : graph.values) {
        program.buffers.push_back({value.type.storedBytes(), value.slot, value.isIntermediate, value.isLiveIn,
                                   !value.producers.empty(), value.isConstant});
    }
    BufferId arrivalCounts = kNoBuffer;  // shared by all GEMMs
    for (const Node& node : graph.nodes) {
        Program::Step& step = program.steps.emplace_back(Program::Step{node.label, {}});
        step.isInitializer = !node.outputs.empty() && graph.values[node.outputs[0].value].isConstant;
        Plan lowered;
        if (node.plan != nullptr || !node.outputs.empty()) {
            OPGEN_TRY(lowerNode(node, costModel.device, lowered, step.gemm));
        }
        step.stagingCount = lowered.launches().size();
        if (step.gemm && step.gemm->partials != kNoBuffer && graph.isModified) {
            step.gemm->arrivalCounts = lowered.addScratch(getArrivalCountBytes(*step.gemm));
        }
        if (step.gemm) {
            addGemm(costModel, lowered, step.gemm);
        }
        for (const auto* operands : {&node.inputs, &node.outputs}) {
            for (const Operand& operand : *operands) {
                step.buffers.push_back({operand.value, operand.slice.offset * getElementSize(operand.type.dtype)});
            }
        }
        for (const ValueId scratch : node.scratch) {
            step.buffers.push_back({scratch});
        }
        for (auto buffer = static_cast<BufferId>(step.buffers.size()); buffer < lowered.bufferCount(); ++buffer) {
            BufferId unshared = kNoBuffer;
            BufferId& scratch = step.gemm && buffer == step.gemm->arrivalCounts ? arrivalCounts : unshared;
            if (scratch == kNoBuffer) {
                scratch = static_cast<BufferId>(program.buffers.size());
                program.buffers.push_back({0});
            }
            program.buffers[scratch].bytes = std::max(program.buffers[scratch].bytes, lowered.bytes(buffer));
            step.buffers.push_back({scratch});
        }
        step.launches = std::move(lowered.launches());
        for (Launch& launch : step.launches) {
            launch.remapBuffers(step.buffers);
        }
    }
    if (arrivalCounts != kNoBuffer) {
        addZeroInitializer(arrivalCounts, costModel.device, program);
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
