// Parameters of the loop kernels. A run is the contiguous elements that one index selects.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// Maximum stores per thread: vectors in the gather kernel, elements in the overlay kernel. On an H100, one vector was
// 7% slower on large gathers and 11% faster on small ones, and four were no faster.
constexpr int kGatherVectors = 2;
constexpr int kOverlayElements = 4;

// The `fuse` opcode with which the new value replaces the old.
constexpr int kOverwrite = -1;

// Maps an index to offset + index * step. Indices in [minIndex, minIndex + validCount) keep all their runs in bounds.
struct IndexMapping {
    uint32_t offset;
    uint32_t step;
    uint32_t minIndex;
    uint32_t validCount;
};

struct GatherParams {
    const void* input;
    const int32_t* indices;
    void* output;  // [outerSize, runCount, runLength]
    uint32_t elementCount;
    FastDivmod runLength;
    FastDivmod runCount;
    int vectorsPerThread;
    uint32_t outerStride;  // of the input
    IndexMapping mapping;
};

struct ScatterParams {
    const void* input;          // [runCount, runLength]
    const int32_t* indices;     // sorted in ascending order
    const int32_t* iterations;  // the original position of each index, ascending among equal indices
    void* output;
    uint32_t runCount;
    uint32_t runLength;
    FastDivmod vectorsPerRun;
    IndexMapping mapping;
    int fuse;
};

// A strided copy from the input that is fused into the output.
struct alignas(kVectorBytes) OverlayCopy {
    static constexpr int kRank = 3;

    struct Axis {
        FastDivmod targetStride;
        uint32_t size;
        uint32_t sourceStride;
    };

    uint32_t sourceOffset;
    uint32_t targetOffset;
    Axis axes[kRank];  // outermost first
};

struct OverlayParams {
    const void* input;
    const OverlayCopy* copies;
    void* output;  // the old values are taken as zero
    uint32_t copyCount;
    uint32_t elementCount;
    int fuse;
};

// The limits of a chain, within which one step of an LSTM or a GRU fits.
constexpr int kChainGates = 4;
constexpr int kChainLoads = 12;
constexpr int kChainOps = 12;
constexpr int kChainStores = 12;
constexpr int kChainSlots = 24;

// The number of loads, of `Lanes` elements each, that a thread issues together for one operand of a chain's GEMM.
template <int Lanes>
constexpr int kChainUnroll = Lanes > 1 ? 2 : 4;

// In iteration i, element (y, x) is at offset + i * step + y * strideY + x * strideX.
struct ChainView {
    void* data;
    uint32_t offset;
    uint32_t step;
    uint32_t strideY;
    uint32_t strideX;
    uint32_t slot;  // of a store
};

// For each element and gate, the dot product of k contiguous values of `state` and of `weights`.
struct ChainGemm {
    uint32_t gateCount;  // 0 if the chain has no GEMM
    uint32_t gateStride;
    uint32_t k;
    uint32_t log2GroupSize;  // the threads that share an element's dot products
    bool isAligned;          // every row consists of whole vectors
    bool hasStableWeights;   // the preceding launch does not write them
    ChainView state;
    ChainView weights;
};

// slots[fused] = fuse(slots[left], slots[right]), and then slots[activated] = activation(slots[fused]).
struct alignas(8) ChainOp {
    uint8_t left;
    uint8_t right;
    uint8_t fused;
    uint8_t activated;
    int16_t fuse;
    int16_t activation;
};

// A program over the fp32 slots of each element. The gates and then the loads fill the first slots, the ops compute the
// last ones, and the stores follow.
struct ChainParams {
    uint32_t elementCount;
    uint32_t elementsPerBlock;
    FastDivmod width;         // the extent of x
    uint32_t iterationCount;  // above 1, no block may access an element that another block writes
    uint32_t loadCount;
    uint32_t opCount;
    uint32_t storeCount;
    uint32_t lastStoreCount;  // replaces storeCount in the last iteration
    ChainOp ops[kChainOps];
    ChainGemm gemm;
    ChainView loads[kChainLoads];
    ChainView stores[kChainStores];
};

}  // namespace MNN::CUDA::inline opgen
