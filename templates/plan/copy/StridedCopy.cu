#include "plan/copy/StridedCopy.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace MNN::CUDA::inline opgen {
namespace {

using StrideMember = int64_t StridedAxis::*;

OffsetRange getOffsetRange(const StridedCopy& copy, int64_t offset, StrideMember stride) {
    OffsetRange range = {offset, offset};
    for (const StridedAxis& axis : copy.axes) {
        (axis.*stride < 0 ? range.low : range.high) += (axis.size - 1) * (axis.*stride);
    }
    return range;
}

// Returns the axis from `first` to `second`: of size 2 if they can be coalesced, and of size 1 otherwise.
StridedAxis getCoalescingAxis(const StridedCopy& first, const StridedCopy& second) {
    const int64_t target = second.targetOffset - first.targetOffset;
    const bool canCoalesce =
        first.source == second.source && first.axes == second.axes && target != 0 && !first.isReduction();
    return {canCoalesce ? 2 : 1, second.sourceOffset - first.sourceOffset, target};
}

// Splits each axis that spans a multiple of `boundary` into an outer axis and an inner one that spans `boundary`.
void splitAxesAt(StridedCopy& copy, StrideMember stride, int64_t boundary) {
    for (size_t i = 0; i < copy.axes.size(); ++i) {
        const StridedAxis axis = copy.axes[i];
        const int64_t step = std::abs(axis.*stride);
        if (step == 0 || step >= boundary || boundary % step != 0) {
            continue;
        }
        const int64_t period = boundary / step;
        if (axis.size > period && axis.size % period == 0) {
            copy.axes[i].size = period;
            copy.axes.insert(copy.axes.begin() + i, {axis.size / period, axis.source * period, axis.target * period});
            ++i;
        }
    }
}

}  // namespace

bool StridedCopy::isIdentity() const {
    const auto hasEqualStrides = [](const StridedAxis& axis) { return axis.size == 1 || axis.source == axis.target; };
    return sourceOffset == 0 && targetOffset == 0 && std::all_of(axes.begin(), axes.end(), hasEqualStrides);
}

int64_t StridedCopy::reads() const {
    int64_t count = 1;
    for (const StridedAxis& axis : axes) {
        count *= axis.size;
    }
    return count;
}

int64_t StridedCopy::writes() const {
    int64_t count = 1;
    for (const StridedAxis& axis : axes) {
        count *= axis.target == 0 ? 1 : axis.size;
    }
    return count;
}

bool StridedCopy::isReduction() const {
    return reads() != writes();
}

OffsetRange StridedCopy::getSourceRange() const {
    return getOffsetRange(*this, sourceOffset, &StridedAxis::source);
}

OffsetRange StridedCopy::getTargetRange() const {
    return getOffsetRange(*this, targetOffset, &StridedAxis::target);
}

bool StridedCopy::hasUniqueTargets() const {
    std::vector<StridedAxis> sorted = axes;
    std::sort(sorted.begin(), sorted.end(),
              [](const StridedAxis& a, const StridedAxis& b) { return std::abs(a.target) < std::abs(b.target); });
    int64_t innerSpan = 0;
    for (const StridedAxis& axis : sorted) {
        if (axis.size > 1 && axis.target != 0 && std::abs(axis.target) <= innerSpan) {
            return false;
        }
        innerSpan += (axis.size - 1) * std::abs(axis.target);
    }
    return true;
}

std::string formatAxes(const StridedCopy& copy) {
    std::string text = copy.sourceOffset != 0 ? "+" + std::to_string(copy.sourceOffset) : "";
    for (const StridedAxis& axis : copy.axes) {
        text += formatInts({axis.size, axis.source, axis.target});
    }
    return text;
}

StridedCopy invertCopy(StridedCopy copy) {
    std::swap(copy.sourceOffset, copy.targetOffset);
    for (StridedAxis& axis : copy.axes) {
        std::swap(axis.source, axis.target);
    }
    return simplifyCopy(std::move(copy));
}

Status checkBounds(const StridedCopy& copy, const TensorType& source, const TensorType& target) {
    const OffsetRange sourceRange = copy.getSourceRange();
    const OffsetRange targetRange = copy.getTargetRange();
    if (sourceRange.low < 0 || sourceRange.high >= source.count()) {
        return {"reads outside its input: offsets " + formatInts({sourceRange.low, sourceRange.high}) + " of " +
                formatInts(source.shape)};
    }
    if (targetRange.low < 0 || targetRange.high >= target.count()) {
        return {"writes outside the output: offsets " + formatInts({targetRange.low, targetRange.high}) + " of " +
                formatInts(target.shape)};
    }
    return {};
}

StridedCopy simplifyCopy(StridedCopy copy) {
    std::vector<StridedAxis> axes;
    for (StridedAxis axis : copy.axes) {
        if (axis.target < 0) {
            copy.sourceOffset += (axis.size - 1) * axis.source;
            copy.targetOffset += (axis.size - 1) * axis.target;
            axis = {axis.size, -axis.source, -axis.target};
        }
        if (axis.size != 1) {
            axes.push_back(axis);
        }
    }
    std::stable_sort(axes.begin(), axes.end(),
                     [](const StridedAxis& a, const StridedAxis& b) { return a.target > b.target; });

    copy.axes.clear();
    for (const StridedAxis& axis : axes) {
        StridedAxis* outer = copy.axes.empty() ? nullptr : &copy.axes.back();
        if (outer != nullptr && outer->source == axis.size * axis.source && outer->target == axis.size * axis.target) {
            *outer = {outer->size * axis.size, axis.source, axis.target};
        } else {
            copy.axes.push_back(axis);
        }
    }
    if (copy.axes.empty()) {
        copy.axes.push_back({1, 1, 1});
    }
    return copy;
}

std::vector<StridedCopy> unrollAxis(const StridedCopy& copy, size_t axis) {
    StridedCopy slice = copy;
    slice.axes.erase(slice.axes.begin() + axis);
    std::vector<StridedCopy> slices;
    for (int64_t i = 0; i < copy.axes[axis].size; ++i) {
        slices.push_back(slice);
        slice.sourceOffset += copy.axes[axis].source;
        slice.targetOffset += copy.axes[axis].target;
    }
    return slices;
}

std::vector<StridedCopy> coalesceCopies(std::vector<StridedCopy> copies) {
    for (size_t previousCount = 0; copies.size() != previousCount;) {
        previousCount = copies.size();
        std::vector<StridedCopy> result;
        for (size_t first = 0; first < previousCount;) {
            const StridedAxis step =
                first + 1 < previousCount ? getCoalescingAxis(copies[first], copies[first + 1]) : StridedAxis{1, 0, 0};
            size_t end = first + step.size;
            while (step.size == 2 && end < previousCount && getCoalescingAxis(copies[end - 1], copies[end]) == step) {
                ++end;
            }
            StridedCopy merged = copies[first];
            merged.axes.push_back({static_cast<int64_t>(end - first), step.source, step.target});
            if (merged.hasUniqueTargets()) {
                result.push_back(simplifyCopy(std::move(merged)));
            } else {
                result.insert(result.end(), copies.begin() + first, copies.begin() + end);
            }
            first = end;
        }
        copies = std::move(result);
    }
    return copies;
}

// The source strides equal the target strides, so that they never limit axis merging or the word size.
StridedCopy makeZeroFill(int64_t offset, int64_t runLength, int64_t runCount, int64_t stride) {
    return simplifyCopy(
        {kNoBuffer, offset, offset, {StridedAxis{runCount, stride, stride}, StridedAxis{runLength, 1, 1}}});
}

std::optional<StridedCopy> getEnclosingCopy(const StridedCopy& copy, int64_t count) {
    StridedCopy enclosing = copy;
    enclosing.targetOffset = 0;
    int64_t outerStride = count;
    for (StridedAxis& axis : enclosing.axes) {
        if (axis.target == 0 || outerStride % axis.target != 0 ||
            copy.targetOffset % outerStride / axis.target + axis.size > outerStride / axis.target) {
            return std::nullopt;
        }
        axis.size = outerStride / axis.target;
        outerStride = axis.target;
    }
    return outerStride == 1 ? std::optional(enclosing) : std::nullopt;
}

bool composeLayout(StridedCopy& copy, Side side, const StridedCopy& layout) {
    const StrideMember stride = side == Side::Source ? &StridedAxis::source : &StridedAxis::target;
    StridedCopy result = copy;
    for (size_t axis = layout.axes.size() - 1; axis-- > 0;) {
        splitAxesAt(result, stride, layout.axes[axis].target);
    }

    // Decomposes a dense `distance` into layout coordinates of the same sign, adds `repeatCount` times those to
    // `coordinates`, and returns the distance in the layout's source.
    const auto mapOffset = [&](int64_t distance, int64_t repeatCount, Ints& coordinates) {
        int64_t mapped = 0;
        for (size_t axis = 0; axis < layout.axes.size(); ++axis) {
            const int64_t coordinate = distance / layout.axes[axis].target;
            distance %= layout.axes[axis].target;
            coordinates[axis] += repeatCount * coordinate;
            mapped += coordinate * layout.axes[axis].source;
        }
        return mapped;
    };
    Ints low(layout.axes.size());
    int64_t& offset = side == Side::Source ? result.sourceOffset : result.targetOffset;
    offset = layout.sourceOffset + mapOffset(offset, 1, low);
    Ints high = low;
    for (StridedAxis& axis : result.axes) {
        axis.*stride = mapOffset(axis.*stride, axis.size - 1, axis.*stride < 0 ? low : high);
    }
    // The mapping is linear only if no coordinate carries into the next axis.
    for (size_t axis = 1; axis < layout.axes.size(); ++axis) {
        if (low[axis] < 0 || high[axis] >= layout.axes[axis].size) {
            return false;
        }
    }
    copy = simplifyCopy(std::move(result));
    return true;
}

bool composePackedLayout(StridedCopy& copy, Side side, const TensorType& tensor) {
    const int64_t channels = tensor.shape[1];
    const int64_t area = tensor.count() / tensor.shape[0] / channels;
    const int64_t pitch = channels + tensor.padding();
    return composeLayout(
        copy, side,
        {kNoBuffer, 0, 0, {{tensor.shape[0], area * pitch, channels * area}, {channels, 1, area}, {area, pitch, 1}}});
}

StridedCopy makeStridedCopy(BufferId buffer, const Ints& shape, const Ints& sourceStrides, const Ints& targetStrides) {
    StridedCopy copy = {buffer, 0, 0, {}};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        copy.axes.push_back({shape[axis], sourceStrides[axis], targetStrides[axis]});
    }
    return simplifyCopy(std::move(copy));
}

StridedCopy makeTensorCopy(BufferId buffer, const TensorType& source, const TensorType& target) {
    return makeStridedCopy(buffer, source.shape, source.strides(), target.strides());
}

}  // namespace MNN::CUDA::inline opgen
