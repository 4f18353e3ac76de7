// Compiles consecutive commands of a loop into a program for the chain kernel: optionally a small GEMM, and then
// elementwise commands of one size. Values pass from one command to the next in fp32.
#pragma once

#include "kernel/loop/LoopParams.hpp"
#include "plan/Command.hpp"
#include "plan/contraction/MatrixPlan.hpp"
#include "plan/loop/LoopMatrix.hpp"

namespace MNN::CUDA::inline opgen {

inline int64_t countElements(const LoopCommand& command) {
    return command.size[0] * command.size[1] * command.size[2];
}

// Returns the copy from iteration 0 of `view` to the linear indices of the elementwise `command`.
StridedCopy mapToElements(const LoopCommand& command, const LoopView& view);

// Returns the GEMM of the transposed result. `gemm` must have no bias.
BatchedGemm transposeGemm(BatchedGemm gemm);

class Chain {
public:
    // An empty chain over the elements of `command`.
    Chain(const LoopCommand& command, DataType dtype, int64_t iterationCount);

    // A chain that starts with `gemm`, whose batches are the iterations. The columns of its result are split into gates
    // of `elementCount` elements each. Returns nothing if the GEMM needs launches of its own.
    static std::optional<Chain> fromGemm(BatchedGemm gemm, int64_t elementCount, const Plan& plan);

    // `op` has the opcodes of `command`. Returns false if the command needs another launch, and then leaves the chain
    // unspecified.
    bool append(const LoopCommand& command, ChainOp op);

    void planIteration(const std::string& kernel, int64_t iteration, Plan& plan) const;

    // Plans all iterations of a loop whose body is this chain alone.
    void planLoop(const std::string& kernel, Plan& plan) const;

private:
    struct Access {
        LoopMatrix matrix;
        uint8_t slot = 0;
    };

    struct LaunchOptions {
        int64_t firstIteration;
        int64_t iterationCount;
        size_t storeCount;
        size_t lastStoreCount;
        bool hasStableWeights;
    };

    Chain(int64_t rows, int64_t columns, DataType dtype, int64_t iterationCount)
        : mRows(rows), mColumns(columns), mDataType(dtype), mIterationCount(iterationCount) {}

    std::optional<LoopMatrix> toMatrix(const LoopCommand& command, const LoopView& view) const;
    uint8_t addRead(const LoopMatrix& matrix);
    void addWrite(const LoopMatrix& matrix, uint8_t slot);
    bool hasHazard(const LoopMatrix& written) const;
    bool isReadInLoop(const LoopMatrix& written) const;
    bool areRowsIndependent() const;
    void addLaunch(const std::string& kernel, const LaunchOptions& options, Plan& plan) const;

    int64_t mRows;
    int64_t mColumns;
    DataType mDataType;
    int64_t mIterationCount;
    int64_t mGateCount = 0;
    LoopMatrix mState;    // [mRows, K]
    LoopMatrix mWeights;  // [mGateCount * mColumns, K]
    int mFirstOpSlot = kChainSlots;
    std::vector<Access> mLoads;
    std::vector<ChainOp> mOps;
    std::vector<Access> mStores;
};

}  // namespace MNN::CUDA::inline opgen
