// The loop kernels. They are deterministic, because each output element has one writer.
#pragma once

#include "kernel/Device.cuh"
#include "kernel/loop/LoopParams.hpp"

namespace MNN::CUDA::inline opgen {

OPGEN_DEVICE bool isValidIndex(const IndexMapping& mapping, int32_t index) {
    return static_cast<uint32_t>(index) - mapping.minIndex < mapping.validCount;
}

OPGEN_DEVICE uint32_t getRunOffset(const IndexMapping& mapping, int32_t index) {
    return mapping.offset + static_cast<uint32_t>(index) * mapping.step;
}

// Loads `count` contiguous elements, at most a vector. Alignment depends on the indices, so it is checked at run time.
template <typename T>
OPGEN_DEVICE Pack<T, kVectorLanes<T>> loadRun(const T* data, uint32_t offset, uint32_t count) {
    constexpr uint32_t kLanes = kVectorLanes<T>;
    if (offset % kLanes == 0 && count >= kLanes) {
        return Pack<T, kLanes>::load(data + offset);
    }
    Pack<T, kLanes> pack;
#pragma unroll
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
        pack[lane] = lane < count ? (data + offset)[lane] : T{};
    }
    return pack;
}

template <typename T, int Lanes>
OPGEN_DEVICE void storeRun(T* data, uint32_t offset, uint32_t count, const Pack<T, Lanes>& pack) {
    if (offset % Lanes == 0 && count >= Lanes) {
        pack.store(data + offset);
        return;
    }
#pragma unroll
    for (uint32_t lane = 0; lane < Lanes; ++lane) {
        if (lane < count) {
            (data + offset)[lane] = pack[lane];
        }
    }
}

// The source of an output element.
struct GatherCoord {
    uint32_t column;
    uint32_t offset;  // excluding getRunOffset(index)
    int32_t index;

    OPGEN_DEVICE GatherCoord() {}

    OPGEN_DEVICE GatherCoord(const GatherParams& params, uint32_t element) {
        element = atMost(element, params.elementCount - 1);
        column = divmod(element, params.runLength);
        index = params.indices[divmod(element, params.runCount)];
        offset = element * params.outerStride + column;
    }
};

// Each thread stores whole vectors of the output. An out-of-range index yields zeros.
template <typename T>
OPGEN_DEVICE void gatherRuns(const GatherParams& params) {
    constexpr int kLanes = kVectorLanes<T>;
    const T* input = static_cast<const T*>(params.input);
    const auto getElement = [&](int k) {
        return ((blockIdx.x * params.vectorsPerThread + k) * kBlockSize + threadIdx.x) * kLanes;
    };

    GatherCoord coords[kGatherVectors];
#pragma unroll
    for (int k = 0; k < kGatherVectors; ++k) {
        coords[k] = GatherCoord(params, getElement(k));
    }
    Pack<T, kLanes> packs[kGatherVectors] = {};
#pragma unroll
    for (int k = 0; k < kGatherVectors; ++k) {
        if (k >= params.vectorsPerThread) {
            continue;
        }
        if (coords[k].column + kLanes > params.runLength.value) {
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) {
                const GatherCoord coord(params, getElement(k) + lane);
                if (isValidIndex(params.mapping, coord.index)) {
                    packs[k][lane] = input[coord.offset + getRunOffset(params.mapping, coord.index)];
                }
            }
        } else if (isValidIndex(params.mapping, coords[k].index)) {
            packs[k] = loadRun(input, coords[k].offset + getRunOffset(params.mapping, coords[k].index), kLanes);
        }
    }
#pragma unroll
    for (int k = 0; k < kGatherVectors; ++k) {
        if (k < params.vectorsPerThread && getElement(k) < params.elementCount) {
            storeRun(static_cast<T*>(params.output), getElement(k), params.elementCount - getElement(k), packs[k]);
        }
    }
}

// Of duplicate indices, the last one overwrites, or the first one fuses all in order. Out-of-range indices are skipped.
template <typename Rule>
OPGEN_DEVICE void scatterRuns(const ScatterParams& params) {
    using T = typename Rule::Element;
    constexpr int kLanes = kVectorLanes<T>;

    uint32_t run = blockIdx.x * kBlockSize + threadIdx.x;
    const uint32_t column = divmod(run, params.vectorsPerRun) * kLanes;
    if (run >= params.runCount) {
        return;
    }
    const int32_t index = params.indices[run];
    const auto hasSameIndex = [&](uint32_t other) { return other < params.runCount && params.indices[other] == index; };
    if (!isValidIndex(params.mapping, index) || hasSameIndex(params.fuse == kOverwrite ? run + 1 : run - 1)) {
        return;
    }
    T* output = static_cast<T*>(params.output);
    const uint32_t target = getRunOffset(params.mapping, index) + column;
    const uint32_t count = params.runLength - column;
    const auto loadUpdate = [&] {
        return loadRun(static_cast<const T*>(params.input), params.iterations[run] * params.runLength + column, count);
    };
    if (params.fuse == kOverwrite) {
        storeRun(output, target, count, loadUpdate());
        return;
    }
    auto results = widened(loadRun<T>(output, target, count));
    do {
        const auto values = widened(loadUpdate());
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
            results[lane] = Rule::fuse(params.fuse, results[lane], values[lane]);
        }
    } while (hasSameIndex(++run));
    storeRun(output, target, count, narrowed<T>(results));
}

// Each thread inverts every copy's target mapping for its output elements, and rounds once at the end.
template <typename Rule>
OPGEN_DEVICE void overlayCopies(const OverlayParams& params) {
    using T = typename Rule::Element;
    const auto getElement = [&](int k) { return (blockIdx.x * kOverlayElements + k) * kBlockSize + threadIdx.x; };

    Wide<T> results[kOverlayElements] = {};
    for (uint32_t copyIndex = 0; copyIndex < params.copyCount; ++copyIndex) {
        const OverlayCopy copy = params.copies[copyIndex];
        bool isCovered[kOverlayElements];
        T values[kOverlayElements];
#pragma unroll
        for (int k = 0; k < kOverlayElements; ++k) {
            uint32_t remainder = getElement(k) - copy.targetOffset;
            uint32_t source = copy.sourceOffset;
            isCovered[k] = getElement(k) >= copy.targetOffset;
#pragma unroll
            for (const OverlayCopy::Axis& axis : copy.axes) {
                uint32_t coordinate = remainder;
                remainder = divmod(coordinate, axis.targetStride);
                isCovered[k] &= coordinate < axis.size;
                source += coordinate * axis.sourceStride;
            }
            isCovered[k] &= remainder == 0;
            values[k] = isCovered[k] ? static_cast<const T*>(params.input)[source] : T{};
        }
#pragma unroll
        for (int k = 0; k < kOverlayElements; ++k) {
            results[k] = isCovered[k] ? Rule::fuse(params.fuse, results[k], widen(values[k])) : results[k];
        }
    }
#pragma unroll
    for (int k = 0; k < kOverlayElements; ++k) {
        if (getElement(k) < params.elementCount) {
            static_cast<T*>(params.output)[getElement(k)] = narrow<T>(results[k]);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
