// Parameters of the resampling kernels. Both images are packed, and each thread processes one vector of channels.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// The source coordinate is scale * t + offset, where t is an output coordinate or a grid value.
struct ResampleAxis {
    int extent;  // of the input
    float scale;
    float offset;
    float coefficient;  // passed to the filter's `weight` formula
};

struct ResampleParams {
    const void* input;
    const void* grid;
    void* output;
    uint32_t itemCount;  // [batch, bands, columns, vectors]; with a grid, all points are columns of one band
    FastDivmod vectors;
    FastDivmod columns;
    FastDivmod bands;
    uint32_t bandHeight;  // output rows per thread
    uint32_t rows;
    uint32_t channels;
    uint32_t inputPitch;  // between pixels
    uint32_t outputPitch;
    ResampleAxis axes[3];  // x, y, z
    uint32_t spatialRank;
    uint32_t zeroOutside;  // zero padding; otherwise coordinates are clamped to the border
    uint32_t reflects;     // grid values are first reflected into [-1, 1]
};

}  // namespace MNN::CUDA::inline opgen
