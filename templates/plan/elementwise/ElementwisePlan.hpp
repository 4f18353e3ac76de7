// Compiles expressions into programs, and plans the kernel that does nothing but run one.
#pragma once

#include "kernel/elementwise/ProgramParams.hpp"
#include "plan/Expression.hpp"

namespace MNN::CUDA::inline opgen {

Status getProgramType(DataType dtype, ProgramType& type);

// `space` is the tensor whose stored offsets are the iteration space. Appends the members of `program` that point to
// buffers to `pointers`. Unless `isComplete`, the program is for runProgram<false>, and `space` has only
// whole packs.
Status compileProgram(const Expression& expression, const TensorType& space, bool isComplete,
                      ElementwiseProgram& program, std::vector<Pointer>& pointers);

// Uses the op's own kernels, if the expression is one operation on inputs that are broadcast or read in order.
// Otherwise returns false.
bool planSoleOperation(const Expression& expression, const TensorType& output, Plan& plan);

// Writes plan.output(). If `outputPitch` is not 0, that is its stride between pixels, or between rows if it is dense.
Status planElementwise(const Expression& expression, const TensorType& output, int64_t outputPitch, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
