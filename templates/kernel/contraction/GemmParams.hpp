// Parameters of the implicit GEMM kernels, which multiply an [M, K] input by [N, K] weights. M indexes output pixels,
// and K the channels of each filter tap. A plain matrix is an image of height 1 with one tap. Offsets and pitches are
// in elements.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// The maximum number of horizontally fused GEMMs, which share their input and one launch.
constexpr int kMaxFusedGemms = 3;

// The K extent of a tensor-core tile, and the granularity of split-K, in vectors.
constexpr int kTileKVectors = 8;

// Channels per thread of the depthwise kernels, and pixels per thread of the `band` and `row` variants.
constexpr int kDepthwiseLanes = 4;
constexpr int kBandPixels = 4;

// Floats of padding per row of the accumulators in shared memory, to avoid bank conflicts.
constexpr int kAccumulatorPadding = 8;

// The tile loader has a bit for each depth tap of each of a thread's rows, in one register.
constexpr int kMaxDepthTaps = 8;

constexpr FastDivmod kUnitDivisor = {1, 1, 0};

// A spatial axis. Tap t of output o reads the input at origin + o * stride + t * step, or zero outside [0, extent).
struct GemmAxis {
    FastDivmod outputs;
    FastDivmod taps;
    int extent;
    int origin;
    int stride;
    int step;
    uint32_t inputPitch;
    uint32_t weightPitch;
    uint32_t outputPitch;

    // The phases of a transposed convolution that share a launch. Phase p has every phases-th output from p on, and
    // every phases-th weight from (firstTap + p) % phases on. Its origin is greater by (firstTap + p) / phases.
    FastDivmod phases = kUnitDivisor;
    uint32_t firstTap = 0;
};

// Batch b of an operand starts at offset + step * b, or at offset + step * min(indices[b], lastIndex).
struct BatchLayout {
    uint32_t offset;
    uint32_t step;
    const int32_t* indices;
    uint32_t lastIndex;
};

struct GemmTarget {
    const void* weights;
    const void* bias;  // or null
    void* output;
};

// output = clamp(activation(accumulator) + residual, low, high)
struct Epilogue {
    const void* residual;  // or null; has the layout of the output, but for its pitch
    int activation;        // 1-based index into kActivations, or 0 for none
    uint32_t clamps;
    float low;
    float high;
    uint32_t residualPitchExcess = 0;  // over the output's pitch between rows, modulo 2^32
};

struct GemmKernelParams {
    const void* input;
    GemmTarget targets[kMaxFusedGemms];
    Epilogue epilogue;

    uint32_t m;
    uint32_t n;
    uint32_t padding;    // columns beyond n in the last batch, which are filled with zeros
    uint32_t channels;   // per tap; each tap starts at a vector boundary
    FastDivmod batches;  // times the phases of y and of x, which vary fastest
    GemmAxis z = {kUnitDivisor, kUnitDivisor, 1, 0, 1, 0, 0, 0, 0};  // the depth: consecutive images, at their pitches
    GemmAxis y;
    GemmAxis x;
    uint32_t inputImage;  // pitches between images
    uint32_t outputImage;
    uint32_t weightRowPitch;
    BatchLayout inputs;
    BatchLayout weights;
    BatchLayout biases;
    BatchLayout outputs;
    uint32_t hasConstantWeights;  // no running kernel writes the weights

    // Derived by the planner from the fields above.
    FastDivmod vectorsPerTap;
    uint32_t vectorCount;        // K, in vectors
    uint32_t isOutputAligned;    // the output supports vectorised stores
    uint32_t isOutputScattered;  // the output rows have no uniform pitch
    uint32_t swapsAxes;          // for the depthwise `row` kernel: x describes the height, but for its outputPitch
    FastDivmod tilesM;
    FastDivmod tilesN;

    // Split-K: each block stores partial results. They are summed in a fixed order by the last block of the tile to
    // arrive, if there are `arrivalCounts`, and otherwise by a second launch.
    FastDivmod splits;
    uint32_t vectorsPerSplit;
    float* partials;  // [fused GEMMs, batches, splits, m, partialPitch], or null
    uint32_t partialPitch;
    uint32_t* arrivalCounts;  // for each tile, zero before and after the launch; or null
};

}  // namespace MNN::CUDA::inline opgen
