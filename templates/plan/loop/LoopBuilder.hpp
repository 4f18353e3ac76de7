// What the `lowering` of a definition calls to express its op as copies and loops over matrices of floats.
#pragma once

#include "plan/loop/LoopMatrix.hpp"
#include "plan/loop/LoopPlan.hpp"

namespace MNN::CUDA::inline opgen {

// After a failure, it plans nothing more, and getStatus returns the reason.
class LoopBuilder {
public:
    LoopBuilder(const Problem& problem, const LoopRequest& request, Plan& plan);

    // The operand must have rows * columns elements.
    LoopMatrix getInput(int64_t index, int64_t rows, int64_t columns);
    LoopMatrix getOutput(int64_t index, int64_t rows, int64_t columns);
    LoopMatrix addScratch(int64_t rows, int64_t columns);

    // Plans a copy at once. The default `source` writes zeros.
    void planCopy(const LoopMatrix& target, const LoopMatrix& source = {});

    // These append a command to the body of the next loop. An operand of one row is broadcast. A GEMM multiplies
    // [M, K] by [N, K], and `operation` is a key of `fuses` or, without `b`, an activation.
    void addGemm(const LoopMatrix& target, const LoopMatrix& left, const LoopMatrix& right,
                 const LoopMatrix& bias = {});
    void addElementwise(const char* operation, const LoopMatrix& target, const LoopMatrix& a, const LoopMatrix& b = {});

    // Plans the commands since the last call.
    void planLoop(int64_t iterationCount);

    Status getStatus() const {
        return mStatus;
    }

private:
    LoopMatrix getOperand(const char* noun, const std::vector<TensorType>& types, int64_t index, LoopMatrix matrix);

    Problem mProblem;  // its further outputs are the scratch matrices
    const LoopRequest& mRequest;
    Plan& mPlan;
    std::vector<BufferId> mBuffers;  // of mPlan, for each operand of mProblem
    std::vector<LoopCommand> mCommands;
    Status mStatus;
};

}  // namespace MNN::CUDA::inline opgen
