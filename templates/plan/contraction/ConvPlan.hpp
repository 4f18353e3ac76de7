// Plans convolutions of packed images, transposed ones too, as implicit GEMMs: there is no im2col copy.
#pragma once

#include "plan/contraction/GemmPlan.hpp"

namespace MNN::CUDA::inline opgen {

// The depth axis of a 3-D convolution. Each `extent` consecutive images are the frames of a volume, and give `outputs`
// images. The weights of the taps are concatenated along the height.
struct ConvDepth {
    int64_t extent = 1;
    int64_t outputs = 1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padBefore = 0;
};

// The inputs are the image, the weights and an optional bias. Weights are [outputs, inputs / groups, height, width],
// or when transposed [inputs, outputs / groups, height, width]. A missing width is 1.
struct ConvRequest {
    bool transposed = false;
    int64_t groups = 1;   // this and `outputs` describe only weights that are not resident
    int64_t outputs = 0;  // channels, if known; they override `groups`
    int64_t kernelY = 1;  // for weights that come without a shape
    int64_t kernelX = 1;
    int64_t strideY = 1;
    int64_t strideX = 1;
    int64_t dilateY = 1;
    int64_t dilateX = 1;
    int64_t top = 0;
    int64_t left = 0;
    int64_t bottom = 0;
    int64_t right = 0;
    bool same = false;   // pads to an output of extent / stride, rounded up, or of extent * stride
    bool valid = false;  // the pads do not widen the output
    float low = -INFINITY;
    float high = INFINITY;
    ConvDepth depth = {};
};

// Returns the settings that determine which inputs an output reads, given the shapes of the operands.
Ints listWindowSettings(const ConvRequest& request);

// The shape of `count` weights that come without one.
Status getWeightShape(const TensorType& image, const ConvRequest& request, int64_t count, Ints& shape);

// The layout in which the kernels read the weights. Weights that are resident in it have isConstant set.
Status getPackedWeightType(const TensorType& image, const TensorType& weights, const ConvRequest& request,
                           TensorType& packedWeights);

// Packed depthwise weights have the shape [height, channels, width].
bool isDepthwise(const TensorType& packedWeights);

int64_t getOutputChannelCount(const TensorType& packedWeights);

// Returns how many adjacent groups to compute as one, with block-diagonal weights. It divides `groups`.
int64_t chooseGroupsPerBlock(const TensorType& packedWeights, int64_t groups, const DeviceLimits& device);

void planWeightPacking(const TensorType& weights, const TensorType& packedWeights, bool transposed, BufferId source,
                       BufferId target, Plan& plan);

Status getConvShape(const Problem& problem, const ConvRequest& request, Ints& shape);

// Adds the copies of the operands to `plan`, and returns the GEMMs that follow them. There are several only if the
// phases of a transposed convolution differ in size, or are depthwise.
Status buildConvGemms(const Problem& problem, const ConvRequest& request, Plan& plan, std::vector<Gemm>& gemms);

// The output may have any height and width.
Status planConv(const Problem& problem, const ConvRequest& request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
