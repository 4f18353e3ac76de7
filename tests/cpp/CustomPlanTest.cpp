#include "PlannerTestSupport.hpp"
#include "plan/copy/CopyPlan.hpp"
#include "plan/custom/CustomPlan.hpp"

namespace {

struct TestParams {
    CustomParams custom;
};

constexpr size_t kInput0 = offsetof(CustomParams, inputs);
constexpr size_t kInput1 = kInput0 + sizeof(CustomTensor);
constexpr size_t kScratch1 = offsetof(CustomParams, scratch) + sizeof(int32_t*);
constexpr size_t kOutput = offsetof(CustomParams, output);

CustomRequest makeComputeRequest(bool isPacked = false, Ints extents = {}) {
    return {{"op", "f32"}, isPacked, {true, true}, {}, {}, true, std::move(extents)};
}

PlannerResult<CustomParams> runPlanner(const std::vector<TensorType>& inputs, const TensorType& output,
                                       const CustomRequest& request = makeComputeRequest()) {
    const auto planner = [](const Problem& problem, const CustomRequest& settings, Plan& plan) {
        TestParams params{};
        setTensorParams(problem, params.custom);
        return planCustom(problem, settings, params, params.custom, plan);
    };
    return {planner, {inputs, {output}, {1}}, request};
}

TEST_CASE("the compute kernel has one thread per vector of a dense output, with at most 8 elements") {
    CHECK(runPlanner({}, makeDense({1024})).formatLaunches() == "compute:1");
    CHECK(runPlanner({}, makeDense({1025})).formatLaunches() == "compute:2");
    CHECK(runPlanner({}, makeDense({2049}, DataType::Int8)).formatLaunches() == "compute:2");
    CHECK(runPlanner({}, makeDense({0})).formatLaunches() == "");
    const auto plan = runPlanner({makeDense({2, 3, 5})}, makeDense({6, 7}), makeComputeRequest(false, {3, 14}));
    const CustomParams params = plan.getParams();
    CHECK(Ints{params.itemCount, params.extents[0].value, params.extents[1].value, params.vectors.value} ==
          Ints{11, 3, 14, 1});
    CHECK(Ints{params.inputs[0].rank, params.inputs[0].count, params.inputs[0].shape[2], params.output.count} ==
          Ints{3, 30, 5, 42});
    CHECK(Ints{plan.getBufferAt(0, kInput0), plan.getBufferAt(0, kOutput)} == Ints{0, 1});
    CHECK(Ints{extentsOf(params.inputs[0], -1), extentsOf(params.inputs[0], 1), extentsOf(params.inputs[0], 0, 2),
               extentsOf(params.inputs[0], 3)} == Ints{30, 15, 6, 1});
}

TEST_CASE("a packed op has one thread per pixel and channel vector, and only its first input stays packed") {
    const auto plan =
        runPlanner({makePacked({2, 9, 3}), makePacked({2, 3})}, makePacked({2, 9, 5}), makeComputeRequest(true));
    REQUIRE(plan.formatLaunches() == "copy compute:1");
    const CustomParams params = plan.getParams(1);
    CHECK(Ints{params.itemCount, params.extents[0].value, params.vectors.value} == Ints{40, 10, 4});
    CHECK(Ints{plan.getBufferAt(1, kInput0), plan.getBufferAt(1, kInput1), plan.getBufferAt(1, kOutput)} ==
          Ints{0, 3, 2});
}

TEST_CASE("a dense op copies packed tensors, unless their storage is already dense") {
    CHECK(runPlanner({makePacked({2, 8})}, makePacked({2, 8})).formatLaunches() == "compute:1");
    CHECK(runPlanner({makePacked({0, 3})}, makeDense({1})).getBufferAt(0, kInput0) == kNoBuffer);
    CHECK(runPlanner({makeDense({1})}, makeDense({1})).getBufferAt(0, kInput0) == 0);
    const TensorType input = makePacked({2, 8, 3});
    const TensorType output = makePacked({2, 3});
    const auto plan = runPlanner({input}, output);
    Plan expected;
    planFullCopies(expected, {simplifyCopy(makeTensorCopy(0, input, makeDense({2, 8, 3})))}, 2, makeDense({2, 8, 3}));
    planFullCopies(expected, {simplifyCopy(makeTensorCopy(3, makeDense({2, 3}), output))}, 1, output);
    REQUIRE(plan.launches().size() == expected.launches().size() + 1);
    CHECK((isSameLaunch(plan.launches()[0], expected.launches()[0]) &&
           isSameLaunch(plan.launches().back(), expected.launches().back())));
    CHECK(plan.getScratchBytes() == Ints{192, 24});
    CHECK(Ints{plan.getBufferAt(1, kInput0), plan.getBufferAt(1, kOutput)} == Ints{2, 3});
}

TEST_CASE("kernels with blocks run in order before compute, with their scratch arrays and the inputs that they read") {
    CustomRequest request = {{"op", "f32"}, false, {false}, {0, 5}, {{"first", 3}, {"empty", 0}, {"second", 1}},
                             true,          {}};
    const auto plan = runPlanner({makePacked({2, 3})}, makeDense({4}), request);
    CHECK(plan.formatLaunches() == "first:3 second:1 compute:1");
    CHECK(plan.getScratchBytes() == Ints{4, 20});
    CHECK(Ints{plan.getBufferAt(0, kInput0), plan.getBufferAt(0, kScratch1)} == Ints{kNoBuffer, 3});
    request.hasCompute = false;
    request.kernels = {{"first", kMaxElements}};
    CHECK(runPlanner({}, makeDense({4}), request).formatLaunches() == "first:2147418112");
    request.scratchLengths = {-1};
    CHECK(runPlanner({}, makeDense({4}), request).error == "shape [-1] has a negative extent");
    ++request.kernels[0].blocks;
    CHECK(runPlanner({}, makeDense({4}), request).error == "a kernel has too many blocks");
}

TEST_CASE("planCustom reports unsupported problems") {
    const std::string error = "the first input and the output must be NC4HW4, with the same channels";
    CHECK(runPlanner({makeDense({2, 3})}, makePacked({2, 3}), makeComputeRequest(true)).error == error);
    CHECK(runPlanner({makePacked({2, 3})}, makeDense({2, 3}), makeComputeRequest(true)).error == error);
    CHECK(runPlanner({makePacked({2, 3})}, makePacked({2, 4}), makeComputeRequest(true)).error == error);
    CHECK(runPlanner({}, makeDense({6}), makeComputeRequest(false, {2, 2})).error ==
          "the output's shape [6] does not match the coordinates [2, 2]");
    CHECK(runPlanner({}, makeDense({6}), makeComputeRequest(false, {-2, -3})).error ==
          "the output's shape [6] does not match the coordinates [-2, -3]");
}

TEST_CASE("requireInteger accepts exactly the values that the integer type represents") {
    CHECK((requireInteger<int32_t>(-0x1p31, "n").ok() && requireInteger<int32_t>(0x1p31 - 1, "n").ok()));
    CHECK((!requireInteger<int32_t>(-0x1p31 - 1, "n").ok() && !requireInteger<int32_t>(int64_t{1} << 31, "n").ok()));
    CHECK(requireInteger<int32_t>(0xffffffffu, "mask").ok());
    CHECK(requireInteger<int32_t>(1.5f, "n").reason ==
          "n is 1.5, which int32 cannot hold; round it explicitly, or write {type: float, value: ...}");
}

}  // namespace
