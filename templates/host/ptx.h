// Emulates the instructions of kernel/contraction/nvidia/Ptx.cuh. An asynchronous copy completes only in cpAsyncWait,
// so a kernel that omits the wait reads NaN.
#pragma once

#include <type_traits>

#include "cuda_fp16.h"

#define OPGEN_EMULATED_PTX

char* getDynamicSharedMemory();
void cpAsync(char* target, const void* source, uint32_t bytes);
void cpAsyncCommit();

inline void cpAsyncVector(char* target, const void* source, bool isValid) {
    cpAsync(target, source, isValid ? sizeof(uint4) : 0);
}

inline void __syncwarp() {
    simt::runWarpOp(nullptr, [](const void* const*) {});
}

inline void prefetchL2(const void*) {}

template <int Pending>
void cpAsyncWait() {
    simt::completeCopies(Pending);
}

template <bool Transposed = false>
void ldmatrix(uint32_t (&words)[4], const char* row) {
    const unsigned lane = threadIdx.x % 32;
    simt::runWarpOp(row, [&](const void* const* rows) {
        for (unsigned matrix = 0; matrix < 4; ++matrix) {
            const auto load = [&](unsigned y, unsigned x) -> uint32_t {
                const uint4 vector = *static_cast<const uint4*>(rows[8 * matrix + y]);
                uint16_t halves[8];
                std::memcpy(halves, &vector, sizeof(vector));
                return halves[x];
            };
            const unsigned y = lane / 4;
            const unsigned x = lane % 4 * 2;
            words[matrix] = Transposed ? load(x, y) | load(x + 1, y) << 16 : load(y, x) | load(y, x + 1) << 16;
        }
    });
}

template <typename T>
void mmaSync(float* accumulators, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    constexpr int kPerWord = sizeof(uint32_t) / sizeof(T);
    const uint32_t words[6] = {a[0], a[1], a[2], a[3], b0, b1};
    float operands[6][kPerWord];
    for (int k = 0; k < 6 * kPerWord; ++k) {
        const uint16_t half = static_cast<uint16_t>(words[k / kPerWord] >> k % kPerWord * 16);
        const uint32_t bits = kPerWord == 1 ? words[k] & 0xffffe000u : uint32_t{half} << 16;
        std::memcpy(&operands[k / kPerWord][k % kPerWord], &bits, sizeof(bits));
        if constexpr (std::is_same_v<T, __half>) {
            operands[k / kPerWord][k % kPerWord] = __half2float({half});
        }
    }
    const unsigned lane = threadIdx.x % 32;
    simt::runWarpOp(operands, [&](const void* const* lanes) {
        for (int k = 0; k < 4; ++k) {
            for (unsigned peer = 0; peer < 4; ++peer) {
                const auto* row = static_cast<const float (*)[kPerWord]>(lanes[lane / 4 * 4 + peer]);
                const auto* column = static_cast<const float (*)[kPerWord]>(lanes[(lane % 4 * 2 + k % 2) * 4 + peer]);
                for (int i = 0; i < kPerWord; ++i) {
                    accumulators[k] += row[k / 2][i] * column[4][i] + row[2 + k / 2][i] * column[5][i];
                }
            }
        }
    });
}
