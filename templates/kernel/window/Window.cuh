// Pooling kernels: a reducer applied to a sliding window of each channel.
#pragma once

#include "kernel/Pixels.cuh"
#include "kernel/reduce/Reduce.cuh"
#include "kernel/window/WindowParams.hpp"

namespace MNN::CUDA::inline opgen {

// The input range of a window along one axis, and the element count for Reducer::finish.
struct WindowRange {
    int begin;
    int end;
    int count;
};

// A window entirely in the padding is empty, unless the op outputs positions: then it is clamped to the edge.
template <typename Reducer>
OPGEN_DEVICE WindowRange getWindowRange(const WindowAxis& axis, uint32_t output, bool countsPadding) {
    const int first = static_cast<int>(output) * axis.stride - axis.padBegin;
    const int begin = clamped(first, 0, axis.extent - Reducer::kHasPositions);
    const int end = clamped(first + axis.kernel, Reducer::kHasPositions, axis.extent);
    return {begin, end, countsPadding ? clamped(axis.extent + axis.padEnd - first, 0, axis.kernel) : end - begin};
}

template <typename Reducer>
struct WindowCoord {
    using T = typename Reducer::Input;
    static constexpr int kLanes = kVectorLanes<T>;
    using States = Pack<float, kLanes>;

    uint32_t channel;
    uint32_t row;     // the thread's first output row
    uint32_t offset;  // output offset of the thread's first result
    WindowRange x;
    const T* image;

    OPGEN_DEVICE WindowCoord(const WindowParams& params, uint32_t item) {
        channel = divmod(item, params.vectors) * kLanes;
        const uint32_t column = divmod(item, params.outputWidth);
        row = divmod(item, params.bands) * params.bandHeight;
        offset =
            ((item * params.outputHeight + row) * params.outputWidth.value + column) * params.outputPitch + channel;
        x = getWindowRange<Reducer>(params.x, column, params.countsPadding);
        image = static_cast<const T*>(params.input) +
                (item * params.y.extent * params.x.extent * params.inputPitch + channel);
    }

    // Accumulates the window's elements of input row `y` into `states`.
    OPGEN_DEVICE States reduceRow(const WindowParams& params, int y, States states) const {
        constexpr int kLoads = 3;
#pragma unroll 1
        for (int first = x.begin; first < x.end; first += kLoads) {
            const T* pixel = image + (y * params.x.extent + first) * params.inputPitch;
            Pack<T, kLanes> packs[kLoads] = {};
#pragma unroll
            for (int k = 0; k < kLoads; ++k) {
                if (k == 0 || first + k < x.end) {
                    packs[k] = Pack<T, kLanes>::load(pixel + k * params.inputPitch);
                }
            }
#pragma unroll
            for (int k = 0; k < kLoads; ++k) {
                if (k == 0 || first + k < x.end) {
#pragma unroll
                    for (int lane = 0; lane < kLanes; ++lane) {
                        states[lane] = Reducer::step(states[lane], widen(packs[k][lane]), 0);
                    }
                }
            }
        }
        return states;
    }

    // Stores output row `bandRow` of the thread's band. `count` is the window's WindowRange::count along y.
    OPGEN_DEVICE void storeRow(const WindowParams& params, uint32_t bandRow, States states, int count) const {
#pragma unroll
        for (float& state : states.lane) {
            state = Reducer::finish(state, count * x.count);
        }
        T* output = static_cast<T*>(params.output) + (offset + bandRow * params.outputWidth.value * params.outputPitch);
        storeChannels(output, states, channel, params.channels);
    }
};

template <typename Reducer>
OPGEN_DEVICE void reduceWindows(const WindowParams& params) {
    using Coord = WindowCoord<Reducer>;
    const uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= params.itemCount) {
        return;
    }
    const Coord coord(params, item);
    const WindowRange range = getWindowRange<Reducer>(params.y, coord.row, params.countsPadding);
    auto states = Coord::States::filled(Reducer::start());
#pragma unroll 1
    for (int y = range.begin; y < range.end; ++y) {
        states = coord.reduceRow(params, y, states);
    }
    coord.storeRow(params, 0, states, range.count);
}

// For a window height of 3 and a vertical stride of 1. Each thread reduces each input row only once.
template <typename Reducer>
OPGEN_DEVICE void slideWindows(const WindowParams& params) {
    using Coord = WindowCoord<Reducer>;
    const uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= params.itemCount) {
        return;
    }
    const Coord coord(params, item);
    const auto identity = Coord::States::filled(Reducer::start());
    auto lastRow = identity;
    auto lastTwoRows = identity;
    const int rowCount = static_cast<int>(atMost(params.outputHeight - coord.row, params.bandHeight));
#pragma unroll 1
    for (int bandRow = -2; bandRow < rowCount; ++bandRow) {
        const int y = static_cast<int>(coord.row) + bandRow + 2 - params.y.padBegin;
        const auto current = y >= 0 && y < params.y.extent ? coord.reduceRow(params, y, identity) : identity;
        auto states = identity;
#pragma unroll
        for (int lane = 0; lane < Coord::kLanes; ++lane) {
            states[lane] = Reducer::combine(lastTwoRows[lane], current[lane]);
            lastTwoRows[lane] = Reducer::combine(lastRow[lane], current[lane]);
        }
        lastRow = current;
        if (bandRow >= 0) {
            const WindowRange range = getWindowRange<Reducer>(params.y, coord.row + bandRow, params.countsPadding);
            coord.storeRow(params, bandRow, states, range.count);
        }
    }
}

// Runs after the reduction: finds the first index in each window, within its plane, whose value equals the result.
template <typename Reducer>
OPGEN_DEVICE void findPositions(const WindowParams& params) {
    using T = typename Reducer::Input;
    constexpr int kLanes = kVectorLanes<T>;

    const uint32_t item = blockIdx.x * kBlockSize + threadIdx.x;
    if (item >= params.itemCount) {
        return;
    }
    const WindowCoord<Reducer> coord(params, item);
    const WindowRange range = getWindowRange<Reducer>(params.y, coord.row, false);
    const auto results = widened(Pack<T, kLanes>::load(static_cast<const T*>(params.output) + coord.offset));
    Pack<int32_t, kLanes> positions = {};
    for (int y = range.end - 1; y >= range.begin; --y) {
        for (int x = coord.x.end - 1; x >= coord.x.begin; --x) {
            const int position = y * params.x.extent + x;
            const auto values = widened(Pack<T, kLanes>::load(coord.image + position * params.inputPitch));
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) {
                const bool areBothNan = values[lane] != values[lane] && results[lane] != results[lane];
                positions[lane] = areBothNan || values[lane] == results[lane] ? position : positions[lane];
            }
        }
    }
    storeChannels(params.positions + coord.offset, positions, coord.channel, params.channels);
}

}  // namespace MNN::CUDA::inline opgen
