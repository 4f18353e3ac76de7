// Reallocates intermediates by first fit over their live ranges.
//
// MNN reuses a tensor's memory after the last op that reads it, but a fused node reads later and writes earlier. The
// address ranges that MNN gave the intermediates are the arenas, so fusion seldom needs further memory.
#pragma once

#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {

struct MemoryPlan {
    struct Allocation {
        BufferId buffer;
        uintptr_t address;
        bool isSpilled;  // `address` is an offset into an additional block of spillBytes
    };

    std::vector<Allocation> allocations;
    size_t spillBytes = 0;
};

// `addresses` is indexed by slot. Fails if buffers that cannot move would overwrite each other.
Status planMemory(const Program& program, const std::vector<void*>& addresses, MemoryPlan& plan);

}  // namespace MNN::CUDA::inline opgen
