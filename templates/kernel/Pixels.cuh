// For kernels that assign each thread one vector of channels of one pixel of a packed image.
#pragma once

#include "kernel/Device.cuh"

namespace MNN::CUDA::inline opgen {

// Stores `values`, whose lane 0 is `channel`. Lanes at or beyond `channelCount` are padding, and are stored as zero.
template <typename T, int Lanes>
OPGEN_DEVICE void storeChannels(T* address, Pack<Wide<T>, Lanes> values, uint32_t channel, uint32_t channelCount) {
    clearPadding(values, channel, channelCount);
    narrowed<T>(values).store(address);
}

}  // namespace MNN::CUDA::inline opgen
