#include "plan/copy/RegionPlan.hpp"

#include "CopySimulator.hpp"
#include "plan/NodeKind.hpp"

using Regions = std::vector<CopyRegion>;

CopyRegion makeRow(int64_t source, int64_t target, int64_t size, BufferId input = 0) {
    return {input, {source, {0, 0, 1}}, {target, {0, 0, 1}}, {1, 1, size}};
}

// Checks the plan against applying the regions in order, one element at a time, to an output of zeros.
Plan planAndVerify(const TensorType& input, const TensorType& output, const Regions& regions, bool mayOverlap) {
    const Problem problem = {{input, input}, {output}, {4}};
    Plan plan(problem);
    REQUIRE(planRegions(problem, regions, mayOverlap, plan).reason == "");
    Values expected(output.storedCount());
    for (const CopyRegion& region : regions) {
        const StridedCopy copy = toStridedCopy(region);
        const OffsetPairs pairs = enumeratePairs(copy);
        for (size_t i = 0; i < pairs.size(); ++i) {
            const bool accumulates = region.target.stride[2] == 0 && i % region.size[2] > 0;
            uint64_t& value = expected.at(getStoredOffset(output, pairs[i].second));
            value = (accumulates ? value : 0) + getInitialValue(region.input, getStoredOffset(input, pairs[i].first));
        }
    }
    REQUIRE(CopySimulator::runPlan(plan) == expected);
    return plan;
}

TEST_CASE("planRegions applies random overlapping and summing regions in order, in every layout") {
    std::mt19937 random(6);
    const Ints shape = {4, 3, 4};
    for (int trial = 0; trial < 1000; ++trial) {
        CAPTURE(trial);
        Regions regions(drawInt(random, 0, 3));
        for (CopyRegion& region : regions) {
            region = makeRow(drawInt(random, 6, 11), drawInt(random, 0, 11), 1, drawInt(random, 0, 1));
            for (int axis = 0; axis < 3; ++axis) {
                region.size[axis] = drawInt(random, 1, 3);
                region.source.stride[axis] = drawInt(random, -1, 6);
                region.target.stride[axis] = drawInt(random, axis == 2 ? 0 : 1, 6);
            }
        }
        planAndVerify(trial & 1 ? makePacked(shape) : makeDense(shape),
                      trial & 2 ? makePacked(shape) : makeDense(shape), regions, true);
    }
}

TEST_CASE("regions share a launch unless their target ranges may overlap") {
    const auto countLaunches = [](const Regions& regions, bool mayOverlap) {
        return planAndVerify(makeDense({8}), makeDense({8}), regions, mayOverlap).launches().size();
    };
    const CopyRegion even = {0, {0, {0, 0, 1}}, {0, {0, 0, 2}}, {1, 1, 4}};
    const CopyRegion odd = {1, {0, {0, 0, 1}}, {1, {0, 0, 2}}, {1, 1, 4}};
    CHECK(countLaunches({even, odd}, false) == 1);
    CHECK(countLaunches({even, odd}, true) > 1);
    CHECK(countLaunches({makeRow(0, 3, 5), makeRow(0, 0, 3)}, true) == 1);
    CHECK(countLaunches({makeRow(0, 0, 3), makeRow(0, 3, 5)}, true) == 1);
    // One shared element; more writes than elements prove an overlap.
    CHECK(countLaunches({makeRow(0, 3, 5), makeRow(0, 0, 4)}, false) == 2);
    CHECK(countLaunches({makeRow(0, 0, 4), makeRow(0, 3, 5)}, false) == 2);
    CHECK(countLaunches({makeRow(0, 0, 8), makeRow(0, 0, 2), makeRow(0, 5, 3)}, true) == 2);
    CHECK(countLaunches({{0, {0, {0, 4, 1}}, {0, {0, 1, 1}}, {1, 2, 3}}}, false) == 2);
}

TEST_CASE("a packed tensor goes through one scratch buffer only if a region is not strided in it") {
    const auto countScratch = [](const TensorType& input, const TensorType& output, const Regions& regions) {
        const Plan plan = planAndVerify(input, output, regions, true);
        return plan.bufferCount() - plan.firstScratch();
    };
    const TensorType dense = makeDense({2, 3, 4});
    const TensorType packed = makePacked(dense.shape);
    const Regions acrossChannels = {makeRow(3, 3, 2), makeRow(7, 7, 3)};
    CHECK(countScratch(packed, packed, {makeRow(0, 0, 24)}) == 0);
    CHECK(countScratch(dense, dense, acrossChannels) == 0);
    CHECK(countScratch(packed, dense, acrossChannels) == 1);
    CHECK(countScratch(dense, packed, acrossChannels) == 1);
}

TEST_CASE("disjoint copies that go directly from the inputs to the output are a CopyNode") {
    const auto isCopyNode = [](const Regions& regions, const TensorType& input = makeDense({24})) {
        return planAndVerify(input, makeDense({4}), regions, true).nodeKind != nullptr;
    };
    CHECK(isCopyNode({makeRow(3, 0, 4)}));
    CHECK(isCopyNode({makeRow(3, 0, 3)}));
    CHECK_FALSE(isCopyNode({makeRow(3, 0, 4), makeRow(0, 0, 1)}));
    CHECK_FALSE(isCopyNode({makeRow(3, 0, 4)}, makePacked({2, 3, 4})));
    CHECK_FALSE(isCopyNode({{0, {0, {0, 2, 1}}, {0, {0, 1, 0}}, {1, 4, 2}}}));
}

TEST_CASE("planRegions ignores empty and excess regions, and reports invalid ones") {
    const auto getReason = [](const CopyRegion& region, int64_t outputCount = 8) {
        const Problem problem = {{makeDense({8}), makeDense({0})}, {makeDense({outputCount})}, {4}};
        Plan plan(problem);
        const Status status = planRegions(problem, {makeRow(99, 0, 0), region}, false, plan);
        CHECK(plan.launches().empty() == (!status.ok() || outputCount == 0));
        return status.reason;
    };
    CHECK(getReason(makeRow(0, 0, 4, 1)) == "");
    CHECK(getReason(makeRow(0, 8, 4)) == "");
    CHECK(getReason(makeRow(0, 0, 4), 0) == "");
    CHECK(getReason(makeRow(0, 7, 2)) == "region 1 writes outside the output: offsets [7, 8] of [8]");
    CHECK(getReason(makeRow(7, 0, 2)) == "region 1 reads outside its input: offsets [7, 8] of [8]");
    CHECK(getReason(makeRow(0, 0, 4, -1)) == "region 1 names an input that does not exist");
    CHECK(getReason(makeRow(0, 0, 4, 2)) == "region 1 names an input that does not exist");
    CHECK(getReason(makeRow(0, 0, -1)) == "region 1 has a negative size");
    CHECK(getReason({0, {}, {}, {1, 2, kMaxElements / 2}}) == "");
    CHECK(getReason({0, {}, {}, {1, 1, kMaxElements + 1}}) ==
          "region 1 copies more elements than 32-bit indices can address");
    CHECK(getReason(makeRow(0, 0, 4), kMaxElements + 1) != "");
}
