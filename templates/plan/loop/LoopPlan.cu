#include "plan/loop/LoopPlan.hpp"

#include <algorithm>

#include "plan/NodeKind.hpp"
#include "plan/scan/ScanPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

CopyRegion toRegion(const LoopCommand& command, int viewIndex) {
    const auto toSide = [](const LoopView& view) {
        return CopyRegion::Side{view.offset, {view.stride[0], view.stride[1], view.stride[2]}};
    };
    const auto [z, y, x] = command.size;
    return {command.views[viewIndex].buffer, toSide(command.views[viewIndex]), toSide(command.views[0]), {z, y, x}};
}

// Whether both commands have the same operation, fuse operation, buffers and index tensors.
bool hasSameSignature(const LoopCommand& a, const LoopCommand& b) {
    const auto hasSameBuffers = [](const LoopView& x, const LoopView& y) {
        return x.buffer == y.buffer && x.indices == y.indices;
    };
    return a.operation == b.operation && a.fuse == b.fuse &&
           std::equal(a.views.begin(), a.views.end(), b.views.begin(), b.views.end(), hasSameBuffers);
}

Status checkCommand(const Problem& problem, const LoopCommand& command) {
    const auto output = static_cast<BufferId>(problem.inputs.size());
    if (!command.operation.empty() && command.views.size() != 3) {
        return {"the operation " + command.operation + " is not supported"};
    }
    OPGEN_TRY(require(!command.views.empty() && command.views[0].buffer == output, "a command must write the output"));
    for (const LoopView& view : command.views) {
        OPGEN_TRY(
            require(view.buffer >= 0 && view.buffer <= output && view.indices >= kNoBuffer && view.indices < output,
                    "a command refers to a tensor that does not exist"));
    }
    if (command.operation.empty() && command.views.size() > 1) {
        OPGEN_TRY(
            require(command.views.size() == 2 && command.views[1].buffer != output, "a copy must read one input"));
        OPGEN_TRY(requireDataType("a copied input", problem.inputs[command.views[1].buffer].dtype,
                                  {problem.outputs[0].dtype}));
    }
    return requireIndexable(TensorType{DataType::Int32, Layout::Dense, Ints(command.size, command.size + 3)});
}

Status checkLoop(const Problem& problem, const Loop& loop) {
    for (const auto* operands : {&problem.inputs, &problem.outputs}) {
        for (const TensorType& operand : *operands) {
            OPGEN_TRY(require(operand.isFlat(), "NC4HW4 is not supported"));
        }
    }
    OPGEN_TRY(require(!loop.commands.empty() && loop.iterations >= 0,
                      "a loop needs at least one command and iterations >= 0"));
    for (const auto* commands : {&loop.initial, &loop.commands}) {
        for (const LoopCommand& command : *commands) {
            OPGEN_TRY(checkCommand(problem, command));
        }
    }
    for (const LoopCommand& command : loop.commands) {
        OPGEN_TRY(require(command.views.size() > 1 && hasSameSignature(command, loop.commands[0]),
                          "a loop's commands must have a source, and the same operation and tensors"));
    }
    return {};
}

// Elements that no initial command writes are zero-filled.
Status planInitialCommands(const Problem& problem, const Loop& loop, Plan& plan) {
    std::vector<CopyRegion> regions;
    for (const LoopCommand& command : loop.initial) {
        OPGEN_TRY(require(command.operation.empty(), "an initial command must copy, or write zeros"));
        if (command.views.size() == 1) {
            regions.clear();
        } else {
            regions.push_back(toRegion(command, 1));
        }
    }
    OPGEN_TRY(planRegions(problem, regions, true, plan));
    plan.nodeKind.reset();
    return {};
}

// output[i + 1] = output[i] op input[i + 1] along one axis, or op input[i] if it is exclusive.
Status planScanRecurrence(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan) {
    const LoopCommand& command = loop.commands[0];
    const LoopView& result = command.views[0];
    const LoopView& previous = command.views[1];
    const LoopView& operand = command.views[2];
    const int64_t length = loop.iterations + 1;
    const int64_t innerSize = command.size[1];
    const TensorType tensor = {problem.outputs[0].dtype, Layout::Dense, {command.size[0], length, innerSize}};
    ScanRequest scan;
    scan.reverse = result.step < 0;
    scan.exclusive = operand.offset == previous.offset;
    const int64_t step = scan.reverse ? -innerSize : innerSize;
    const auto scansTensor = [&](const LoopView& view, int64_t firstStep) {
        return view.stride[0] == length * innerSize && view.stride[1] == 1 && view.step == step &&
               view.offset == (scan.reverse ? loop.iterations * innerSize : 0) + firstStep * step;
    };
    OPGEN_TRY(require(loop.commands.size() == 1 && request.scans.count(command.operation) > 0 && command.size[2] == 1 &&
                          scansTensor(result, 1) && scansTensor(previous, 0) &&
                          scansTensor(operand, scan.exclusive ? 0 : 1) && operand.buffer != plan.output() &&
                          problem.outputs[0].count() == tensor.count() &&
                          problem.inputs[operand.buffer].count() == tensor.count(),
                      "the only supported recurrence is a scan of an entire tensor"));
    OPGEN_TRY(requireDataType("a scanned input", problem.inputs[operand.buffer].dtype, {tensor.dtype}));
    scan.op = request.scans.at(command.operation);
    scan.types = getDataTypeSuffix(tensor.dtype);
    scan.axis = 1;
    scan.seeded = true;
    const Problem subproblem = {{tensor}, {tensor}, problem.device};
    Plan subplan(subproblem);
    OPGEN_TRY(planScan(subproblem, scan, subplan));
    if (!loop.initial.empty()) {
        OPGEN_TRY(planInitialCommands(problem, loop, plan));
    }
    plan.append(std::move(subplan), {operand.buffer, plan.output()});
    if (loop.initial.empty()) {
        setNodeKind(plan, ScanNode{scan, {command.size[0], length, innerSize}, operand.buffer});
    }
    return {};
}

// Returns the copies from views[viewIndex] of the commands to their output, coalesced.
std::vector<StridedCopy> listViews(const Loop& loop, int viewIndex) {
    std::vector<StridedCopy> copies;
    for (const LoopCommand& command : loop.commands) {
        copies.push_back(simplifyCopy(toStridedCopy(command, viewIndex)));
    }
    return coalesceCopies(std::move(copies));
}

// If views[viewIndex] of the commands is a broadcast of a dense input, sets both shapes and returns true.
bool matchBroadcast(const Problem& problem, const Loop& loop, int viewIndex, Ints& shape, Ints& inputShape) {
    const std::vector<StridedCopy> copies = listViews(loop, viewIndex);
    const StridedCopy& copy = copies.front();
    int64_t readCount = 1;
    int64_t writeCount = 1;
    bool isDense =
        copies.size() == 1 && copy.sourceOffset == 0 && copy.targetOffset == 0 && copy.axes.size() <= kMaxRank;
    for (auto axis = copy.axes.rbegin(); isDense && axis != copy.axes.rend(); ++axis) {
        isDense = axis->target == writeCount && (axis->source == 0 || axis->source == readCount);
        shape.insert(shape.begin(), axis->size);
        inputShape.insert(inputShape.begin(), axis->source == 0 ? 1 : axis->size);
        writeCount *= shape.front();
        readCount *= inputShape.front();
    }
    return isDense && writeCount == problem.outputs[0].count() && readCount <= problem.inputs[copy.source].count();
}

// The kernel may broadcast one input. Any other input without the output's layout is first copied to scratch.
Status planBinary(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan) {
    int64_t writeCount = 0;
    for (const LoopCommand& command : loop.commands) {
        writeCount += toStridedCopy(command, 1).reads();
    }
    const int64_t count = problem.outputs[0].count();
    OPGEN_TRY(require(loop.iterations == 1 && writeCount == count,
                      "binary commands must write the entire output in one iteration"));

    Problem subproblem = {{}, {}, problem.device};
    std::vector<BufferId> buffers;
    Ints fullShape = {count};
    bool hasBroadcast = false;
    for (const int viewIndex : {1, 2}) {
        buffers.push_back(loop.commands[0].views[viewIndex].buffer);
        OPGEN_TRY(require(buffers.back() != plan.output(), "a binary command reads its own output"));
        TensorType inputType = {problem.inputs[buffers.back()].dtype, Layout::Dense, {count}};
        Ints shape;
        Ints inputShape;
        const bool isBroadcast = matchBroadcast(problem, loop, viewIndex, shape, inputShape);
        if (isBroadcast && inputShape != shape && !hasBroadcast) {
            hasBroadcast = true;
            fullShape = shape;
            inputType.shape = inputShape;
        } else if (!isBroadcast || inputShape != shape) {
            std::vector<CopyRegion> regions;
            for (const LoopCommand& command : loop.commands) {
                regions.push_back(toRegion(command, viewIndex));
                regions.back().input = 0;
            }
            const Problem copyProblem = {{problem.inputs[buffers.back()]}, {inputType}, problem.device};
            Plan copyPlan(copyProblem);
            OPGEN_TRY(planRegions(copyProblem, regions, true, copyPlan));
            const BufferId scratch = plan.addScratch(inputType.storedBytes());
            plan.append(std::move(copyPlan), {buffers.back(), scratch});
            buffers.back() = scratch;
        }
        subproblem.inputs.push_back(inputType);
    }
    for (TensorType& input : subproblem.inputs) {
        input.shape = input.count() == count ? fullShape : input.shape;
    }
    subproblem.outputs.push_back({problem.outputs[0].dtype, Layout::Dense, fullShape});
    Plan subplan(subproblem);
    OPGEN_TRY(request.binary(loop.commands[0].operation, subproblem, subplan));
    buffers.push_back(plan.output());
    bool isElementwise = true;
    const auto nodeKind = subplan.nodeKind;
    plan.append(std::move(subplan), buffers);
    if (const auto* elementwise = std::get_if<ElementwiseNode>(nodeKind.get()); elementwise && buffers.size() == 3) {
        Expression expression;
        expression.append(elementwise->expression, elementwise->expression.root(), [&](const Term& load) {
            const std::vector<StridedCopy> views = listViews(loop, load.view.source + 1);
            isElementwise =
                isElementwise && views.size() == 1 && views[0].hasUniqueTargets() && !views[0].isReduction();
            return expression.addLoad(views[0], load.dtype);
        });
        if (isElementwise) {
            setNodeKind(plan, ElementwiseNode{std::move(expression)});
        }
    }
    return {};
}

// Copies that fuse into a zero-initialised output. Each output element searches all copies for its sources.
Status planOverlay(const Problem& problem, const Loop& loop, const LoopRequest& request, int fuse, Plan& plan) {
    const TensorType& output = problem.outputs[0];
    const BufferId input = loop.commands[0].views[1].buffer;
    OPGEN_TRY(require(!loop.initial.empty() && loop.initial.back().views.size() == 1,
                      "copies without indices need a zero-initialised output"));
    std::vector<OverlayCopy> copies;
    OffsetRange range = {INT64_MAX, INT64_MIN};  // of the targets of iteration 0
    for (const LoopCommand& command : loop.commands) {
        StridedCopy copy = toStridedCopy(command, 1);
        if (copy.reads() == 0 || loop.iterations == 0) {
            continue;
        }
        range = {std::min(range.low, copy.getTargetRange().low), std::max(range.high, copy.getTargetRange().high)};
        const int64_t step = loop.commands[0].views[0].step;
        OPGEN_TRY(require(loop.iterations == 1 || (command.views[0].step == step && step > range.high - range.low),
                          "the targets of different iterations overlap"));
        copy.axes.push_back({loop.iterations, command.views[1].step, step});
        OPGEN_TRY(checkBounds(copy, problem.inputs[input], output));
        OPGEN_TRY(require(copy.hasUniqueTargets() && !copy.isReduction(), "a command writes an element twice"));
        copy = simplifyCopy(std::move(copy));
        OPGEN_TRY(require(copy.axes.size() <= OverlayCopy::kRank, "a command and its iterations have too many axes"));
        copy.axes.resize(OverlayCopy::kRank, {1, 0, copy.axes.back().target});
        copies.push_back({static_cast<uint32_t>(copy.sourceOffset), static_cast<uint32_t>(copy.targetOffset), {}});
        std::transform(copy.axes.begin(), copy.axes.end(), copies.back().axes, [](const StridedAxis& axis) {
            return OverlayCopy::Axis{makeFastDivmod(axis.target), static_cast<uint32_t>(axis.size),
                                     static_cast<uint32_t>(axis.source)};
        });
    }
    if (copies.empty()) {
        return planInitialCommands(problem, loop, plan);
    }
    OverlayParams params{};
    params.copyCount = static_cast<uint32_t>(copies.size());
    params.elementCount = static_cast<uint32_t>(output.count());
    params.fuse = fuse;
    plan.addLaunch(request.getKernelName(KernelVariant::Overlay, output.dtype),
                   ceilDiv(output.count(), kOverlayElements * kBlockSize), params,
                   {Pointer{&params.input, input}, Pointer{&params.copies, plan.addConstant(copies)},
                    Pointer{&params.output, plan.output()}});
    return {};
}

}  // namespace

StridedCopy toStridedCopy(const LoopCommand& command, int viewIndex) {
    return toStridedCopy(toRegion(command, viewIndex));
}

Status planLoop(const Problem& problem, const Loop& loop, const LoopRequest& request, Plan& plan) {
    if (isSequence(problem, loop)) {
        return planSequence(problem, loop, request, plan);
    }
    OPGEN_TRY(checkLoop(problem, loop));
    if (problem.outputs[0].count() == 0) {
        return {};
    }
    const LoopCommand& command = loop.commands[0];
    const bool isScatter = command.views[0].indices != kNoBuffer;
    const bool isGather = command.views[1].indices != kNoBuffer || command.views.back().indices != kNoBuffer;
    if (!command.operation.empty()) {
        OPGEN_TRY(require(!isScatter && !isGather && command.fuse.empty(), "only a copy may have indices, or fuse"));
        return command.views[1].buffer == plan.output() ? planScanRecurrence(problem, loop, request, plan)
                                                        : planBinary(problem, loop, request, plan);
    }

    const auto found = std::find(request.fuses.begin(), request.fuses.end(), command.fuse);
    if (!command.fuse.empty() && found == request.fuses.end()) {
        return {"the fuse operation " + command.fuse + " is not supported"};
    }
    const int fuse = command.fuse.empty() ? kOverwrite : static_cast<int>(found - request.fuses.begin());
    if (!isScatter && !isGather) {
        return planOverlay(problem, loop, request, fuse, plan);
    }
    OPGEN_TRY(require(loop.commands.size() == 1 && !(isGather && (isScatter || fuse != kOverwrite)),
                      "an indexed loop must be one gather, or one scatter"));
    if (isGather) {
        return planGather(problem, loop, request, plan);
    }
    OPGEN_TRY(planInitialCommands(problem, loop, plan));
    const bool isEmpty = loop.iterations == 0 || toStridedCopy(command, 1).reads() == 0;
    return isEmpty ? Status{} : planScatter(problem, loop, request, fuse, plan);
}

}  // namespace MNN::CUDA::inline opgen
