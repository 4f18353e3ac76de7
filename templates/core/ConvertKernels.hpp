#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

const KernelEntry* getConvertKernels();

// Whether nvcc compiled the kernels for exactly this compute capability. False with any other compiler.
bool isCompiledFor(int major, int minor);

}  // namespace MNN::CUDA::inline opgen
