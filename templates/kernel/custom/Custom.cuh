// The device API of custom ops, and the kernels that call their `compute`.
#pragma once

#include "kernel/Math.cuh"
#include "kernel/Pixels.cuh"
#include "kernel/ThreadGroup.cuh"
#include "kernel/custom/CustomParams.hpp"

namespace MNN::CUDA::inline opgen {

// Returns a * b, rounded before any following addition. An FMA could move a coordinate across a pixel boundary.
OPGEN_DEVICE float times(float a, float b) {
    return fmaf(a, b, 0.0f);
}

// Returns the block-wide exclusive prefix sum of `value`, and the total. Every thread of the block must call it.
OPGEN_DEVICE Prefix<int32_t> sumAlongBlock(int32_t value) {
    __shared__ int32_t subgroupTotals[kBlockSize / kSubgroupSize];
    const Prefix<int32_t> local = groupExclusiveScan(value, 0, kSubgroupSize, Plus{});
    if (threadIdx.x % kSubgroupSize == 0) {
        subgroupTotals[threadIdx.x / kSubgroupSize] = local.total;
    }
    __syncthreads();
    Prefix<int32_t> prefix = {local.before, 0};
#pragma unroll
    for (uint32_t subgroup = 0; subgroup < kBlockSize / kSubgroupSize; ++subgroup) {
        prefix.before += subgroup < threadIdx.x / kSubgroupSize ? subgroupTotals[subgroup] : 0;
        prefix.total += subgroupTotals[subgroup];
    }
    __syncthreads();
    return prefix;
}

// A tensor's extents. operator[] avoids dynamic indexing, so that a copy of the parameters stays in registers.
struct Shape {
    const int32_t (&extents)[kMaxRank];

    OPGEN_DEVICE int32_t operator[](int axis) const {
        int32_t extent = 0;
#pragma unroll
        for (int index = 0; index < kMaxRank; ++index) {
            extent |= index == axis ? extents[index] : 0;
        }
        return extent;
    }
};

// A dense tensor. Its elements are read as x[i] in row-major order, or as x(row, column).
template <typename T>
struct Dense {
    T* const data;
    const int32_t rank;
    const int32_t count;
    const Shape shape;

    OPGEN_DEVICE explicit Dense(const CustomTensor& tensor)
        : data(static_cast<T*>(tensor.data)), rank(tensor.rank), count(tensor.count), shape{tensor.shape} {}

    OPGEN_DEVICE Wide<T> operator[](uint32_t index) const {
        return widen(data[index]);
    }

    template <typename... Coordinates>
    OPGEN_DEVICE Wide<T> operator()(uint32_t index, Coordinates... coordinates) const {
        int axis = 0;
        ((index = index * shape[++axis] + coordinates), ...);
        return (*this)[index];
    }

    // Stores an output element. A float value is truncated if T is an integer type.
    template <typename Value>
    OPGEN_DEVICE void set(uint32_t index, Value value) const {
        if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Value>) {
            data[index] = narrow<T>(toInteger(value));
        } else {
            data[index] = narrow<T>(static_cast<Wide<T>>(value));
        }
    }
};

// One thread's channels of a pixel. The arithmetic operators apply to each lane.
template <typename T>
using Channels = Pack<float, kVectorLanes<T>>;

template <int Lanes, typename Combine>
OPGEN_DEVICE Pack<float, Lanes> combineLanes(Pack<float, Lanes> a, const Pack<float, Lanes>& b, Combine combine) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        a[lane] = combine(a[lane], b[lane]);
    }
    return a;
}

template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> operator+(Pack<float, Lanes> a, Pack<float, Lanes> b) {
    return combineLanes(a, b, [](float x, float y) { return x + y; });
}

template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> operator-(Pack<float, Lanes> a, Pack<float, Lanes> b) {
    return combineLanes(a, b, [](float x, float y) { return x - y; });
}

template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> maximum(Pack<float, Lanes> a, Pack<float, Lanes> b) {
    return combineLanes(a, b, [](float x, float y) { return maximum(x, y); });
}

template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> minimum(Pack<float, Lanes> a, Pack<float, Lanes> b) {
    return combineLanes(a, b, [](float x, float y) { return minimum(x, y); });
}

template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> operator*(Pack<float, Lanes> a, float factor) {
    return combineLanes(a, Pack<float, Lanes>::filled(factor), [](float x, float y) { return x * y; });
}

// Linear interpolation from a to b.
template <typename Value>
OPGEN_DEVICE Value between(Value a, Value b, float fraction) {
    return a + (b - a) * fraction;
}

// A packed tensor. x(image, row, column) reads the thread's channels of one pixel.
template <typename T>
struct Image {
    const T* const data;
    const int32_t rank;
    const Shape shape;
    const uint32_t pitch;

    OPGEN_DEVICE Image(const CustomParams& params, uint32_t channel)
        : data(static_cast<const T*>(params.inputs[0].data) + channel),
          rank(params.inputs[0].rank),
          shape{params.inputs[0].shape},
          pitch(params.vectors.value * kVectorLanes<T>) {}

    template <typename... Coordinates>
    OPGEN_DEVICE Channels<T> operator()(uint32_t pixel, Coordinates... coordinates) const {
        int axis = 1;
        ((pixel = pixel * shape[++axis] + coordinates), ...);
        return widened(Pack<T, kVectorLanes<T>>::load(data + pixel * pitch));
    }
};

// The coordinates of an output element, or of one channel vector of a packed output.
template <int Rank>
struct OutputCoord {
    uint32_t index;
    uint32_t channel;
    int32_t values[Rank];

    OPGEN_DEVICE OutputCoord(const CustomParams& params, uint32_t flatIndex, uint32_t firstChannel = 0)
        : index(flatIndex), channel(firstChannel) {
#pragma unroll
        for (int axis = Rank - 1; axis > 0; --axis) {
            values[axis] = static_cast<int32_t>(divmod(flatIndex, params.extents[axis]));
        }
        values[0] = static_cast<int32_t>(flatIndex);
    }
};

// Computes kLanes consecutive elements along `Axis`. The compiler hoists what does not depend on that coordinate, but
// nvcc does so only if `params` is passed by value.
template <typename Rule, int Axis, typename Params>
OPGEN_DEVICE void computePack(const Params params, OutputCoord<Rule::kCoordinates> coord) {
    using T = typename Rule::Element;
    constexpr int kLanes = Rule::kLanes;
    T* const address = static_cast<T*>(params.custom.output.data) + coord.index;
    Pack<T, kLanes> pack;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane, ++coord.index, ++coord.values[Axis]) {
        pack[lane] = narrow<T>(Rule::compute(params, coord));
    }
    pack.store(address);
}

template <typename Rule, typename Params>
OPGEN_DEVICE void computeElements(const Params& params) {
    using T = typename Rule::Element;
    constexpr int kLast = Rule::kCoordinates - 1;
    const CustomParams& custom = params.custom;
    const uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= custom.itemCount) {
        return;
    }
    const OutputCoord<kLast + 1> first(custom, item * Rule::kLanes);
    const auto fitsAlong = [&](int axis) {
        return static_cast<uint32_t>(first.values[axis]) + Rule::kLanes <= custom.extents[axis].value;
    };
    if (fitsAlong(kLast)) {
        return computePack<Rule, kLast>(params, first);
    }
    if constexpr (kLast > 0) {
        if (custom.extents[kLast].value == 1 && fitsAlong(kLast - 1)) {
            return computePack<Rule, kLast - 1>(params, first);
        }
    }
#pragma unroll 1
    for (uint32_t index = first.index; index < atMost(first.index + Rule::kLanes, custom.output.count); ++index) {
        static_cast<T*>(custom.output.data)[index] = narrow<T>(Rule::compute(params, {custom, index}));
    }
}

template <typename Rule, typename Params>
OPGEN_DEVICE void computePixels(const Params& params) {
    using T = typename Rule::Element;
    const CustomParams& custom = params.custom;
    const uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= custom.itemCount) {
        return;
    }
    uint32_t pixel = item;
    const uint32_t channel = divmod(pixel, custom.vectors) * Rule::kLanes;
    storeChannels(static_cast<T*>(custom.output.data) + item * Rule::kLanes,
                  Rule::compute(params, {custom, pixel, channel}), channel, custom.output.shape[1]);
}

}  // namespace MNN::CUDA::inline opgen
