// Parameters of the elementwise kernels, whose inputs may broadcast.
#pragma once

#include <algorithm>

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// Packs per thread, or elements per thread for the scalar kernel. On an H100, two packs were up to 8% faster than one
// for unary ops, and up to 8% slower with more inputs.
constexpr int kUnaryPacks = 2;
constexpr int kMapPacks = 1;
constexpr int kUnalignedPacks = 2;
constexpr int kMapScalars = 8;
constexpr int kSequencePacks = 4;

// Returns the elements per pack: at most one vector of the output, two vectors of the widest input, and the 8 to which
// channel counts are padded.
constexpr int getMapLanes(size_t outputBytes, size_t inputBytes) {
    return static_cast<int>(std::min({kVectorBytes / outputBytes, 2 * kVectorBytes / inputBytes, size_t{8}}));
}

template <typename Output, typename... Inputs>
constexpr int kMapLanes = getMapLanes(sizeof(Output), std::max({sizeof(Inputs)...}));

struct MapAxis {
    FastDivmod size;
    uint32_t stride[kMapInputs];  // in elements; 0 where the input broadcasts
};

struct MapParams {
    const void* inputs[kMapInputs];  // unused entries point to inputs[0], with zero strides
    void* output;
    uint32_t count;           // stored elements of the output
    uint32_t tailStart;       // index of the first element after the full packs
    uint32_t packBlocks;      // blocks that process full packs; one more processes the tail
    uint32_t validColumns;    // of axes[0]; the remaining columns are padding
    uint32_t sameLayoutMask;  // bit i is set if input i has the output's shape and layout
    int inputCount;
    int rank;
    MapAxis axes[kMaxRank];  // in the output's storage order, innermost first
};

}  // namespace MNN::CUDA::inline opgen
