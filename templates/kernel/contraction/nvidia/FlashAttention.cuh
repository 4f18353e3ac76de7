// FlashAttention on tensor cores: both GEMMs and an online softmax in one kernel. A warp iterates over all keys for 16
// queries, and rescales its accumulators when a row's maximum grows. Scores stay in registers.
#pragma once

#include <cfloat>

#include "kernel/contraction/AttentionParams.hpp"
#include "kernel/contraction/nvidia/Ptx.cuh"

namespace MNN::CUDA::inline opgen {

template <typename T>
OPGEN_DEVICE T* getMatrix(const MatrixView& view, uint32_t batch) {
    uint32_t offset = view.offset;
#pragma unroll
    for (int axis = 0; axis + 1 < kAttentionBatchAxes; ++axis) {
        offset += divmod(batch, view.batchSizes[axis]) * view.batchPitches[axis];
    }
    return static_cast<T*>(view.data) + (offset + batch * view.batchPitches[kAttentionBatchAxes - 1]);
}

// Reduces over the four lanes that hold one row of an MMA fragment.
template <typename Combine>
OPGEN_DEVICE float quadAllReduce(float value, Combine combine) {
    value = combine(value, shuffleXor(value, 1));
    return combine(value, shuffleXor(value, 2));
}

// A lane holds two columns of every fragment, in rows r (half 0) and r + 8 (half 1).
template <typename T, int HeadDim>
class AttentionWarp {
public:
    OPGEN_DEVICE AttentionWarp(const AttentionParams& params, uint32_t batch, uint32_t row, char* queries)
        : mParams(params), mBatch(batch), mRow(row + mLane / 4), mQueries(queries) {
#pragma unroll
        for (int i = 0; i < kAttentionScales; ++i) {
            const float scale = params.scales[i] != nullptr ? widen(*static_cast<const T*>(params.scales[i])) : 1.0f;
            mScale = params.divisorMask >> i & 1 ? mScale / scale : mScale * scale;
        }
    }

    OPGEN_DEVICE void processKeys(const char* keys, const char* values, uint32_t firstKey) {
        Scores scores = {};
        computeScores(keys, scores);
        scaleAndMask(firstKey, scores);
        updateOnlineSoftmax(scores);
        accumulateValues(values, scores);
    }

    // Normalises the accumulators, and stores them over the warp's queries in shared memory.
    OPGEN_DEVICE void storeOutput() {
        __syncwarp();  // all lanes have finished reading the queries
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float rowSum = quadAllReduce(mRowSum[half], [](float a, float b) { return a + b; });
            const float scale = rowSum == 0 ? 0.0f : 1.0f / rowSum;  // 0 if all scores are -inf, as when unfused
            T* row = reinterpret_cast<T*>(mQueries + (mLane / 4 + half * 8) * kPitch) + mLane % 4 * 2;
#pragma unroll
            for (int n = 0; n < HeadDim / 8; ++n) {
                narrowed<T>(Pair{{mAccumulators[n][2 * half] * scale, mAccumulators[n][2 * half + 1] * scale}})
                    .store(row + n * 8);
            }
        }
    }

private:
    static constexpr int kPitch = kAttentionPitch<HeadDim>;
    using Pair = Pack<float, 2>;
    using Scores = float[kAttentionKeys / 8][4];

    // Calls visit(score, half, key).
    template <typename Visit>
    OPGEN_DEVICE void forEachScore(Scores& scores, Visit visit) const {
#pragma unroll
        for (int k = 0; k < kAttentionKeys / 2; ++k) {
            visit(scores[k / 4][k % 4], k % 4 / 2, k / 4 * 8 + mLane % 4 * 2 + k % 2);
        }
    }

    OPGEN_DEVICE void computeScores(const char* keys, Scores& scores) const {
#pragma unroll
        for (int vector = 0; vector < HeadDim / 8; vector += 4) {
            uint32_t queries[2][4];
            ldmatrix(queries[0], mQueries + mLane % 16 * kPitch + (vector + mLane / 16) * kVectorBytes);
            ldmatrix(queries[1], mQueries + mLane % 16 * kPitch + (vector + 2 + mLane / 16) * kVectorBytes);
#pragma unroll
            for (int n = 0; n < kAttentionKeys / 8; ++n) {
                uint32_t operand[4];
                ldmatrix(operand, keys + (n * 8 + mLane % 8) * kPitch + (vector + mLane / 8) * kVectorBytes);
                mmaSync<T>(scores[n], queries[0], operand[0], operand[1]);
                mmaSync<T>(scores[n], queries[1], operand[2], operand[3]);
            }
        }
    }

    OPGEN_DEVICE void addMask(const MatrixView& view, uint32_t firstKey, Scores& scores) const {
        const T* mask = getMatrix<T>(view, mBatch);
        forEachScore(scores, [&](float& score, int half, uint32_t key) {
            const float bias = widen(mask[atMost(mRow + half * 8, mParams.queryCount - 1) * view.rowPitch +
                                          atMost(firstKey + key, mParams.keyCount - 1) * view.columnPitch]);
            // -kMaxFinite<T> is a saturated fp32 constant, whose original value would absorb any larger addend.
            const float lower = fminf(score, bias);
            score = lower == -kMaxFinite<T> && fmaxf(score, bias) > lower ? lower : score + bias;
        });
    }

    OPGEN_DEVICE void scaleAndMask(uint32_t firstKey, Scores& scores) const {
        forEachScore(scores, [&](float& score, int, uint32_t) { score *= mScale; });
#pragma unroll
        for (const MatrixView& view : mParams.masks) {
            if (view.data != nullptr) {
                addMask(view, firstKey, scores);
            }
        }
        if (firstKey + kAttentionKeys > mParams.keyCount) {
            forEachScore(scores, [&](float& score, int, uint32_t key) {
                score = firstKey + key < mParams.keyCount ? score : -INFINITY;
            });
        }
    }

    // Replaces each score with exp(score - rowMax), and rescales mRowSum and mAccumulators to the new rowMax.
    OPGEN_DEVICE void updateOnlineSoftmax(Scores& scores) {
        float rowMax[2] = {mRowMax[0], mRowMax[1]};
        forEachScore(scores, [&](float& score, int half, uint32_t) { rowMax[half] = fmaxf(rowMax[half], score); });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            rowMax[half] = quadAllReduce(rowMax[half], [](float a, float b) { return fmaxf(a, b); });
            const float correction = __expf(mRowMax[half] - rowMax[half]);
            mRowMax[half] = rowMax[half];
            mRowSum[half] *= correction;
#pragma unroll
            for (auto& fragment : mAccumulators) {
                fragment[2 * half] *= correction;
                fragment[2 * half + 1] *= correction;
            }
        }
        forEachScore(scores, [&](float& score, int half, uint32_t) {
            score = __expf(score - rowMax[half]);
            mRowSum[half] += score;
        });
    }

    OPGEN_DEVICE void accumulateValues(const char* values, const Scores& scores) {
#pragma unroll
        for (int key = 0; key < kAttentionKeys; key += 16) {
            uint32_t probabilities[4];
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const float* pair = scores[key / 8 + k / 2] + k % 2 * 2;
                probabilities[k] = bitCast<uint32_t>(narrowed<T>(Pair{{pair[0], pair[1]}}));
            }
#pragma unroll
            for (int n = 0; n < HeadDim / 8; n += 2) {
                uint32_t operand[4];
                ldmatrix<true>(operand, values + (key + mLane % 16) * kPitch + (n + mLane / 16) * kVectorBytes);
                mmaSync<T>(mAccumulators[n], probabilities, operand[0], operand[1]);
                mmaSync<T>(mAccumulators[n + 1], probabilities, operand[2], operand[3]);
            }
        }
    }

    const uint32_t mLane = threadIdx.x % kSubgroupSize;
    const AttentionParams& mParams;
    const uint32_t mBatch;
    const uint32_t mRow;
    char* const mQueries;
    float mScale = 1;
    float mRowMax[2] = {-FLT_MAX, -FLT_MAX};
    float mRowSum[2] = {};
    float mAccumulators[HeadDim / 8][4] = {};
};

// params.headDim and params.valueHeadDim are at most HeadDim, and are multiples of the vector length.
template <typename T, int HeadDim>
OPGEN_DEVICE void flashAttention(const AttentionParams& params) {
    if constexpr (kHasTensorCores) {
        constexpr int kPitch = kAttentionPitch<HeadDim>;
        constexpr int kStages = kAttentionStages<HeadDim>;
        uint32_t batch = blockIdx.x;
        const uint32_t firstRow = divmod(batch, params.queryTiles) * params.queriesPerBlock;
        char* const queries = getDynamicSharedMemory();
        const auto getStage = [&](uint32_t step) {
            return queries + (params.queriesPerBlock + step % kStages * 2 * kAttentionKeys) * kPitch;
        };

        // Calls copy(shared address, global address, isValid) for each vector of `tileRows` rows.
        const auto forEachVector = [&](char* tile, const MatrixView& view, uint32_t tileStart, uint32_t tileRows,
                                       uint32_t rowCount, uint32_t headDim, auto copy) {
            T* matrix = getMatrix<T>(view, batch);
            const uint32_t vector = threadIdx.x % (HeadDim / 8);
            for (uint32_t row = threadIdx.x / (HeadDim / 8); row < tileRows; row += kBlockSize / (HeadDim / 8)) {
                const bool isValid = tileStart + row < rowCount && vector * 8 < headDim;
                copy(tile + row * kPitch + vector * kVectorBytes,
                     matrix + (isValid ? (tileStart + row) * view.rowPitch + vector * 8 : 0), isValid);
            }
        };
        const auto load = [](char* shared, const T* address, bool isValid) { cpAsyncVector(shared, address, isValid); };
        const auto loadStage = [&](uint32_t step) {
            if (const uint32_t firstKey = step * kAttentionKeys; firstKey < params.keyCount) {
                forEachVector(getStage(step), params.keys, firstKey, kAttentionKeys, params.keyCount, params.headDim,
                              load);
                forEachVector(getStage(step) + kAttentionKeys * kPitch, params.values, firstKey, kAttentionKeys,
                              params.keyCount, params.valueHeadDim, load);
            }
            cpAsyncCommit();
        };
        forEachVector(queries, params.queries, firstRow, params.queriesPerBlock, params.queryCount, params.headDim,
                      load);
#pragma unroll 1
        for (uint32_t step = 0; step + 1 < kStages; ++step) {
            loadStage(step);
        }

        const uint32_t warpRow = threadIdx.x / kSubgroupSize * 16;
        const bool isActive = warpRow < params.queriesPerBlock && firstRow + warpRow < params.queryCount;
        AttentionWarp<T, HeadDim> warp(params, batch, firstRow + warpRow, queries + warpRow * kPitch);
        for (uint32_t step = 0; step * kAttentionKeys < params.keyCount; ++step) {
            cpAsyncWait<kStages - 2>();
            __syncthreads();
            loadStage(step + kStages - 1);
            if (isActive) {
                warp.processKeys(getStage(step), getStage(step) + kAttentionKeys * kPitch, step * kAttentionKeys);
            }
        }
        if (isActive) {
            warp.storeOutput();
        }
        __syncthreads();
        forEachVector(queries, params.output, firstRow, params.queriesPerBlock, params.queryCount, params.valueHeadDim,
                      [](char* shared, T* address, bool isValid) {
                          if (isValid) {
                              Pack<T, 8>::load(reinterpret_cast<T*>(shared)).store(address);
                          }
                      });
    }
}

}  // namespace MNN::CUDA::inline opgen
