#include "PlannerTestSupport.hpp"
#include "plan/reduce/ReducePlan.hpp"

namespace {

using Params = ReduceParams;

PlannerResult<Params> runPlanner(const Problem& problem, const Ints& axes, bool rejectsEmptyAxis = false) {
    const auto planner = [&](auto&, auto&, Plan& plan) {
        return planReduce(problem, axes, rejectsEmptyAxis, "op", "f32", plan);
    };
    return {planner, problem, axes};
}

PlannerResult<Params> reduceAxis1(const Ints& shape, int smCount = 1, DataType dtype = DataType::Float32) {
    Ints outputShape = shape;
    outputShape[1] = 1;
    return runPlanner({{makeDense(shape, dtype)}, {makeDense(outputShape, dtype)}, {smCount}}, {1});
}

int getGroupSize(const Ints& shape, int smCount = 1) {
    return 1 << reduceAxis1(shape, smCount).getParams().groupBits;
}

TEST_CASE("getReducedShape removes the reduced axes, or keeps them with size 1") {
    Ints shape = {9};
    CHECK((getReducedShape(makeDense({2, 3, 4}), {0, -1}, false, shape).ok() && shape == Ints{3}));
    CHECK((getReducedShape(makeDense({2, 3, 4}), {1}, true, shape).ok() && shape == Ints{2, 1, 4}));
    CHECK((getReducedShape(makeDense({2, 3, 4}), {}, false, shape).ok() && shape.empty()));
    CHECK(getReducedShape(makeDense({2}), {1}, false, shape).reason ==
          "the list of axes [1] names an axis outside rank 1");
}

TEST_CASE("planReduce selects the variant from innerSize, and covers every output") {
    CHECK(reduceAxis1({4096, 8, 1}).formatLaunches() == "rows:16");
    CHECK(reduceAxis1({4097, 8, 1}).formatLaunches() == "rows:17");
    CHECK(reduceAxis1({4096, 8, 8}).formatLaunches() == "packs:32");
    CHECK(reduceAxis1({4096, 8, 6}).formatLaunches() == "columns:96");
    CHECK(reduceAxis1({4096, 8, 4}, 1, DataType::Float16).formatLaunches() == "columns:64");
    const auto plan = reduceAxis1({3, 5, 8});
    const Params params = plan.getParams();
    CHECK(Ints{params.itemCount, params.length, params.innerSize, params.validColumns, params.innerItems.value,
               params.chunks.value} == Ints{6, 5, 8, 8, 2, 1});
    CHECK(plan.getBuffers(0, &Params::input, &Params::output, &Params::partials) == Ints{0, 1, kNoBuffer});
}

TEST_CASE("planReduce grows thread groups with the length, and while the device is underused") {
    // A thread gets 1 iteration of 4 vectors in a row, and 4 iterations of 4 packs or 8 scalars in a column.
    CHECK(Ints{getGroupSize({4096, 31}), getGroupSize({4096, 32}), getGroupSize({4096, 8192})} == Ints{1, 2, 256});
    CHECK(Ints{getGroupSize({4096, 31, 4}), getGroupSize({4096, 32, 4})} == Ints{1, 2});
    CHECK(Ints{getGroupSize({4096, 63, 3}), getGroupSize({4096, 64, 3})} == Ints{1, 2});
    // Above 64 threads, the group of a row is rounded down.
    CHECK(Ints{getGroupSize({4096, 33 * 16}), getGroupSize({4096, 65 * 16}), getGroupSize({4096, 127 * 16}),
               getGroupSize({4096, 128 * 16})} == Ints{64, 64, 64, 128});
    // The target is 2048 threads per multiprocessor, each with at least one vector or one column iteration.
    CHECK(Ints{getGroupSize({64, 256}), getGroupSize({64, 256}, 2), getGroupSize({64, 64})} == Ints{32, 64, 16});
    CHECK(getGroupSize({1, 16, 4}) == 4);
    // Adjacent threads read 128 contiguous bytes, or all of innerSize.
    CHECK(Ints{getGroupSize({1, 65536, 8}), getGroupSize({1, 65536, 64}), getGroupSize({1, 255, 65}, 8)} ==
          Ints{128, 32, 8});
}

TEST_CASE("planReduce splits more than 4 iterations between blocks, up to 8 blocks per multiprocessor") {
    constexpr int64_t kStep = 256 * 16;
    CHECK(reduceAxis1({1, 4 * kStep}).formatLaunches() == "rows:1");
    CHECK(reduceAxis1({1, 4 * kStep + 1}).formatLaunches() == "rows:5 merge:1");
    CHECK(reduceAxis1({4, 5 * kStep}).formatLaunches() == "rows:8 merge:1");
    CHECK(reduceAxis1({5, 5 * kStep}).formatLaunches() == "rows:5");
    CHECK(reduceAxis1({9, 5 * kStep}).formatLaunches() == "rows:9");
    CHECK(reduceAxis1({1, 5 * kStep, 4}).getParams(1).itemCount == 4);
    const auto plan = reduceAxis1({8, 256 * kStep}, 128);
    CHECK(plan.formatLaunches() == "rows:1024 merge:2");
    CHECK(Ints{plan.getParams().chunks.value, plan.getParams().chunkLength, plan.getParams(1).groupBits} ==
          Ints{128, 2 * kStep, 6});
    CHECK(plan.getScratchBytes() == Ints{8 * 128 * kReduceStateBytes});
    CHECK(plan.getBuffers(1, &Params::output, &Params::partials) == Ints{1, 2});
}

TEST_CASE("planReduce folds the rows of a large tensor into aligned super-rows") {
    const auto getFold = [](const Ints& shape, int smCount = 1) {
        return 1 << reduceAxis1(shape, smCount).getParams().foldBits;
    };
    // 64 super-rows for the alignment of a vector, and 512 for each doubling up to 128 bytes.
    CHECK(Ints{getFold({1, 255, 65}), getFold({1, 256, 65}), getFold({1, 128, 66})} == Ints{1, 4, 2});
    CHECK(Ints{getFold({1, 4095, 65}), getFold({1, 4096, 65}), getFold({1, 65536, 65})} == Ints{4, 8, 32});
    CHECK(Ints{getFold({1, 65536, 300}), getFold({1, 65536, 8}), getFold({1, 65536, 2}), getFold({1, 65536, 1})} ==
          Ints{8, 1, 2, 1});
    // 32 KiB per multiprocessor.
    CHECK(Ints{getFold({1, 8192, 3}, 3), getFold({1, 8191, 3}, 3)} == Ints{16, 1});

    const auto plan = reduceAxis1({8, 259, 255});
    CHECK(plan.formatLaunches() == "packs:32 merge:16");
    CHECK(plan.getScratchBytes() == Ints{8 * 4 * 255 * kReduceStateBytes});
    const auto getExtents = [&](int index) {
        const Params params = plan.getParams(index);
        return Ints{params.itemCount, params.length, params.innerSize, params.innerItems.value};
    };
    CHECK(getExtents(0) == Ints{8 * 255, 259, 4 * 255, 255});
    CHECK(getExtents(1) == Ints{8 * 255, 259, 255, 255});
}

TEST_CASE("planReduce transposes the input only if the reduced axes are not adjacent") {
    CHECK(runPlanner({{makeDense({2, 1, 4})}, {makeDense({1})}, {1}}, {0, 2}).formatLaunches() == "rows:1");
    CHECK(runPlanner({{makeDense({2, 3, 1})}, {makeDense({3})}, {1}}, {0, 2}).formatLaunches() == "columns:1");
    CHECK(runPlanner({{makeDense({2, 3, 0})}, {makeDense({3})}, {1}}, {0, 2}).getScratchBytes().empty());
    const auto plan = runPlanner({{makeDense({2, 3, 5, 7})}, {makeDense({2, 5})}, {1}}, {1, 3});
    Plan expected;
    planCopies(expected, {makeStridedCopy(0, {2, 3, 5, 7}, {105, 35, 7, 1}, {105, 7, 21, 1})}, 2, DataType::Float32);
    REQUIRE(plan.formatLaunches() == "copy rows:1");
    CHECK(isSameLaunch(plan.launches()[0], expected.launches()[0]));
    CHECK(Ints{plan.getParams(1).itemCount, plan.getParams(1).length, plan.bytes(2)} == Ints{10, 21, 840});
    CHECK(plan.getBuffers(1, &Params::input) == Ints{2});
}

TEST_CASE("planReduce handles empty tensors, and reports unsupported problems") {
    CHECK(reduceAxis1({0, 3}).formatLaunches() == "");
    CHECK(reduceAxis1({3, 0}).getBuffers(0, &Params::input, &Params::output) == Ints{kNoBuffer, 1});
    CHECK(reduceAxis1({3, 1}).getBuffers(0, &Params::input) == Ints{0});
    CHECK(runPlanner({{makeDense({3, 0})}, {makeDense({3})}, {1}}, {1}, true).error == "the reduced axis is empty");
    CHECK(runPlanner({{makeDense({3, 1})}, {makeDense({3})}, {1}}, {1}, true).error == "");
    CHECK(runPlanner({{makePacked({3, 2})}, {makeDense({3})}, {1}}, {1}).error == "NC4HW4 is not supported");
    CHECK(runPlanner({{makeDense({3, 2})}, {makePacked({3, 1})}, {1}}, {1}).error == "NC4HW4 is not supported");
    CHECK(runPlanner({{makeDense({3, 2})}, {makeDense({2})}, {1}}, {1}).error ==
          "the output's size does not match the reduced axes");
    CHECK(runPlanner({{makeDense({3, 2})}, {makeDense({3})}, {1}}, {1, -1}).error ==
          "the list of axes [1, -1] names axis 1 twice");
    CHECK(reduceAxis1({-1, 2}).error == "shape [-1, 2] has a negative extent");
}

}  // namespace
