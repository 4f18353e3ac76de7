#include "PlannerTestSupport.hpp"
#include "plan/resample/ResamplePlan.hpp"

namespace {

using Params = ResampleParams;
using Floats = std::vector<float>;

PlannerResult<Params> runPlanner(const std::vector<TensorType>& inputs, const Ints& outputShape,
                                 const ResampleRequest& request = makeRequest<ResampleRequest>(), int smCount = 1) {
    return {planResample, {inputs, {makePacked(outputShape, inputs[0].dtype)}, {smCount}}, request};
}

Floats getAxisValues(const ResampleAxis& axis) {
    return {static_cast<float>(axis.extent), axis.scale, axis.offset, axis.coefficient};
}

TEST_CASE("getResampleShape takes each extent from the request, or rounds input / step") {
    const Problem problem = {{makePacked({2, 3, 5, 7})}, {}, {1}};
    Ints shape;
    CHECK((getResampleShape(problem, {"op", "f32", 1, 0, 3, 0.5f}, shape).ok() && shape == Ints{2, 3, 2, 14}));
    CHECK((getResampleShape(problem, {"op", "f32", 1, 0, 3, 3, 0, 0, 1, 1 << 24}, shape).ok() &&
           shape == Ints{2, 3, 1, 1 << 24}));
    const std::string error = "the output's extents, given or derived from the steps, must be from 1 to 2^24";
    CHECK(getResampleShape(problem, {"op", "f32", 1, 0, 11, 1}, shape).reason == error);
    CHECK(getResampleShape(problem, {"op", "f32", 1, 0, 0, 0, 0, 0, 1, (1 << 24) + 1}, shape).reason == error);
}

TEST_CASE("a resize uses the requested step, or the ratio of the extents") {
    const auto plan = runPlanner({makePacked({3, 9, 4, 5})}, {3, 9, 6, 10}, {"op", "f32", 2, -0.75f, 0.25f, 0, 1, 2});
    const Params params = plan.getParams();
    CHECK(plan.formatLaunches() == "rows:3");
    CHECK(Ints{params.itemCount, params.vectors.value, params.columns.value, params.bands.value, params.bandHeight,
               params.rows, params.channels} == Ints{3 * 6 * 10 * 4, 4, 10, 6, 1, 6, 9});
    CHECK((getAxisValues(params.axes[0]) == Floats{5, 0.5f, 2, -0.75f} &&
           getAxisValues(params.axes[1]) == Floats{4, 0.25f, 1, -0.75f}));
    CHECK(plan.getBuffers(0, &Params::input, &Params::grid, &Params::output) == Ints{0, kNoBuffer, 1});
    const Params rank3 = runPlanner({makePacked({1, 9, 4}, DataType::Float16)}, {1, 9, 6}).getParams();
    CHECK(Ints{rank3.vectors.value, rank3.columns.value, rank3.axes[0].extent} == Ints{2, 1, 1});
    CHECK(runPlanner({makePacked({0, 9, 4})}, {0, 9, 6}).formatLaunches() == "");
}

TEST_CASE("a band has up to max(4, taps^2) rows, while each multiprocessor keeps 2048 threads") {
    const auto getBands = [](int64_t height, int64_t taps, int smCount) {  // with 128 threads per row
        const Params params =
            runPlanner({makePacked({2, 8, 4, 4})}, {2, 8, height, 32}, {"op", "f32", taps}, smCount).getParams();
        return Ints{params.bandHeight, params.bands.value, params.itemCount};
    };
    CHECK(getBands(31, 1, 1) == Ints{1, 31, 31 * 128});
    CHECK(getBands(32, 1, 1) == Ints{2, 16, 16 * 128});
    CHECK(getBands(32, 1, 2) == Ints{1, 32, 32 * 128});
    CHECK(getBands(513, 1, 1) == Ints{4, 129, 129 * 128});
    CHECK(getBands(513, 4, 1) == Ints{16, 33, 33 * 128});
}

TEST_CASE("a grid maps [-1, 1] to the image's edges, or to the centres of its border pixels") {
    auto request = makeRequest<ResampleRequest>();
    request.coefficient = 2;
    request.zeroOutside = true;
    const auto plane = runPlanner({makePacked({2, 3, 5, 9}), makeDense({2, 7, 10, 2})}, {2, 3, 7, 10}, request);
    Params params = plane.getParams();
    CHECK(plane.formatLaunches() == "points:2");
    CHECK(plane.getBuffers(0, &Params::input, &Params::grid, &Params::output) == Ints{0, 1, 2});
    CHECK(Ints{params.itemCount, params.columns.value, params.spatialRank, params.axes[2].extent, params.zeroOutside,
               params.reflects} == Ints{2 * 70 * 2, 70, 2, 1, 1, 0});
    CHECK((getAxisValues(params.axes[0]) == Floats{9, 4.5f, 4, 2} &&
           getAxisValues(params.axes[1]) == Floats{5, 2.5f, 2, 2}));
    request.cornersAligned = request.reflects = true;
    params =
        runPlanner({makePacked({1, 3, 7, 5, 9}), makeDense({1, 2, 2, 2, 3})}, {1, 3, 2, 2, 2}, request).getParams();
    CHECK((getAxisValues(params.axes[2]) == Floats{7, 3, 3, 2} && params.spatialRank == 3 && params.reflects));
}

TEST_CASE("planResample reports unsupported problems") {
    for (const TensorType& invalid : {makeDense({1, 8, 4}), makePacked({1, 8}), makePacked({1, 8, 4, 4, 4})}) {
        CHECK(runPlanner({invalid}, {1, 8, 4}).error == "the input must be NC4HW4, of rank 3 or 4");
    }
    CHECK(runPlanner({makePacked({1, 8, 4}), makeDense({1, 4, 1})}, {1, 8, 4}).error ==
          "the input must be NC4HW4, of rank 4 or 5");
    CHECK(runPlanner({makePacked({1, 1, 1, 1 << 24})}, {1, 1, 1, 1}).error == "");
    for (const Ints& shape : {Ints{1, 1, 0, 1}, {1, 1, 1, (1 << 24) + 1}}) {
        CHECK(runPlanner({makePacked(shape)}, {1, 1, 1, 1}).error == "an image's extents must be from 1 to 2^24");
    }
    for (const TensorType& grid :
         {makePacked({1, 4, 4, 2}), makeDense({1, 4, 2}), makeDense({2, 4, 4, 2}), makeDense({1, 4, 4, 3})}) {
        CHECK(runPlanner({makePacked({1, 8, 4, 4}), grid}, {1, 8, 4, 4}).error ==
              "the grid must be dense, with the input's rank and batch, and end in the coordinates");
    }
    CHECK(runPlanner({makePacked({1, 8, 4})}, {1, 8, 0}).error == "an output has shape [1, 8, 0], not [1, 8, 1]");
}

}  // namespace
