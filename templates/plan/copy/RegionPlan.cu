#include "plan/copy/RegionPlan.hpp"

#include <algorithm>
#include <map>

#include "plan/NodeKind.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Copies with disjoint targets, which may run in any order.
using Stage = std::vector<StridedCopy>;

Status checkSize(const StridedCopy& copy) {
    double readCount = 1;
    for (const StridedAxis& axis : copy.axes) {
        OPGEN_TRY(require(axis.size > 0, "has a negative size"));
        readCount *= static_cast<double>(axis.size);
    }
    return require(readCount <= kMaxElements, "copies more elements than 32-bit indices can address");
}

// Unrolls the outermost axes of a copy whose targets may repeat, which preserves the order of its writes.
void appendInWriteOrder(const StridedCopy& copy, std::vector<StridedCopy>& copies) {
    if (copy.hasUniqueTargets()) {
        copies.push_back(simplifyCopy(copy));
        return;
    }
    const auto outermost =
        std::find_if(copy.axes.begin(), copy.axes.end(), [](const StridedAxis& axis) { return axis.target != 0; });
    for (const StridedCopy& slice : unrollAxis(copy, outermost - copy.axes.begin())) {
        appendInWriteOrder(slice, copies);
    }
}

Status convertRegions(const Problem& problem, const std::vector<CopyRegion>& regions, std::vector<StridedCopy>& copies,
                      bool& mayOverlap) {
    int64_t writeCount = 0;
    for (size_t i = 0; i < regions.size(); ++i) {
        const CopyRegion& region = regions[i];
        if (region.input < 0 || region.input >= static_cast<BufferId>(problem.inputs.size())) {
            return {"region " + std::to_string(i) + " names an input that does not exist"};
        }
        const TensorType& source = problem.inputs[region.input];
        if (source.count() == 0 || std::count(region.size, region.size + 3, 0) > 0) {
            continue;  // MNN leaves regions of empty tensors in the list
        }
        const StridedCopy copy = toStridedCopy(region);
        Status status = checkSize(copy);
        if (status.ok() && copy.getTargetRange().low >= problem.outputs[0].count()) {
            continue;  // MNN emits excess regions for a reversed slice of a batch
        }
        if (status.ok()) {
            status = checkBounds(copy, source, problem.outputs[0]);
        }
        if (!status.ok()) {
            return {"region " + std::to_string(i) + " " + status.reason};
        }
        writeCount += copy.writes();
        mayOverlap = mayOverlap || !copy.hasUniqueTargets() || writeCount > problem.outputs[0].count();
        appendInWriteOrder(copy, copies);
    }
    return {};
}

std::vector<Stage> splitIntoStages(const std::vector<StridedCopy>& copies, bool mayOverlap) {
    std::vector<Stage> stages(1);
    OffsetRange written = {INT64_MAX, INT64_MIN};
    for (const StridedCopy& copy : copies) {
        const OffsetRange range = copy.getTargetRange();
        if (mayOverlap && range.low <= written.high && written.low <= range.high) {
            stages.emplace_back();
            written = range;
        }
        written = {std::min(written.low, range.low), std::max(written.high, range.high)};
        stages.back().push_back(copy);
    }
    return stages;
}

// Returns false, leaving `stages` unchanged, unless every copy can write the packed `output` directly.
bool composeTargetLayouts(std::vector<Stage>& stages, const TensorType& output) {
    std::vector<Stage> result = stages;
    for (Stage& stage : result) {
        for (StridedCopy& copy : stage) {
            if (!composePackedLayout(copy, Side::Target, output) || !copy.hasUniqueTargets()) {
                return false;
            }
        }
    }
    stages = std::move(result);
    return true;
}

// A copy that cannot read its packed input directly reads a dense version of it from a scratch buffer.
void composeSourceLayouts(std::vector<Stage>& stages, const Problem& problem, Plan& plan) {
    std::map<BufferId, BufferId> denseBuffers;
    for (Stage& stage : stages) {
        for (StridedCopy& copy : stage) {
            const TensorType& input = problem.inputs[copy.source];
            if (input.isFlat() || composePackedLayout(copy, Side::Source, input)) {
                continue;
            }
            if (denseBuffers.count(copy.source) == 0) {
                const TensorType dense = input.toDense();
                denseBuffers[copy.source] = plan.addScratch(dense.storedBytes());
                planCopies(plan, {makeTensorCopy(copy.source, input, dense)}, denseBuffers[copy.source], input.dtype);
            }
            copy.source = denseBuffers[copy.source];
        }
    }
}

void planStages(Plan& plan, std::vector<Stage> stages, BufferId target, const TensorType& tensor) {
    Stage& first = stages.front();
    int64_t writeCount = 0;
    for (const StridedCopy& copy : first) {
        writeCount += copy.writes();
    }
    if (writeCount == tensor.count()) {
        planFullCopies(plan, std::move(first), target, tensor);
    } else {
        planPartialCopies(plan, std::move(first), target, tensor);
    }
    for (size_t stage = 1; stage < stages.size(); ++stage) {
        planCopies(plan, std::move(stages[stage]), target, tensor.dtype);
    }
}

}  // namespace

StridedCopy toStridedCopy(const CopyRegion& region) {
    StridedCopy copy = {region.input, region.source.offset, region.target.offset, {}};
    for (int axis = 0; axis < 3; ++axis) {
        copy.axes.push_back({region.size[axis], region.source.stride[axis], region.target.stride[axis]});
    }
    return copy;
}

Status planRegions(const Problem& problem, const std::vector<CopyRegion>& regions, bool mayOverlap, Plan& plan) {
    OPGEN_TRY(requireIndexable(problem));
    const TensorType& output = problem.outputs[0];
    std::vector<StridedCopy> copies;
    OPGEN_TRY(convertRegions(problem, regions, copies, mayOverlap));
    if (output.count() == 0) {
        return {};
    }
    std::vector<Stage> stages = splitIntoStages(coalesceCopies(std::move(copies)), mayOverlap);
    composeSourceLayouts(stages, problem, plan);
    if (output.isFlat() || composeTargetLayouts(stages, output)) {
        const auto isReduction = [](const StridedCopy& copy) { return copy.isReduction(); };
        const bool isCopyNode = stages.size() == 1 && !stages[0].empty() && plan.launches().empty() &&
                                std::none_of(stages[0].begin(), stages[0].end(), isReduction);
        CopyNode node = {isCopyNode ? stages[0] : Stage{}};
        planStages(plan, std::move(stages), plan.output(), output);
        if (isCopyNode) {
            setNodeKind(plan, std::move(node));
        }
    } else {
        const TensorType dense = output.toDense();
        const BufferId scratch = plan.addScratch(dense.storedBytes());
        planStages(plan, std::move(stages), scratch, dense);
        planFullCopies(plan, {makeTensorCopy(scratch, dense, output)}, plan.output(), output);
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
