#include <algorithm>
#include <numeric>
#include <utility>
#include <variant>

#include "plan/loop/Chain.hpp"
#include "plan/loop/LoopPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Bounds the size of the plan, since iterations are unrolled into launches.
constexpr int64_t kMaxIterations = 1 << 16;

const TensorType& getType(const Problem& problem, BufferId buffer) {
    const auto inputCount = static_cast<BufferId>(problem.inputs.size());
    return buffer < inputCount ? problem.inputs[buffer] : problem.outputs[buffer - inputCount];
}

Status checkViews(const Problem& problem, const LoopCommand& command, size_t minCount, size_t maxCount) {
    OPGEN_TRY(requireCount("views in a command", command.views.size(), minCount, maxCount));
    OPGEN_TRY(require(command.fuse.empty() && *std::min_element(command.size, command.size + 3) >= 0,
                      "a command fuses, or has a negative size"));
    const auto buffers = static_cast<BufferId>(problem.inputs.size() + problem.outputs.size());
    for (const LoopView& view : command.views) {
        OPGEN_TRY(
            require(view.buffer >= 0 && view.buffer < buffers && view.indices >= kNoBuffer && view.indices < buffers,
                    "a command refers to a tensor that does not exist"));
        OPGEN_TRY(require(isFloat(problem.outputs[0].dtype), "GEMMs and recurrences support only floats"));
        OPGEN_TRY(requireDataType("an operand of a command", getType(problem, view.buffer).dtype,
                                  {problem.outputs[0].dtype}));
        OPGEN_TRY(require(getType(problem, view.buffer).isFlat(), "NC4HW4 is not supported"));
        if (view.indices != kNoBuffer) {
            OPGEN_TRY(requireDataType("a tensor of indices", getType(problem, view.indices).dtype, {DataType::Int32}));
        }
    }
    return requireIndexable(TensorType{DataType::Int32, Layout::Dense, {command.size[0], command.size[2]}});
}

BatchedGemm toBatchedGemm(const LoopCommand& command, DataType dtype, int64_t batchCount) {
    const auto getMatrix = [&](size_t viewIndex, int outerAxis, int innerAxis) {
        const LoopView& view = command.views[viewIndex];
        return StridedMatrix{view.buffer, view.offset, view.step, view.stride[outerAxis], view.stride[innerAxis],
                             view.indices};
    };
    const auto [m, k, n] = command.size;
    BatchedGemm gemm = {dtype, batchCount, m, k, n, getMatrix(1, 0, 1), getMatrix(2, 2, 1), {}, getMatrix(0, 0, 2)};
    if (command.views.size() > 3) {
        gemm.bias = getMatrix(3, 0, 2);
    } else if (gemm.output.innerStride != 1) {
        gemm = transposeGemm(gemm);
    }
    return gemm;
}

Status planGemmCommand(const Problem& problem, const LoopCommand& command, int64_t batchCount, Plan& plan) {
    const BatchedGemm gemm = toBatchedGemm(command, problem.outputs[0].dtype, batchCount);
    const StridedMatrix& output = gemm.output;
    OPGEN_TRY(require(output.innerStride == 1 && output.outerStride >= gemm.n && output.indices == kNoBuffer &&
                          (batchCount <= 1 || output.batchStride >= gemm.m * output.outerStride),
                      "a GEMM's results must be disjoint matrices, and not transposed if there is a bias"));
    OPGEN_TRY(require(gemm.bias.innerStride == 1 && gemm.bias.indices == kNoBuffer,
                      "a bias must be a contiguous vector without indices"));
    OPGEN_TRY(require(
        output.buffer != gemm.left.buffer && output.buffer != gemm.right.buffer && output.buffer != gemm.bias.buffer,
        "a GEMM reads its own result"));
    return planBatchedGemm(gemm, plan);
}

Status findOpcodes(const LoopCommand& command, const LoopRequest& request, ChainOp& op) {
    const auto fuse = std::find(request.fuses.begin(), request.fuses.end(), command.operation);
    op.fuse = kOverwrite;
    if (command.views.size() == 3 && fuse != request.fuses.end()) {
        op.fuse = static_cast<int16_t>(fuse - request.fuses.begin());
    } else if (command.views.size() == 2 && request.activations.count(command.operation) > 0) {
        op.activation = static_cast<int16_t>(request.activations.at(command.operation));
    } else if (command.views.size() == 3 || !command.operation.empty()) {
        return {"the operation " + command.operation + " is not supported in a recurrence"};
    }
    return {};
}

Status checkBodyCommand(const Problem& problem, const LoopCommand& command, int64_t iterations) {
    const bool isGemm = command.operation == kGemmOperation;
    OPGEN_TRY(checkViews(problem, command, isGemm ? 3 : 2, isGemm ? 4 : 3));
    for (const LoopView& view : command.views) {
        OPGEN_TRY(require(view.indices == kNoBuffer, "a recurrence must not have indices"));
    }
    if (isGemm || countElements(command) == 0) {
        return {};
    }
    const TensorType space = {DataType::Int32, Layout::Dense, Ints(command.size, command.size + 3)};
    OPGEN_TRY(requireIndexable(space));
    for (const LoopView& view : command.views) {
        StridedCopy access = mapToElements(command, view);
        access.axes.push_back({iterations, view.step, 0});
        OPGEN_TRY(checkBounds(access, getType(problem, view.buffer), space));
    }
    const StridedCopy written = toStridedCopy(command, 1);
    return require(written.hasUniqueTargets() && !written.isReduction(),
                   "a command has a write conflict between its elements");
}

// A GEMM command with launches of its own, or the commands that share one launch.
using Stage = std::variant<LoopCommand, Chain>;

// A chain takes as many commands as it can, and also the GEMM before them.
Status splitIntoStages(const Problem& problem, const Loop& loop, const LoopRequest& request, const Plan& plan,
                       std::vector<Stage>& stages) {
    const DataType dtype = problem.outputs[0].dtype;
    for (const LoopCommand& command : loop.commands) {
        OPGEN_TRY(checkBodyCommand(problem, command, loop.iterations));
        if (command.operation == kGemmOperation) {
            stages.emplace_back(command);
            continue;
        }
        if (countElements(command) == 0) {
            continue;
        }
        ChainOp opcodes{};
        OPGEN_TRY(findOpcodes(command, request, opcodes));
        std::optional<Chain> extended;
        if (const auto* gemm = stages.empty() ? nullptr : std::get_if<LoopCommand>(&stages.back())) {
            extended = Chain::fromGemm(toBatchedGemm(*gemm, dtype, loop.iterations), countElements(command), plan);
        } else if (!stages.empty()) {
            extended = std::get<Chain>(stages.back());
        }
        if (extended && extended->append(command, opcodes)) {
            stages.back() = std::move(*extended);
            continue;
        }
        Chain chain(command, dtype, loop.iterations);
        OPGEN_TRY(require(chain.append(command, opcodes),
                          "a command needs more than two axes, or reads what its other elements write"));
        stages.emplace_back(std::move(chain));
    }
    return {};
}

}  // namespace

bool isSequence(const Problem& problem, const Loop& loop) {
    return problem.outputs.size() > 1 ||
           std::any_of(loop.commands.begin(), loop.commands.end(), [](const LoopCommand& command) {
               return command.operation == kGemmOperation || (command.views.size() == 2 && !command.operation.empty());
           });
}

Status planSequence(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan) {
    OPGEN_TRY(require(loop.initial.empty() && loop.iterations >= 0, "GEMMs and recurrences take no initial commands"));
    if (loop.commands.size() == 1 && loop.commands[0].operation == kGemmOperation) {
        OPGEN_TRY(checkViews(problem, loop.commands[0], 3, 4));
        return planGemmCommand(problem, loop.commands[0], loop.iterations, plan);
    }
    OPGEN_TRY(require(loop.iterations <= kMaxIterations, "a recurrence has more than 65536 iterations"));
    plan.isInPlace = true;
    std::vector<Stage> stages;
    OPGEN_TRY(loop.iterations > 0 ? splitIntoStages(problem, loop, request, plan, stages) : Status{});
    const std::string kernel = request.getKernelName(KernelVariant::Chain, problem.outputs[0].dtype);
    if (const auto* chain = stages.size() == 1 ? std::get_if<Chain>(&stages[0]) : nullptr) {
        chain->planLoop(kernel, plan);
        return {};
    }
    std::vector<BufferId> buffers(plan.firstScratch());
    std::iota(buffers.begin(), buffers.end(), 0);
    for (int64_t iteration = 0; iteration < loop.iterations; ++iteration) {
        for (const Stage& stage : stages) {
            if (const auto* chain = std::get_if<Chain>(&stage)) {
                chain->planIteration(kernel, iteration, plan);
                continue;
            }
            LoopCommand command = std::get<LoopCommand>(stage);
            for (LoopView& view : command.views) {
                view.offset += iteration * std::exchange(view.step, 0);
            }
            Plan subplan(problem);
            OPGEN_TRY(planGemmCommand(problem, command, 1, subplan));
            buffers = plan.append(std::move(subplan), buffers);  // all GEMMs share their scratch buffers
        }
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
