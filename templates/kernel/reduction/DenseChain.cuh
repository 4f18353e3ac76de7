// Two fully connected layers on a few rows, as in squeeze-and-excitation. Each block computes the whole hidden layer of
// one row, and then kBlockSize of its outputs.
#pragma once

#include "kernel/reduction/Primitives.cuh"

namespace MNN::CUDA::inline opgen {

OPGEN_DEVICE uint32_t roundUpToPacks(uint32_t count) {
    return (count + kProgramLanes - 1) / kProgramLanes * kProgramLanes;
}

// Returns output `index` to every thread of its group, or 0 past the last. `inputs` is padded with zeros, and
// `firstOffset` is that of output 0 in the epilogue's iteration space.
OPGEN_DEVICE float computeDenseOutput(const DenseLayerParams& layer, ProgramType type, const float* inputs,
                                      uint32_t index, uint32_t firstOffset) {
    const uint32_t pitch = roundUpToPacks(layer.inputCount);
    const uint32_t row = atMost(index, layer.outputCount - 1);
    const uint32_t step = kProgramLanes << layer.groupBits;
    const float bias = layer.bias != nullptr ? loadElement(layer.bias, type, row) : 0.0f;
    FloatPack sums = {};
    visitStorageType(type, [&](auto element) {
        using T = decltype(element);
        constexpr int kBatch = 16 / sizeof(T);  // loads in flight
        const T* const weights = static_cast<const T*>(layer.weights) + row * pitch;
#pragma unroll 1
        for (uint32_t first = threadIdx.x * kProgramLanes & (step - 1); first < pitch; first += kBatch * step) {
            Pack<T, kProgramLanes> packs[kBatch];
#pragma unroll
            for (int k = 0; k < kBatch; ++k) {
                packs[k] = packs[k].load(weights + atMost(first + k * step, pitch - kProgramLanes));
            }
#pragma unroll
            for (int k = 0; k < kBatch; ++k) {
                if (const uint32_t column = first + k * step; column < pitch) {
                    const FloatPack values = FloatPack::load(inputs + column);
                    clearPadding(packs[k], column, layer.inputCount);
#pragma unroll
                    for (int lane = 0; lane < kProgramLanes; ++lane) {
                        sums[lane] = fmaf(widen(packs[k][lane]), values[lane], sums[lane]);
                    }
                }
            }
        }
    });
    Pack<float, 1> result = {};
#pragma unroll
    for (const float sum : sums.lane) {
        result[0] += sum;
    }
    result[0] = groupAllReduce(result[0], layer.groupBits, 0, Plus()) + bias;
    runProgram<false>(layer.epilogue, firstOffset + row, result);
    return index < layer.outputCount ? minimum(maximum(result[0], layer.low), layer.high) : 0.0f;
}

OPGEN_DEVICE void computeDenseChain(const DenseChainParams& params) {
    __shared__ uint4 memory[kMaxDenseInputs / 4];
    float* const inputs = reinterpret_cast<float*>(memory);
    uint32_t row = blockIdx.x;
    const uint32_t firstOutput = divmod(row, params.blocksPerRow) * kBlockSize;
    const uint32_t inputCount = params.layers[0].inputCount;
    const uint32_t inputPitch = roundUpToPacks(inputCount);
    for (uint32_t column = threadIdx.x * kProgramLanes; column < inputPitch; column += kBlockSize * kProgramLanes) {
        visitStorageType(params.type, [&](auto element) {
            using T = decltype(element);
            FloatPack values = widened(
                Pack<T, kProgramLanes>::load(static_cast<const T*>(params.input) + (row * inputPitch + column)));
            clearPadding(values, column, inputCount);
            values.store(inputs + column);
        });
    }
#pragma unroll 1
    for (uint32_t depth = 0; depth < 2; ++depth) {
        const DenseLayerParams& layer = params.layers[depth];
        const uint32_t index = depth * firstOutput + (threadIdx.x >> layer.groupBits);
        const uint32_t outputPitch = roundUpToPacks(layer.outputCount);
        __syncthreads();
        const float value = computeDenseOutput(layer, params.type, inputs, index, row * outputPitch);
        __syncthreads();
        if (index < outputPitch && (threadIdx.x & ((1u << layer.groupBits) - 1)) == 0) {
            if (depth == 0) {
                inputs[index] = value;
            } else {
                storeElement(params.output, params.type, row * outputPitch + index, value);
            }
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
