#include "PlannerTestSupport.hpp"
#include "plan/NodeKind.hpp"
#include "plan/normalise/NormalisePlan.hpp"

namespace {

using Params = NormaliseParams;

NormaliseRequest makeAxisRequest(std::optional<int64_t> axis, Ints trailing = {}, int64_t groups = 1) {
    return {{"op", "f32"}, axis, std::move(trailing), groups, false, false, 0, {}, {}};
}

PlannerResult<Params> runPlanner(const TensorType& input, const NormaliseRequest& request = makeAxisRequest(1),
                                 int smCount = 1) {
    return {planNormalise, {{input}, {input}, {smCount}}, request};
}

Ints getRowGeometry(const TensorType& input, const NormaliseRequest& request) {
    const Params params = runPlanner(input, request).getParams();
    return {params.rowCount,           params.length,   params.storedLength, params.innerSize.value,
            params.channelPitch.value, params.channels, params.isPadded};
}

int getGroupSize(const TensorType& input, int smCount = 1) {
    return 1 << runPlanner(input, makeAxisRequest(1), smCount).getParams().groupBits;
}

TEST_CASE("planNormalise forms rows from an axis, trailing axes, groups or packed channels") {
    CHECK(getRowGeometry(makeDense({2, 3, 4}), makeAxisRequest(-2)) == Ints{8, 3, 3, 4, 1, 1, 0});
    CHECK(getRowGeometry(makeDense({2, 3, 4}), makeAxisRequest({}, {1, 2})) == Ints{2, 12, 12, 1, 1, 1, 0});
    CHECK(getRowGeometry(makeDense({2, 3, 4}), makeAxisRequest({}, {0, 1, 2}, 0)) == Ints{1, 24, 24, 1, 1, 1, 0});
    CHECK(getRowGeometry(makeDense({2, 3, 4}), makeAxisRequest({})) == Ints{24, 1, 1, 1, 1, 1, 0});
    CHECK(getRowGeometry(makeDense({2, 3, 4}), makeAxisRequest({}, {2}, 2)) == Ints{4, 6, 6, 1, 1, 1, 0});
    CHECK(getRowGeometry(makePacked({2, 7, 1}), makeAxisRequest({})) == Ints{2, 7, 8, 1, 1, 1, 1});
    CHECK(getRowGeometry(makePacked({2, 5, 3}), makeAxisRequest(1)) == Ints{6, 5, 8, 1, 1, 1, 1});
    CHECK(getRowGeometry(makePacked({2, 5, 3}), makeAxisRequest(2)) == Ints{16, 3, 3, 8, 8, 5, 1});
    CHECK(getRowGeometry(makePacked({2, 5, 3}), makeAxisRequest(0)) == Ints{24, 2, 2, 24, 8, 5, 1});
}

TEST_CASE("planNormalise selects the variant from the alignment and the elements per thread") {
    CHECK(runPlanner(makeDense({2, 256 * 16})).formatLaunches() == "vector:2");
    CHECK(runPlanner(makeDense({2, 256 * 16 + 4})).formatLaunches() == "vector_wide:2");
    CHECK(runPlanner(makeDense({2, 256 * 32})).formatLaunches() == "vector_wide:2");
    CHECK(runPlanner(makeDense({2, 256 * 32 + 4})).formatLaunches() == "vector_chunks:4 vector_chunks:4");
    CHECK(runPlanner(makeDense({2, 256 * 16 + 3})).formatLaunches() == "unaligned:2");
    CHECK(runPlanner(makeDense({2, 256 * 16 + 5})).formatLaunches() == "scalar_wide:2");
    CHECK(runPlanner(makeDense({2, 256 * 32 - 1}, DataType::Float16)).formatLaunches() == "unaligned:2");
    CHECK(runPlanner(makeDense({1024, 63})).formatLaunches() == "scalar:16");
    CHECK(runPlanner(makeDense({1024, 65})).formatLaunches() == "unaligned:16");
    CHECK(runPlanner(makeDense({1, 32 * 32, 2})).formatLaunches() == "scalar_wide:1");
    CHECK(runPlanner(makeDense({1, 32 * 32 + 1, 2})).formatLaunches() == "scalar_chunks:3 scalar_chunks:3");
    CHECK(runPlanner(makeDense({2, 256 * 32 + 5})).formatLaunches() == "vector_chunks:4 vector_chunks:4");
    CHECK(runPlanner(makeDense({1025, 12}, DataType::Float16)).formatLaunches() == "scalar:5");
    CHECK(runPlanner(makeDense({129, 16, 2})).formatLaunches() == "scalar:2");
    CHECK(runPlanner(makeDense({0, 16})).formatLaunches() == "");
}

TEST_CASE("planNormalise grows thread groups with the length, and up to 512 threads per multiprocessor") {
    CHECK(Ints{getGroupSize(makeDense({1024, 16})), getGroupSize(makeDense({1024, 20}))} == Ints{1, 2});
    CHECK(Ints{getGroupSize(makeDense({64, 128})), getGroupSize(makeDense({64, 128}), 2),
               getGroupSize(makeDense({1, 128}))} == Ints{8, 16, 32});
    // A peeled row has 4 vectors per thread, and a thread for each element of its head.
    CHECK(Ints{getGroupSize(makeDense({1024, 257}, DataType::Float16)),
               getGroupSize(makeDense({1024, 265}, DataType::Float16)),
               getGroupSize(makeDense({1024, 65}, DataType::Float16))} == Ints{8, 16, 8});
    // Interleaved rows use the large fragment, and adjacent threads read one 32-byte sector.
    CHECK(Ints{getGroupSize(makeDense({1, 32, 2})), getGroupSize(makeDense({1, 33, 2}))} == Ints{1, 2});
    CHECK(Ints{getGroupSize(makeDense({1, 8192, 2})), getGroupSize(makeDense({1, 8192, 2}, DataType::Float16))} ==
          Ints{32, 16});
    CHECK(runPlanner(makeDense({1, 33, 2})).getParams().strideBits == 7);
    CHECK(runPlanner(makeDense({1024, 20})).getParams().strideBits == 0);
}

TEST_CASE("a long row has 2 tiles per chunk if that fills the device, and at most 1024 chunks") {
    const auto getChunking = [](int64_t tiles, int smCount) {
        const Params params = runPlanner(makeDense({1, tiles * 256 * 16}), makeAxisRequest(1), smCount).getParams();
        return Ints{params.chunkTiles, params.chunks.value};
    };
    CHECK((getChunking(3, 1) == Ints{1, 3} && getChunking(4, 1) == Ints{2, 2} && getChunking(8, 1) == Ints{2, 4}));
    CHECK((getChunking(8, 132) == Ints{1, 8} && getChunking(2048, 1) == Ints{2, 1024} &&
           getChunking(2049, 1) == Ints{3, 683}));
    const auto plan = runPlanner(makeDense({3, 4 * 256 * 16}));
    CHECK(plan.formatLaunches() == "vector_chunks:6 vector_chunks:6");
    CHECK(plan.getScratchBytes() == Ints{3 * 2 * sizeof(RowStatistics)});
    CHECK(plan.getBuffers(1, &Params::chunkStatistics) == Ints{2});
    CHECK(Ints{plan.getParams(0).isOutputPass, plan.getParams(1).isOutputPass} == Ints{0, 1});
    CHECK(Ints{plan.getParams(1).mergeBits, runPlanner(makeDense({1, 1 << 24})).getParams(1).mergeBits} == Ints{1, 8});
}

TEST_CASE("the gain of a peeled row is stored for each of 4 shifts") {
    NormaliseRequest request = makeAxisRequest(1);
    const auto planAffine = [&](int64_t length) {
        request.gain.assign(length, 0);
        request.gain[3] = 1;
        request.bias = request.gain;
        return runPlanner(makeDense({2, length}, DataType::Float16), request);
    };
    const auto plan = planAffine(65);
    CHECK((plan.getParams().affinePitch == 68 && plan.getScratchBytes() == Ints{4 * 68 * 4, 4 * 68 * 4}));
    for (int shift = 0; shift < 4; ++shift) {
        CHECK(plan.constants().at(2)[shift * 68 + 3 - shift] != 0);
    }
    CHECK(Ints{planAffine(68).bytes(2), planAffine(63).bytes(2), planAffine(8193).bytes(2)} ==
          Ints{68 * 4, 63 * 4, 4 * 8196 * 4});
}

TEST_CASE("planNormalise binds the residual, and pads gain and bias to the stored length") {
    const TensorType type = makePacked({2, 3});
    NormaliseRequest request = {{"op", "f32"}, 1, {}, 1, true, false, 0.25f, {1, 1, 1}, {0, 0, 0}};
    const auto getBindings = [](const PlannerResult<Params>& plan) {
        return plan.getBuffers(0, &Params::input, &Params::residual, &Params::sum, &Params::output, &Params::gain,
                               &Params::bias);
    };
    const PlannerResult<Params> plan(planNormalise, {{type, type}, {type, type}, {1}}, request);
    CHECK(getBindings(plan) == Ints{0, 1, 2, 3, 4, 5});
    CHECK(plan.getScratchBytes() == Ints{32, 32});
    CHECK((plan.constants().at(4)[2] != 0 && plan.constants().at(5)[2] == 0));
    CHECK((plan.getParams().epsilon == 0.25f && !plan.getParams().isCentred && runPlanner(type).getParams().isCentred));
    CHECK(getBindings(runPlanner(type)) == Ints{0, kNoBuffer, kNoBuffer, 1, kNoBuffer, kNoBuffer});
    for (const auto& [gainSize, biasSize] : {std::pair{3, 0}, {0, 3}, {2, 2}}) {
        request.gain.resize(gainSize);
        request.bias.resize(biasSize);
        CHECK(runPlanner(type, request).error == "the gain and the bias must each have 3 values");
    }
}

TEST_CASE("a normalisation without padding or a residual becomes a NormaliseNode") {
    NormaliseRequest request = makeAxisRequest(1);
    const auto getNode = [&](const TensorType& type) {
        return std::get<NormaliseNode>(*runPlanner(type, request).nodeKind);
    };
    const TensorType type = makeDense({2, 3});
    CHECK(!getNode(type).isSoftmax);
    request.softmax = true;
    CHECK((getNode(type).isSoftmax && getNode(type).rows.length == 3 && getNode(type).gain == kNoBuffer));
    CHECK(getNode(makeDense({2, 3, 2})).rows.innerSize == 2);
    CHECK(!runPlanner(makePacked({2, 3}), request).nodeKind);
    CHECK(!PlannerResult<Params>(planNormalise, {{type, type}, {type, type}, {1}}, request).nodeKind);
    request.gain = request.bias = {1, 1, 1};
    CHECK((getNode(type).gain == 2 && getNode(type).bias == 3));
}

TEST_CASE("the normalise planner reports unsupported problems") {
    const TensorType type = makeDense({2, 3});
    const auto getError = [](const Problem& problem) {
        return PlannerResult<Params>(planNormalise, problem, makeAxisRequest(1)).error;
    };
    CHECK(getError({{type, type}, {type}, {1}}) == "there must be as many outputs as inputs");
    CHECK(getError({{type}, {makePacked({2, 3})}, {1}}) == "an output is NC4HW4");
    CHECK(getError({{type, makeDense({3})}, {type, type}, {1}}) == "the inputs must have the same shape and layout");
    CHECK(getError({{type, makePacked({2, 3})}, {type, type}, {1}}) ==
          "the inputs must have the same shape and layout");
    CHECK(runPlanner(type, makeAxisRequest(2)).error == "axis 2 is outside rank 2");
    CHECK(runPlanner(type, makeAxisRequest({}, {0, 1, 2})).error == "the input has too few axes");
    CHECK(runPlanner(makeDense({}), makeAxisRequest({}, {}, 2)).error == "the input has too few axes");
    CHECK(runPlanner(type, makeAxisRequest({}, {}, 2)).error == "the groups do not divide the size of a batch item");
    CHECK(runPlanner(makePacked({2, 4, 2}), makeAxisRequest({})).error ==
          "NC4HW4 is supported only with an area of 1 and no groups");
    CHECK(runPlanner(makePacked({2, 4}), makeAxisRequest({}, {}, 2)).error ==
          "NC4HW4 is supported only with an area of 1 and no groups");
    Ints shape;
    const Problem problem = {{type}, {}, {1}};
    CHECK((getNormaliseShape(problem, makeAxisRequest({}, {-1}), shape).ok() && shape == type.shape));
    CHECK((getNormaliseShape(problem, makeAxisRequest({}), shape).ok() &&
           getNormaliseShape(problem, makeAxisRequest({}, {0}, 2), shape).ok()));
    CHECK(getNormaliseShape(problem, makeAxisRequest({}, {0}), shape).reason == "the axes must be the last ones");
}

}  // namespace
