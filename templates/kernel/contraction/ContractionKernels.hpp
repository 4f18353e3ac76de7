#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

const KernelEntry* getContractionKernels();

#if OPGEN_TENSOR_CORES
// Whether the code that the current device runs was compiled for sm_80 or later.
bool hasTensorCoreKernels();

#endif
}  // namespace MNN::CUDA::inline opgen
