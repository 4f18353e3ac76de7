// Plans ops whose output is a strided view of their input: a slice of each axis, then a permutation of the axes.
#pragma once

#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {

class StridedView {
public:
    explicit StridedView(const TensorType& input) : mShape(input.shape), mStrides(input.strides()) {}

    const Ints& shape() const {
        return mShape;
    }

    // Slices `axis` to the `size` coordinates start, start + step, and so on.
    Status narrow(int64_t axis, int64_t start, int64_t size, int64_t step);

    // Axis order[i] becomes axis i. Negative entries count from the end.
    Status permute(Ints order);

    // Copies the view of input 0 to output 0.
    Status planCopy(const Problem& problem, Plan& plan) const;

private:
    Ints mShape;
    Ints mStrides;
    int64_t mOffset = 0;
};

Status requireLength(const char* name, const Ints& values, size_t length);

}  // namespace MNN::CUDA::inline opgen
