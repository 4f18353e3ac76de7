// Groups copies into batched launches of the direct and rows kernels.
#include <algorithm>
#include <numeric>

#include "plan/copy/CopyLaunch.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Every copy of a batch gets as many blocks as the largest. This limits the ratio of launched to required blocks. On an
// H100, a limit of 2 split a concat of four unequal inputs, which cost 6 to 12%.
constexpr int64_t kMaxBlockRatio = 3;

template <typename Descriptor, typename Axis>
struct BatchEntry {
    Descriptor descriptor;  // launchBatch sets itemsPerBlock, firstAxis and rank
    BufferId source;
    std::vector<Axis> axes;
};

using DirectEntry = BatchEntry<CopyDescriptor, CopyAxis>;
using RowEntry = BatchEntry<RowCopyDescriptor, RowCopyAxis>;

template <typename Batch, typename Iterator>
void launchBatch(Plan& plan, const std::string& kernel, Iterator begin, Iterator end, BufferId target,
                 int64_t itemsPerThread) {
    // A small copy is latency-bound, so it occupies all multiprocessors before a thread takes several items.
    const int64_t copyCount = end - begin;
    const int64_t maxItems = begin->descriptor.itemCount;
    const int64_t minBlocks =
        std::min(ceilDiv(maxItems, kBlockSize), ceilDiv(2 * plan.device().multiprocessorCount, copyCount));
    const int64_t blocksPerCopy = std::max(ceilDiv(maxItems, itemsPerThread * kBlockSize), minBlocks);

    Batch batch{};
    batch.copyCount = makeFastDivmod(copyCount);
    std::vector<Pointer> pointers;
    int axisCount = 0;
    for (auto entry = begin; entry != end; ++entry) {
        auto& copy = batch.copies[entry - begin];
        copy = entry->descriptor;
        copy.itemsPerBlock = static_cast<uint32_t>(roundUp(ceilDiv(copy.itemCount, blocksPerCopy), 8));
        copy.firstAxis = axisCount;
        copy.rank = static_cast<int>(entry->axes.size());
        std::copy(entry->axes.begin(), entry->axes.end(), batch.axes + axisCount);
        axisCount += copy.rank;
        for (const Pointer& pointer : getCopyPointers(copy.buffers, entry->source, target)) {
            pointers.push_back(pointer);
        }
    }
    plan.addLaunch(kernel, blocksPerCopy * copyCount, batch, pointers);
}

// Partitions `entries` into batches, largest first, and launches each. A batch of one uses `singleKernel`, if given.
template <typename Batch, typename SingleBatch = Batch, typename Entry>
void launchBatches(Plan& plan, std::vector<Entry> entries, BufferId target, int64_t itemsPerThread,
                   const std::string& kernel, const std::string& singleKernel = "") {
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.descriptor.itemCount > b.descriptor.itemCount; });
    const int64_t itemsPerWave = int64_t{8} * plan.device().multiprocessorCount * kBlockSize * itemsPerThread;
    for (auto begin = entries.begin(), end = begin; begin != entries.end(); begin = end) {
        int64_t itemCount = 0;
        size_t axisCount = 0;
        for (; end != entries.end() && end - begin < Batch::kMaxCopies; ++end) {
            itemCount += end->descriptor.itemCount;
            axisCount += end->axes.size();
            const int64_t launchedItems = (end - begin + 1) * begin->descriptor.itemCount;
            if (axisCount > Batch::kMaxAxes || launchedItems > kMaxBlockRatio * itemCount + itemsPerWave) {
                break;
            }
        }
        if (end - begin == 1 && !singleKernel.empty()) {
            launchBatch<SingleBatch>(plan, singleKernel, begin, end, target, itemsPerThread);
        } else {
            launchBatch<Batch>(plan, kernel, begin, end, target, itemsPerThread);
        }
    }
}

std::vector<DirectEntry> makeDirectEntries(const std::vector<StridedCopy>& copies) {
    std::vector<DirectEntry> entries;
    for (const StridedCopy& copy : copies) {
        std::vector<CopyAxis> axes(copy.axes.size());
        fillCopyAxes(copy.axes, axes.data());
        entries.push_back({{makeCopyBuffers(copy), static_cast<uint32_t>(copy.reads()), 0, 0, 0}, copy.source, axes});
    }
    return entries;
}

// Writes all of `enclosing`, which contains `copy` and has the same strides. The remainder is zero-filled.
RowEntry makeRowEntry(const Plan& plan, const StridedCopy& copy, const StridedCopy& enclosing, int wordBytes) {
    // Row starts differ by multiples of `alignment`, which bounds their offset within a vector.
    const int64_t lanes = kVectorBytes / wordBytes;
    int64_t alignment = lanes;
    for (size_t axis = 0; axis + 1 < copy.axes.size(); ++axis) {
        alignment = std::gcd(alignment, copy.axes[axis].target);
    }
    const int64_t rowLength = enclosing.axes.back().size;
    StridedCopy vectors = enclosing;
    vectors.axes.back().size = ceilDiv(lanes - alignment + enclosing.targetOffset % alignment + rowLength, lanes);

    RowEntry entry = {RowCopyDescriptor{}, copy.source, {}};
    entry.descriptor.buffers = makeCopyBuffers(enclosing);
    entry.descriptor.itemCount = static_cast<uint32_t>(vectors.reads());
    entry.descriptor.rowLength = static_cast<uint32_t>(rowLength);
    entry.descriptor.sourceWordCount =
        static_cast<uint32_t>(copy.source == kNoBuffer ? 0 : plan.bytes(copy.source) / wordBytes);
    for (size_t i = copy.axes.size(); i-- > 0;) {
        const int64_t begin =
            (copy.targetOffset - enclosing.targetOffset) / copy.axes[i].target % enclosing.axes[i].size;
        entry.axes.push_back(
            {makeCopyAxis(vectors.axes[i]), static_cast<uint32_t>(begin), static_cast<uint32_t>(copy.axes[i].size)});
    }
    return entry;
}

}  // namespace

void launchDirect(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, int wordBytes) {
    const int words = wordBytes == kVectorBytes ? kDirectWordsPerThread<kVectorBytes> : kDirectWordsPerThread<1>;
    launchBatches<BatchedCopyParams, SingleCopyParams>(plan, makeDirectEntries(copies), target, words,
                                                       getCopyKernelName(KernelVariant::Batch, wordBytes),
                                                       getCopyKernelName(KernelVariant::Direct, wordBytes));
}

void launchConversion(Plan& plan, const std::string& kernel, const std::vector<StridedCopy>& copies, BufferId target) {
    launchBatches<BatchedCopyParams>(plan, makeDirectEntries(copies), target, kDirectWordsPerThread<1>, kernel);
}

void launchRows(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, int wordBytes,
                const std::optional<StridedCopy>& enclosing) {
    std::vector<RowEntry> entries;
    for (const StridedCopy& copy : copies) {
        entries.push_back(makeRowEntry(plan, copy, enclosing.value_or(copy), wordBytes));
    }
    launchBatches<RowCopyParams>(plan, std::move(entries), target, 1,
                                 getCopyKernelName(KernelVariant::Rows, wordBytes));
}

}  // namespace MNN::CUDA::inline opgen
