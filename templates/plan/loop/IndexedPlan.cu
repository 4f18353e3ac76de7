// Gathers and scatters.
#include <algorithm>

#include "plan/loop/LoopPlan.hpp"
#include "plan/topk/TopkPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Splits one iteration of a copy into an `outer` axis and runs that are contiguous in the source and the target.
Status splitIntoRuns(const LoopCommand& command, StridedAxis& outer, int64_t& runLength) {
    std::vector<StridedAxis> axes = toStridedCopy(command, 1).axes;
    axes.erase(std::remove_if(axes.begin(), axes.end(), [](const StridedAxis& axis) { return axis.size == 1; }),
               axes.end());
    runLength = 1;
    for (; !axes.empty() && axes.back().source == runLength && axes.back().target == runLength; axes.pop_back()) {
        runLength *= axes.back().size;
    }
    outer = axes.empty() ? StridedAxis{1, 0, 0} : axes.back();
    return require(axes.size() <= 1 && outer.source >= 0, "a gather or scatter must copy contiguous rows");
}

// `count` is the indexed tensor's size. `span` extends from the start of an index's first run to the end of its last.
Status makeIndexMapping(const Problem& problem, const Loop& loop, const LoopView& view, int64_t count, int64_t span,
                        IndexMapping& mapping) {
    const TensorType& indices = problem.inputs[view.indices];
    OPGEN_TRY(requireDataType("the tensor of indices", indices.dtype, {DataType::Int32}));
    OPGEN_TRY(require(indices.count() >= loop.iterations, "there are fewer indices than iterations"));
    OPGEN_TRY(require(view.step > 0 && view.offset >= 0, "an indexed view needs step > 0 and offset >= 0"));
    const int64_t maxOffset = count - span - view.offset % view.step;
    mapping.offset = static_cast<uint32_t>(view.offset);
    mapping.step = static_cast<uint32_t>(view.step);
    mapping.minIndex = static_cast<uint32_t>(-(view.offset / view.step));
    mapping.validCount = static_cast<uint32_t>(maxOffset < 0 ? 0 : maxOffset / view.step + 1);
    return {};
}

}  // namespace

Status planGather(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan) {
    const LoopView& target = loop.commands[0].views[0];
    const LoopView& source = loop.commands[0].views[1];
    const TensorType& output = problem.outputs[0];
    StridedAxis outer{};
    int64_t runLength = 0;
    OPGEN_TRY(splitIntoRuns(loop.commands[0], outer, runLength));
    const int64_t rowLength = loop.iterations * runLength;
    const bool isContiguous =
        (loop.iterations == 1 || target.step == runLength) && (outer.size == 1 || outer.target == rowLength);
    OPGEN_TRY(require(isContiguous && target.offset == 0 && output.count() == outer.size * rowLength,
                      "a gather must write its entire output contiguously"));

    GatherParams params{};
    const int64_t count = problem.inputs[source.buffer].count();
    const int64_t span = (outer.size - 1) * outer.source + runLength;
    OPGEN_TRY(makeIndexMapping(problem, loop, source, count, span, params.mapping));
    params.elementCount = static_cast<uint32_t>(output.count());
    params.runLength = makeFastDivmod(runLength);
    params.runCount = makeFastDivmod(loop.iterations);
    params.outerStride = static_cast<uint32_t>(outer.source);
    const int64_t tileCount = ceilDiv(output.storedBytes(), kVectorBytes * kBlockSize);
    params.vectorsPerThread = tileCount > kGatherVectors * plan.device().multiprocessorCount ? kGatherVectors : 1;
    plan.addLaunch(request.getKernelName(KernelVariant::Gather, output.dtype),
                   ceilDiv(tileCount, params.vectorsPerThread), params,
                   {Pointer{&params.input, count > 0 ? source.buffer : kNoBuffer},
                    Pointer{&params.indices, source.indices}, Pointer{&params.output, plan.output()}});
    return {};
}

// A stable sort makes duplicate indices adjacent, in iteration order.
Status planScatter(const Problem& problem, const Loop& loop, const LoopRequest& request, int fuse, Plan& plan) {
    const LoopView& target = loop.commands[0].views[0];
    const LoopView& source = loop.commands[0].views[1];
    const TensorType& output = problem.outputs[0];
    StridedAxis outer{};
    int64_t runLength = 0;
    OPGEN_TRY(splitIntoRuns(loop.commands[0], outer, runLength));
    const bool isContiguous = outer.size == 1 && source.offset == 0 && source.step == runLength;
    OPGEN_TRY(require(isContiguous && problem.inputs[source.buffer].count() >= loop.iterations * runLength,
                      "a scatter must read its input contiguously"));
    ScatterParams params{};
    OPGEN_TRY(makeIndexMapping(problem, loop, target, output.count(), runLength, params.mapping));

    const TensorType indexType = {DataType::Int32, Layout::Dense, {loop.iterations}};
    const Problem sortProblem = {{indexType}, {indexType, indexType}, problem.device};
    TopkRequest sortRequest;
    sortRequest.op = request.sort;
    sortRequest.types = getDataTypeSuffix(indexType.dtype);
    sortRequest.largest = false;
    Plan sortPlan(sortProblem);
    OPGEN_TRY(planTopk(sortProblem, sortRequest, sortPlan));
    const BufferId indices = plan.addScratch(indexType.storedBytes());
    const BufferId iterations = plan.addScratch(indexType.storedBytes());
    plan.append(std::move(sortPlan), {target.indices, indices, iterations});

    const int64_t vectors = ceilDiv(runLength * getElementSize(output.dtype), kVectorBytes);
    params.runCount = static_cast<uint32_t>(loop.iterations);
    params.runLength = static_cast<uint32_t>(runLength);
    params.vectorsPerRun = makeFastDivmod(vectors);
    params.fuse = fuse;
    const int64_t blocks = ceilDiv(loop.iterations * vectors, kBlockSize);
    plan.addLaunch(request.getKernelName(KernelVariant::Scatter, output.dtype), blocks, params,
                   {Pointer{&params.input, source.buffer}, Pointer{&params.indices, indices},
                    Pointer{&params.iterations, iterations}, Pointer{&params.output, plan.output()}});
    return {};
}

}  // namespace MNN::CUDA::inline opgen
