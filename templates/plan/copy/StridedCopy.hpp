// The index arithmetic of strided copies. Offsets and strides are in elements.
#pragma once

#include <optional>

#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

struct StridedAxis {
    int64_t size;
    int64_t source;  // stride
    int64_t target;  // stride; 0 sums the source along this axis

    bool operator==(const StridedAxis& other) const {
        return size == other.size && source == other.source && target == other.target;
    }
};

// An inclusive range of offsets.
struct OffsetRange {
    int64_t low;
    int64_t high;
};

struct StridedCopy {
    BufferId source;  // kNoBuffer writes zeros
    int64_t sourceOffset;
    int64_t targetOffset;
    std::vector<StridedAxis> axes;  // outermost first

    bool operator==(const StridedCopy& other) const {
        return source == other.source && sourceOffset == other.sourceOffset && targetOffset == other.targetOffset &&
               axes == other.axes;
    }

    bool isIdentity() const;  // each element keeps its offset
    int64_t reads() const;
    int64_t writes() const;
    bool isReduction() const;
    OffsetRange getSourceRange() const;
    OffsetRange getTargetRange() const;

    // True only if no two coordinates have the same target offset, other than along reduced axes. Conservative.
    bool hasUniqueTargets() const;
};

// The source offset, unless it is 0, and then each axis as [size, source stride, target stride].
std::string formatAxes(const StridedCopy& copy);

// Swaps the source and the target side. The source offsets must be unique.
StridedCopy invertCopy(StridedCopy copy);

Status checkBounds(const StridedCopy& copy, const TensorType& source, const TensorType& target);

// Canonical form: fewest axes, sorted by descending target stride, none negative. Requires hasUniqueTargets().
StridedCopy simplifyCopy(StridedCopy copy);

// Returns one copy per coordinate of `axis`, without that axis.
std::vector<StridedCopy> unrollAxis(const StridedCopy& copy, size_t axis);

// Merges consecutive copies with equal axes and evenly spaced offsets into copies of higher rank. MNN's regions have
// three axes, so it lowers a copy of higher rank to thousands of them.
std::vector<StridedCopy> coalesceCopies(std::vector<StridedCopy> copies);

// Zero-fills `runCount` runs of `runLength` elements, `stride` apart.
StridedCopy makeZeroFill(int64_t offset, int64_t runLength, int64_t runCount = 1, int64_t stride = 0);

// If `copy` writes a hyperrectangle of a dense target of `count` elements, extends its axes to that entire target.
std::optional<StridedCopy> getEnclosingCopy(const StridedCopy& copy, int64_t count);

enum class Side { Source, Target };

// Maps the offsets on one `side` of `copy` from the dense target of `layout` to its source. Returns false, leaving
// `copy` unchanged, if it finds no strides that express the result.
bool composeLayout(StridedCopy& copy, Side side, const StridedCopy& layout);

// composeLayout from dense NCHW offsets to the stored offsets of the packed `tensor`.
bool composePackedLayout(StridedCopy& copy, Side side, const TensorType& tensor);

StridedCopy makeStridedCopy(BufferId buffer, const Ints& shape, const Ints& sourceStrides, const Ints& targetStrides);

// Copies every element between two tensors of the same shape.
StridedCopy makeTensorCopy(BufferId buffer, const TensorType& source, const TensorType& target);

}  // namespace MNN::CUDA::inline opgen
