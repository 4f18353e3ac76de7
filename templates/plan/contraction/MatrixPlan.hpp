// Plans matrix multiplications. An operand that is not K-major in aligned vectors is first copied into scratch.
#pragma once

#include "plan/contraction/GemmPlan.hpp"

namespace MNN::CUDA::inline opgen {

// In stored elements. Matrix b starts at offset + batchStride * b, or at offset + batchStride * indices[b].
struct StridedMatrix {
    BufferId buffer = kNoBuffer;
    int64_t offset = 0;
    int64_t batchStride = 0;
    int64_t outerStride = 0;  // along M; in the right operand, along N
    int64_t innerStride = 1;  // along K; in the output and the bias, along N
    BufferId indices = kNoBuffer;
};

struct BatchedGemm {
    DataType dtype;
    int64_t batchCount;
    int64_t m;
    int64_t k;
    int64_t n;
    StridedMatrix left;
    StridedMatrix right;
    StridedMatrix bias = {};  // optional
    StridedMatrix output = {};
    int64_t padding = 0;  // further columns of the output, which are zeroed
};

// Adds the copies of the operands to `plan`, and returns the GEMM that follows them.
Status buildGemm(BatchedGemm matrices, Plan& plan, Gemm& gemm);

Status planBatchedGemm(const BatchedGemm& matrices, Plan& plan);

// For an op on the last two axes of its inputs. A third input is a bias for each column.
struct MatrixRequest {
    bool transposeLeft = false;
    bool transposeRight = false;
};

Status getMatrixShape(const Problem& problem, const MatrixRequest& request, Ints& shape);
Status planMatrix(const Problem& problem, const MatrixRequest& request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
