// Plans and prices the copies of a CopyNode.
#pragma once

#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

int64_t countWrites(const std::vector<StridedCopy>& copies);

// Zero-fills the padding channels of a packed tensor.
StridedCopy makePaddingFill(const TensorType& tensor);

// Plans `copies` into output 0 of `plan`, whose type is `output`. Zero-fills the elements that they do not write.
// Returns an estimate of their time, as the bytes that a streaming kernel moves in it.
int64_t planCopyNode(Plan& plan, const std::vector<StridedCopy>& copies, const TensorType& output);

}  // namespace MNN::CUDA::inline opgen
