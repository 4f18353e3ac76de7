// One step of a recurrence: a small GEMM, and the elementwise commands that follow it.
#pragma once

#include "kernel/loop/LoopParams.hpp"
#include "tables/Activations.cuh"

namespace MNN::CUDA::inline opgen {

// An element of a chain's iteration space.
template <typename T>
class ChainCoord {
public:
    // `index` is clamped to the block's last element.
    OPGEN_DEVICE ChainCoord(const ChainParams& params, uint32_t index) {
        const uint32_t element = blockIdx.x * params.elementsPerBlock + atMost(index, params.elementsPerBlock - 1);
        mY = atMost(element, params.elementCount - 1);
        mX = divmod(mY, params.width);
    }

    OPGEN_DEVICE uint32_t getOffset(const ChainView& view) const {
        return view.offset + mY * view.strideY + mX * view.strideX;
    }

    OPGEN_DEVICE T* getAddress(const ChainView& view, uint32_t iteration) const {
        return static_cast<T*>(view.data) + (getOffset(view) + iteration * view.step);
    }

private:
    uint32_t mY;
    uint32_t mX;
};

// A thread's share of the dot products of one element, which it loads and accumulates in chunks of K.
template <typename T, int Lanes>
class GateProducts {
public:
    OPGEN_DEVICE GateProducts(const ChainGemm& gemm, const ChainCoord<T>& coord, uint32_t iteration)
        : mGemm(gemm),
          mStateRow(coord.getAddress(gemm.state, iteration)),
          mWeightRow(coord.getAddress(gemm.weights, iteration)) {}

    OPGEN_DEVICE void loadWeights() {
#pragma unroll
        for (uint32_t gate = 0; gate < kChainGates; ++gate) {
            loadChunk(mWeightRow + gate * mGemm.gateStride, gate < mGemm.gateCount ? mGemm.k : 0, mWeights[gate]);
        }
    }

    OPGEN_DEVICE void loadState() {
        loadChunk(mStateRow, mGemm.k, mState);
    }

    // Returns the products to every thread of the group. The first chunk must be loaded.
    OPGEN_DEVICE Pack<float, kChainGates> reduce() {
        Pack<float, kChainGates> sums = {};
        while (true) {
            accumulateChunk(sums);
            mFirstK += (kUnroll * Lanes) << mGemm.log2GroupSize;
            if (mFirstK >= mGemm.k) {
                break;
            }
            loadWeights();
            loadState();
        }
        for (int mask = 1; mask < 1 << mGemm.log2GroupSize; mask *= 2) {
#pragma unroll
            for (float& sum : sums.lane) {
                sum += shuffleXor(sum, mask);
            }
        }
        return sums;
    }

private:
    static constexpr int kUnroll = kChainUnroll<Lanes>;
    // Words, since the compiler would unpack 16-bit elements after each load, and wait for it before the next.
    using Vector = Word<sizeof(T) * Lanes>;
    using Chunk = Vector[kUnroll];

    OPGEN_DEVICE void loadChunk(const T* row, uint32_t length, Chunk& chunk) const {
        const uint32_t rank = threadIdx.x & ((1u << mGemm.log2GroupSize) - 1);
#pragma unroll
        for (uint32_t i = 0; i < kUnroll; ++i) {
            const uint32_t k = mFirstK + ((i << mGemm.log2GroupSize) + rank) * Lanes;
            chunk[i] = k < length ? *reinterpret_cast<const Vector*>(row + k) : Vector{};
        }
    }

    OPGEN_DEVICE void accumulateChunk(Pack<float, kChainGates>& sums) const {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
            const auto state = widened(bitCast<Pack<T, Lanes>>(mState[i]));
#pragma unroll
            for (int gate = 0; gate < kChainGates; ++gate) {
                const auto weights = widened(bitCast<Pack<T, Lanes>>(mWeights[gate][i]));
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) {
                    sums[gate] = fmaf(state[lane], weights[lane], sums[gate]);
                }
            }
        }
    }

    const ChainGemm& mGemm;
    const T* mStateRow;
    const T* mWeightRow;
    uint32_t mFirstK = 0;  // of the chunk
    Chunk mState;
    Chunk mWeights[kChainGates];
};

// Each thread has a column. The slots are in shared memory because the ops index them at run time.
using ChainSlots = float[kChainSlots][kBlockSize];

template <typename Rule>
OPGEN_DEVICE void evaluateOps(const ChainParams& params, ChainSlots& slots) {
#pragma unroll 1
    for (uint32_t index = 0; index < params.opCount; ++index) {
        const ChainOp op = params.ops[index];
        Pack<float, 1> value = {Rule::fuse(op.fuse, slots[op.left][threadIdx.x], slots[op.right][threadIdx.x])};
        slots[op.fused][threadIdx.x] = value[0];
        if (op.activation != 0) {
            activate(op.activation, value);
            slots[op.activated][threadIdx.x] = value[0];
        }
    }
}

// A step is bound by latency. So the weights are loaded while the preceding kernel runs, and all other loads are issued
// before the first result is used.
template <typename Rule, int Lanes>
OPGEN_DEVICE void iterateChain(const ChainParams& params, ChainSlots& slots) {
    using T = typename Rule::Element;
    const ChainGemm& gemm = params.gemm;
    const uint32_t group = threadIdx.x >> gemm.log2GroupSize;
    const ChainCoord<T> groupCoord(params, group);
    const ChainCoord<T> coord(params, threadIdx.x);
    const bool hasElement =
        threadIdx.x < atMost(params.elementsPerBlock, params.elementCount - blockIdx.x * params.elementsPerBlock);
    const uint32_t loadCount = hasElement ? params.loadCount : 0;
    uint32_t loadOffsets[kChainLoads];
#pragma unroll
    for (int i = 0; i < kChainLoads; ++i) {
        loadOffsets[i] = coord.getOffset(params.loads[i]);
    }

    for (uint32_t iteration = 0;; ++iteration) {
        const bool isLast = iteration + 1 == params.iterationCount;
        GateProducts<T, Lanes> products(gemm, groupCoord, iteration);
        products.loadWeights();
#if OPGEN_NVIDIA
        if (gemm.hasStableWeights) {
            waitForGridDependency();
        }
#endif
        products.loadState();
        T operands[kChainLoads];
#pragma unroll
        for (uint32_t i = 0; i < kChainLoads; ++i) {
            operands[i] = i < loadCount ? static_cast<const T*>(params.loads[i].data)[loadOffsets[i]] : T{};
        }
        if (gemm.gateCount > 0) {
            const Pack<float, kChainGates> sums = products.reduce();
            if (threadIdx.x == group << gemm.log2GroupSize) {
#pragma unroll
                for (int gate = 0; gate < kChainGates; ++gate) {
                    slots[gate][group] = sums[gate];
                }
            }
            __syncthreads();
        }
        if (hasElement) {
#pragma unroll
            for (uint32_t i = 0; i < kChainLoads; ++i) {
                slots[gemm.gateCount + i][threadIdx.x] = widen(operands[i]);
            }
            evaluateOps<Rule>(params, slots);

#pragma unroll 1
            for (uint32_t i = 0; i < (isLast ? params.lastStoreCount : params.storeCount); ++i) {
                *coord.getAddress(params.stores[i], iteration) = narrow<T>(slots[params.stores[i].slot][threadIdx.x]);
            }
        }
        if (isLast) {
            return;
        }
#pragma unroll
        for (int i = 0; i < kChainLoads; ++i) {
            loadOffsets[i] += params.loads[i].step;
        }
        __syncthreads();
    }
}

template <typename Rule>
OPGEN_DEVICE void evaluateChain(const ChainParams& params) {
    __shared__ ChainSlots slots;
#if OPGEN_NVIDIA
    if (!params.gemm.hasStableWeights) {
        waitForGridDependency();
    }
#endif
    if (params.gemm.isAligned) {
        iterateChain<Rule, kVectorLanes<typename Rule::Element>>(params, slots);
    } else {
        iterateChain<Rule, 1>(params, slots);
    }
}

}  // namespace MNN::CUDA::inline opgen
