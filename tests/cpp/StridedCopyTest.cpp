#include <set>

#include "CopySimulator.hpp"

StridedCopy drawCopy(std::mt19937& random, int64_t maxStride) {
    StridedCopy copy = {0, drawInt(random, 0, 40), drawInt(random, 0, 40), {}};
    for (int64_t rank = drawInt(random, 0, 3); rank > 0; --rank) {
        copy.axes.push_back({drawInt(random, 1, 4), drawInt(random, -3, maxStride), drawInt(random, -3, maxStride)});
    }
    return copy;
}

OffsetPairs getSortedPairs(const std::vector<StridedCopy>& copies) {
    OffsetPairs pairs;
    for (const StridedCopy& copy : copies) {
        for (const auto& [source, target] : enumeratePairs(copy)) {
            pairs.emplace_back(source + 1000 * copy.source, target);
        }
    }
    std::sort(pairs.begin(), pairs.end());
    return pairs;
}

TEST_CASE("StridedCopy's properties and simplifyCopy agree with the enumerated offsets") {
    std::mt19937 random(1);
    for (int trial = 0; trial < 2000; ++trial) {
        CAPTURE(trial);
        const StridedCopy copy = drawCopy(random, 9);
        std::set<int64_t> sources, targets;
        for (const auto& [source, target] : enumeratePairs(copy)) {
            sources.insert(source);
            targets.insert(target);
        }
        REQUIRE(copy.reads() == enumeratePairs(copy).size());
        REQUIRE(Ints{copy.getSourceRange().low, copy.getSourceRange().high} ==
                Ints{*sources.begin(), *sources.rbegin()});
        REQUIRE(Ints{copy.getTargetRange().low, copy.getTargetRange().high} ==
                Ints{*targets.begin(), *targets.rbegin()});
        if (copy.hasUniqueTargets()) {
            REQUIRE(copy.writes() == targets.size());
            REQUIRE(copy.isReduction() == (copy.reads() > copy.writes()));
            const StridedCopy simplified = simplifyCopy(copy);
            REQUIRE(getSortedPairs({simplified}) == getSortedPairs({copy}));
            REQUIRE(simplified.targetOffset == *targets.begin());
            REQUIRE(std::is_sorted(simplified.axes.begin(), simplified.axes.end(),
                                   [](auto a, auto b) { return a.target > b.target; }));
        }
    }
}

TEST_CASE("simplifyCopy merges contiguous axes and drops axes of size 1") {
    const StridedCopy copy = {0, 0, 3, {{4, 2, -1}, {1, 7, 2}, {3, -8, 4}}};
    CHECK(copy.hasUniqueTargets());
    CHECK(simplifyCopy(copy).axes == std::vector<StridedAxis>{{12, -2, 1}});
    CHECK(simplifyCopy({0, 0, 0, {}}).axes == std::vector<StridedAxis>{{1, 1, 1}});
    CHECK(StridedCopy{0, 0, 0, {{2, 1, 0}, {2, 1, 0}, {2, 1, 1}}}.hasUniqueTargets());
}

TEST_CASE("coalesceCopies inverts unrollAxis") {
    const StridedCopy copy = {0, 5, 7, {{3, 1, 100}, {2, -50, 20}, {4, 3, 2}}};
    std::vector<StridedCopy> rows;
    for (const StridedCopy& plane : unrollAxis(copy, 0)) {
        for (const StridedCopy& row : unrollAxis(plane, 0)) {
            rows.push_back(row);
        }
    }
    CHECK(getSortedPairs(rows) == getSortedPairs({copy}));
    REQUIRE(coalesceCopies(rows).size() == 1);
    CHECK(coalesceCopies(rows)[0].axes == copy.axes);
}

TEST_CASE("coalesceCopies preserves the offset pairs, and which write is last") {
    std::mt19937 random(2);
    for (int trial = 0; trial < 2000; ++trial) {
        CAPTURE(trial);
        std::vector<StridedCopy> copies;
        StridedCopy copy = {0, 0, 20, {{2, 1, drawInt(random, 0, 2)}}};
        for (int64_t count = drawInt(random, 0, 6); count > 0; --count) {
            copy.source = drawInt(random, 0, 7) / 7;
            copy.axes[0].size = 2 + drawInt(random, 0, 7) / 7;
            copy.sourceOffset += drawInt(random, 1, 2);
            copy.targetOffset += drawInt(random, -1, 3);
            copies.push_back(copy);
        }
        Values expected(50), actual(50);
        for (const StridedCopy& original : copies) {
            applyCopy(original, expected);
        }
        for (const StridedCopy& coalesced : coalesceCopies(copies)) {
            applyCopy(coalesced, actual);
        }
        REQUIRE(actual == expected);
        REQUIRE(getSortedPairs(coalesceCopies(copies)) == getSortedPairs(copies));
    }
}

TEST_CASE("composeLayout maps every offset of one side through the layout, or changes nothing") {
    std::mt19937 random(3);
    const StridedCopy layout = {0, 9, 0, {{40, 100, 12}, {3, 1, 4}, {4, 10, 1}}};
    const OffsetPairs mapping = enumeratePairs(layout);
    for (int trial = 0; trial < 4000; ++trial) {
        CAPTURE(trial);
        const StridedCopy copy = drawCopy(random, 12);
        const Side side = trial % 2 ? Side::Source : Side::Target;
        if (copy.getSourceRange().low < 0 || copy.getTargetRange().low < 0) {
            continue;
        }
        StridedCopy composed = copy;
        const bool isComposed = composeLayout(composed, side, layout);
        OffsetPairs expected = enumeratePairs(copy);
        for (auto& pair : expected) {
            int64_t& offset = side == Side::Source ? pair.first : pair.second;
            offset = isComposed ? mapping.at(offset).first : offset;
        }
        std::sort(expected.begin(), expected.end());
        REQUIRE(getSortedPairs({composed}) == expected);
    }
}

TEST_CASE("composePackedLayout splits an axis that spans whole channels, in either direction") {
    const TensorType packed = makePacked({2, 3, 4});
    for (StridedCopy copy : {StridedCopy{0, 0, 0, {{24, 1, 1}}}, StridedCopy{0, 23, 23, {{24, -1, -1}}}}) {
        REQUIRE(composePackedLayout(copy, Side::Source, packed));
        CHECK(getSortedPairs({copy}) == getSortedPairs({makeTensorCopy(0, packed, makeDense(packed.shape))}));
    }
    StridedCopy acrossChannels = {0, 3, 0, {{2, 1, 1}}};
    CHECK_FALSE(composePackedLayout(acrossChannels, Side::Source, packed));
}

TEST_CASE("getEnclosingCopy extends only a hyperrectangle of a dense target") {
    const auto enclosing = getEnclosingCopy({0, 0, 7, {{3, 9, 5}, {3, 2, 1}}}, 20);
    REQUIRE(enclosing);
    CHECK(enclosing->targetOffset == 0);
    CHECK(enclosing->axes == std::vector<StridedAxis>{{4, 9, 5}, {5, 2, 1}});
    CHECK_FALSE(getEnclosingCopy({0, 0, 8, {{3, 9, 5}, {3, 2, 1}}}, 20));  // a row wraps
    CHECK_FALSE(getEnclosingCopy({0, 0, 7, {{3, 9, 5}, {3, 2, 1}}}, 21));
    CHECK_FALSE(getEnclosingCopy({0, 0, 0, {{3, 1, 2}}}, 20));
    CHECK_FALSE(getEnclosingCopy({0, 0, 0, {{3, 1, 1}, {3, 3, 0}}}, 20));
}

TEST_CASE("checkBounds accepts the first and last element, and reports offsets beyond them") {
    const auto getReason = [](int64_t source, int64_t target) {
        return checkBounds({0, source, target, {{4, 1, 1}}}, makeDense({4}), makeDense({2, 2})).reason;
    };
    CHECK(getReason(0, 0) == "");
    CHECK(getReason(-1, 0) == "reads outside its input: offsets [-1, 2] of [4]");
    CHECK(getReason(1, 0) == "reads outside its input: offsets [1, 4] of [4]");
    CHECK(getReason(0, -1) == "writes outside the output: offsets [-1, 2] of [2, 2]");
    CHECK(getReason(0, 1) == "writes outside the output: offsets [1, 4] of [2, 2]");
}
