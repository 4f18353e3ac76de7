// Plans ops whose output is assembled from regions of their inputs.
#pragma once

#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {

// For every (z, y, x) below `size`, copies the element at offset + z * stride[0] + y * stride[1] + x * stride[2] of
// `source` to the corresponding offset of `target`. Packed tensors are addressed as dense NCHW. A target stride of 0
// sums along its axis.
struct CopyRegion {
    struct Side {
        int64_t offset;
        int64_t stride[3];
    };

    BufferId input;
    Side source;
    Side target;
    int64_t size[3];
};

StridedCopy toStridedCopy(const CopyRegion& region);

// Elements that no region writes are zero-filled. If `mayOverlap`, regions apply in order and the last write wins.
Status planRegions(const Problem& problem, const std::vector<CopyRegion>& regions, bool mayOverlap, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
