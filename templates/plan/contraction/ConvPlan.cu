#include "plan/contraction/ConvPlan.hpp"

#include <numeric>
#include <utility>

#include "plan/NodeKind.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// A transposed convolution may take a launch for each of its strideY x strideX phases.
constexpr int64_t kMaxPhases = 4096;

// The width, in channels, up to which groups are merged: that of the narrowest tile, or one K step of a tensor-core
// tile if that is more.
constexpr int64_t kMinBlockChannels = 32;

// The height or the width. An image of rank 2 or 3 has an extent of 1 in each missing dimension.
struct WindowDim {
    int64_t extent;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t padBefore;
    int64_t padAfter;

    int64_t span() const {
        return (taps - 1) * dilation + 1;
    }
};

// The weights of a 1-D convolution have no width axis. Appending one moves no element, in either layout.
TensorType appendWidthAxis(TensorType weights) {
    weights.shape.insert(weights.shape.end(), weights.rank() == 3, 1);
    return weights;
}

struct Geometry {
    TensorType weights;  // packed
    int64_t groups;
    WindowDim y;
    WindowDim x;
};

Status readGeometry(const Problem& problem, const ConvRequest& request, Geometry& geometry) {
    const TensorType& image = problem.inputs[0];
    OPGEN_TRY(require(image.isPacked() && image.rank() <= 4, "the input must be NC4HW4, of rank 2 to 4"));
    geometry.weights = problem.inputs[1];
    if (!geometry.weights.isConstant) {
        OPGEN_TRY(getPackedWeightType(image, appendWidthAxis(problem.inputs[1]), request, geometry.weights));
    }
    const int64_t perGroup = isDepthwise(geometry.weights) ? 1 : geometry.weights.shape[1];
    geometry.groups = image.shape[1] / perGroup;
    if (geometry.groups == 0 || image.shape[1] % perGroup != 0 ||
        getOutputChannelCount(geometry.weights) % geometry.groups != 0 ||
        (isDepthwise(geometry.weights) && geometry.groups != getOutputChannelCount(geometry.weights))) {
        return {"weights of shape " + formatInts(problem.inputs[1].shape) + " do not fit " +
                std::to_string(image.shape[1]) + " channels"};
    }
    const int64_t tapsY = geometry.weights.shape[isDepthwise(geometry.weights) ? 0 : 2] / request.depth.taps;
    geometry.y = {image.getExtent(2), tapsY, request.strideY, request.dilateY, request.top, request.bottom};
    geometry.x = {image.getExtent(3), geometry.weights.shape.back(), request.strideX, request.dilateX, request.left,
                  request.right};
    return require(std::min({request.strideY, request.strideX, request.dilateY, request.dilateX}) > 0,
                   "strides and dilations must be positive");
}

int64_t getOutputExtent(const WindowDim& window, const ConvRequest& request) {
    const int64_t pads = window.padBefore + window.padAfter;
    if (request.transposed) {
        return request.same ? window.extent * window.stride
                            : std::max<int64_t>((window.extent - 1) * window.stride + window.span() - pads, 0);
    }
    const int64_t starts =
        request.same ? window.extent : window.extent + (request.valid ? 0 : pads) - window.span() + 1;
    return ceilDiv(std::max<int64_t>(starts, 0), window.stride);
}

// Outputs along an axis that all use the same taps.
struct Phase {
    GemmAxis axis;
    int64_t outputOffset;
    int64_t weightOffset;
    bool hasTaps;
};

// `pitches` are those of the input, the weights and the output.
Status splitIntoPhases(WindowDim window, int64_t outputs, const ConvRequest& request, const Ints& pitches,
                       std::vector<Phase>& phases) {
    if (request.same) {
        // As in MNN, the transposed form leaves its dilation out of this.
        window.padBefore = request.transposed ? ((window.extent - 1) * window.stride + window.taps - outputs) / 2
                                              : ((outputs - 1) * window.stride + window.span() - window.extent) / 2;
    }
    OPGEN_TRY(require(std::max({outputs * window.stride, window.span(), std::abs(window.padBefore)}) <= kMaxWindowSpan,
                      "a window's span is above the limit of 2^29"));
    const auto makeAxis = [&](int64_t count, int64_t taps, int64_t origin, int64_t stride, int64_t step,
                              int64_t tapStep, int64_t outputStep) {
        return GemmAxis{makeFastDivmod(count),
                        makeFastDivmod(std::max<int64_t>(taps, 1)),
                        static_cast<int>(window.extent),
                        static_cast<int>(origin),
                        static_cast<int>(stride),
                        static_cast<int>(step),
                        static_cast<uint32_t>(pitches[0]),
                        static_cast<uint32_t>(pitches[1] * tapStep),
                        static_cast<uint32_t>(pitches[2] * outputStep)};
    };
    if (!request.transposed) {
        phases.push_back(
            {makeAxis(outputs, window.taps, -window.padBefore, window.stride, window.dilation, 1, 1), 0, 0, true});
        return {};
    }
    // Output o takes tap t from input (o + lead - t * dilation) / stride, if that is an integer.
    const int64_t tapStep = window.stride / std::gcd(window.stride, window.dilation);
    for (int64_t first = 0; first < std::min(window.stride, outputs); ++first) {
        int64_t tap = 0;
        while (tap < window.taps && (first + window.padBefore - tap * window.dilation) % window.stride != 0) {
            ++tap;
        }
        const int64_t origin = (first + window.padBefore - tap * window.dilation) / window.stride;
        const GemmAxis axis = makeAxis(ceilDiv(outputs - first, window.stride), ceilDiv(window.taps - tap, tapStep),
                                       origin, 1, -tapStep * window.dilation / window.stride, tapStep, window.stride);
        phases.push_back({axis, first * pitches[2], tap * pitches[1], tap < window.taps});
    }
    return {};
}

// Replaces phases that all have the same size by one with a GemmAxis that describes them all.
void mergePhases(const WindowDim& window, int64_t outputs, int64_t weightPitch, std::vector<Phase>& phases) {
    if (phases.size() > 1 && window.dilation == 1 && window.taps % window.stride == 0 && outputs % window.stride == 0) {
        phases.resize(1);
        phases[0].axis.phases = makeFastDivmod(window.stride);
        phases[0].axis.firstTap = static_cast<uint32_t>(std::exchange(phases[0].weightOffset, 0) / weightPitch);
    }
}

GemmAxis makeDepthAxis(const ConvDepth& depth, int64_t weightPitch) {
    return {makeFastDivmod(depth.outputs),
            makeFastDivmod(depth.taps),
            static_cast<int>(depth.extent),
            static_cast<int>(-depth.padBefore),
            static_cast<int>(depth.stride),
            static_cast<int>(depth.dilation),
            0,
            static_cast<uint32_t>(weightPitch),
            0};
}

int64_t countOutputImages(const TensorType& image, const ConvDepth& depth) {
    return image.shape[0] / depth.extent * depth.outputs;
}

// Each group's channels must start at a vector boundary. Also returns the `pitch` of a pixel.
Status alignGroups(const TensorType& image, int64_t groups, Gemm& gemm, Plan& plan, int64_t& pitch) {
    const int64_t channels = image.shape[1] / groups;
    const int64_t aligned = roundUp(channels, kVectorBytes / getElementSize(image.dtype));
    pitch = image.shape[1] + image.padding();
    gemm.params.inputs.step = static_cast<uint32_t>(aligned);
    if (groups > 1 && aligned != channels && image.count() > 0) {
        const TensorType staged = {image.dtype, Layout::Dense, {image.count() / image.shape[1], groups, aligned}};
        OPGEN_TRY(requireIndexable(staged));
        gemm.input = plan.addScratch(staged.storedBytes());
        const StridedCopy copy =
            makeStridedCopy(0, {staged.shape[0], groups, channels}, {pitch, channels, 1}, staged.strides());
        planPaddedCopy(plan, copy, gemm.input, staged);
        pitch = groups * aligned;
    }
    return {};
}

}  // namespace

Ints listWindowSettings(const ConvRequest& request) {
    const ConvDepth& depth = request.depth;
    return {request.transposed, request.strideY, request.strideX, request.dilateY, request.dilateX,
            request.top,        request.left,    request.same,    depth.extent,    depth.outputs,
            depth.taps,         depth.stride,    depth.dilation,  depth.padBefore};
}

bool isDepthwise(const TensorType& packedWeights) {
    return packedWeights.rank() == 3;
}

int64_t chooseGroupsPerBlock(const TensorType& packedWeights, int64_t groups, const DeviceLimits& device) {
    const int64_t lanes = kVectorBytes / getElementSize(packedWeights.dtype);
    const int64_t width = std::max(kMinBlockChannels, device.tensorCoreSharedBytes > 0 ? kTileKVectors * lanes : 0);
    const int64_t inputs = packedWeights.shape[1];
    const int64_t outputs = packedWeights.shape[0] / groups;
    // To avoid a staging copy and unaligned stores, a block may have twice the width.
    int64_t chosen = 0;
    for (int64_t count = 1; count <= groups && count * std::max(inputs, outputs) <= (chosen > 0 ? 1 : 2) * width;
         ++count) {
        const bool isAligned = count == groups || (count * inputs % lanes == 0 && count * outputs % lanes == 0);
        chosen = groups % count == 0 && isAligned ? count : chosen;
    }
    return std::max<int64_t>(chosen, 1);
}

int64_t getOutputChannelCount(const TensorType& packedWeights) {
    return packedWeights.shape[isDepthwise(packedWeights) ? 1 : 0];
}

Status getWeightShape(const TensorType& image, const ConvRequest& request, int64_t count, Ints& shape) {
    const int64_t first = request.transposed ? image.getExtent(1) : request.outputs;
    const int64_t perGroup = first * request.kernelY * request.kernelX;
    OPGEN_TRY(require(std::min({first, request.kernelY, request.kernelX, count}) > 0 && count % perGroup == 0,
                      "the number of weights does not fit the kernel"));
    shape = {first, count / perGroup, request.kernelY, request.kernelX};
    return {};
}

Status getPackedWeightType(const TensorType& image, const TensorType& weights, const ConvRequest& request,
                           TensorType& packedWeights) {
    OPGEN_TRY(
        require(weights.rank() == 4 && weights.count() > 0, "the weights must have rank 3 or 4, and not be empty"));
    Ints shape = weights.shape;
    int64_t groups = request.groups;
    if (request.transposed) {
        groups = request.outputs > 0 ? request.outputs / shape[1] : groups;
        OPGEN_TRY(require(groups > 0 && shape[0] % groups == 0 && shape[0] == image.getExtent(1),
                          "the weights do not fit the channels and groups"));
        shape = {shape[1] * groups, shape[0] / groups, shape[2], shape[3]};
    }
    if (shape[1] == 1 && (groups == shape[0] || image.getExtent(1) == shape[0])) {
        shape = {shape[2], shape[0], shape[3]};
    }
    packedWeights = {weights.dtype, Layout::Packed, shape};
    return requireIndexable(packedWeights);
}

void planWeightPacking(const TensorType& weights, const TensorType& packedWeights, bool transposed, BufferId source,
                       BufferId target, Plan& plan) {
    const Ints sourceStrides = weights.strides();
    const Ints targetStrides = packedWeights.strides();
    const Ints& shape = weights.shape;
    StridedCopy copy;
    if (isDepthwise(packedWeights)) {
        copy = makeStridedCopy(source, packedWeights.shape, {sourceStrides[2], sourceStrides[0], sourceStrides[3]},
                               targetStrides);
    } else if (transposed) {
        const int64_t perGroup = packedWeights.shape[1];
        copy = makeStridedCopy(
            source, {shape[0] / perGroup, perGroup, shape[1], shape[2], shape[3]},
            {perGroup * sourceStrides[0], sourceStrides[0], sourceStrides[1], sourceStrides[2], sourceStrides[3]},
            {shape[1] * targetStrides[0], targetStrides[1], targetStrides[0], targetStrides[2], targetStrides[3]});
    } else {
        copy = makeStridedCopy(source, shape, sourceStrides, targetStrides);
    }
    planFullCopies(plan, {copy}, target, packedWeights);
}

Status getConvShape(const Problem& problem, const ConvRequest& request, Ints& shape) {
    Geometry geometry;
    OPGEN_TRY(readGeometry(problem, request, geometry));
    shape = {countOutputImages(problem.inputs[0], request.depth), getOutputChannelCount(geometry.weights),
             getOutputExtent(geometry.y, request), getOutputExtent(geometry.x, request)};
    return {};
}

Status buildConvGemms(const Problem& problem, const ConvRequest& request, Plan& plan, std::vector<Gemm>& gemms) {
    const TensorType& image = problem.inputs[0];
    const TensorType& output = problem.outputs[0];
    const TensorType weights = appendWidthAxis(problem.inputs[1]);
    Geometry geometry;
    OPGEN_TRY(readGeometry(problem, request, geometry));
    const int64_t outputs = getOutputChannelCount(geometry.weights);
    OPGEN_TRY(require(output.isPacked() && output.rank() <= 4 &&
                          output.shape[0] == countOutputImages(image, request.depth) && output.shape[1] == outputs,
                      "the output does not fit the weights"));
    OPGEN_TRY(require(problem.inputs.size() < 3 || (problem.inputs[2].count() == outputs && problem.inputs[2].isFlat()),
                      "the bias must have one value for each channel"));
    OPGEN_TRY(
        require(!request.transposed || request.strideY * request.strideX <= kMaxPhases, "the strides are too large"));
    if (output.count() == 0) {
        return {};
    }

    Gemm gemm;
    GemmKernelParams& params = gemm.params;
    gemm.dtype = output.dtype;
    gemm.isDepthwise = isDepthwise(geometry.weights);
    gemm.input = 0;
    gemm.targets = {{1, problem.inputs.size() > 2 ? 2 : kNoBuffer, plan.output()}};
    if (!weights.isConstant && (request.transposed || !weights.isPacked() || weights.shape != geometry.weights.shape)) {
        gemm.targets[0].weights = plan.addScratch(geometry.weights.storedBytes());
        planWeightPacking(weights, geometry.weights, request.transposed, 1, gemm.targets[0].weights, plan);
    }
    const int64_t groups = gemm.isDepthwise ? 1 : geometry.groups;
    int64_t inputPitch = 0;
    OPGEN_TRY(alignGroups(image, groups, gemm, plan, inputPitch));

    const int64_t weightPitch = geometry.weights.shape[1] + geometry.weights.padding();
    const int64_t outputPitch = outputs + output.padding();
    const int64_t height = output.getExtent(2);
    const int64_t width = output.getExtent(3);
    std::vector<Phase> phasesY;
    std::vector<Phase> phasesX;
    OPGEN_TRY(splitIntoPhases(geometry.y, height, request,
                              {geometry.x.extent * inputPitch, geometry.x.taps * weightPitch, width * outputPitch},
                              phasesY));
    OPGEN_TRY(splitIntoPhases(geometry.x, width, request, {inputPitch, weightPitch, outputPitch}, phasesX));
    params.z = makeDepthAxis(request.depth, geometry.y.taps * geometry.x.taps * weightPitch);
    if (gemm.isDepthwise) {
        OPGEN_TRY(require(isPointwise(params.z) || supportsDepthwiseRows(phasesX[0].axis),
                          "no depthwise kernel with a depth axis supports strideX and dilateX"));
    } else {
        OPGEN_TRY(require(request.depth.taps <= kMaxDepthTaps, "the depth axis has too many taps"));
        mergePhases(geometry.y, height, geometry.x.taps * weightPitch, phasesY);
        mergePhases(geometry.x, width, weightPitch, phasesX);
    }

    params.epilogue = {nullptr, 0, request.low > -INFINITY || request.high < INFINITY, request.low, request.high};
    params.n = static_cast<uint32_t>(outputs / groups);
    params.padding = static_cast<uint32_t>(output.padding());
    params.batches = makeFastDivmod(groups * phasesY[0].axis.phases.value * phasesX[0].axis.phases.value);
    params.inputImage = static_cast<uint32_t>(geometry.y.extent * geometry.x.extent * inputPitch);
    params.outputImage = static_cast<uint32_t>(height * width * outputPitch);
    params.weightRowPitch = params.z.taps.value * params.z.weightPitch;
    params.weights.step = params.n * params.weightRowPitch;
    params.biases.step = params.outputs.step = params.n;
    params.hasConstantWeights = weights.isConstant;
    params.isOutputScattered = request.transposed && request.strideY * request.strideX > 1;

    for (const Phase& y : phasesY) {
        for (const Phase& x : phasesX) {
            params.y = y.axis;
            params.x = x.axis;
            params.m = static_cast<uint32_t>(output.shape[0] * y.axis.outputs.value * x.axis.outputs.value);
            params.channels = static_cast<uint32_t>(y.hasTaps && x.hasTaps ? image.shape[1] / groups : 0);
            params.weights.offset = static_cast<uint32_t>(y.weightOffset + x.weightOffset);
            params.outputs.offset = static_cast<uint32_t>(y.outputOffset + x.outputOffset);
            gemms.push_back(gemm);
        }
    }
    return {};
}

Status planConv(const Problem& problem, const ConvRequest& request, Plan& plan) {
    std::vector<Gemm> gemms;
    OPGEN_TRY(buildConvGemms(problem, request, plan, gemms));
    for (const Gemm& gemm : gemms) {
        planGemm(gemm, plan);
    }
    if (gemms.size() == 1) {
        setNodeKind(plan, GemmNode{request, request.low, request.high});
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
