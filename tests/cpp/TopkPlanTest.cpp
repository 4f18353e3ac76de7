#include <cmath>

#include "PlannerTestSupport.hpp"
#include "plan/topk/TopkPlan.hpp"

namespace {

using Params = TopkParams;

// Buffers 0, 1 and 2 are the input, the values and the indices.
PlannerResult<Params> selectInRows(int64_t rowCount, int64_t length, int64_t k, int smCount = 1) {
    const TensorType output = makeDense({rowCount, k});
    return {planTopk, {{makeDense({rowCount, length})}, {output, output}, {smCount}}, makeRequest<TopkRequest>()};
}

TEST_CASE("planTopk filters only rows that exceed a sort tile or fill the device") {
    CHECK(selectInRows(1, 2048, 1).formatLaunches() == "sort:1");
    CHECK(selectInRows(1, 2048, 1, 132).formatLaunches() == "sort:1");
    CHECK(selectInRows(1, 2049, 1, 132).formatLaunches() == "filter:1 sort:1");
    CHECK(selectInRows(8, 256, 1).formatLaunches() == "sort:1");
    CHECK(selectInRows(9, 256, 1).formatLaunches() == "filter:2 sort:1");
    CHECK(selectInRows(9, 256, 1, 2).formatLaunches() == "sort:2");
    CHECK(selectInRows(0, 256, 1).formatLaunches() == "");
}

TEST_CASE("planTopk filters only rows of more than 128 keys, and only if a third of the keys are removed") {
    CHECK(selectInRows(17, 128, 1).formatLaunches() == "sort:2");
    CHECK(selectInRows(17, 129, 1).formatLaunches() == "filter:3 sort:1");
    CHECK(selectInRows(16, 191, 50).formatLaunches() == "sort:2");  // the quota for k = 50 is 128
    CHECK(selectInRows(16, 192, 50).formatLaunches() == "filter:2 sort:1");
    CHECK(selectInRows(1, 4097, 1500).formatLaunches() == "sort:3 merge:3 merge:3");  // two tiles would keep 3760
    CHECK(selectInRows(1, 1 << 20, 1).formatLaunches() == "filter:256 filter:4 sort:1");
}

TEST_CASE("the filter's quota exceeds k, and determines whether a subgroup or a block takes a tile") {
    const auto getFilter = [](int64_t length, int64_t k) {
        const Params params = selectInRows(8, length, k).getParams();
        return Ints{params.tileQuota, 1 << params.tileBits, params.tiles.value};
    };
    CHECK(getFilter(8192, 13) == Ints{32, 32, 16});
    CHECK(getFilter(8192, 14) == Ints{40, 256, 2});
    CHECK(getFilter(512, 14) == Ints{40, 32, 1});
    CHECK(getFilter(513, 14) == Ints{40, 256, 1});
    CHECK(getFilter(8192, 104) == Ints{104 + 128, 256, 2});
    CHECK(getFilter(8192, 1024) == Ints{1024 + 256, 256, 2});
    const auto plan = selectInRows(3, 8192, 14);
    CHECK(plan.formatLaunches() == "filter:6 sort:1");
    CHECK(plan.getScratchBytes() == Ints{3 * 2 * 40 * sizeof(RankKey)});
    CHECK(plan.getBuffers(0, &Params::input, &Params::keys, &Params::nextKeys) == Ints{0, kNoBuffer, 3});
    CHECK(plan.getBuffers(1, &Params::keys, &Params::nextKeys, &Params::values, &Params::indices) ==
          Ints{3, kNoBuffer, 1, 2});
    const Params params = plan.getParams(1);
    CHECK(Ints{params.rowCount, params.length, params.k, params.largest, params.keyCount, params.tiles.value,
               params.tileBits, params.pitch, params.valueOffset} == Ints{3, 8192, 14, 1, 80, 1, 7, 14, 0});
    CHECK(params.minValue == -INFINITY);
    CHECK(selectInRows(1, 2, 1).getParams().tileBits == 3);
}

TEST_CASE("merge passes double the run length, and alternate between two buffers") {
    CHECK(selectInRows(1, 4096, 4096).getScratchBytes() == Ints{4096 * sizeof(RankKey)});
    CHECK(selectInRows(1, 4097, 4097).getScratchBytes() == Ints(2, 4097 * sizeof(RankKey)));
    const auto plan = selectInRows(2, 5 * 2048, 5 * 2048);
    REQUIRE(plan.formatLaunches() == "sort:10 merge:10 merge:10 merge:10");
    const Ints expectedBuffers[] = {{kNoBuffer, 3}, {3, 4}, {4, 3}, {3, kNoBuffer}};
    for (int launch = 0; launch < 4; ++launch) {
        CHECK(plan.getBuffers(launch, &Params::keys, &Params::nextKeys) == expectedBuffers[launch]);
        CHECK(plan.getParams(launch).tileBits == 11 + std::max(launch - 1, 0));
    }
}

TEST_CASE("planTopk copies tensors whose axis is not contiguous to and from dense rows") {
    auto request = makeRequest<TopkRequest>();
    request.axis = 0;
    const TensorType output = makeDense({2, 3, 7});
    const PlannerResult<Params> plan(planTopk, {{makeDense({5, 3, 7})}, {output, output}, {1}}, request);
    Plan expected;
    planCopies(expected, {makeStridedCopy(0, {5, 3, 7}, {21, 7, 1}, {1, 35, 5})}, 3, DataType::Float32);
    planFullCopies(expected, {makeStridedCopy(5, {2, 3, 7}, {1, 14, 2}, {21, 7, 1})}, 2, output);
    REQUIRE(plan.formatLaunches() == "copy sort:1 copy copy");
    CHECK((isSameLaunch(plan.launches()[0], expected.launches()[0]) &&
           isSameLaunch(plan.launches()[3], expected.launches()[1])));
    CHECK(plan.getScratchBytes() == Ints{420, 168, 168});
    CHECK(plan.getBuffers(1, &Params::input, &Params::values, &Params::indices) == Ints{3, 4, 5});
    request.axis = 1;
    CHECK(PlannerResult<Params>(planTopk, {{makePacked({2, 5})}, {makeDense({2, 1})}, {1}}, request).formatLaunches() ==
          "copy sort:1");
}

TEST_CASE("a single output holds the indices, optionally followed by the values") {
    const PlannerResult<Params> indices(planTopk, {{makeDense({8})}, {makeDense({3})}, {1}},
                                        makeRequest<TopkRequest>());
    CHECK(indices.getBuffers(0, &Params::values, &Params::indices) == Ints{kNoBuffer, 1});
    const PlannerResult<Params> both(planTopk, {{makeDense({8})}, {makeDense({6})}, {1}},
                                     TopkRequest{{"op", "f32"}, 0, 3, false, true, true});
    const Params params = both.getParams();
    CHECK(both.getBuffers(0, &Params::values, &Params::indices) == Ints{1, 1});
    CHECK((Ints{params.k, params.pitch, params.valueOffset, params.largest} == Ints{3, 6, 3, 0} &&
           params.minValue == 0.125f));
}

TEST_CASE("planTopk reports unsupported problems") {
    const auto getError = [](const TensorType& input, const std::vector<TensorType>& outputs, int64_t k = 0) {
        return PlannerResult<Params>(planTopk, {{input}, outputs, {1}}, TopkRequest{{"op", "f32"}, -1, k}).error;
    };
    CHECK(selectInRows(1, 4, 5).error == "k is 5, but must be from 1 to 4");
    CHECK(selectInRows(1, 4, 0).error == "k is 0, but must be from 1 to 4");
    CHECK(getError(makeDense({}), {makeDense({})}) == "axis -1 is outside rank 0");
    CHECK(getError(makeDense({4}), {makeDense({1, 1})}) == "the output must have the input's rank");
    CHECK(getError(makeDense({4}), {makeDense({1})}, 2) == "an output has shape [1], not [2]");
    for (const auto& [dtype, bits] :
         {std::pair{DataType::BFloat16, 8}, {DataType::Float16, 11}, {DataType::Float32, 24}}) {
        const TensorType output = makeDense({1}, dtype);
        CHECK(getError(makeDense({(1 << bits) + 1}), {output}) == "");
        CHECK(getError(makeDense({(1 << bits) + 2}), {output}) == "the output's type cannot represent every index");
        CHECK(getError(makeDense({(1 << bits) + 2}), {output, output}) == "");
    }
    Ints shape;
    CHECK((getTopkShape({{makeDense({2, 8})}, {}, {1}}, {{"op", "f32"}, -1, 3}, shape).ok() && shape == Ints{2, 3}));
}

}  // namespace
