#include "plan/window/WindowPlan.hpp"

#include <algorithm>

namespace MNN::CUDA::inline opgen {
namespace {

// Each thread computes up to kMaxBandHeight output rows, while a multiprocessor keeps kTargetThreadsPerSm threads. On
// an H100 in fp16, that was 12% to 26% faster than one thread per window.
constexpr int64_t kMaxBandHeight = 8;
constexpr int64_t kTargetThreadsPerSm = 1024;

struct WindowDim {
    WindowAxis axis;
    int64_t outputExtent;
};

Status getWindowDim(const WindowRequest& request, int64_t extent, int64_t kernel, int64_t stride, int64_t padBegin,
                    int64_t padEnd, WindowDim& dim) {
    OPGEN_TRY(require(extent > 0, "the input's height or width is 0"));
    if (request.global) {
        kernel = stride = extent;
        padBegin = padEnd = 0;
    }
    OPGEN_TRY(require(kernel > 0 && stride > 0 && padBegin >= 0 && padEnd >= 0,
                      "kernels and strides must be positive, and pads not negative"));
    const int64_t slack = std::max<int64_t>(padBegin + extent + padEnd - kernel, 0);
    dim.outputExtent = 1 + (request.roundsUp ? ceilDiv(slack, stride) : slack / stride);
    if (request.same) {
        dim.outputExtent = ceilDiv(extent, stride);
        const int64_t padding = std::max<int64_t>((dim.outputExtent - 1) * stride + kernel - extent, 0);
        padBegin = padding / 2;
        padEnd = padding - padBegin;
    }
    OPGEN_TRY(require(std::max({extent, kernel, stride, padBegin, padEnd}) <= kMaxWindowSpan,
                      "an extent, kernel, stride or pad is above the limit of 2^29"));
    dim.axis = {static_cast<int>(extent), static_cast<int>(kernel), static_cast<int>(stride),
                static_cast<int>(padBegin), static_cast<int>(padEnd)};
    return {};
}

Status getWindowDims(const TensorType& input, const WindowRequest& request, WindowDim& y, WindowDim& x, Ints& shape) {
    OPGEN_TRY(require(input.isPacked() && (input.rank() == 3 || input.rank() == 4),
                      "the input must be NC4HW4, of rank 3 or 4"));
    OPGEN_TRY(getWindowDim(request, input.shape[2], request.kernelY, request.strideY, request.top, request.bottom, y));
    OPGEN_TRY(
        getWindowDim(request, input.getExtent(3), request.kernelX, request.strideX, request.left, request.right, x));
    OPGEN_TRY(require(int64_t{y.axis.kernel} * x.axis.kernel <= kMaxElements, "the window has too many elements"));
    shape = {input.shape[0], input.shape[1], y.outputExtent, x.outputExtent};
    shape.resize(input.rank());
    return require(input.rank() == 4 || x.outputExtent == 1, "a tensor of rank 3 has no width to pad");
}

bool coversInput(const WindowDim& dim) {
    return dim.outputExtent == 1 && dim.axis.padBegin == 0 && dim.axis.kernel >= dim.axis.extent;
}

// The band kernel requires that no window is entirely in the padding.
bool canUseBandKernel(const WindowDim& y) {
    return y.axis.kernel == 3 && y.axis.stride == 1 && y.axis.padBegin < 3 &&
           y.outputExtent <= y.axis.padBegin + y.axis.extent;
}

}  // namespace

Status getWindowShape(const Problem& problem, const WindowRequest& request, Ints& shape) {
    WindowDim y{};
    WindowDim x{};
    return getWindowDims(problem.inputs[0], request, y, x, shape);
}

Status planWindow(const Problem& problem, WindowRequest request, Plan& plan) {
    const TensorType& input = problem.inputs[0];
    Ints shape;
    WindowDim y{};
    WindowDim x{};
    OPGEN_TRY(getWindowDims(input, request, y, x, shape));
    // MNN lowers 3-D pooling to 2-D commands that request ceil mode, but whose output shapes are rounded down.
    if (request.roundsUp && shape != problem.outputs[0].shape) {
        request.roundsUp = false;
        OPGEN_TRY(getWindowDims(input, request, y, x, shape));
    }
    OPGEN_TRY(requireOutputs(problem, shape, true));
    if (input.count() == 0) {
        return {};
    }

    const int64_t pitch = shape[1] + input.padding();
    const int64_t vectors = pitch * getElementSize(input.dtype) / kVectorBytes;
    WindowParams params{};
    params.vectors = makeFastDivmod(vectors);
    params.outputWidth = makeFastDivmod(x.outputExtent);
    params.outputHeight = static_cast<uint32_t>(y.outputExtent);
    params.channels = static_cast<uint32_t>(shape[1]);
    params.inputPitch = params.outputPitch = static_cast<uint32_t>(pitch);
    params.y = y.axis;
    params.x = x.axis;
    params.countsPadding = request.countsPadding;
    const bool hasPositions = problem.outputs.size() > 1;
    const int64_t itemsPerBand = shape[0] * x.outputExtent * vectors;
    const auto addLaunch = [&](KernelVariant variant, int64_t bandHeight) {
        params.bandHeight = static_cast<uint32_t>(bandHeight);
        params.bands = makeFastDivmod(ceilDiv(y.outputExtent, bandHeight));
        params.itemCount = static_cast<uint32_t>(itemsPerBand * params.bands.value);
        plan.addLaunch(request.getKernelName(variant), ceilDiv(params.itemCount, kBlockSize), params,
                       {Pointer{&params.input, 0, &params.inputPitch},
                        Pointer{&params.output, plan.output(), hasPositions ? nullptr : &params.outputPitch},
                        Pointer{&params.positions, hasPositions ? plan.output(1) : kNoBuffer}});
    };

    if (coversInput(y) && coversInput(x)) {
        const Extents planes = {shape[0], int64_t{y.axis.extent} * x.axis.extent, pitch};
        addReduceLaunches({{request.op, request.types}, 0, input.dtype, planes, shape[1]}, plan);
    } else if (canUseBandKernel(y)) {
        const int64_t targetThreads = kTargetThreadsPerSm * plan.device().multiprocessorCount;
        addLaunch(KernelVariant::Band,
                  std::clamp<int64_t>(itemsPerBand * y.outputExtent / targetThreads, 1, kMaxBandHeight));
    } else {
        addLaunch(KernelVariant::Single, 1);
    }
    if (hasPositions) {
        addLaunch(KernelVariant::Positions, 1);
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
