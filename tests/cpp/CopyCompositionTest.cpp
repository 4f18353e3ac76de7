#include "CopySimulator.hpp"
#include "plan/copy/CopyComposition.hpp"

namespace {

StridedCopy drawUniqueCopy(std::mt19937& random) {
    for (;;) {
        StridedCopy copy = {0, drawInt(random, 0, 30), drawInt(random, 0, 30), {}};
        for (int64_t rank = drawInt(random, 1, 3); rank > 0; --rank) {
            copy.axes.push_back({drawInt(random, 1, 9), drawInt(random, -6, 16), drawInt(random, 1, 24)});
        }
        if (copy.hasUniqueTargets()) {
            return simplifyCopy(copy);
        }
    }
}

// The source offset of each target offset.
std::map<int64_t, int64_t> mapTargets(const std::vector<StridedCopy>& copies) {
    std::map<int64_t, int64_t> sources;
    bool isDisjoint = true;
    for (const StridedCopy& copy : copies) {
        for (const auto& [source, target] : enumeratePairs(copy)) {
            isDisjoint = sources.emplace(target, source).second && isDisjoint;
        }
    }
    REQUIRE(isDisjoint);
    return sources;
}

}  // namespace

TEST_CASE("composeCopies and mergeCopies agree with the enumerated offsets") {
    std::mt19937 random(1);
    int overlapCount = 0;
    for (int trial = 0; trial < 2000; ++trial) {
        CAPTURE(trial);
        const StridedCopy first = drawUniqueCopy(random);
        const StridedCopy second = drawUniqueCopy(random);
        std::vector<StridedCopy> composed;
        if (!composeCopies(first, second, composed)) {
            continue;
        }
        const std::map<int64_t, int64_t> written = mapTargets({first});
        std::map<int64_t, int64_t> expected;
        for (const auto& [middle, target] : enumeratePairs(second)) {
            if (written.count(middle) > 0) {
                expected[target] = written.at(middle);
            }
        }
        REQUIRE(mapTargets(composed) == expected);
        REQUIRE(mapTargets(mergeCopies(composed)) == expected);
        overlapCount += !expected.empty();
    }
    CHECK(overlapCount > 500);
}

TEST_CASE("windows of a rolled axis take three boxes") {
    const StridedCopy windows = {0, 0, 0, {{7, 1, 8}, {8, 7, 1}}};
    std::vector<StridedCopy> composed;
    REQUIRE(composeCopies({0, 3, 0, {{53, 1, 1}}}, windows, composed));
    REQUIRE(composeCopies({0, 0, 53, {{3, 1, 1}}}, windows, composed));
    CHECK(mergeCopies(composed).size() == 3);
}

TEST_CASE("a composition that would take a box for each row is declined") {
    std::vector<StridedCopy> composed;
    CHECK_FALSE(composeCopies({0, 0, 0, {{1000, 1, 1001}, {1001, 1000, 1}}},
                              {0, 0, 0, {{1000, 1, 1001}, {1001, 1000, 1}}}, composed));
}
