#include "plan/copy/ViewPlan.hpp"

#include <algorithm>
#include <utility>

namespace MNN::CUDA::inline opgen {

Status StridedView::narrow(int64_t axis, int64_t start, int64_t size, int64_t step) {
    const int64_t last = start + (size - 1) * step;
    const bool isInBounds = size == 0 ? start >= -1 && start <= mShape[axis]
                                      : size > 0 && std::min(start, last) >= 0 && std::max(start, last) < mShape[axis];
    if (!isInBounds) {
        return {"a slice with start " + std::to_string(start) + " and size " + std::to_string(size) +
                " does not fit axis " + std::to_string(axis) + " of shape " + formatInts(mShape)};
    }
    mOffset += start * mStrides[axis];
    mShape[axis] = size;
    mStrides[axis] = size > 1 ? mStrides[axis] * step : 0;
    return {};
}

Status StridedView::permute(Ints order) {
    OPGEN_TRY(resolveAxes("the permutation", order.size(), static_cast<int>(mShape.size()), order));
    const Ints shape = std::exchange(mShape, {});
    const Ints strides = std::exchange(mStrides, {});
    for (int64_t axis : order) {
        mShape.push_back(shape[axis]);
        mStrides.push_back(strides[axis]);
    }
    return {};
}

Status StridedView::planCopy(const Problem& problem, Plan& plan) const {
    OPGEN_TRY(requireIndexable(problem));
    const TensorType& output = problem.outputs[0];
    if (output.shape != mShape) {
        return {"the output has shape " + formatInts(output.shape) + ", but the attributes give " + formatInts(mShape)};
    }
    if (output.count() > 0) {
        StridedCopy copy = makeStridedCopy(0, mShape, mStrides, output.strides());
        copy.sourceOffset += mOffset;
        planFullCopies(plan, {copy}, plan.output(), output);
    }
    return {};
}

Status requireLength(const char* name, const Ints& values, size_t length) {
    if (values.size() != length) {
        return {std::string(name) + " " + formatInts(values) + " must have length " + std::to_string(length)};
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
