#include "plan/copy/CopyNodePlan.hpp"

#include <cstdlib>

#include "plan/copy/CopyLaunch.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Estimates, in bytes of memory traffic: a launch, and a load or store of a single element.
constexpr int64_t kLaunchCost = 4 << 20;
constexpr int64_t kAccessCost = 4;

constexpr int64_t kSectorBytes = 32;

using StrideMember = int64_t StridedAxis::*;

// Contiguous runs of `length` elements, `stride` apart.
struct Runs {
    int64_t length = 1;
    int64_t stride = INT32_MAX;
};

// `axes` is in the order of access, outermost first.
Runs findRuns(const std::vector<StridedAxis>& axes, StrideMember stride) {
    Runs runs;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        const int64_t step = std::abs(*axis.*stride);
        if (step > runs.length) {
            return {runs.length, step};
        }
        runs.length *= axis->size;
    }
    return runs;
}

// A run costs its sectors, unless it shares them with the next one.
int64_t estimateTraffic(const StridedCopy& copy, const Runs& runs, int elementBytes) {
    const int64_t runBytes = std::min(roundUp(runs.length * elementBytes, kSectorBytes), runs.stride * elementBytes);
    return copy.writes() / runs.length * std::max(runBytes, kAccessCost);
}

// Unless the kernel `canTranspose` on chip, it reads in the order in which it writes.
int64_t estimateTraffic(const StridedCopy& copy, int elementBytes, bool canTranspose) {
    const Runs targetRuns = findRuns(copy.axes, &StridedAxis::target);
    std::vector<StridedAxis> axes = copy.axes;
    if (canTranspose && targetRuns.length * elementBytes >= kVectorBytes) {
        std::sort(axes.begin(), axes.end(),
                  [](const StridedAxis& a, const StridedAxis& b) { return std::abs(a.source) > std::abs(b.source); });
    }
    return estimateTraffic(copy, findRuns(axes, &StridedAxis::source), elementBytes) +
           estimateTraffic(copy, targetRuns, elementBytes);
}

int64_t estimateLaunchCost(const Plan& plan) {
    return static_cast<int64_t>(plan.launches().size()) * kLaunchCost;
}

// Gives each copy the kernel that suits it. Returns the cost.
int64_t planByPattern(Plan& plan, const std::vector<StridedCopy>& copies, const TensorType& output) {
    const int64_t writeCount = countWrites(copies);
    if (writeCount == output.storedCount()) {
        planCopies(plan, copies, plan.output(), output.dtype);
    } else {
        (writeCount == output.count() ? planFullCopies : planPartialCopies)(plan, copies, plan.output(), output);
    }
    int64_t cost = estimateLaunchCost(plan) + (writeCount < output.count() ? output.storedBytes() : 0);
    for (const StridedCopy& copy : copies) {
        cost += estimateTraffic(copy, getElementSize(output.dtype), true);
    }
    return cost;
}

// Every copy of a batch gets as many blocks as the largest, so this splits those of over 1.5 times the mean size.
std::vector<StridedCopy> balanceCopies(const std::vector<StridedCopy>& copies) {
    const int64_t maxWrites = ceilDiv(3 * countWrites(copies), 2 * static_cast<int64_t>(copies.size()));
    std::vector<StridedCopy> parts;
    for (StridedCopy rest : copies) {
        const auto isShorter = [](const StridedAxis& a, const StridedAxis& b) { return a.size < b.size; };
        const auto isLong = [&](const StridedAxis& axis) { return rest.writes() / axis.size <= maxWrites; };
        const auto found = std::find_if(rest.axes.begin(), rest.axes.end(), isLong);
        StridedAxis& axis = found != rest.axes.end() ? *found : *std::max_element(rest.axes.begin(), found, isShorter);
        const int64_t partSize = std::max<int64_t>(maxWrites / (rest.writes() / axis.size), 1);
        for (int64_t size = axis.size; size > 0; size -= partSize) {
            axis.size = std::min(size, partSize);
            parts.push_back(simplifyCopy(rest));
            rest.sourceOffset += partSize * axis.source;
            rest.targetOffset += partSize * axis.target;
        }
    }
    return parts;
}

// Batches copies of any pattern, which write every element, in the widest word that fits all. Returns the cost.
int64_t planAsBatch(Plan& plan, std::vector<StridedCopy> copies, const TensorType& output) {
    if (output.padding() > 0) {
        copies.push_back(makePaddingFill(output));
    }
    const int elementBytes = getElementSize(output.dtype);
    int wordBytes = kVectorBytes;
    for (const StridedCopy& copy : copies) {
        wordBytes = std::min(wordBytes, getMaxWordBytes(copy, elementBytes));
    }
    int64_t cost = 0;
    for (StridedCopy& copy : copies) {
        copy = vectorizeCopy(std::move(copy), wordBytes / elementBytes);
        cost += std::max(estimateTraffic(copy, wordBytes, false), 2 * kAccessCost * copy.writes());
    }
    launchDirect(plan, balanceCopies(copies), plan.output(), wordBytes);
    return cost + estimateLaunchCost(plan);
}

}  // namespace

int64_t countWrites(const std::vector<StridedCopy>& copies) {
    int64_t count = 0;
    for (const StridedCopy& copy : copies) {
        count += copy.writes();
    }
    return count;
}

StridedCopy makePaddingFill(const TensorType& tensor) {
    const int64_t pitch = tensor.shape[1] + tensor.padding();
    return makeZeroFill(tensor.shape[1], tensor.padding(), tensor.storedCount() / pitch, pitch);
}

int64_t planCopyNode(Plan& plan, const std::vector<StridedCopy>& copies, const TensorType& output) {
    Plan batched = plan;
    const int64_t cost = planByPattern(plan, copies, output);
    const auto fitsBatch = [](const StridedCopy& copy) { return copy.axes.size() <= kMaxRank; };
    if (plan.launches().size() > 1 && countWrites(copies) == output.count() &&
        std::all_of(copies.begin(), copies.end(), fitsBatch)) {
        if (const int64_t batchedCost = planAsBatch(batched, copies, output); batchedCost < cost) {
            plan = std::move(batched);
            return batchedCost;
        }
    }
    return cost;
}

}  // namespace MNN::CUDA::inline opgen
