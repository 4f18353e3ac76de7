// One function per strided-copy kernel, which fills in its parameters and adds the launch. Copies must be simplified,
// with offsets and strides in the kernel's words. CopyPlan.cu selects the kernel.
#pragma once

#include "kernel/copy/CopyParams.hpp"
#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

// Returns the widest access, in bytes, to which every row of `copy` is aligned on both sides.
int getMaxWordBytes(const StridedCopy& copy, int elementBytes);

// Converts the offsets and strides of `copy` from elements to words of `lanes` elements.
StridedCopy vectorizeCopy(StridedCopy copy, int lanes);

inline std::string getCopyKernelName(KernelVariant variant, int wordBytes) {
    return formatKernelName("copy", variant, getWidthSuffix(wordBytes));
}

inline CopyBuffers makeCopyBuffers(const StridedCopy& copy) {
    return {nullptr, nullptr, static_cast<uint32_t>(copy.sourceOffset), static_cast<uint32_t>(copy.targetOffset)};
}

inline std::vector<Pointer> getCopyPointers(const CopyBuffers& buffers, BufferId source, BufferId target) {
    return {Pointer{&buffers.source, source}, Pointer{&buffers.target, target}};
}

inline CopyAxis makeCopyAxis(const StridedAxis& axis) {
    return {makeFastDivmod(axis.size), static_cast<uint32_t>(axis.source), static_cast<uint32_t>(axis.target)};
}

// Stores `axes` in `out` in the kernels' order, innermost first. Returns the rank.
inline int fillCopyAxes(const std::vector<StridedAxis>& axes, CopyAxis* out) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        *out++ = makeCopyAxis(*axis);
    }
    return static_cast<int>(axes.size());
}

// Launches `copy_direct` for a batch of one copy, and `copy_batch` for a larger batch.
void launchDirect(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, int wordBytes);

// `kernel` takes BatchedCopyParams and converts the type of each element.
void launchConversion(Plan& plan, const std::string& kernel, const std::vector<StridedCopy>& copies, BufferId target);

// The innermost axis of each copy must have target stride 1. `enclosing` is for a single copy: the launch also
// zero-fills the remainder of it.
void launchRows(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, int wordBytes,
                const std::optional<StridedCopy>& enclosing = std::nullopt);

// Copies that together write a dense matrix at offset 0. The first axis of each runs over all its rows.
struct ColumnCopies {
    std::vector<StridedCopy> copies;
    int wordBytes;
};

// Returns `copies` in that form and in words of up to 4 bytes, if one launch of the columns kernel can perform them.
std::optional<ColumnCopies> matchColumns(std::vector<StridedCopy> copies, int elementBytes);
void launchColumns(Plan& plan, const ColumnCopies& columns, BufferId target);

bool canUseSquares(const StridedCopy& copy, int wordBytes);
void launchSquares(Plan& plan, const StridedCopy& copy, BufferId target, int wordBytes);

// The last `padding` coordinates of the innermost axis, of at most kMaxPaddedAxisSize, are zero-filled and not read.
constexpr int64_t kMaxPaddedAxisSize = 64;
void launchTiles(Plan& plan, const StridedCopy& copy, BufferId target, int wordBytes, int64_t padding = 0);

void launchSums(Plan& plan, const StridedCopy& copy, BufferId target, DataType dtype);

}  // namespace MNN::CUDA::inline opgen
