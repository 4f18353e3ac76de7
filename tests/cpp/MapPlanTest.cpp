#include "PlannerTestSupport.hpp"
#include "plan/NodeKind.hpp"
#include "plan/map/MapPlan.hpp"

namespace {

PlannerResult<MapParams> runPlanner(const std::vector<TensorType>& inputs, const TensorType& output,
                                    const MapRequest& request = makeRequest<MapRequest>()) {
    const auto planner = [](const Problem& problem, const MapRequest& settings, Plan& plan) {
        MapParams params{};
        return planMap(problem, settings, params, params, plan);
    };
    return {planner, {inputs, {output}, {1}}, request};
}

// Plans a binary op whose first input has the output's type.
PlannerResult<MapParams> runBinary(const TensorType& output, const TensorType& second) {
    return runPlanner({output, second}, output);
}

// Returns the size and the two inputs' strides of each axis, innermost first.
std::vector<Ints> getAxes(const MapParams& params) {
    std::vector<Ints> axes;
    for (int axis = 0; axis < params.rank; ++axis) {
        axes.push_back({params.axes[axis].size.value, params.axes[axis].stride[0], params.axes[axis].stride[1]});
    }
    return axes;
}

TEST_CASE("map shape inference follows NumPy") {
    Ints shape = {7};
    CHECK((getBroadcastShape({makeDense({3, 1}), makeDense({2, 1, 4}), makeDense({4})}, shape).ok() &&
           shape == Ints{2, 3, 4}));
    CHECK(getBroadcastShape({makeDense({2}), makeDense({2, 3})}, shape).reason ==
          "shapes [2] and [2, 3] do not broadcast");
    CHECK((getVectorShape(-2, shape).ok() && shape == Ints{0}));
    CHECK((getVectorShape(kMaxElements, shape).ok() && shape == Ints{kMaxElements}));
    CHECK(getVectorShape(kMaxElements + 1, shape).reason ==
          "the output's length is above the limit of 2147418112 elements");
    CHECK(getVectorShape(NAN, shape).reason == "the output's length is not a number");
    CHECK(requireScalar("x", makeDense({1, 1})).ok());
    CHECK(requireScalar("x", makeDense({2})).reason == "x must be a scalar, but has shape [2]");
}

TEST_CASE("the flat kernel covers full packs, with one more block for the tail") {
    CHECK(runPlanner({makeDense({2048})}, makeDense({2048})).formatLaunches() == "flat:1");
    CHECK(runPlanner({makeDense({2052})}, makeDense({2052})).formatLaunches() == "flat:2");
    CHECK(runBinary(makeDense({2048}), makeDense({1, 1})).formatLaunches() == "vector:2");
    CHECK(runBinary(makeDense({1, 2048}), makeDense({2048})).formatLaunches() == "flat:2");
    CHECK(runBinary(makeDense({1}), makeDense({})).formatLaunches() == "flat:1");
    CHECK(runBinary(makeDense({0, 4}), makeDense({4})).formatLaunches() == "");
    const auto plan = runBinary(makeDense({2051}), makeDense({2051}));
    const MapParams params = plan.getParams();
    CHECK(plan.formatLaunches() == "flat:3");
    CHECK(Ints{params.count, params.tailStart, params.packBlocks, params.validColumns, params.sameLayoutMask,
               params.inputCount} == Ints{2051, 2048, 2, 2051, 3, 2});
    CHECK(plan.getBuffers(0, &MapParams::output) == Ints{2});
    CHECK(Ints{plan.getBufferAt(0, 0), plan.getBufferAt(0, sizeof(void*)), plan.getBufferAt(0, 3 * sizeof(void*))} ==
          Ints{0, 1, 0});
    CHECK(runPlanner({makeDense({2052})}, makeDense({2052}, DataType::Int8)).getParams().tailStart == 2048);
}

TEST_CASE("planMap selects a broadcast variant from the row length and the inputs' strides") {
    CHECK(runBinary(makeDense({1024, 4}), makeDense({4})).formatLaunches() == "vector:4");
    CHECK(runBinary(makeDense({1024, 4}), makeDense({1024, 1})).formatLaunches() == "vector:4");
    CHECK(runBinary(makeDense({1025}), makeDense({1})).formatLaunches() == "vector:2");
    CHECK(runBinary(makeDense({1024, 5}), makeDense({5})).formatLaunches() == "unaligned:3");
    CHECK(runBinary(makeDense({1024, 3}), makeDense({3})).formatLaunches() == "scalar:2");
    CHECK(runBinary(makeDense({1, 2, 4}), makePacked({1, 2, 4})).formatLaunches() == "unaligned:1");
    // A pack that ends in the output's padding must stay inside a dense input, and every row must be aligned.
    CHECK(runBinary(makePacked({2, 4}), makeDense({2, 4})).formatLaunches() == "vector:1");
    CHECK(runBinary(makePacked({2, 5}), makeDense({5})).formatLaunches() == "scalar:1");
    CHECK(runBinary(makePacked({2, 6}), makeDense({2, 6})).formatLaunches() == "scalar:1");
    auto request = makeRequest<MapRequest>();
    request.kind = MapKind::Sequence;
    CHECK(runPlanner({makeDense({})}, makeDense({8192}), request).formatLaunches() == "sequence:2");
}

TEST_CASE("planMap coalesces axes in storage order, apart from padded channels") {
    using Axes = std::vector<Ints>;
    CHECK(getAxes(runBinary(makeDense({2, 3, 1, 5, 1}), makeDense({3, 1, 5, 1})).getParams()) ==
          Axes{{15, 1, 1}, {2, 15, 0}});
    CHECK(getAxes(runBinary(makePacked({2, 8, 3}), makePacked({2, 8, 3})).getParams()) == Axes{{48, 1, 1}});
    CHECK(getAxes(runBinary(makePacked({2, 1, 3}), makeDense({})).getParams()) == Axes{{8, 0, 0}, {6, 8, 0}});
    CHECK(getAxes(runBinary(makeDense({1, 1}), makeDense({})).getParams()) == Axes{{1, 0, 0}});
    CHECK(getAxes(runPlanner({makeDense({2, 7}), makeDense({2, 7})}, makePacked({2, 7})).getParams()) ==
          Axes{{8, 1, 1}, {2, 7, 7}});
    const MapParams params = runBinary(makePacked({2, 1, 3}), makePacked({2, 1, 3})).getParams();
    CHECK(Ints{params.count, params.validColumns, params.sameLayoutMask} == Ints{48, 1, 3});
}

TEST_CASE("per-channel values become padded fp32 constants") {
    auto request = makeRequest<MapRequest>();
    request.addChannels({1, 2}, 0);
    request.addChannels({}, 1);
    const auto plan = runPlanner({makeDense({3, 2, 4})}, makeDense({3, 2, 4}), request);
    CHECK(plan.getScratchBytes() == Ints{32, 4});
    CHECK(Ints{plan.getBufferAt(0, sizeof(void*)), plan.getBufferAt(0, 2 * sizeof(void*)),
               plan.getParams().inputCount} == Ints{2, 3, 1});
    CHECK(getAxes(plan.getParams()) == std::vector<Ints>{{4, 1, 0}, {2, 4, 1}, {3, 8, 0}});
    CHECK(runPlanner({makeDense({3, 2})}, makeDense({3, 2}), request).error == "");
    CHECK(runPlanner({makeDense({2, 3})}, makeDense({2, 3}), request).error ==
          "2 per-channel values do not fit shape [2, 3]");
    CHECK(runPlanner({makeDense({2})}, makeDense({2}), request).error == "2 per-channel values do not fit shape [2]");
}

TEST_CASE("a map becomes an ElementwiseNode, and an identity conversion a CopyNode") {
    const TensorType type = makeDense({2, 3});
    const TensorType integers = makeDense({2, 3}, DataType::Int32);
    auto request = makeRequest<MapRequest>();
    const auto getExpression = [&](const std::vector<TensorType>& inputs, const TensorType& output) {
        return std::get<ElementwiseNode>(*runPlanner(inputs, output, request).nodeKind).expression;
    };
    CHECK(formatExpression(getExpression({type, makeDense({3})}, type)) == "op(#0, #1[2, 0, 3][3, 1, 1])");
    request.isVariadic = true;
    CHECK(formatExpression(getExpression({type, type, type}, type)) == "op(op(#0, #1), #2)");
    request.role.kind = FusionKind::Clamp;
    CHECK(getExpression({type}, type).terms.back().role.kind == FusionKind::Clamp);
    CHECK(getExpression({integers}, integers).terms.back().role.kind == FusionKind::None);
    request.role.kind = FusionKind::Conversion;
    CHECK(std::holds_alternative<CopyNode>(*runPlanner({type}, type, request).nodeKind));
    CHECK(getExpression({integers}, type).terms[0].dtype == DataType::Int32);
    CHECK(!runPlanner({type}, makeDense({2, 3}, DataType::Int8), request).nodeKind);
}

TEST_CASE("planMap reports unsupported problems") {
    auto request = makeRequest<MapRequest>();
    request.kind = MapKind::SameLayout;
    CHECK(runPlanner({makeDense({2, 4})}, makeDense({2, 4}), request).error == "");
    CHECK(runPlanner({makeDense({4})}, makeDense({2, 4}), request).error ==
          "the inputs must have the shape and layout of the output");
    CHECK(runPlanner({makeDense({2, 4})}, makeDense({4})).error == "the inputs do not broadcast to the output's shape");
    CHECK(runPlanner({makeDense({3})}, makeDense({4})).error == "shapes [3] and [4] do not broadcast");
    CHECK(runPlanner({makeDense({})}, makeDense(Ints(10, 1))).error == "rank 10 is above the limit of 9");
}

}  // namespace
