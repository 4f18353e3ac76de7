#include "core/passes/LowerGemmFusion.hpp"

#include "core/passes/LowerSlices.hpp"
#include "plan/elementwise/ElementwisePlan.hpp"
#include "tables/Activations.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Restricts the view of `load` to one pixel of `image`, which is valid only if all pixels read the same elements.
Status compileCoefficient(const Node& node, const Term& load, ProgramInput& input) {
    const TensorType& image = node.inputs[0].type;
    const TensorType pixel = {image.dtype, Layout::Packed, {1, image.shape[1]}};
    const int64_t stride = load.view.axes.back().source;
    const int64_t pixelCount = image.count() / image.shape[1];
    StridedCopy view =
        makeStridedCopy(load.view.source, {pixelCount, image.shape[1]}, {0, stride}, {pixel.storedCount(), 1});
    view.sourceOffset = load.view.sourceOffset;
    OPGEN_TRY(require(view == load.view && isFloat(load.dtype), "a coefficient does not depend on the channel alone"));
    view.axes = {{image.shape[1], stride, 1}};
    Expression expression;
    expression.addLoad(view, load.dtype);
    OPGEN_TRY(applyPitches(node, expression));
    ElementwiseProgram program;
    std::vector<Pointer> pointers;
    OPGEN_TRY(compileProgram(expression, pixel, false, program, pointers));
    input = program.inputs[0];
    return {};
}

Status lowerPrologue(const Node& node, const Prologue& prologue, Gemm& gemm) {
    const GemmKernelParams& params = gemm.params;
    OPGEN_TRY(require(!gemm.isDepthwise && params.batches.value == 1 && isPointwise(params.z) &&
                          isPointwise(params.y) && isPointwise(params.x),
                      "only a pointwise convolution without groups has a prologue"));
    OPGEN_TRY(require(params.channels <= kMaxPrologueChannels, "the prologue has too many channels"));
    GemmPrologue& target = gemm.fusion->params.prologue;
    target = {true, {}, {}, prologue.low, prologue.high, 0};
    OPGEN_TRY(prologue.scale ? compileCoefficient(node, *prologue.scale, target.scale) : Status{});
    OPGEN_TRY(prologue.bias ? compileCoefficient(node, *prologue.bias, target.bias) : Status{});
    gemm.fusion->scale = prologue.scale ? prologue.scale->view.source : kNoBuffer;
    gemm.fusion->bias = prologue.bias ? prologue.bias->view.source : kNoBuffer;
    return {};
}

Status lowerEpilogue(const Node& node, Expression expression, Gemm& gemm) {
    const GemmKernelParams& params = gemm.params;
    GemmFusionParams& fusion = gemm.fusion->params;
    // The output's own strides may be those of a slice.
    const int64_t pitch = node.outputs[0].slice.pitch;
    const bool isScaled = pitch != 0 && std::holds_alternative<BatchedGemm>(node.as<GemmNode>()->problem);
    fusion.rowStride = params.x.outputPitch;
    fusion.batchStride = params.batches.value > 1 ? params.outputs.step : 0;
    const uint32_t granularity =
        fusion.rowStride | fusion.batchStride | (params.n + params.padding) | (params.batches.value > 1 ? params.n : 0);
    OPGEN_TRY(require(
        !isScaled && !params.isOutputScattered && params.outputs.offset == 0 && granularity % kProgramLanes == 0,
        "the rows of the output are not whole packs in order"));
    std::vector<Pointer> pointers;
    OPGEN_TRY(applyPitches(node, expression));
    OPGEN_TRY(compileProgram(expression, node.outputs[0].type, false, fusion.epilogue, pointers));
    for (const Pointer& pointer : pointers) {
        gemm.fusion->epilogueInputs.push_back(pointer.buffer);
    }
    return {};
}

}  // namespace

int addActivatedAccumulator(Expression& expression, int activation) {
    const int accumulator = expression.addTerm({Term::Kind::Accumulator, DataType::Float32});
    return activation == 0
               ? accumulator
               : expression.addTerm(
                     {Term::Kind::Operation, DataType::Float32, {}, kActivations[activation], {accumulator}});
}

Status lowerGemmFusion(const Node& node, Gemm& gemm) {
    const GemmNode& kind = *node.as<GemmNode>();
    if (!kind.prologue && kind.epilogue.terms.empty()) {
        return {};
    }
    OPGEN_TRY(
        require(!gemm.isDepthwise || !usesDepthwiseRows(gemm.params), "the depthwise row kernel runs no program"));
    gemm.fusion = std::make_shared<Gemm::Fusion>();
    OPGEN_TRY(kind.prologue ? lowerPrologue(node, *kind.prologue, gemm) : Status{});
    Expression epilogue = kind.epilogue;
    if (kind.activation != 0) {  // a fused kernel has only the interpreter
        addActivatedAccumulator(epilogue, kind.activation);
    }
    return epilogue.terms.empty() ? Status{} : lowerEpilogue(node, std::move(epilogue), gemm);
}

}  // namespace MNN::CUDA::inline opgen
