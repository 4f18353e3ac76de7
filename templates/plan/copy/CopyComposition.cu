#include "plan/copy/CopyComposition.hpp"

#include <cstdlib>
#include <numeric>
#include <tuple>

namespace MNN::CUDA::inline opgen {
namespace {

// Bounds the time of a composition that would split a copy into single rows or elements.
constexpr int kMaxSplits = 128;

// The offsets, or the strides, of a box. Composition consumes `middle`, which is relative to the first element that
// the first copy writes, by one `coordinate` of that copy at a time.
struct Position {
    int64_t source;
    int64_t middle;
    int64_t target;
    int64_t coordinate = 0;

    Position scale(int64_t factor) const {
        return {source * factor, middle * factor, target * factor, coordinate * factor};
    }

    Position advance(const Position& step) const {
        return {source + step.source, middle + step.middle, target + step.target, coordinate + step.coordinate};
    }

    // Moves `count` times `period` from `middle` to `coordinate`.
    void carry(int64_t count, int64_t period) {
        middle -= count * period;
        coordinate += count;
    }
};

using Component = int64_t Position::*;

struct Box {
    struct Axis {
        int64_t size;
        Position stride;
    };

    Position origin;
    std::vector<Axis> axes;

    OffsetRange getRange(Component component) const {
        OffsetRange range = {origin.*component, origin.*component};
        for (const auto& [size, stride] : axes) {
            (stride.*component < 0 ? range.low : range.high) += (size - 1) * (stride.*component);
        }
        return range;
    }

    // The axis with the largest stride in `component`, among those of several elements.
    size_t findOutermostAxis(Component component) const {
        const auto getKey = [&](const Axis& axis) { return axis.size > 1 ? std::abs(axis.stride.*component) : 0; };
        const auto isInner = [&](const Axis& a, const Axis& b) { return getKey(a) < getKey(b); };
        return std::max_element(axes.begin(), axes.end(), isInner) - axes.begin();
    }

    // Keeps the first `size` elements of `axis`, and returns the others.
    Box splitOff(size_t axis, int64_t size) {
        Box rest = *this;
        rest.origin = origin.advance(axes[axis].stride.scale(size));
        rest.axes[axis].size -= size;
        axes[axis].size = size;
        return rest;
    }

    // Splits off a part, given that `component` has values both below `boundary` and from it on. What stays is the
    // most slices of the outermost axis that lie on one side, or else one slice.
    Box splitAt(Component component, int64_t boundary) {
        const size_t axis = findOutermostAxis(component);
        const int64_t stride = axes[axis].stride.*component;
        const OffsetRange range = getRange(component);
        const int64_t excess = stride > 0 ? range.high - boundary + 1 : boundary - range.low;
        return splitOff(axis, std::max<int64_t>(axes[axis].size - ceilDiv(excess, std::abs(stride)), 1));
    }
};

class Composer {
public:
    // Each box becomes boxes in which the coordinate along `axis` of the first copy is affine and in bounds.
    bool resolveAxis(const StridedAxis& axis, std::vector<Box>& boxes) {
        mPending = std::move(boxes);
        boxes.clear();
        while (!mPending.empty() && mSplitCount <= kMaxSplits) {
            Box box = std::move(mPending.back());
            mPending.pop_back();
            removeCarries(box, axis.target);
            if (clipCoordinate(box, axis.size)) {
                const auto resolve = [&](Position& position) {
                    position = {position.source + position.coordinate * axis.source, position.middle, position.target};
                };
                resolve(box.origin);
                for (Box::Axis& each : box.axes) {
                    resolve(each.stride);
                }
                boxes.push_back(std::move(box));
            }
        }
        return mSplitCount <= kMaxSplits;
    }

private:
    void defer(Box box) {
        mPending.push_back(std::move(box));
        ++mSplitCount;
    }

    // Shrinks `box` until `middle` lies in [0, period) throughout.
    void removeCarries(Box& box, int64_t period) {
        for (size_t axis = 0; axis < box.axes.size(); ++axis) {
            Position& stride = box.axes[axis].stride;
            stride.carry(stride.middle / period, period);
            // The remainder repeats after `cycle` elements, so an outer axis over the cycles has none.
            const int64_t cycle = period / std::gcd(stride.middle, period);
            const int64_t size = box.axes[axis].size;
            if (cycle > 1 && size >= 2 * cycle) {
                if (size % cycle != 0) {
                    defer(box.splitOff(axis, size - size % cycle));
                }
                box.axes[axis].size = cycle;
                box.axes.push_back({size / cycle, stride.scale(cycle)});
            }
        }
        for (;;) {
            const int64_t low = box.getRange(&Position::middle).low;
            box.origin.carry(low >= 0 ? low / period : -ceilDiv(-low, period), period);
            const int64_t high = box.getRange(&Position::middle).high;
            if (high < period) {
                return;
            }
            const bool ascends = box.axes[box.findOutermostAxis(&Position::middle)].stride.middle > 0;
            defer(box.splitAt(&Position::middle, ascends ? period : high - high % period));
        }
    }

    // Shrinks `box` until its coordinates are all in [0, size) or all outside. Returns whether they are inside.
    bool clipCoordinate(Box& box, int64_t size) {
        for (;;) {
            const auto [low, high] = box.getRange(&Position::coordinate);
            if (high < 0 || low >= size || (low >= 0 && high < size)) {
                return low >= 0 && high < size;
            }
            defer(box.splitAt(&Position::coordinate, low < 0 ? 0 : size));
        }
    }

    std::vector<Box> mPending;
    int mSplitCount = 0;
};

// Extends `first` by `second`, if that continues it along one axis.
bool appendAdjacent(StridedCopy& first, const StridedCopy& second) {
    for (const StridedCopy* copy : {static_cast<const StridedCopy*>(&first), &second}) {
        for (const StridedAxis& axis : copy->axes) {
            // The axis is missing from a copy in which its size is 1.
            const auto removeAxis = [&](std::vector<StridedAxis>& axes) {
                const auto found = std::find_if(axes.begin(), axes.end(), [&](const StridedAxis& other) {
                    return other.source == axis.source && other.target == axis.target;
                });
                const int64_t size = found != axes.end() ? found->size : 1;
                axes.erase(found, found + (found != axes.end()));
                return size;
            };
            StridedCopy merged = first;
            std::vector<StridedAxis> otherAxes = second.axes;
            const int64_t size = removeAxis(merged.axes);
            const int64_t totalSize = size + removeAxis(otherAxes);
            if (merged.axes == otherAxes && second.sourceOffset == first.sourceOffset + size * axis.source &&
                second.targetOffset == first.targetOffset + size * axis.target) {
                merged.axes.push_back({totalSize, axis.source, axis.target});
                if (merged.hasUniqueTargets()) {
                    first = simplifyCopy(std::move(merged));
                    return true;
                }
            }
        }
    }
    return false;
}

}  // namespace

bool composeCopies(const StridedCopy& first, const StridedCopy& second, std::vector<StridedCopy>& composed) {
    const OffsetRange written = first.getTargetRange();
    const OffsetRange read = second.getSourceRange();
    if (read.high < written.low || written.high < read.low) {
        return true;
    }
    std::vector<Box> boxes = {
        {{first.sourceOffset, second.sourceOffset - first.targetOffset, second.targetOffset}, {}}};
    for (const StridedAxis& axis : second.axes) {
        boxes[0].axes.push_back({axis.size, {0, axis.source, axis.target}});
    }
    // The last axis discards the elements that lie between those which `first` writes.
    std::vector<StridedAxis> axes = first.axes;
    axes.push_back({1, 0, 1});
    Composer composer;
    for (const StridedAxis& axis : axes) {
        if (!composer.resolveAxis(axis, boxes)) {
            return false;
        }
    }
    for (const Box& box : boxes) {
        StridedCopy copy = {first.source, box.origin.source, box.origin.target, {}};
        for (const auto& [size, stride] : box.axes) {
            copy.axes.push_back({size, stride.source, stride.target});
        }
        composed.push_back(simplifyCopy(std::move(copy)));
    }
    return true;
}

std::vector<StridedCopy> mergeCopies(std::vector<StridedCopy> copies) {
    std::sort(copies.begin(), copies.end(), [](const StridedCopy& a, const StridedCopy& b) {
        return std::tie(a.source, a.targetOffset) < std::tie(b.source, b.targetOffset);
    });
    for (size_t previousCount = 0; copies.size() != previousCount;) {
        previousCount = copies.size();
        for (size_t first = 0; first < copies.size(); ++first) {
            for (size_t second = first + 1; second < copies.size() && copies[second].source == copies[first].source;) {
                if (appendAdjacent(copies[first], copies[second])) {
                    copies.erase(copies.begin() + second);
                } else {
                    ++second;
                }
            }
        }
        if (copies.size() == previousCount) {
            copies = coalesceCopies(std::move(copies));
        }
    }
    std::sort(copies.begin(), copies.end(),
              [](const StridedCopy& a, const StridedCopy& b) { return a.targetOffset < b.targetOffset; });
    return copies;
}

}  // namespace MNN::CUDA::inline opgen
