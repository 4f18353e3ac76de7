// Turns a GEMM into launches: chooses its split-K factor and its tile.
#pragma once

#include "kernel/contraction/ContractionKernels.hpp"
#include "kernel/contraction/FusedGemmParams.hpp"
#include "kernel/copy/CopyParams.hpp"
#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

// The kernels' parameters, and the buffers that their pointers are bound to.
struct Gemm {
    struct Target {
        BufferId weights;
        BufferId bias;
        BufferId output;
    };

    struct Fusion {
        GemmFusionParams params{};
        BufferId scale = kNoBuffer;
        BufferId bias = kNoBuffer;
        std::vector<BufferId> epilogueInputs;
    };

    DataType dtype;
    bool isDepthwise = false;
    GemmKernelParams params{};
    BufferId input = kNoBuffer;
    std::vector<Target> targets;
    BufferId residual = kNoBuffer;
    BufferId inputIndices = kNoBuffer;
    BufferId weightIndices = kNoBuffer;
    BufferId partials = kNoBuffer;
    BufferId arrivalCounts = kNoBuffer;  // zeros, of getArrivalCountBytes. With them, split-K needs no second launch
    std::shared_ptr<Fusion> fusion;      // or null
};

// Whether each output reads only the input at its own position.
bool isPointwise(const GemmAxis& axis);

// Whether the depthwise `row` kernel can reuse inputs along `axis`. No other depthwise kernel has a depth axis.
bool supportsDepthwiseRows(const GemmAxis& axis);

bool usesDepthwiseRows(const GemmKernelParams& params);

// For float32, this is also whether the operands are rounded to TF32.
bool usesTensorCores(const Gemm& gemm, const DeviceLimits& device);

// Derives the remaining parameters from the shape, and adds scratch for split-K. The split-K factor does not depend on
// the tile, so every tile gives bitwise identical results.
void prepareGemm(Gemm& gemm, Plan& plan);

int64_t getArrivalCountBytes(const Gemm& gemm);

// Of the busiest multiprocessor, with the best tile.
int64_t estimateCycles(const Gemm& gemm, const DeviceLimits& device);

// Returns the indices of the tiles that suit a prepared GEMM, by ascending estimated cost.
std::vector<int> rankTiles(const Gemm& gemm, const DeviceLimits& device);

void addGemmLaunches(Gemm gemm, int tileIndex, Plan& plan);

// Prepares `gemm`, and adds its launches with the first of the ranked tiles.
void planGemm(Gemm gemm, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
