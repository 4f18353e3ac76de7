#include "TestSupport.hpp"
#include "kernel/contraction/AttentionParams.hpp"
#include "plan/NodeKind.hpp"

namespace {

// [m, k] times [n, k], both K-major.
Plan planProduct(int64_t m, int64_t n, int64_t k, DataType dtype, const DeviceLimits& device) {
    const Problem problem = {{makeDense({m, k}, dtype), makeDense({n, k}, dtype)}, {makeDense({m, n}, dtype)}, device};
    Plan plan(problem);
    REQUIRE(planMatrix(problem, {false, true}, plan).reason == "");
    return plan;
}

bool runsOnTensorCores(const Plan& plan) {
    return plan.launches()[0].kernel.find("tensor_core") != std::string::npos;
}

std::string getRefusal(const std::vector<TensorType>& inputs, const TensorType& output) {
    const Problem problem = {inputs, {output}, kSimtDevice};
    Plan plan(problem);
    return planMatrix(problem, {}, plan).reason;
}

Plan planImage(const TensorType& image, const TensorType& weights, const ConvRequest& request,
               const Ints& expectedShape) {
    Problem problem = {{image, weights}, {makePacked({})}, kSimtDevice};
    REQUIRE(getConvShape(problem, request, problem.outputs[0].shape).reason == "");
    CHECK(problem.outputs[0].shape == expectedShape);
    Plan plan(problem);
    REQUIRE(planConv(problem, request, plan).reason == "");
    return plan;
}

TensorType makeResidentWeights(Ints shape) {
    return {DataType::Float32, Layout::Packed, std::move(shape), true};
}

}  // namespace

TEST_CASE("TF32 is used only where it is allowed and gains time") {
    DeviceLimits device = kTensorCoreDevice;
    CHECK(runsOnTensorCores(planProduct(8, 8, 8, DataType::Float16, device)));
    CHECK_FALSE(runsOnTensorCores(planProduct(512, 512, 64, DataType::Float32, device)));
    device.allowTf32 = true;
    CHECK(runsOnTensorCores(planProduct(512, 512, 12, DataType::Float32, device)));
    CHECK_FALSE(runsOnTensorCores(planProduct(512, 512, 8, DataType::Float32, device)));
    CHECK(runsOnTensorCores(planProduct(65, 32, 64, DataType::Float32, device)));
    CHECK_FALSE(runsOnTensorCores(planProduct(64, 32, 64, DataType::Float32, device)));
}

TEST_CASE("split-K needs a long K and idle multiprocessors") {
    const auto countSplits = [](int64_t m, int64_t k) {
        return getParams<GemmKernelParams>(planProduct(m, 64, k, DataType::Float16, kTensorCoreDevice).launches()[0])
            .splits.value;
    };
    CHECK(countSplits(64, 14 * 64) == 1);
    CHECK(countSplits(64, 15 * 64) == 5);
    CHECK(countSplits(64, 8192) == 8);
    CHECK(countSplits(64 * 132, 20 * 64) == 1);

    const Plan plan = planProduct(10, 30, 8192, DataType::Float16, kTensorCoreDevice);
    CHECK(plan.launches()[1].kernel == "gemm_split_k_reduce_f16");
    CHECK(plan.bytes(plan.firstScratch()) == 8 * 10 * 32 * 4);
    CHECK(plan.launches()[1].blocks == 2);
}

TEST_CASE("the tile suits the shape and the device") {
    const Launch large = planProduct(8192, 8192, 1024, DataType::Float16, kTensorCoreDevice).launches()[0];
    CHECK(large.kernel == "gemm_tensor_core_128x256_f16");
    CHECK(large.blocks == 64 * 32);
    CHECK(large.sharedBytes == 4 * (128 + 256) * 128);
    CHECK(planProduct(8192, 8192, 1024, DataType::Float16, {132, 99 << 10}).launches()[0].sharedBytes <= 99 << 10);
    CHECK(listKernels(planProduct(4, 4096, 32, DataType::Float32, kSimtDevice).launches()) == "gemm_simt_16x128_f32");
}

TEST_CASE("rows that are not whole vectors are staged") {
    CHECK(planProduct(8, 8, 12, DataType::Float32, kSimtDevice).launches().size() == 1);
    const Plan plan = planProduct(8, 4, 10, DataType::Float32, kSimtDevice);
    CHECK(Ints{plan.bytes(3), plan.bytes(4)} == Ints{8 * 12 * 4, 4 * 12 * 4});
    CHECK(getParams<GemmKernelParams>(plan.launches().back()).weightRowPitch == 12);
    CHECK(std::holds_alternative<GemmNode>(*plan.nodeKind));
}

TEST_CASE("a batch with shared weights becomes one GEMM") {
    const Problem problem = {{makeDense({3, 5, 8}), makeDense({4, 8})}, {makeDense({3, 5, 4})}, kSimtDevice};
    Plan plan(problem);
    REQUIRE(planMatrix(problem, {false, true}, plan).ok());
    const auto params = getParams<GemmKernelParams>(plan.launches()[0]);
    CHECK(Ints{params.m, params.n, params.batches.value} == Ints{15, 4, 1});
}

TEST_CASE("a batch with separate weights stays a batch") {
    const Problem problem = {{makeDense({3, 5, 8}), makeDense({3, 4, 8})}, {makeDense({3, 5, 4})}, kSimtDevice};
    Plan plan(problem);
    REQUIRE(planMatrix(problem, {false, true}, plan).ok());
    const auto params = getParams<GemmKernelParams>(plan.launches()[0]);
    CHECK(Ints{params.m, params.n, params.batches.value} == Ints{5, 4, 3});
}

TEST_CASE("unsupported matrix products are refused") {
    CHECK(getRefusal({makeDense({2, 3}), makeDense({4, 5})}, makeDense({2, 5})) ==
          "shapes [2, 3] and [4, 5] differ in K");
    CHECK(getRefusal({makeDense({}), makeDense({4})}, makeDense({})) == "an operand is a scalar");
    CHECK(getRefusal({makeDense({2, 1, 4, 4}), makeDense({3, 4, 4})}, makeDense({2, 3, 4, 4})) ==
          "the batch shapes must be equal, or one operand a single matrix");
    CHECK(getRefusal({makeDense({2, 4}), makeDense({4, 5})}, makeDense({2, 4})) ==
          "the output does not have the shape of the matrix product");
    CHECK(getRefusal({makeDense({2, 4}), makeDense({4, 5}), makeDense({2})}, makeDense({2, 5})) ==
          "the bias must have one value for each column");
}

TEST_CASE("a convolution is one implicit GEMM") {
    ConvRequest request;
    request.strideY = 2;
    request.dilateX = 2;
    request.top = request.bottom = 1;
    const Plan plan = planImage(makePacked({2, 5, 9, 11}), makeResidentWeights({6, 5, 3, 3}), request, {2, 6, 5, 7});
    const auto params = getParams<GemmKernelParams>(plan.launches()[0]);
    CHECK(Ints{params.m, params.n, params.padding, params.channels, params.weightRowPitch} == Ints{70, 6, 2, 5, 72});
    CHECK(Ints{params.y.origin, params.y.stride, params.y.step, params.y.inputPitch} == Ints{-1, 2, 1, 88});
    CHECK(Ints{params.x.origin, params.x.stride, params.x.step, params.x.inputPitch} == Ints{0, 1, 2, 8});
    CHECK(Ints{params.inputImage, params.outputImage} == Ints{9 * 11 * 8, 5 * 7 * 8});
    CHECK(plan.nodeKind != nullptr);
}

TEST_CASE("a convolution clamps if either bound is finite") {
    const auto clamps = [](float low, float high) {
        ConvRequest request;
        request.low = low;
        request.high = high;
        const Plan plan = planImage(makePacked({1, 8, 2, 2}), makeResidentWeights({8, 8, 1, 1}), request, {1, 8, 2, 2});
        return getParams<GemmKernelParams>(plan.launches()[0]).epilogue.clamps;
    };
    CHECK(clamps(0, INFINITY));
    CHECK(clamps(-INFINITY, 6));
    CHECK_FALSE(clamps(-INFINITY, INFINITY));
}

TEST_CASE("the shape of flat weights follows from the outputs and the kernel") {
    ConvRequest request;
    request.outputs = 6;
    request.kernelY = 3;
    request.kernelX = 5;
    Ints shape;
    CHECK(getWeightShape(makePacked({1, 4, 9, 9}), request, 6 * 4 * 3 * 5, shape).reason == "");
    CHECK(shape == Ints{6, 4, 3, 5});
    CHECK(getWeightShape(makePacked({1, 4, 9, 9}), request, 100, shape).reason ==
          "the number of weights does not fit the kernel");
}

TEST_CASE("a convolution rejects a zero stride and zero groups") {
    const Problem problem = {{makePacked({1, 8, 4, 4}), makeDense({8, 8, 1, 1})}, {makePacked({})}, kSimtDevice};
    ConvRequest request;
    Ints shape;
    request.strideX = 0;
    CHECK(getConvShape(problem, request, shape).reason == "strides and dilations must be positive");
    request.strideX = 1;
    request.transposed = true;
    request.groups = 0;
    CHECK(getConvShape(problem, request, shape).reason == "the weights do not fit the channels and groups");
}

TEST_CASE("a strided transposed convolution has a GEMM for each phase") {
    ConvRequest request;
    request.transposed = true;
    request.strideX = 2;
    const Plan plan = planImage(makePacked({1, 8, 1, 4}), makeResidentWeights({8, 8, 1, 3}), request, {1, 8, 1, 9});
    REQUIRE(plan.launches().size() == 2);
    const auto even = getParams<GemmKernelParams>(plan.launches()[0]);
    const auto odd = getParams<GemmKernelParams>(plan.launches()[1]);
    CHECK(Ints{even.m, even.x.taps.value, even.x.step, even.outputs.offset, even.weights.offset} ==
          Ints{5, 2, -1, 0, 0});
    CHECK(Ints{odd.m, odd.x.taps.value, odd.x.outputPitch, odd.outputs.offset, odd.weights.offset} ==
          Ints{4, 1, 16, 8, 8});
    CHECK(plan.nodeKind == nullptr);
}

TEST_CASE("phases of equal size share a launch") {
    ConvRequest request;
    request.transposed = true;
    request.strideY = request.strideX = 2;
    request.left = request.right = 1;
    const Plan plan = planImage(makePacked({1, 8, 3, 4}), makeResidentWeights({5, 8, 2, 4}), request, {1, 5, 6, 8});
    REQUIRE(plan.launches().size() == 1);
    const auto params = getParams<GemmKernelParams>(plan.launches()[0]);
    CHECK(Ints{params.m, params.batches.value, params.isOutputAligned, params.weights.offset} == Ints{12, 4, 1, 0});
    CHECK(Ints{params.y.phases.value, params.y.firstTap, params.x.phases.value, params.x.firstTap} == Ints{2, 0, 2, 1});
    CHECK(std::holds_alternative<GemmNode>(*plan.nodeKind));
}

TEST_CASE("a depthwise convolution reuses inputs along an axis with five taps or more") {
    const auto planFilter = [](int64_t height, int64_t width, int64_t stride) {
        ConvRequest request;
        request.same = true;
        request.strideY = request.strideX = stride;
        const Ints shape = {1, 64, 60 / stride, 42 / stride};
        return planImage(makePacked({1, 64, 60, 42}), makeResidentWeights({height, 64, width}), request, shape)
            .launches()[0];
    };
    CHECK(planFilter(4, 4, 1).kernel == "gemm_depthwise_f32");
    CHECK(planFilter(7, 7, 3).kernel == "gemm_depthwise_f32");
    CHECK(planFilter(5, 5, 2).kernel == "gemm_depthwise_row_f32");
    CHECK(planFilter(1, 5, 1).blocks == ceilDiv(60 * 11 * 16, kBlockSize));
    CHECK(planFilter(5, 1, 1).blocks == ceilDiv(42 * 15 * 16, kBlockSize));
}

TEST_CASE("a depthwise convolution uses bands on large images") {
    const auto listDepthwise = [](int64_t side) {
        return listKernels(
            planImage(makePacked({1, 32, side, side}), makeResidentWeights({1, 32, 1}), {}, {1, 32, side, side})
                .launches());
    };
    CHECK(listDepthwise(183) == "gemm_depthwise_f32");
    CHECK(listDepthwise(184) == "gemm_depthwise_band_f32");
}

TEST_CASE("attention halves its blocks while multiprocessors are idle") {
    const auto planLaunch = [](int64_t batchCount, int64_t headDim) {
        Plan plan({{}, {}, kTensorCoreDevice});
        REQUIRE(planAttention({DataType::Float16, batchCount, 128, 512, headDim, 8}, plan).ok());
        return plan.launches()[0];
    };
    CHECK(planLaunch(66, 64).blocks == 132);
    CHECK(planLaunch(67, 64).blocks == 67);
    CHECK(planLaunch(67, 64).kernel == "attention_head_64_f16");
    CHECK(planLaunch(67, 64).sharedBytes == 90 << 10);
    CHECK(planLaunch(67, 72).kernel == "attention_head_128_f16");
    CHECK(planLaunch(67, 128).sharedBytes == 102 << 10);
}
