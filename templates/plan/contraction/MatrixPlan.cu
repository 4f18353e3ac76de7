#include "plan/contraction/MatrixPlan.hpp"

#include <utility>

#include "plan/NodeKind.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// The number of distinct matrices that the GEMM may access.
int64_t countMatrices(const StridedMatrix& matrix, const BatchedGemm& matrices, const Plan& plan) {
    if (matrix.batchStride == 0) {
        return 1;
    }
    const int64_t available = plan.bytes(matrix.buffer) / getElementSize(matrices.dtype) - matrix.offset;
    return matrix.indices == kNoBuffer ? matrices.batchCount : std::max<int64_t>(available / matrix.batchStride, 1);
}

// Copies `count` matrices of [rows, columns] into rows of `pitch`.
StridedCopy makeMatrixCopy(const StridedMatrix& matrix, int64_t count, int64_t rows, int64_t columns, int64_t pitch) {
    const StridedAxis batchAxis = {count, matrix.batchStride, rows * pitch};
    return {matrix.buffer,
            matrix.offset,
            0,
            {batchAxis, {rows, matrix.outerStride, pitch}, {columns, matrix.innerStride, 1}}};
}

Status checkBounds(const StridedMatrix& matrix, int64_t rows, int64_t columns, const BatchedGemm& matrices,
                   const Plan& plan) {
    if (matrix.buffer == kNoBuffer || columns == 0) {
        return {};
    }
    const OffsetRange range =
        makeMatrixCopy(matrix, countMatrices(matrix, matrices, plan), rows, columns, columns).getSourceRange();
    OPGEN_TRY(require(matrix.indices == kNoBuffer || plan.bytes(matrix.indices) >= matrices.batchCount * 4,
                      "there are fewer indices than matrices"));
    return require(range.low >= 0 && range.high < plan.bytes(matrix.buffer) / getElementSize(matrices.dtype),
                   "a matrix is out of its tensor's bounds");
}

// Leaves `matrix`, or a copy of it, in the layout that the kernels read.
Status stageOperand(StridedMatrix& matrix, int64_t rows, const BatchedGemm& matrices, Plan& plan, BatchLayout& layout) {
    const int64_t k = matrices.k;
    OPGEN_TRY(checkBounds(matrix, rows, k, matrices, plan));
    const int64_t count = countMatrices(matrix, matrices, plan);
    const int64_t lanes = kVectorBytes / getElementSize(matrices.dtype);
    const int64_t pitch = roundUp(k, lanes);
    matrix.outerStride = rows > 1 ? matrix.outerStride : pitch;
    const int64_t strides = matrix.offset | (count > 1 ? matrix.batchStride : 0) | matrix.outerStride;
    // The GPU fetches a row's last vector whole, so all of it must be in the buffer and initialised.
    const bool overruns = k % lanes != 0 && plan.bytes(matrix.buffer) % kVectorBytes != 0;
    if (k > 0 && (matrix.innerStride != 1 || strides % lanes != 0 || overruns)) {
        const TensorType staged = {matrices.dtype, Layout::Dense, {count, rows, pitch}};
        OPGEN_TRY(requireIndexable(staged));
        const BufferId scratch = plan.addScratch(staged.storedBytes());
        planPaddedCopy(plan, makeMatrixCopy(matrix, count, rows, k, pitch), scratch, staged);
        matrix = {scratch, 0, rows * pitch, pitch, 1, matrix.indices};
    }
    layout = {static_cast<uint32_t>(matrix.offset), static_cast<uint32_t>(count > 1 ? matrix.batchStride : 0), nullptr,
              static_cast<uint32_t>(count - 1)};
    return {};
}

// An axis of `count` outputs with one tap each.
GemmAxis makePointwiseAxis(int64_t count, uint32_t inputPitch, uint32_t outputPitch) {
    return {makeFastDivmod(count), makeFastDivmod(1), static_cast<int>(count), 0, 1, 0, inputPitch, 0, outputPitch};
}

// An input of the op, as a batch of [rows, k] matrices. A vector is one row.
struct MatrixOperand {
    StridedMatrix matrix;
    Ints batchShape;
    int64_t rows = 1;
    int64_t k = 0;
};

Status readOperand(const Problem& problem, BufferId input, bool isKMajor, MatrixOperand& operand) {
    const TensorType& type = problem.inputs[input];
    const int rank = type.rank();
    OPGEN_TRY(require(rank > 0, "an operand is a scalar"));
    OPGEN_TRY(require(!type.isPacked() || rank == 2, "NC4HW4 is supported at rank 2 only"));
    operand.matrix.buffer = input;
    operand.k = type.shape[0];
    if (rank > 1) {
        const int kAxis = rank - (isKMajor ? 1 : 2);
        const int rowAxis = rank - (isKMajor ? 2 : 1);
        operand.batchShape.assign(type.shape.begin(), type.shape.end() - 2);
        operand.rows = type.shape[rowAxis];
        operand.k = type.shape[kAxis];
        operand.matrix = {input, 0, operand.rows * operand.k, type.strides()[rowAxis], type.strides()[kAxis]};
    }
    return {};
}

int64_t countElements(const Ints& shape) {
    return TensorType{DataType::Int32, Layout::Dense, shape}.count();
}

// Fills in the sizes and both operands of `matrices`, and the output's `shape`.
Status readOperands(const Problem& problem, const MatrixRequest& request, BatchedGemm& matrices, Ints& shape) {
    MatrixOperand left;
    MatrixOperand right;
    OPGEN_TRY(readOperand(problem, 0, !request.transposeLeft, left));
    OPGEN_TRY(readOperand(problem, 1, request.transposeRight, right));
    if (left.k != right.k) {
        return {"shapes " + formatInts(problem.inputs[0].shape) + " and " + formatInts(problem.inputs[1].shape) +
                " differ in K"};
    }
    const size_t rank = std::max(left.batchShape.size(), right.batchShape.size());
    for (MatrixOperand* operand : {&left, &right}) {
        operand->batchShape.insert(operand->batchShape.begin(), rank - operand->batchShape.size(), 1);
        operand->matrix.batchStride *= countElements(operand->batchShape) != 1;
    }
    const bool broadcastsLeft = countElements(left.batchShape) == 1;
    OPGEN_TRY(require(left.batchShape == right.batchShape || broadcastsLeft || countElements(right.batchShape) == 1,
                      "the batch shapes must be equal, or one operand a single matrix"));
    shape = broadcastsLeft ? right.batchShape : left.batchShape;
    matrices = {
        problem.inputs[0].dtype, countElements(shape), left.rows, left.k, right.rows, left.matrix, right.matrix};
    shape.insert(shape.end(), problem.inputs[0].rank() > 1, left.rows);
    shape.insert(shape.end(), problem.inputs[1].rank() > 1, right.rows);
    return {};
}

}  // namespace

Status buildGemm(BatchedGemm matrices, Plan& plan, Gemm& gemm) {
    auto& [dtype, batchCount, m, k, n, left, right, bias, output, padding] = matrices;
    const auto isContiguousBatch = [&](const StridedMatrix& matrix) {
        return matrix.indices == kNoBuffer && matrix.batchStride == matrices.m * matrix.outerStride;
    };
    if (right.batchStride == 0 && bias.batchStride == 0 && isContiguousBatch(left) && isContiguousBatch(output)) {
        m *= std::exchange(batchCount, 1);
    }
    OPGEN_TRY(checkBounds(output, m, n, matrices, plan));
    OPGEN_TRY(checkBounds(bias, 1, n, matrices, plan));

    GemmKernelParams& params = gemm.params;
    OPGEN_TRY(stageOperand(left, m, matrices, plan, params.inputs));
    OPGEN_TRY(stageOperand(right, n, matrices, plan, params.weights));
    gemm.dtype = dtype;
    gemm.input = left.buffer;
    gemm.targets = {{right.buffer, bias.buffer, output.buffer}};
    gemm.inputIndices = left.indices;
    gemm.weightIndices = right.indices;
    params.m = static_cast<uint32_t>(m);
    params.n = static_cast<uint32_t>(n);
    params.padding = static_cast<uint32_t>(padding);
    params.channels = static_cast<uint32_t>(k);
    params.batches = makeFastDivmod(batchCount);
    params.y = makePointwiseAxis(1, 0, 0);
    params.x = makePointwiseAxis(m, static_cast<uint32_t>(left.outerStride), static_cast<uint32_t>(output.outerStride));
    params.weightRowPitch = static_cast<uint32_t>(right.outerStride);
    params.biases = {static_cast<uint32_t>(bias.offset), static_cast<uint32_t>(bias.batchStride), nullptr, 0};
    params.outputs = {static_cast<uint32_t>(output.offset), static_cast<uint32_t>(output.batchStride), nullptr, 0};
    return {};
}

Status planBatchedGemm(const BatchedGemm& matrices, Plan& plan) {
    if (matrices.batchCount == 0 || matrices.m == 0 || matrices.n == 0) {
        return {};
    }
    Gemm gemm;
    OPGEN_TRY(buildGemm(matrices, plan, gemm));
    planGemm(std::move(gemm), plan);
    const int64_t writtenCount = matrices.batchCount * matrices.m * (matrices.n + matrices.padding);
    if (matrices.output.buffer == plan.output() && plan.firstScratch() == plan.output() + 1 &&
        writtenCount * getElementSize(matrices.dtype) == plan.bytes(plan.output())) {
        setNodeKind(plan, GemmNode{matrices});
    }
    return {};
}

Status getMatrixShape(const Problem& problem, const MatrixRequest& request, Ints& shape) {
    BatchedGemm matrices{};
    return readOperands(problem, request, matrices, shape);
}

Status planMatrix(const Problem& problem, const MatrixRequest& request, Plan& plan) {
    const TensorType& output = problem.outputs[0];
    BatchedGemm matrices{};
    Ints shape;
    OPGEN_TRY(readOperands(problem, request, matrices, shape));
    // If an input is a vector, MNN gives the output's axes in the other order.
    OPGEN_TRY(require(
        output.count() == countElements(shape) && (!output.isPacked() || (output.shape == shape && shape.size() == 2)),
        "the output does not have the shape of the matrix product"));
    matrices.padding = output.padding();
    matrices.output = {plan.output(), 0, matrices.m * (matrices.n + matrices.padding), matrices.n + matrices.padding};
    if (problem.inputs.size() > 2) {
        const TensorType& bias = problem.inputs[2];
        OPGEN_TRY(require(bias.count() == matrices.n && bias.isFlat(), "the bias must have one value for each column"));
        matrices.bias.buffer = 2;
    }
    return planBatchedGemm(matrices, plan);
}

}  // namespace MNN::CUDA::inline opgen
