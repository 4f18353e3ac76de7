// Parameters of the GEMM kernels that also run the elementwise ops before and after them.
#pragma once

#include "kernel/contraction/GemmParams.hpp"
#include "kernel/elementwise/ProgramParams.hpp"

namespace MNN::CUDA::inline opgen {

// Bounds the shared memory for a prologue's coefficients.
constexpr uint32_t kMaxPrologueChannels = 2048;

// Replaces the input of a pointwise convolution by clamp(input * scale + bias, low, high). It runs in the main loop,
// where decoding a program would cost more than a separate launch.
struct GemmPrologue {
    uint32_t isEnabled;
    ProgramInput scale;  // indexed by channel; `data` may be null
    ProgramInput bias;
    float low;
    float high;
    uint32_t sharedOffset;  // of the tensor-core kernel's copy of the coefficients, in bytes
};

struct GemmFusionParams {
    GemmPrologue prologue;
    ElementwiseProgram epilogue;  // takes the place of the activation
    uint32_t rowStride;           // in the epilogue's iteration space
    uint32_t batchStride;
};

struct FusedGemmKernelParams {
    GemmKernelParams gemm;
    GemmFusionParams fusion;
};

}  // namespace MNN::CUDA::inline opgen
