// The prologue and the epilogue program of a fused GEMM. The other GEMM kernels get NoFusion instead.
#pragma once

#include "kernel/contraction/FusedGemmParams.hpp"
#include "kernel/elementwise/Program.cuh"

namespace MNN::CUDA::inline opgen {

template <int Lanes>
struct PrologueCoefficients {
    Pack<float, Lanes> scale;
    Pack<float, Lanes> bias;
};

struct GemmFusion {
    static constexpr bool kIsEnabled = true;
    static constexpr int kLanes = kProgramLanes;

    const GemmFusionParams& params;

    OPGEN_DEVICE bool hasPrologue() const {
        return params.prologue.isEnabled;
    }

    OPGEN_DEVICE bool hasEpilogue() const {
        return params.epilogue.instructionCount > 0;
    }

    // Channels from `channelCount` on get zeros.
    template <int Lanes>
    OPGEN_DEVICE PrologueCoefficients<Lanes> loadCoefficients(uint32_t channel, uint32_t channelCount) const {
        const auto load = [&](const ProgramInput& input, float fallback) {
            auto values = Pack<float, Lanes>::filled(fallback);
            if (input.data != nullptr && channel < channelCount) {
                loadInput<false>(input, channel, values);
            }
            clearPadding(values, channel, channelCount);
            return values;
        };
        return {load(params.prologue.scale, 1), load(params.prologue.bias, 0)};
    }

    template <typename T, int Lanes>
    OPGEN_DEVICE Pack<T, Lanes> applyPrologue(const Pack<T, Lanes>& inputs,
                                              const PrologueCoefficients<Lanes>& coefficients) const {
        Pack<float, Lanes> values = widened(inputs);
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            values[lane] = clampValue(fmaf(values[lane], coefficients.scale[lane], coefficients.bias[lane]),
                                      params.prologue.low, params.prologue.high);
        }
        return narrowed<T>(values);
    }

    // Copies the coefficients of the block's K range to shared memory, one entry for each vector of the input.
    template <int Lanes>
    OPGEN_DEVICE void stageCoefficients(const GemmKernelParams& gemm, uint32_t split, char* memory) const {
#pragma unroll 1
        for (uint32_t vector = threadIdx.x; vector < gemm.vectorsPerSplit; vector += kBlockSize) {
            const auto [scale, bias] =
                loadCoefficients<Lanes>((split * gemm.vectorsPerSplit + vector) * Lanes, gemm.channels);
            scale.store(getStagedCoefficients<Lanes>(memory, vector));
            bias.store(getStagedCoefficients<Lanes>(memory, gemm.vectorsPerSplit + vector));
        }
        __syncthreads();
    }

    template <int Lanes>
    OPGEN_DEVICE PrologueCoefficients<Lanes> loadStagedCoefficients(const GemmKernelParams& gemm, char* memory,
                                                                    uint32_t vector) const {
        return {Pack<float, Lanes>::load(getStagedCoefficients<Lanes>(memory, vector)),
                Pack<float, Lanes>::load(getStagedCoefficients<Lanes>(memory, gemm.vectorsPerSplit + vector))};
    }

    template <int Lanes>
    OPGEN_DEVICE float* getStagedCoefficients(char* memory, uint32_t index) const {
        return reinterpret_cast<float*>(memory + params.prologue.sharedOffset) + index * Lanes;
    }

    template <int Lanes>
    OPGEN_DEVICE void runEpilogue(uint32_t batch, uint32_t row, uint32_t column, Pack<float, Lanes>& values) const {
        runProgram<false>(params.epilogue, batch * params.batchStride + row * params.rowStride + column, values);
    }
};

}  // namespace MNN::CUDA::inline opgen
