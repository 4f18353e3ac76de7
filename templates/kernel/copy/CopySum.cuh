// The reducing strided copy: source elements with the same target offset are summed.
#pragma once

#include "kernel/copy/CopyLinear.cuh"

namespace MNN::CUDA::inline opgen {

// Deterministic: the order of additions depends only on the shape.
template <typename T>
OPGEN_DEVICE void copySums(const SumParams& params) {
    constexpr int kSubgroups = kBlockSize / kSubgroupSize;
    __shared__ Wide<T> partialSums[kSubgroups];

    const uint32_t outputIndex =
        blockIdx.x * (kBlockSize / params.threadsPerOutput) + threadIdx.x / params.threadsPerOutput;
    const uint32_t threadRank = threadIdx.x % params.threadsPerOutput;
    const CopyOffsets offsets =
        getCopyOffsets({params.buffers.sourceOffset, params.buffers.targetOffset},
                       atMost(outputIndex, params.outputCount - 1), params.keptAxes, params.keptRank);
    Wide<T> sum = 0;
    for (uint32_t i = threadRank; i < params.reductionSize; i += params.threadsPerOutput) {
        const uint32_t offset = getCopyOffsets(offsets, i, params.reducedAxes, params.reducedRank).source;
        sum += widen(static_cast<const T*>(params.buffers.source)[offset]);
    }
    if (params.threadsPerOutput >= kSubgroupSize) {
        for (int laneMask = kSubgroupSize / 2; laneMask > 0; laneMask /= 2) {
            sum += shuffleXor(sum, laneMask);
        }
    }
    if (params.threadsPerOutput == kBlockSize) {
        if (threadIdx.x % kSubgroupSize == 0) {
            partialSums[threadIdx.x / kSubgroupSize] = sum;
        }
        __syncthreads();
        sum = partialSums[0];
        for (int subgroup = 1; subgroup < kSubgroups; ++subgroup) {
            sum += partialSums[subgroup];
        }
    }
    if (threadRank == 0 && outputIndex < params.outputCount) {
        static_cast<T*>(params.buffers.target)[offsets.target] = narrow<T>(sum);
    }
}

}  // namespace MNN::CUDA::inline opgen
