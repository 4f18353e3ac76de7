#include "PlannerTestSupport.hpp"
#include "plan/scan/ScanPlan.hpp"

namespace {

using Params = ScanParams;

PlannerResult<Params> scanAxis1(const TensorType& input, int smCount = 1,
                                ScanRequest request = makeRequest<ScanRequest>()) {
    request.axis = 1;
    return {planScan, {{input}, {input}, {smCount}}, request};
}

int getGroupSize(const Ints& shape, DataType dtype = DataType::Float32) {
    return 1 << scanAxis1(makeDense(shape, dtype)).getParams().groupBits;
}

TEST_CASE("planScan gives each thread of a row 4 vectors, in groups of at most 32") {
    CHECK(Ints{getGroupSize({1, 16}), getGroupSize({1, 20}), getGroupSize({1, 512}), getGroupSize({1, 2048})} ==
          Ints{1, 2, 32, 32});
    CHECK(Ints{getGroupSize({1, 32}, DataType::Float16), getGroupSize({1, 40}, DataType::Float16)} == Ints{1, 2});
    // A row of unaligned length may start up to 3 elements into a vector.
    CHECK(Ints{getGroupSize({1, 13}), getGroupSize({1, 14})} == Ints{1, 2});
    CHECK(scanAxis1(makeDense({2, 14})).getParams().chunkLength == 17);
    CHECK(scanAxis1(makeDense({8, 512})).formatLaunches() == "rows:1");
    CHECK(scanAxis1(makeDense({9, 512})).formatLaunches() == "rows:2");
}

TEST_CASE("planScan gives each column one thread") {
    const auto plan = scanAxis1(makeDense({129, 100, 2}));
    const Params params = plan.getParams();
    CHECK(plan.formatLaunches() == "columns:2");
    CHECK(Ints{params.itemCount, params.length, params.innerSize.value, params.chunks.value, params.chunkLength,
               params.groupBits} == Ints{258, 100, 2, 1, 100, 0});
    CHECK(Ints{params.exclusive, params.reverse, params.elementCount} == Ints{0, 0, 129 * 100 * 2});
    CHECK(plan.getBuffers(0, &Params::input, &Params::output, &Params::seeds, &Params::carries, &Params::totals) ==
          Ints{0, 1, kNoBuffer, kNoBuffer, kNoBuffer});
}

TEST_CASE("planScan splits more than 8 iterations if a multiprocessor has fewer than 192 threads") {
    CHECK(scanAxis1(makeDense({1, 8 * 512})).formatLaunches() == "rows:1");
    CHECK(scanAxis1(makeDense({1, 8 * 512 + 4})).formatLaunches() == "rows:2 rows:1 rows:2");
    CHECK(scanAxis1(makeDense({6, 9 * 512})).formatLaunches() == "rows:1");
    CHECK(scanAxis1(makeDense({6, 9 * 512}), 2).formatLaunches() == "rows:7 rows:1 rows:7");
    CHECK(scanAxis1(makeDense({1, 8 * 16, 191})).formatLaunches() == "columns:1");
    CHECK(scanAxis1(makeDense({1, 8 * 16 + 1, 191})).formatLaunches() == "columns:7 columns:1 columns:7");
    CHECK(scanAxis1(makeDense({2, 8 * 16 + 1, 96})).formatLaunches() == "columns:1");
    // The chunks provide 4096 threads per multiprocessor.
    const Params params = scanAxis1(makeDense({1, 512 * 512}), 2).getParams();
    CHECK(Ints{params.chunks.value, params.chunkLength} == Ints{256, 1024});
}

TEST_CASE("a split scan computes chunk totals, scans them exclusively in the compute type, and applies the carries") {
    auto request = makeRequest<ScanRequest>();
    request.types = "f16";
    request.reverse = request.seeded = true;
    const auto plan = scanAxis1(makeDense({2, 9 * 16, 3}, DataType::Float16), 1, request);
    CHECK(plan.getScratchBytes() == Ints{2 * 9 * 3 * 4, 2 * 9 * 3 * 4});
    const auto getBindings = [&](int i) {
        return plan.getBuffers(i, &Params::input, &Params::seeds, &Params::carries, &Params::totals, &Params::output);
    };
    CHECK(getBindings(0) == Ints{0, 1, kNoBuffer, 2, 1});
    CHECK(getBindings(1) == Ints{2, kNoBuffer, kNoBuffer, kNoBuffer, 3});
    CHECK(getBindings(2) == Ints{0, 1, 3, kNoBuffer, 1});
    const Params totals = plan.getParams(1);
    CHECK(Ints{totals.itemCount, totals.length, totals.exclusive, totals.reverse} == Ints{6, 9, 1, 0});
    CHECK(Ints{plan.getParams(2).exclusive, plan.getParams(2).reverse} == Ints{0, 1});
    CHECK(plan.launches()[1].kernel == "op_columns_f32");
    CHECK(plan.launches()[2].kernel == "op_columns_f16");
    CHECK(scanAxis1(makeDense({2, 9 * 16, 3}, DataType::Int32)).launches().at(1).kernel == "op_columns_i32");
}

TEST_CASE("planScan keeps the shape, skips empty tensors, and reports unsupported problems") {
    Ints shape;
    CHECK((getScanShape({{makeDense({2, 3})}, {}, {1}}, {}, shape).ok() && shape == Ints{2, 3}));
    CHECK(scanAxis1(makeDense({0, 3})).formatLaunches() == "");
    CHECK(scanAxis1(makeDense({1, 1})).formatLaunches() == "rows:1");
    CHECK(scanAxis1(makeDense({3})).error == "axis 1 is outside rank 1");
    CHECK(scanAxis1(makePacked({2, 3})).error == "NC4HW4 is not supported");
    CHECK(PlannerResult<Params>(planScan, {{makeDense({2})}, {makeDense({3})}, {1}}, ScanRequest{}).error ==
          "an output has shape [3], not [2]");
}

}  // namespace
