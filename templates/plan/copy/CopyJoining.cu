// Matches copies that each write some columns of one matrix, and fills in the parameters of the columns kernel.
#include <algorithm>
#include <cstdlib>

#include "plan/copy/CopyLaunch.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Wider words would leave too few rows in a tile.
constexpr int kMaxColumnWordBytes = 4;

// A tile has up to this many items, unless one row has more. It has half as many if that leaves too few blocks per SM.
constexpr int64_t kTargetColumnItems = 2 * kBlockSize;
constexpr int64_t kMinBlocksPerSm = 8;

// Splits the first axis of `copy` so that its target stride is `rowLength`. Returns whether the remaining axes then
// stay within a row, both in the target and in the source.
bool splitIntoRows(StridedCopy& copy, int64_t rowLength) {
    const StridedAxis outer = copy.axes.front();
    if (copy.isReduction() || rowLength % outer.target != 0 || outer.size * outer.target % rowLength != 0) {
        return false;
    }
    if (const int64_t period = rowLength / outer.target; period > 1) {
        copy.axes.front().size = period;
        copy.axes.insert(copy.axes.begin(), {outer.size / period, outer.source * period, rowLength});
    }
    const StridedAxis& rows = copy.axes.front();
    const auto transposes = [&](const StridedAxis& axis) {
        return rows.source != 0 && std::abs(axis.source) > std::abs(rows.source);
    };
    return copy.getTargetRange().high < rows.size * rowLength &&
           std::none_of(copy.axes.begin(), copy.axes.end(), transposes);
}

}  // namespace

std::optional<ColumnCopies> matchColumns(std::vector<StridedCopy> copies, int elementBytes) {
    int wordBytes = kMaxColumnWordBytes;
    for (const StridedCopy& copy : copies) {
        wordBytes = std::min(wordBytes, getMaxWordBytes(copy, elementBytes));
    }
    int64_t rowLength = 0;
    int64_t wordCount = 0;
    for (StridedCopy& copy : copies) {
        copy = vectorizeCopy(std::move(copy), wordBytes / elementBytes);
        rowLength = std::max(rowLength, copy.axes.front().target);
        wordCount += copy.writes();
    }
    size_t axisCount = 0;
    for (StridedCopy& copy : copies) {
        if (!splitIntoRows(copy, rowLength) || copy.axes.front().size * rowLength != wordCount) {
            return std::nullopt;
        }
        axisCount += copy.axes.size() - 1;
    }
    if (rowLength > kMaxColumnItems || copies.size() > ColumnCopyParams::kMaxCopies ||
        axisCount > ColumnCopyParams::kMaxAxes) {
        return std::nullopt;
    }
    return ColumnCopies{std::move(copies), wordBytes};
}

void launchColumns(Plan& plan, const ColumnCopies& columns, BufferId target) {
    const int64_t rowCount = columns.copies[0].axes[0].size;
    const int64_t rowLength = columns.copies[0].axes[0].target;
    const int64_t steps = columns.wordBytes == 4 ? kColumnSteps<4> : kColumnSteps<2>;
    const int64_t itemsByDevice = rowCount * rowLength / (steps * kMinBlocksPerSm * plan.device().multiprocessorCount);
    const int64_t maxItems = itemsByDevice < kTargetColumnItems ? kBlockSize : kTargetColumnItems;
    const int64_t rowGroups = std::max<int64_t>(maxItems / rowLength, 1);

    ColumnCopyParams params{};
    params.copyCount = makeFastDivmod(static_cast<int64_t>(columns.copies.size()));
    params.rowCount = static_cast<uint32_t>(rowCount);
    params.rowLength = static_cast<uint32_t>(rowLength);
    params.rowGroups = static_cast<uint32_t>(rowGroups);
    std::vector<Pointer> pointers;
    int64_t itemCount = 0;
    int axisCount = 0;
    ColumnCopyDescriptor* descriptor = params.copies;
    for (const StridedCopy& copy : columns.copies) {
        // Sorted by source stride, so that adjacent threads read adjacent words.
        std::vector<StridedAxis> axes(copy.axes.begin() + 1, copy.axes.end());
        std::sort(axes.begin(), axes.end(),
                  [](const StridedAxis& a, const StridedAxis& b) { return std::abs(a.source) > std::abs(b.source); });
        *descriptor = {makeCopyBuffers(copy), static_cast<uint32_t>(copy.axes[0].source),
                       static_cast<uint32_t>(itemCount), axisCount, fillCopyAxes(axes, params.axes + axisCount)};
        for (const Pointer& pointer : getCopyPointers(descriptor->buffers, copy.source, target)) {
            pointers.push_back(pointer);
        }
        itemCount += copy.writes() / rowCount * rowGroups;
        axisCount += descriptor->rank;
        ++descriptor;
    }
    plan.addLaunch(getCopyKernelName(KernelVariant::Columns, columns.wordBytes), ceilDiv(rowCount, steps * rowGroups),
                   params, pointers);
}

}  // namespace MNN::CUDA::inline opgen
