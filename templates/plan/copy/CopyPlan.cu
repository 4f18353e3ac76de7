#include "plan/copy/CopyPlan.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "plan/copy/CopyLaunch.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// A smaller copy is bound by launch latency whatever its access pattern, so such copies share a launch.
constexpr int64_t kSmallCopyBytes = 128 << 10;

// Contiguous runs of this size reach most of the memory bandwidth at any address.
constexpr int64_t kLongRunBytes = 128;

// Shorter rows that are adjacent in the target use the tiles kernel, which joins them into long runs, unless they are
// whole vectors. On an H100, fp16 rows of 81 took 1.44 times the bandwidth bound as rows, and 1.23 as tiles.
constexpr int64_t kShortRowWords = 128;

// The minimum memory transaction. A partial-sector write also costs a read.
constexpr int64_t kSectorBytes = 32;

enum class CopyStrategy { Small, Direct, Rows, Squares, Tiles };

// Returns the length, in elements, of the contiguous runs that `copy` writes.
int64_t getTargetRunLength(const StridedCopy& copy) {
    int64_t length = 1;
    for (auto axis = copy.axes.rbegin(); axis != copy.axes.rend() && axis->target == length; ++axis) {
        length *= axis->size;
    }
    return length;
}

// Whether the source has the same axis order as the target, ignoring broadcast axes.
bool preservesAxisOrder(const StridedCopy& copy) {
    int64_t outerStride = INT64_MAX;
    for (const StridedAxis& axis : copy.axes) {
        if (std::abs(axis.source) > outerStride) {
            return false;
        }
        outerStride = axis.source == 0 ? outerStride : std::abs(axis.source);
    }
    return true;
}

bool hasLongRows(const StridedCopy& copy, int elementBytes) {
    const StridedAxis& row = copy.axes.back();
    return row.target == 1 && row.size * elementBytes >= kLongRunBytes &&
           (std::abs(row.source) <= 1 || (std::abs(row.source) == 2 && preservesAxisOrder(copy)));
}

CopyStrategy selectStrategy(const StridedCopy& copy, int elementBytes) {
    if (copy.reads() * elementBytes < kSmallCopyBytes) {
        return CopyStrategy::Small;
    }
    const int wordBytes = getMaxWordBytes(copy, elementBytes);
    const bool isRowLong = hasLongRows(copy, elementBytes);
    if (wordBytes == kVectorBytes && (isRowLong || preservesAxisOrder(copy))) {
        return CopyStrategy::Direct;
    }
    const int64_t rowLength = copy.axes.back().size;
    if (isRowLong && (rowLength >= kShortRowWords || rowLength * elementBytes % kVectorBytes == 0 ||
                      getTargetRunLength(copy) == rowLength)) {
        return CopyStrategy::Rows;
    }
    // Short target runs stay in a batch, where the writes of adjacent copies can complete their sectors.
    if (copy.source == kNoBuffer ||
        getTargetRunLength(copy) * elementBytes < (preservesAxisOrder(copy) ? kSectorBytes : kVectorBytes)) {
        return CopyStrategy::Direct;
    }
    const StridedCopy words = vectorizeCopy(copy, wordBytes / elementBytes);
    return canUseSquares(words, wordBytes) ? CopyStrategy::Squares : CopyStrategy::Tiles;
}

// Unrolls the shortest non-reduced axis of each copy until its rank is at most kMaxRank.
std::vector<StridedCopy> splitToMaxRank(std::vector<StridedCopy> copies) {
    std::vector<StridedCopy> result;
    while (!copies.empty()) {
        StridedCopy copy = std::move(copies.back());
        copies.pop_back();
        if (copy.axes.size() <= kMaxRank) {
            result.push_back(std::move(copy));
            continue;
        }
        const auto getCost = [](const StridedAxis& axis) { return axis.target == 0 ? INT64_MAX : axis.size; };
        const auto isCheaper = [&](const StridedAxis& a, const StridedAxis& b) { return getCost(a) < getCost(b); };
        const auto shortest = std::min_element(copy.axes.begin(), copy.axes.end(), isCheaper);
        for (const StridedCopy& slice : unrollAxis(copy, shortest - copy.axes.begin())) {
            copies.push_back(simplifyCopy(slice));
        }
    }
    return result;
}

void launchVectorized(Plan& plan, std::vector<StridedCopy> copies, BufferId target, int elementBytes, int wordBytes) {
    for (StridedCopy& copy : copies) {
        copy = vectorizeCopy(std::move(copy), wordBytes / elementBytes);
    }
    launchDirect(plan, copies, target, wordBytes);
}

// Whether several `copies` are neither all small nor all aligned, so that separately they would write partial sectors.
bool prefersColumns(const std::vector<StridedCopy>& copies, int elementBytes) {
    const auto isLarge = [&](const StridedCopy& copy) { return copy.reads() * elementBytes >= kSmallCopyBytes; };
    const auto isUnaligned = [&](const StridedCopy& copy) {
        return getMaxWordBytes(copy, elementBytes) < kVectorBytes;
    };
    return copies.size() > 1 && std::any_of(copies.begin(), copies.end(), isLarge) &&
           std::any_of(copies.begin(), copies.end(), isUnaligned);
}

}  // namespace

void planCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, DataType dtype) {
    const int elementBytes = getElementSize(dtype);
    if (const auto columns = prefersColumns(copies, elementBytes) ? matchColumns(copies, elementBytes) : std::nullopt) {
        launchColumns(plan, *columns, target);
        return;
    }
    std::map<CopyStrategy, std::vector<StridedCopy>> byStrategy;
    for (StridedCopy& copy : splitToMaxRank(std::move(copies))) {
        if (copy.isReduction()) {
            launchSums(plan, copy, target, dtype);
        } else {
            byStrategy[selectStrategy(copy, elementBytes)].push_back(std::move(copy));
        }
    }

    int smallWordBytes = kVectorBytes;
    for (const StridedCopy& copy : byStrategy[CopyStrategy::Small]) {
        smallWordBytes = std::min(smallWordBytes, getMaxWordBytes(copy, elementBytes));
    }
    launchVectorized(plan, byStrategy[CopyStrategy::Small], target, elementBytes, smallWordBytes);

    // If the rows kernel is launched, it also takes every direct copy that it supports, since they share sectors.
    std::vector<StridedCopy>& rows = byStrategy[CopyStrategy::Rows];
    std::map<int, std::vector<StridedCopy>> byWordBytes;
    for (const StridedCopy& copy : byStrategy[CopyStrategy::Direct]) {
        const bool joinsRows = !rows.empty() && copy.axes.back().target == 1;
        (joinsRows ? rows : byWordBytes[getMaxWordBytes(copy, elementBytes)]).push_back(copy);
    }
    launchRows(plan, rows, target, elementBytes);
    for (const auto& [wordBytes, batch] : byWordBytes) {
        launchVectorized(plan, batch, target, elementBytes, wordBytes);
    }

    for (const StridedCopy& copy : byStrategy[CopyStrategy::Squares]) {
        const int wordBytes = getMaxWordBytes(copy, elementBytes);
        launchSquares(plan, vectorizeCopy(copy, wordBytes / elementBytes), target, wordBytes);
    }
    for (const StridedCopy& copy : byStrategy[CopyStrategy::Tiles]) {
        const int wordBytes = getMaxWordBytes(copy, elementBytes);
        launchTiles(plan, vectorizeCopy(copy, wordBytes / elementBytes), target, wordBytes);
    }
}

void planFullCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, const TensorType& tensor) {
    const int64_t padding = tensor.padding();
    if (padding > 0) {
        // With few channels the padding shares sectors with the data, so one kernel writes both.
        const int64_t channels = tensor.shape[1];
        const int64_t pitch = channels + padding;
        StridedCopy padded = copies.front();
        if (channels == 1) {
            padded.axes.push_back({1, 0, 1});
        }
        const bool isSingleTiledCopy = copies.size() == 1 && !padded.isReduction() && padded.axes.size() <= kMaxRank &&
                                       padded.axes.back().size == channels;
        if (isSingleTiledCopy && pitch <= kMaxPaddedAxisSize && tensor.storedBytes() >= kSmallCopyBytes) {
            padded.axes.back().size = pitch;
            launchTiles(plan, padded, target, getElementSize(tensor.dtype), padding);
            return;
        }
        copies.push_back(makeZeroFill(channels, padding, tensor.storedCount() / pitch, pitch));
    }
    planCopies(plan, std::move(copies), target, tensor.dtype);
}

void planPartialCopies(Plan& plan, std::vector<StridedCopy> copies, BufferId target, const TensorType& tensor) {
    const int elementBytes = getElementSize(tensor.dtype);
    if (copies.size() == 1 && copies[0].axes.size() <= kMaxRank) {
        const std::optional<StridedCopy> enclosing = getEnclosingCopy(copies[0], tensor.storedCount());
        if (enclosing && (tensor.storedBytes() < kSmallCopyBytes || hasLongRows(*enclosing, elementBytes))) {
            launchRows(plan, copies, target, elementBytes, enclosing);
            return;
        }
    }
    planCopies(plan, {makeZeroFill(0, tensor.storedCount())}, target, tensor.dtype);
    planCopies(plan, std::move(copies), target, tensor.dtype);
}

void planPaddedCopy(Plan& plan, const StridedCopy& copy, BufferId target, const TensorType& tensor) {
    if (copy.writes() == tensor.storedCount()) {
        planCopies(plan, {simplifyCopy(copy)}, target, tensor.dtype);
    } else {
        planPartialCopies(plan, {simplifyCopy(copy)}, target, tensor);
    }
}

void planConversion(Plan& plan, const std::vector<StridedCopy>& copies, BufferId target, DataType from, DataType to) {
    launchConversion(plan, std::string("convert_") + getDataTypeSuffix(from) + "_" + getDataTypeSuffix(to),
                     splitToMaxRank(copies), target);
}

}  // namespace MNN::CUDA::inline opgen
