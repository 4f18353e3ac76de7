// Parameters of the pooling kernels. Both tensors are packed, and each thread processes one vector of channels.
#pragma once

#include "kernel/reduce/ReduceParams.hpp"

namespace MNN::CUDA::inline opgen {

struct WindowAxis {
    int extent;  // of the input
    int kernel;
    int stride;
    int padBegin;
    int padEnd;
};

struct WindowParams {
    const void* input;
    void* output;
    int32_t* positions;
    uint32_t itemCount;  // [batch, bands, outputWidth, vectors]
    FastDivmod vectors;
    FastDivmod outputWidth;
    FastDivmod bands;
    uint32_t bandHeight;  // output rows per thread
    uint32_t outputHeight;
    uint32_t channels;
    uint32_t inputPitch;  // between pixels
    uint32_t outputPitch;
    WindowAxis y;
    WindowAxis x;
    uint32_t countsPadding;
};

}  // namespace MNN::CUDA::inline opgen
