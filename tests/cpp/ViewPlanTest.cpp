#include "plan/copy/ViewPlan.hpp"

#include "CopySimulator.hpp"

TEST_CASE("StridedView copies random slices and permutations between dense and packed tensors") {
    std::mt19937 random(5);
    for (int trial = 0; trial < 300; ++trial) {
        CAPTURE(trial);
        const Ints shape = {drawInt(random, 1, 6), drawInt(random, 1, 6), drawInt(random, 1, 6)};
        const TensorType input = trial % 2 ? makeDense(shape) : makePacked(shape);
        StridedView view(input);
        std::vector<Ints> coordinates(3);  // of the input, along each axis
        for (int axis = 0; axis < 3; ++axis) {
            const int64_t step = drawInt(random, 1, 3) * (random() % 2 ? 1 : -1);
            for (int64_t i = drawInt(random, 0, shape[axis] - 1); i >= 0 && i < shape[axis]; i += step) {
                coordinates[axis].push_back(i);
            }
            REQUIRE(view.narrow(axis, coordinates[axis][0], coordinates[axis].size(), step).ok());
        }
        Ints order = {0, 1, 2};
        std::swap(order[0], order[drawInt(random, 0, 2)]);
        std::swap(order[1], order[drawInt(random, 1, 2)]);
        REQUIRE(view.permute({order[0], order[1] - 3, order[2]}).ok());

        const TensorType output = trial % 3 ? makeDense(view.shape()) : makePacked(view.shape());
        Values expected(output.storedCount());
        int64_t index = 0;
        const Ints strides = input.strides();
        for (int64_t z : coordinates[order[0]]) {
            for (int64_t y : coordinates[order[1]]) {
                for (int64_t x : coordinates[order[2]]) {
                    const int64_t offset = z * strides[order[0]] + y * strides[order[1]] + x * strides[order[2]];
                    expected.at(getStoredOffset(output, index++)) = getInitialValue(0, offset);
                }
            }
        }
        const Problem problem = {{input}, {output}, {4}};
        Plan plan(problem);
        REQUIRE(view.planCopy(problem, plan).ok());
        REQUIRE(CopySimulator::runPlan(plan) == expected);
    }
}

TEST_CASE("narrow accepts a slice only if all of its coordinates are in bounds") {
    for (int64_t start = -2; start <= 5; ++start) {
        for (int64_t size = -1; size <= 5; ++size) {
            for (int64_t step : {-2, -1, 1, 2}) {
                bool expected = size >= 0 && start >= -1 && start <= 4;  // an empty slice may start one beyond an end
                for (int64_t i = 0; i < size; ++i) {
                    expected = expected && start + i * step >= 0 && start + i * step < 4;
                }
                CHECK(StridedView(makeDense({9, 4})).narrow(1, start, size, step).ok() == expected);
            }
        }
    }
}

TEST_CASE("an empty view needs no launch") {
    const Problem problem = {{makeDense({4})}, {makeDense({0})}, {4}};
    StridedView view(problem.inputs[0]);
    Plan plan(problem);
    REQUIRE(view.narrow(0, 4, 0, 1).ok());
    CHECK(view.planCopy(problem, plan).ok());
    CHECK(plan.launches().empty());
}

TEST_CASE("StridedView reports invalid arguments") {
    const TensorType input = makeDense({2, 3});
    StridedView view(input);
    Plan plan;
    CHECK(view.narrow(1, 2, 4, 1).reason == "a slice with start 2 and size 4 does not fit axis 1 of shape [2, 3]");
    CHECK(view.permute({1, -1}).reason.find("the permutation [1, -1]") == 0);
    CHECK(view.planCopy({{input}, {makeDense({3, 2})}, {4}}, plan).reason ==
          "the output has shape [3, 2], but the attributes give [2, 3]");
    CHECK_FALSE(view.planCopy({{makeDense({kMaxElements + 1})}, {input}, {4}}, plan).ok());
    CHECK(requireLength("sizes", {7}, 1).ok());
    CHECK(requireLength("sizes", {7}, 2).reason == "sizes [7] must have length 2");
    CHECK(requireLength("sizes", {7, 8}, 1).reason == "sizes [7, 8] must have length 1");
}
