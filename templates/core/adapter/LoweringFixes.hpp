// Works around bugs in MNN's shape inference and lowering, which run before any Creator is called.
#pragma once

#include <memory>
#include <vector>

#include "core/Schedule.hpp"
#include "core/TensorUtils.hpp"

namespace MNN::CUDA::inline opgen {

// Makes the MatMul of two vectors a scalar, for every backend of the process. MNN gives it the rank -1, with which
// its lowering overwrites the heap. Call after MNN has registered its shape functions.
void installDotProductShape();

class LoweringFixes {
public:
    // Keeps pointers to the elements of `ops`, which a move of the vector preserves.
    explicit LoweringFixes(const std::vector<MNN::Schedule::OpCacheInfo>& ops);

    // MNN merges a copy into its consumer copies, and computes incorrect offsets if the producer's target strides are
    // not descending. It never merges through a graph output, so such results are marked as outputs from before
    // lowering until memory is allocated.
    void setMergeBarriers(bool isEnabled);

    // The lowering of Interp drops cubicCoeffA. Returns `op`, or a copy in `builder` that has the model's value.
    const Op* restoreAttributes(const Op* op, flatbuffers::FlatBufferBuilder& builder) const;

private:
    struct MergeBarrier {
        std::weak_ptr<Tensor::InsideDescribe::NativeInsideDescribe> descriptor;
        bool isMarked = false;
    };

    std::vector<MergeBarrier> mMergeBarriers;
    std::vector<const MNN::Schedule::OpCacheInfo*> mInterpOps;
};

}  // namespace MNN::CUDA::inline opgen
