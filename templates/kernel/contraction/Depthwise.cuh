// Depthwise convolution: output channel c reads only input channel c. The weights have the layout of an image.
#pragma once

#include "kernel/contraction/Epilogue.cuh"
#if OPGEN_TENSOR_CORES
#include "kernel/contraction/nvidia/Ptx.cuh"
#endif

namespace MNN::CUDA::inline opgen {

// A thread computes kDepthwiseLanes channels of `Pixels` consecutive pixels, and loads TapRows x 3 taps at a time.
template <typename T, int Pixels, int TapRows, typename Fusion = NoFusion>
OPGEN_DEVICE void depthwiseConv(const GemmKernelParams& params, const Fusion& fusion = {}) {
    constexpr int kLanes = kDepthwiseLanes;
    using Vector = Pack<T, kLanes>;
    uint32_t row = blockIdx.x * kBlockSize + threadIdx.x;
    const uint32_t channel = divmod(row, params.tilesN) * kLanes;
    row *= Pixels;
#if OPGEN_NVIDIA
    if (!params.hasConstantWeights || row >= params.m) {
        waitForGridDependency();
    }
#endif
    if (row >= params.m) {
        return;
    }
    const T* input = static_cast<const T*>(params.input);
    const T* weights = static_cast<const T*>(params.targets[0].weights) + params.weights.offset;
    const T* bias = static_cast<const T*>(params.targets[0].bias);

    WindowOrigin windows[Pixels];
    Pack<float, kLanes> accumulators[Pixels] = {};
#pragma unroll
    for (int pixel = 0; pixel < Pixels; ++pixel) {
        windows[pixel] = WindowOrigin::fromRow<false>(params, row + pixel);
    }

    Vector biases = {};
    for (uint32_t firstY = 0; firstY < params.y.taps.value; firstY += TapRows) {
        for (uint32_t firstX = 0; firstX < params.x.taps.value; firstX += 3) {
            Vector filter[TapRows * 3];
            uint32_t offsets[TapRows * 3][Pixels];
#pragma unroll
            for (int k = 0; k < TapRows * 3; ++k) {
                const bool isValid = params.vectorCount > 0 && firstY + k / 3 < params.y.taps.value &&
                                     firstX + k % 3 < params.x.taps.value;
                const FilterTap tap(params, firstY + k / 3, firstX + k % 3, channel);
                filter[k] = isValid ? Vector::load(weights + tap.weightOffset) : Vector{};
#pragma unroll
                for (int pixel = 0; pixel < Pixels; ++pixel) {
                    offsets[k][pixel] = tap.isInBounds(params, windows[pixel]) && isValid
                                            ? windows[pixel].offset + tap.inputOffset
                                            : kInvalidOffset;
                }
            }
            if (firstY + firstX == 0) {
#if OPGEN_NVIDIA
                waitForGridDependency();  // the code above overlaps with the preceding kernel
#endif
                biases = bias != nullptr ? loadPartial<kLanes>(bias + channel, params.n - atMost(channel, params.n))
                                         : biases;
            }
            Vector values[TapRows * 3][Pixels];
#pragma unroll
            for (int k = 0; k < TapRows * 3 * Pixels; ++k) {
                const uint32_t offset = offsets[k / Pixels][k % Pixels];
                values[k / Pixels][k % Pixels] = offset != kInvalidOffset ? Vector::load(input + offset) : Vector{};
            }
#pragma unroll
            for (int k = 0; k < TapRows * 3; ++k) {
#pragma unroll
                for (int pixel = 0; pixel < Pixels; ++pixel) {
#pragma unroll
                    for (int lane = 0; lane < kLanes; ++lane) {
                        accumulators[pixel][lane] =
                            fmaf(widen(values[k][pixel][lane]), widen(filter[k][lane]), accumulators[pixel][lane]);
                    }
                }
            }
        }
    }

    const OutputWriter<T, kLanes> output(params, 0, 0);
#pragma unroll
    for (int pixel = 0; pixel < Pixels; ++pixel) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
            accumulators[pixel][lane] += widen(biases[lane]);
        }
        output.applyEpilogue(row + pixel, channel, accumulators[pixel], fusion);
    }
}

// The taps along x that depthwiseRowConv applies to one set of loads.
constexpr int kRowTaps = 7;

// Accumulates up to kRowTaps columns of the filter, from `firstTap` on. Pixel p and tap t read input column
// p * Stride + t, in units of x.step, so each value is loaded and converted once for all the pixels that use it.
template <typename T, int Stride>
OPGEN_DEVICE void accumulateFilterColumns(const GemmKernelParams& params, const WindowOrigin& window, uint32_t channel,
                                          uint32_t firstTap, Pack<float, kDepthwiseLanes> (&sums)[kBandPixels]) {
    constexpr int kHalo = (kBandPixels - 1) * Stride;
    using Vector = Pack<T, kDepthwiseLanes>;
    using Bits = Word<Vector::kBytes>;  // a conditionally loaded Vector would be unpacked into a register for each lane
    const T* input = static_cast<const T*>(params.input);
    const T* weights = static_cast<const T*>(params.targets[0].weights);
    const int tapCount = static_cast<int>(params.x.taps.value - firstTap);

    uint32_t columnMask = 0;
#pragma unroll
    for (uint32_t column = 0; column < kHalo + kRowTaps; ++column) {
        const bool isInBounds = isInExtent(window.x + (firstTap + column) * params.x.step, params.x);
        columnMask |= isInBounds && static_cast<int>(column) < kHalo + tapCount ? 1u << column : 0;
    }

    const uint32_t columnPitch = params.x.step * params.x.inputPitch;
    Bits values[kHalo + kRowTaps] = {};  // those that columnMask omits stay zero
    Bits filter[kRowTaps] = {};
#pragma unroll 1
    for (uint32_t filterRow = 0; filterRow < params.z.taps.value * params.y.taps.value; ++filterRow) {
        uint32_t tapZ = filterRow;
        const uint32_t tapY = divmod(tapZ, params.y.taps);
        const FilterTap first(params, tapY, firstTap, channel);
        const int z = static_cast<int>(tapZ) * params.z.step;
        if (!isInExtent(window.z + z, params.z) || !isInExtent(window.y + first.y, params.y)) {
            continue;
        }
        uint32_t inputOffset = window.offset + z * params.inputImage + first.inputOffset;
        const uint32_t weightOffset = params.weights.offset + tapZ * params.z.weightPitch + first.weightOffset;
#pragma unroll
        for (int column = 0; column < kHalo + kRowTaps; ++column, inputOffset += columnPitch) {
            if ((columnMask & 1u << column) != 0) {
                values[column] = *reinterpret_cast<const Bits*>(input + inputOffset);
            }
        }
#pragma unroll
        for (int tap = 0; tap < kRowTaps; ++tap) {
            if (tap < tapCount) {
                filter[tap] = *reinterpret_cast<const Bits*>(weights + (weightOffset + tap * params.x.weightPitch));
            }
        }
#pragma unroll
        for (int tap = 0; tap < kRowTaps; ++tap) {
            if (tap > 0 && tap >= tapCount) {
                break;
            }
            const auto weight = bitCast<Vector>(filter[tap]);
#pragma unroll
            for (int pixel = 0; pixel < kBandPixels; ++pixel) {
                const auto value = bitCast<Vector>(values[pixel * Stride + tap]);
#pragma unroll
                for (int lane = 0; lane < kDepthwiseLanes; ++lane) {
                    sums[pixel][lane] = fmaf(widen(value[lane]), widen(weight[lane]), sums[pixel][lane]);
                }
            }
        }
    }
}

// For wide filters, with a positive x.step and an x.stride of 1 or 2. A thread computes kDepthwiseLanes channels of a
// segment: kBandPixels pixels of one image row, x.step apart. tilesM is the number of segments in a row.
template <typename T>
OPGEN_DEVICE void depthwiseRowConv(const GemmKernelParams& params) {
    constexpr int kLanes = kDepthwiseLanes;
    const uint32_t thread = blockIdx.x * kBlockSize + threadIdx.x;
    uint32_t imageRow = thread;
    const uint32_t channel = divmod(imageRow, params.tilesN) * kLanes;
    const uint32_t segment = divmod(imageRow, params.tilesM);
    const uint32_t step = params.x.step;
    const uint32_t x = segment + segment / step * step * (kBandPixels - 1);
    const uint32_t row = imageRow * params.x.outputs.value + x;
    const WindowOrigin window = WindowOrigin::fromRow<true>(params, row);
#if OPGEN_TENSOR_CORES
    // The filter's rows are loaded one after another, so each cache miss would add its full latency.
    constexpr uint32_t kLinePacks = 128 / sizeof(Pack<T, kLanes>);
    if (thread < params.z.taps.value * params.y.taps.value * params.x.taps.value * params.tilesN.value / kLinePacks) {
        prefetchL2(static_cast<const T*>(params.targets[0].weights) + thread * kLinePacks * kLanes);
    }
#endif
#if OPGEN_NVIDIA
    waitForGridDependency();
#endif
    if (row >= params.m || x >= params.x.outputs.value) {
        return;
    }

    const T* bias = static_cast<const T*>(params.targets[0].bias);
    const Pack<T, kLanes> biases =
        bias != nullptr ? loadPartial<kLanes>(bias + channel, params.n - atMost(channel, params.n)) : Pack<T, kLanes>{};
    Pack<float, kLanes> sums[kBandPixels] = {};
#pragma unroll 1
    for (uint32_t firstTap = 0; firstTap < params.x.taps.value; firstTap += kRowTaps) {
        if (params.x.stride == 1) {
            accumulateFilterColumns<T, 1>(params, window, channel, firstTap, sums);
        } else {
            accumulateFilterColumns<T, 2>(params, window, channel, firstTap, sums);
        }
    }

    const uint32_t pixelRows = params.swapsAxes ? params.y.outputs.value : 1;  // GEMM rows between adjacent x
    const uint32_t column = params.swapsAxes ? divmod(imageRow, params.y.outputs) : 0;
    const uint32_t outputRow = (imageRow * params.x.outputs.value + x) * pixelRows + column;
    const OutputWriter<T, kLanes> output(params, 0, 0);
#pragma unroll
    for (uint32_t pixel = 0; pixel < kBandPixels; ++pixel) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
            sums[pixel][lane] += widen(biases[lane]);
        }
        if (x + pixel * step < params.x.outputs.value) {
            output.applyEpilogue(outputRow + pixel * step * pixelRows, channel, sums[pixel]);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
