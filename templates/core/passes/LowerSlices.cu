#include "core/passes/LowerSlices.hpp"

#include "plan/copy/CopyNodePlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Scratch and kNoBuffer are contiguous.
const Operand& findOperand(const Node& node, BufferId buffer) {
    static const Operand contiguous{};
    const auto index = static_cast<size_t>(buffer);
    const size_t outputIndex = index - node.inputs.size();
    return index < node.inputs.size()          ? node.inputs[index]
           : outputIndex < node.outputs.size() ? node.outputs[outputIndex]
                                               : contiguous;
}

Status applyPitch(const Operand& operand, Side side, StridedCopy& copy) {
    const Slice rows = {0, operand.slice.rowLength, operand.slice.pitch};
    return require(rows.mapOffsets(copy, side), "no strides express a view of a slice");
}

// Each of `strides` must be a multiple of the operand's stride between pixels.
Status scalePixelStrides(const Operand& operand, std::initializer_list<uint32_t*> strides) {
    const auto& [offset, rowLength, pitch] = operand.slice;
    for (uint32_t* stride : strides) {
        *stride = pitch != 0 ? static_cast<uint32_t>(*stride / rowLength * pitch) : *stride;
    }
    return requirePixelRows(operand);
}

Status applyPitch(const Node& node, int64_t batchCount, int64_t rows, int64_t columns, StridedMatrix& matrix) {
    const auto [offset, rowLength, pitch] = findOperand(node, matrix.buffer).slice;
    OPGEN_TRY(require(findOperand(node, matrix.indices).slice.pitch == 0, "the indices of a GEMM have a pitch"));
    if (pitch == 0) {
        return {};
    }
    int64_t lastColumn = 0;
    for (const auto& [stride, count] : {std::pair(&matrix.offset, int64_t{2}),
                                        {&matrix.batchStride, batchCount},
                                        {&matrix.outerStride, rows},
                                        {&matrix.innerStride, columns}}) {
        OPGEN_TRY(require(*stride >= 0, "a matrix in a slice has a negative stride"));
        lastColumn += *stride % rowLength * (count - 1);
        *stride = *stride / rowLength * pitch + *stride % rowLength;
    }
    return require(lastColumn < rowLength && matrix.indices == kNoBuffer, "no strides express a matrix in a slice");
}

}  // namespace

bool hasPitch(const Node& node) {
    bool result = false;
    forEachUse(node, [&](const Operand& operand, bool) { result = result || operand.slice.pitch != 0; });
    return result;
}

Status requirePixelRows(const Operand& operand) {
    const auto& [value, type, slice] = operand;
    return require(slice.pitch == 0 || (type.isPacked() && slice.rowLength == type.shape[1] + type.padding()),
                   "the rows of a slice are not its operand's pixels");
}

Plan makeEmptyPlan(const Node& node, const DeviceLimits& device) {
    Problem spans = {{}, {}, device};
    const auto getSpan = [](const Operand& operand) {
        return TensorType{operand.type.dtype, Layout::Dense, {operand.slice.getSpan(operand.type.storedCount())}};
    };
    std::transform(node.inputs.begin(), node.inputs.end(), std::back_inserter(spans.inputs), getSpan);
    std::transform(node.outputs.begin(), node.outputs.end(), std::back_inserter(spans.outputs), getSpan);
    return Plan(spans);
}

Status applyPitches(const Node& node, Expression& expression) {
    for (Term& term : expression.terms) {
        OPGEN_TRY(term.isLoad() ? applyPitch(findOperand(node, term.view.source), Side::Source, term.view) : Status{});
    }
    return {};
}

Status applyPitches(const Node& node, BatchedGemm& matrices) {
    OPGEN_TRY(applyPitch(node, matrices.batchCount, matrices.m, matrices.k, matrices.left));
    OPGEN_TRY(applyPitch(node, matrices.batchCount, matrices.n, matrices.k, matrices.right));
    OPGEN_TRY(applyPitch(node, matrices.batchCount, 1, matrices.n, matrices.bias));
    return applyPitch(node, matrices.batchCount, matrices.m, matrices.n + matrices.padding, matrices.output);
}

Status applyPitches(const Node& node, std::vector<Launch>& launches) {
    for (Launch& launch : launches) {
        for (const Launch::Binding& binding : launch.bindings) {
            if (const Operand& operand = findOperand(node, binding.buffer); operand.slice.pitch != 0) {
                OPGEN_TRY(require(binding.pitchOffset != 0, "a kernel takes no pitch"));
                uint32_t pitch = 0;
                std::memcpy(&pitch, launch.params.data() + binding.pitchOffset, sizeof(pitch));
                OPGEN_TRY(scalePixelStrides(operand, {&pitch}));
                std::memcpy(launch.params.data() + binding.pitchOffset, &pitch, sizeof(pitch));
            }
        }
    }
    return {};
}

Status applyPitches(const Node& node, const Plan& plan, Gemm& gemm) {
    GemmKernelParams& params = gemm.params;
    const Slice& output = node.outputs[0].slice;
    if (gemm.residual != kNoBuffer && (output.pitch != 0 || node.inputs.back().slice.pitch != 0)) {
        uint32_t pitches[] = {params.x.outputPitch, params.x.outputPitch};
        OPGEN_TRY(
            require(!params.isOutputScattered && std::holds_alternative<ConvRequest>(node.as<GemmNode>()->problem),
                    "this residual takes no pitch"));
        OPGEN_TRY(scalePixelStrides(node.inputs.back(), {&pitches[0]}));
        OPGEN_TRY(scalePixelStrides(node.outputs[0], {&pitches[1]}));
        params.epilogue.residualPitchExcess = pitches[0] - pitches[1];
    }
    if (std::holds_alternative<BatchedGemm>(node.as<GemmNode>()->problem)) {
        return {};
    }
    std::vector<Launch> staging = plan.launches();
    OPGEN_TRY(applyPitches(node, staging));
    for (const auto& [weights, bias, target] : gemm.targets) {
        const Slice slice = findOperand(node, target).slice;
        OPGEN_TRY(require(findOperand(node, weights).slice.pitch == 0 && findOperand(node, bias).slice.pitch == 0,
                          "the weights or the bias of a convolution have a pitch"));
        OPGEN_TRY(require(slice.pitch == output.pitch && slice.rowLength == output.rowLength,
                          "fused convolutions differ in their output pitch"));
    }
    OPGEN_TRY(scalePixelStrides(node.inputs[0], {&params.x.inputPitch, &params.y.inputPitch, &params.inputImage}));
    return scalePixelStrides(
        node.outputs[0], {&params.x.outputPitch, &params.y.outputPitch, &params.outputImage, &params.outputs.offset});
}

Status lowerCopyNode(const Node& node, Plan& plan) {
    std::vector<StridedCopy> copies = node.as<CopyNode>()->copies;
    TensorType output = node.outputs[0].type;
    for (StridedCopy& copy : copies) {
        OPGEN_TRY(applyPitch(node.inputs[copy.source], Side::Source, copy));
    }
    if (node.isPartial || node.outputs[0].slice.pitch != 0) {
        OPGEN_TRY(require(node.isPartial || countWrites(copies) == output.count(), "a slice cannot be zero-filled"));
        if (output.padding() > 0) {
            copies.push_back(makePaddingFill(output));
        }
        for (StridedCopy& copy : copies) {
            OPGEN_TRY(applyPitch(node.outputs[0], Side::Target, copy));
            OPGEN_TRY(copy.source == kNoBuffer ? applyPitch(node.outputs[0], Side::Source, copy) : Status{});
        }
        output = {output.dtype, Layout::Dense, {countWrites(copies)}};  // which leaves nothing to zero-fill
    }
    planCopyNode(plan, copies, output);
    return {};
}

}  // namespace MNN::CUDA::inline opgen
