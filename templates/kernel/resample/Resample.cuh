// Resampling kernels. A separable filter has kTaps adjacent taps per axis. It defines the first tap, and each tap's
// weight as a function of its distance from the source coordinate.
#pragma once

#include "kernel/Pixels.cuh"
#include "kernel/resample/ResampleParams.hpp"

namespace MNN::CUDA::inline opgen {

template <typename Filter>
struct Taps {
    int first;
    float weight[Filter::kTaps];

    OPGEN_DEVICE Taps(const ResampleAxis& axis, float t) {
        // Rounded twice, as in MNN's CPU backend. An FMA could move a coordinate across a pixel boundary.
        const float coordinate = Filter::source(fmaf(t, axis.scale, 0.0f) + axis.offset);
        const float start = Filter::first(coordinate);
        first = static_cast<int>(fminf(fmaxf(start, -Filter::kTaps), static_cast<float>(axis.extent)));
#pragma unroll
        for (int tap = 0; tap < Filter::kTaps; ++tap) {
            weight[tap] = Filter::weight(fabsf(start + static_cast<float>(tap) - coordinate), axis.coefficient);
        }
    }
};

template <int Lanes>
OPGEN_DEVICE void addWeighted(Pack<float, Lanes>& sum, const Pack<float, Lanes>& values, float weight, bool isFirst) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        sum[lane] = isFirst ? values[lane] * weight : fmaf(values[lane], weight, sum[lane]);
    }
}

// Filters one row of pixels along x. `isInBounds` is false for a row in the zero padding.
template <typename Filter, bool MayBeZero, typename T>
OPGEN_DEVICE auto filterRow(const ResampleParams& params, const T* row, const Taps<Filter>& taps, bool isInBounds) {
    constexpr int kLanes = kVectorLanes<T>;
    Pack<T, kLanes> packs[Filter::kTaps] = {};
#pragma unroll
    for (int tap = 0; tap < Filter::kTaps; ++tap) {
        const int x = clamped(taps.first + tap, 0, params.axes[0].extent - 1);
        if (!MayBeZero || !params.zeroOutside || (isInBounds && x == taps.first + tap)) {
            packs[tap] = Pack<T, kLanes>::load(row + x * params.inputPitch);
        }
    }
    Pack<float, kLanes> sum = {};
#pragma unroll
    for (int tap = 0; tap < Filter::kTaps; ++tap) {
        addWeighted(sum, widened(packs[tap]), taps.weight[tap], tap == 0);
    }
    return sum;
}

// Each thread computes a band of output rows, and caches the filtered source rows that consecutive ones share.
template <typename Filter>
OPGEN_DEVICE void resampleRows(const ResampleParams& params) {
    using T = typename Filter::Element;
    constexpr int kLanes = kVectorLanes<T>;
    constexpr int kTaps = Filter::kTaps;

    uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= params.itemCount) {
        return;
    }
    const uint32_t channel = divmod(item, params.vectors) * kLanes;
    const uint32_t column = divmod(item, params.columns);
    const uint32_t firstRow = divmod(item, params.bands) * params.bandHeight;
    const uint32_t inputRowPitch = params.axes[0].extent * params.inputPitch;
    const T* image = static_cast<const T*>(params.input) + (item * params.axes[1].extent * inputRowPitch + channel);
    const uint32_t topPixel = item * params.rows * params.columns.value + column;
    T* output = static_cast<T*>(params.output) + (topPixel * params.outputPitch + channel);
    const Taps<Filter> xTaps(params.axes[0], static_cast<float>(column));

    Pack<float, kLanes> cachedRows[kTaps] = {};
    int firstCachedRow = -2 * kTaps;  // the source row in cachedRows[0]
    for (uint32_t row = firstRow; row < atMost(firstRow + params.bandHeight, params.rows); ++row) {
        const Taps<Filter> yTaps(params.axes[1], static_cast<float>(row));
#pragma unroll 1
        for (int missing = atMost(yTaps.first - firstCachedRow, kTaps); missing > 0; --missing) {
#pragma unroll
            for (int tap = 0; tap + 1 < kTaps; ++tap) {
                cachedRows[tap] = cachedRows[tap + 1];
            }
            const int y = clamped(yTaps.first + kTaps - missing, 0, params.axes[1].extent - 1);
            cachedRows[kTaps - 1] = filterRow<Filter, false>(params, image + y * inputRowPitch, xTaps, true);
        }
        firstCachedRow = yTaps.first;
        Pack<float, kLanes> sum = {};
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
            addWeighted(sum, cachedRows[tap], yTaps.weight[tap], tap == 0);
        }
        storeChannels(output + row * params.columns.value * params.outputPitch, sum, channel, params.channels);
    }
}

// Reflection at -1 and 1 is a triangle wave with a period of 4.
OPGEN_DEVICE float reflectCoordinate(float value) {
    const float phase = value + 1;
    return fabsf(phase - 4 * rintf(0.25f * phase)) - 1;
}

// Grid sampling: `params.grid` holds the 2-D or 3-D source coordinates of each output point.
template <typename Filter>
OPGEN_DEVICE void resamplePoints(const ResampleParams& params) {
    using T = typename Filter::Element;
    constexpr int kLanes = kVectorLanes<T>;

    uint32_t point = blockIdx.x * kBlockSize + threadIdx.x;
    if (point >= params.itemCount) {
        return;
    }
    const uint32_t channel = divmod(point, params.vectors) * kLanes;
    uint32_t batch = point;
    divmod(batch, params.columns);
    const T* gridPoint = static_cast<const T*>(params.grid) + point * params.spatialRank;
    const auto loadCoordinate = [&](int axis) {
        const float value = widen(gridPoint[axis]);
        return params.reflects ? reflectCoordinate(value) : value;
    };
    const Taps<Filter> xTaps(params.axes[0], loadCoordinate(0));
    const Taps<Filter> yTaps(params.axes[1], loadCoordinate(1));
    const int height = params.axes[1].extent;
    const int depth = params.axes[2].extent;

    const auto filterPlane = [&](int unclampedZ) {
        const int z = clamped(unclampedZ, 0, depth - 1);
        Pack<float, kLanes> sum = {};
#pragma unroll
        for (int tap = 0; tap < Filter::kTaps; ++tap) {
            const int y = clamped(yTaps.first + tap, 0, height - 1);
            const uint32_t row =
                ((batch * depth + z) * height + y) * params.axes[0].extent * params.inputPitch + channel;
            const bool isInBounds = z == unclampedZ && y == yTaps.first + tap;
            addWeighted(sum,
                        filterRow<Filter, true>(params, static_cast<const T*>(params.input) + row, xTaps, isInBounds),
                        yTaps.weight[tap], tap == 0);
        }
        return sum;
    };
    Pack<float, kLanes> sum = {};
    if (params.spatialRank == 2) {
        sum = filterPlane(0);
    } else {
        const Taps<Filter> zTaps(params.axes[2], loadCoordinate(2));
#pragma unroll
        for (int tap = 0; tap < Filter::kTaps; ++tap) {
            addWeighted(sum, filterPlane(zTaps.first + tap), zTaps.weight[tap], tap == 0);
        }
    }
    storeChannels(static_cast<T*>(params.output) + (point * params.outputPitch + channel), sum, channel,
                  params.channels);
}

}  // namespace MNN::CUDA::inline opgen
