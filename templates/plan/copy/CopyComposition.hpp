// Composes a strided copy with one that writes part of its source.
#pragma once

#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

// Splits `second` into the boxes whose elements `first` writes, and appends them to `composed` as copies from the
// source of `first`. Both must be simplified, and neither a reduction. Returns false, leaving `composed` unspecified,
// if that takes too many boxes.
bool composeCopies(const StridedCopy& first, const StridedCopy& second, std::vector<StridedCopy>& composed);

// Merges copies with disjoint targets, in any order, that are adjacent or evenly spaced. Sorts them by target offset.
std::vector<StridedCopy> mergeCopies(std::vector<StridedCopy> copies);

}  // namespace MNN::CUDA::inline opgen
