#include "plan/loop/LoopBuilder.hpp"

#include <numeric>
#include <utility>

#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Appends `matrix`, unless it is absent, with its rows and columns along those axes of the command.
void addView(LoopCommand& command, const LoopMatrix& matrix, int rowAxis, int columnAxis) {
    if (matrix.buffer != kNoBuffer) {
        LoopView& view = command.views.emplace_back(LoopView{matrix.buffer, matrix.offset, {}, matrix.step, kNoBuffer});
        view.stride[rowAxis] = matrix.rows == command.size[rowAxis] ? matrix.rowStride : 0;
        view.stride[columnAxis] = matrix.columnStride;
    }
}

}  // namespace

LoopBuilder::LoopBuilder(const Problem& problem, const LoopRequest& request, Plan& plan)
    : mProblem(problem), mRequest(request), mPlan(plan), mBuffers(plan.firstScratch()) {
    std::iota(mBuffers.begin(), mBuffers.end(), 0);
}

LoopMatrix LoopBuilder::getOperand(const char* noun, const std::vector<TensorType>& types, int64_t index,
                                   LoopMatrix matrix) {
    if (mStatus.ok() && (index >= static_cast<int64_t>(types.size()) || !types[index].isFlat() ||
                         types[index].count() != matrix.rows * matrix.columns)) {
        mStatus = {noun + std::to_string(index) + " must be dense, with the element count of " +
                   formatInts({matrix.rows, matrix.columns})};
    }
    return matrix;
}

LoopMatrix LoopBuilder::getInput(int64_t index, int64_t rows, int64_t columns) {
    return getOperand("input ", mProblem.inputs, index, {static_cast<BufferId>(index), 0, rows, columns, columns});
}

LoopMatrix LoopBuilder::getOutput(int64_t index, int64_t rows, int64_t columns) {
    const BufferId buffer = mPlan.output(static_cast<int>(index));
    return getOperand("output ", mProblem.outputs, index, {buffer, 0, rows, columns, columns});
}

LoopMatrix LoopBuilder::addScratch(int64_t rows, int64_t columns) {
    const TensorType type = {mProblem.outputs[0].dtype, Layout::Dense, {rows, columns}};
    mStatus = mStatus.ok() ? requireIndexable(type) : mStatus;
    mProblem.outputs.push_back(type);
    mBuffers.push_back(mPlan.addScratch(mStatus.ok() ? type.storedBytes() : 0));
    return {static_cast<BufferId>(mBuffers.size()) - 1, 0, rows, columns, columns};
}

void LoopBuilder::planCopy(const LoopMatrix& target, const LoopMatrix& source) {
    if (!mStatus.ok() || target.rows * target.columns == 0) {
        return;
    }
    StridedCopy copy = makeZeroFill(target.offset, target.columns, target.rows, target.rowStride);
    if (source.buffer != kNoBuffer) {
        copy = {mBuffers[source.buffer],
                source.offset,
                target.offset,
                {{target.rows, source.rowStride, target.rowStride},
                 {target.columns, source.columnStride, target.columnStride}}};
    }
    planCopies(mPlan, {simplifyCopy(std::move(copy))}, mBuffers[target.buffer], mProblem.outputs[0].dtype);
}

void LoopBuilder::addGemm(const LoopMatrix& target, const LoopMatrix& left, const LoopMatrix& right,
                          const LoopMatrix& bias) {
    LoopCommand& command =
        mCommands.emplace_back(LoopCommand{{target.rows, left.columns, target.columns}, {}, kGemmOperation, {}});
    addView(command, target, 0, 2);
    addView(command, left, 0, 1);
    addView(command, right, 2, 1);
    addView(command, bias, 0, 2);
}

void LoopBuilder::addElementwise(const char* operation, const LoopMatrix& target, const LoopMatrix& a,
                                 const LoopMatrix& b) {
    LoopCommand& command = mCommands.emplace_back(LoopCommand{{1, target.rows, target.columns}, {}, operation, {}});
    for (const LoopMatrix& matrix : {target, a, b}) {
        addView(command, matrix, 1, 2);
    }
}

void LoopBuilder::planLoop(int64_t iterationCount) {
    const std::vector<LoopCommand> commands = std::exchange(mCommands, {});
    if (mStatus.ok()) {
        Plan subplan(mProblem);
        mStatus = planSequence(mProblem, {{}, commands, iterationCount}, mRequest, subplan);
        mPlan.append(std::move(subplan), mBuffers);
    }
}

}  // namespace MNN::CUDA::inline opgen
