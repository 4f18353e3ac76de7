// Lowers strided copies to kernel launches.
#pragma once

#include "kernel/copy/CopyParams.hpp"
#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

// Plans simplified `copies` into `target`, batching launches where that is faster. Their targets must be disjoint.
void planCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, DataType dtype);

// planCopies for `copies` that together write every element of `tensor`. Also zero-fills its channel padding.
void planFullCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, const TensorType& tensor);

// planCopies for `copies` that write part of `tensor`. Zero-fills the remainder.
void planPartialCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, const TensorType& tensor);

// Plans one `copy` that writes all or part of `tensor`. Zero-fills the remainder.
void planPaddedCopy(Plan& plan, const StridedCopy& copy, BufferId target, const TensorType& tensor);

// Converts between two float types, with the kernels of core/ConvertKernels.
void planConversion(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, DataType from, DataType to);

}  // namespace MNN::CUDA::inline opgen
