#include <tuple>

#include "PlannerTestSupport.hpp"
#include "plan/window/WindowPlan.hpp"

namespace {

using Params = WindowParams;

// Returns a request whose window has a width of 1.
WindowRequest makeVerticalRequest(int64_t kernel, int64_t stride, int64_t top = 0, int64_t bottom = 0) {
    return {{"op", "f32"}, false, kernel, 1, stride, 1, top, 0, bottom};
}

PlannerResult<Params> runPlanner(const TensorType& input, const WindowRequest& request, int smCount = 1,
                                 size_t outputCount = 1) {
    TensorType output = input;
    std::ignore = getWindowShape({{input}, {}, {smCount}}, request, output.shape);  // planWindow repeats any error
    return {planWindow, {{input}, std::vector(outputCount, output), {smCount}}, request};
}

Ints getVerticalGeometry(int64_t height, const WindowRequest& request) {
    const Params params = runPlanner(makePacked({1, 8, height, 2}), request).getParams();
    return {params.outputHeight, params.y.padBegin, params.y.padEnd};
}

TEST_CASE("the output extent follows floor mode, ceil mode or SAME padding") {
    WindowRequest request = makeVerticalRequest(4, 3, 1, 2);
    CHECK((getVerticalGeometry(9, request) == Ints{3, 1, 2} && getVerticalGeometry(10, request) == Ints{4, 1, 2}));
    CHECK(getVerticalGeometry(2, makeVerticalRequest(5, 1)) == Ints{1, 0, 0});
    request.roundsUp = true;
    CHECK((getVerticalGeometry(7, request) == Ints{3, 1, 2} && getVerticalGeometry(8, request) == Ints{4, 1, 2}));
    // An output shape that was rounded down overrides ceil mode.
    CHECK(PlannerResult<Params>(planWindow, {{makePacked({1, 8, 8})}, {makePacked({1, 8, 3})}, {1}}, request)
              .getParams()
              .outputHeight == 3);
    request.same = true;
    CHECK((getVerticalGeometry(10, request) == Ints{4, 1, 2} && getVerticalGeometry(9, request) == Ints{3, 0, 1}));
    request.kernelY = 1;
    CHECK(getVerticalGeometry(9, request) == Ints{3, 0, 0});
}

TEST_CASE("planWindow launches one thread per output pixel and channel vector") {
    const WindowRequest request = {{"op", "f32"}, false, 2, 4, 3, 5, 1, 6, 7, 8, false, false, true};
    const auto plan = runPlanner(makePacked({3, 9, 11, 20}), request, 1, 2);
    const Params params = plan.getParams();
    CHECK(plan.formatLaunches() == "single:2 positions:2");
    CHECK(Ints{params.itemCount, params.vectors.value, params.outputWidth.value, params.outputHeight,
               params.bands.value, params.bandHeight} == Ints{3 * 6 * 7 * 4, 4, 7, 6, 6, 1});
    CHECK(Ints{params.y.extent, params.y.kernel, params.y.stride, params.y.padBegin, params.y.padEnd,
               params.channels} == Ints{11, 2, 3, 1, 7, 9});
    CHECK(Ints{params.x.extent, params.x.kernel, params.x.stride, params.x.padBegin, params.x.padEnd,
               params.countsPadding} == Ints{20, 4, 5, 6, 8, 1});
    CHECK(plan.getBuffers(1, &Params::input, &Params::output, &Params::positions) == Ints{0, 1, 2});
    CHECK(runPlanner(makePacked({3, 9, 11, 20}), request).getBuffers(0, &Params::positions) == Ints{kNoBuffer});
    CHECK(runPlanner(makePacked({3, 9, 11, 20}, DataType::Float16), request).formatLaunches() == "single:1");
    CHECK(runPlanner(makePacked({0, 9, 11, 20}), request).formatLaunches() == "");
}

TEST_CASE("the band kernel needs a height of 3, a stride of 1, and no window entirely in the padding") {
    const TensorType input = makePacked({1, 8, 6, 2});
    CHECK(runPlanner(input, makeVerticalRequest(3, 1, 2, 2)).formatLaunches() == "band:1");
    for (const auto& request : {makeVerticalRequest(2, 1), makeVerticalRequest(4, 1), makeVerticalRequest(3, 2),
                                makeVerticalRequest(3, 1, 3, 2), makeVerticalRequest(3, 1, 2, 3)}) {
        CHECK(runPlanner(input, request).formatLaunches() == "single:1");
    }
}

TEST_CASE("a band has up to 8 rows, while each multiprocessor keeps 1024 threads") {
    const auto getBands = [](int64_t height, int smCount) {  // with 128 threads per row
        const Params params =
            runPlanner(makePacked({2, 8, height, 32}), makeVerticalRequest(3, 1, 1, 1), smCount).getParams();
        return Ints{params.bandHeight, params.bands.value, params.itemCount};
    };
    CHECK(getBands(15, 1) == Ints{1, 15, 15 * 128});
    CHECK(getBands(16, 1) == Ints{2, 8, 8 * 128});
    CHECK(getBands(16, 2) == Ints{1, 16, 16 * 128});
    CHECK(getBands(81, 1) == Ints{8, 11, 11 * 128});
}

TEST_CASE("one window that covers the plane is planned as a reduction") {
    WindowRequest request = makeVerticalRequest(0, 0, 1, 1);
    request.global = true;
    const auto plan = runPlanner(makePacked({2, 5, 3, 4}), request);
    const auto params = plan.getParams<ReduceParams>();
    CHECK(plan.formatLaunches() == "packs:1");
    CHECK(Ints{params.itemCount, params.length, params.innerSize, params.validColumns} == Ints{4, 12, 8, 5});
    const TensorType column = makePacked({1, 8, 4});
    CHECK(runPlanner(column, makeVerticalRequest(4, 1)).formatLaunches() == "packs:1");
    for (const auto& partial :
         {makeVerticalRequest(3, 2), makeVerticalRequest(4, 2, 1), makeVerticalRequest(4, 1, 0, 1)}) {
        CHECK(runPlanner(column, partial).formatLaunches() == "single:1");
    }
    CHECK(runPlanner(makePacked({1, 8, 4, 2}), makeVerticalRequest(4, 1)).formatLaunches() == "single:1");
}

TEST_CASE("planWindow reports unsupported problems") {
    const TensorType input = makePacked({1, 8, 4});
    WindowRequest request = makeVerticalRequest(1, 1);
    for (const TensorType& invalid : {makeDense({1, 8, 4}), makePacked({1, 8}), makePacked({1, 8, 4, 4, 4})}) {
        CHECK(runPlanner(invalid, request).error == "the input must be NC4HW4, of rank 3 or 4");
    }
    CHECK(runPlanner(makePacked({1, 8, 4, 0}), request).error == "the input's height or width is 0");
    CHECK(PlannerResult<Params>(planWindow, {{input}, {makeDense({1, 8, 4})}, {1}}, request).error ==
          "an output is not NC4HW4");
    for (const auto& invalid : {makeVerticalRequest(0, 1), makeVerticalRequest(1, 0), makeVerticalRequest(1, 1, -1),
                                makeVerticalRequest(1, 1, 0, -1)}) {
        CHECK(runPlanner(input, invalid).error == "kernels and strides must be positive, and pads not negative");
    }
    CHECK(runPlanner(input, makeVerticalRequest(1, (1 << 29) + 1)).error ==
          "an extent, kernel, stride or pad is above the limit of 2^29");
    CHECK(runPlanner(input, makeVerticalRequest(1, 1 << 29)).error == "");
    request.left = 1;
    CHECK(runPlanner(input, request).error == "a tensor of rank 3 has no width to pad");
    request.kernelX = 1 << 16;
    request.kernelY = kMaxElements >> 16;
    CHECK(runPlanner(input, request).error == "");
    ++request.kernelY;
    CHECK(runPlanner(input, request).error == "the window has too many elements");
}

}  // namespace
