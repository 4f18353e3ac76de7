#include <array>
#include <numeric>

#include "CopySimulator.hpp"

using Copies = std::vector<StridedCopy>;

// Plans `copies` from buffer 0 on 4 multiprocessors, and checks that the launches write exactly their targets.
Plan planAndVerify(const Copies& copies, DataType dtype = DataType::Float32) {
    int64_t sourceCount = 1, targetCount = 1;
    for (const StridedCopy& copy : copies) {
        sourceCount = std::max(sourceCount, copy.getSourceRange().high + 1);
        targetCount = std::max(targetCount, copy.getTargetRange().high + 1);
    }
    Plan plan({{makeDense({sourceCount}, dtype)}, {makeDense({targetCount}, dtype)}, {4}});
    planCopies(plan, copies, plan.output(), dtype);
    Values expected = makeInitialValues(plan.output(), targetCount);
    for (const StridedCopy& copy : copies) {
        applyCopy(copy, expected);
    }
    CHECK(CopySimulator::runPlan(plan, getElementSize(dtype)) == expected);
    return plan;
}

std::string selectKernels(std::vector<StridedAxis> axes, DataType dtype = DataType::Float32, BufferId source = 0) {
    StridedCopy copy = {source, 0, 0, std::move(axes)};
    copy.sourceOffset = -copy.getSourceRange().low;
    return listKernels(planAndVerify({copy}, dtype));
}

TEST_CASE("planCopies performs random permuted, strided and reversed copies") {
    std::mt19937 random(4);
    for (int trial = 0; trial < 40; ++trial) {
        CAPTURE(trial);
        const DataType dtype = std::array{DataType::Float32, DataType::Float16, DataType::Int8}[trial % 3];
        const int64_t alignment = trial % 2 ? 8 : 1;
        Ints shape = {alignment * drawInt(random, 1, 120 / alignment), alignment * drawInt(random, 1, 120 / alignment)};
        shape.insert(shape.begin() + drawInt(random, 0, 2),
                     ceilDiv(140000, shape[0] * shape[1] * getElementSize(dtype)));
        Ints sourceStrides(3);
        int64_t stride = std::array{1, 1, 1, 1, -1, 2}[drawInt(random, 0, 5)];
        for (int64_t i = 0, axis = drawInt(random, 0, 2); i < 3; ++i, axis = (axis + 2) % 3) {
            sourceStrides[axis] = stride;
            stride = std::abs(stride) * shape[axis] + alignment * drawInt(random, 0, 1);
        }
        const int64_t pitch = shape[2] + alignment * drawInt(random, 0, 1);
        StridedCopy copy = makeStridedCopy(0, shape, sourceStrides, {shape[1] * pitch, pitch, 1});
        copy.sourceOffset = alignment * drawInt(random, 0, 3) - copy.getSourceRange().low;
        copy.targetOffset = alignment * drawInt(random, 0, 3);
        planAndVerify({copy}, dtype);
    }
}

TEST_CASE("a direct copy uses the widest word to which every offset, stride and row is aligned") {
    CHECK(selectKernels({{3, 16, 12}, {8, 1, 1}}) == "copy_direct_b128");
    CHECK(selectKernels({{3, 18, 12}, {8, 1, 1}}) == "copy_direct_b64");
    CHECK(selectKernels({{3, 16, 13}, {8, 1, 1}}) == "copy_direct_b32");
    CHECK(selectKernels({{3, 16, 12}, {6, 1, 1}}) == "copy_direct_b64");
    CHECK(selectKernels({{8, 4, 1}}) == "copy_direct_b32");
    CHECK(selectKernels({{8, 1, 4}}) == "copy_direct_b32");
    CHECK(listKernels(planAndVerify({{0, 2, 0, {{8, 1, 1}}}, {0, 0, 8, {{8, 1, 1}}}})) == "copy_batch_b64");
}

TEST_CASE("planCopies selects the strategy on both sides of each threshold") {
    // 128 KiB in total.
    CHECK(selectKernels({{32767, -1, 1}}) == "copy_direct_b32");
    CHECK(selectKernels({{32768, -1, 1}}) == "copy_rows_b32");
    // Aligned rows: 128 bytes, unless the axis order is preserved.
    CHECK(selectKernels({{32, 32, 1024}, {32, 1024, 32}, {32, 1, 1}}) == "copy_direct_b128");
    CHECK(selectKernels({{40, 28, 1120}, {40, 1120, 28}, {28, 1, 1}}) == "copy_tiles_b128");
    CHECK(selectKernels({{40, 0, 1120}, {40, 32, 28}, {28, 1, 1}}) == "copy_direct_b128");
    // Unaligned rows: 128 bytes, and 128 words if they are adjacent in the target and not whole vectors.
    CHECK(selectKernels({{1100, 35, 37}, {31, 1, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{1100, 35, 32}, {32, 1, 1}}) == "copy_rows_b32");
    CHECK(selectKernels({{300, 131, 127}, {127, 1, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{300, 131, 128}, {127, 1, 1}}) == "copy_rows_b32");
    CHECK(selectKernels({{300, 131, 129}, {129, 1, 1}}) == "copy_rows_b32");
    // A source stride of 2, if the axis order is preserved.
    CHECK(selectKernels({{32768, 2, 1}}) == "copy_rows_b32");
    CHECK(selectKernels({{32768, 3, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{2, 1, 16384}, {16384, 2, 1}}) == "copy_tiles_b32");
    // Target runs: a sector if the axis order is preserved, and a vector otherwise.
    CHECK(selectKernels({{5000, 9, 11}, {7, 1, 1}}) == "copy_direct_b32");
    CHECK(selectKernels({{5000, 9, 11}, {8, 1, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{5000, 9, 11}, {8, 1, 1}}, DataType::Float32, kNoBuffer) == "copy_direct_b32");
    CHECK(selectKernels({{11000, 1, 5}, {3, 11000, 1}}) == "copy_direct_b32");
    CHECK(selectKernels({{11000, 1, 5}, {4, 11000, 1}}) == "copy_tiles_b32");
    // Squares: aligned, with at least four per side.
    CHECK(selectKernels({{2800, 1, 16}, {16, 2800, 1}}) == "copy_squares_b32");
    CHECK(selectKernels({{2800, 1, 12}, {12, 2800, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{2800, 1, 16}, {16, 2802, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{2800, 1, 18}, {16, 2800, 1}}) == "copy_tiles_b32");
    CHECK(selectKernels({{32, 1, 2800}, {2800, 32, 1}}, DataType::Float16) == "copy_squares_b16");
    CHECK(selectKernels({{24, 1, 2800}, {2800, 24, 1}}, DataType::Float16) == "copy_tiles_b16");
    CHECK(selectKernels({{128, 2, 256}, {128, 256, 2}, {2, 1, 1}}) == "copy_tiles_b64");
}

TEST_CASE("squares are grouped 4 along the target, by up to 64 along the source in balanced groups") {
    const auto getThreadLayout = [](int64_t width) {
        const Plan plan = planAndVerify({{0, 0, 0, {{4 * width, 1, 132}, {132, 4 * width, 1}}}});
        const auto params = getParams<SquareParams>(plan.launches().at(0));
        return Ints{params.innerY.value, params.innerX.value, params.threadCount};
    };
    CHECK(getThreadLayout(64) == Ints{4, 64, 36 * 64});
    CHECK(getThreadLayout(65) == Ints{4, 34, 36 * 68});
}

TEST_CASE(
    "a transpose tile is nearly full, stores longer runs than it loads, and has no more than 4-way bank conflicts") {
    for (const auto& [height, width] : {std::pair<int64_t, int64_t>{301, 299}, {1024, 97}, {255, 513}}) {
        CAPTURE(height);
        const Launch launch = planAndVerify({{0, 0, 0, {{width, 1, height}, {height, width, 1}}}}).launches().at(0);
        const auto params = getParams<TileParams>(launch);
        const int64_t volume = params.store.runCount * params.store.runLength;
        CHECK(volume > getMaxTileSteps(4) * kBlockSize / 2);
        CHECK(volume * launch.blocks < height * width * 11 / 10);
        CHECK(params.store.runLength >= 4 * params.store.runCount);
        CHECK(params.store.isUnaligned == (height % 4 != 0));
        CHECK_FALSE(params.needsZeroFill);
        const TileLocalAxis* axes = params.load.axes;
        CHECK(axes[0].globalStride == 1);
        int accessCounts[32] = {};
        for (uint32_t thread = 0, size = axes[0].size.value; thread < 32; ++thread) {
            ++accessCounts[(thread % size * axes[0].sharedStride + thread / size * axes[1].sharedStride) / 4 % 32];
        }
        CHECK(*std::max_element(accessCounts, accessCounts + 32) <= 4);
    }
}

TEST_CASE("a store pattern omits the axes that its tile does not extend along") {
    const int64_t plane = 301 * 299;
    const Launch launch =
        planAndVerify({{0, 0, 0, {{2, plane, plane}, {299, 1, 301}, {301, 299, 1}}}}).launches().at(0);
    CHECK(getParams<TileParams>(launch).store.rank == 1);
}

TEST_CASE("a rows launch absorbs the large direct copies whose rows are contiguous in the target") {
    const StridedCopy rows = {0, 1, 0, {{32768, 1, 1}}};
    CHECK(listKernels(planAndVerify({rows, {0, 0, 32768, {{32768, 1, 1}}}})) == "copy_rows_b32");
    CHECK(listKernels(planAndVerify({rows, {0, 0, 32768, {{32768, 1, 2}}}})) == "copy_rows_b32 copy_direct_b32");
}

// Concatenates dense matrices with `widths` columns.
Copies makeConcatenation(int64_t rowCount, const Ints& widths) {
    const int64_t rowLength = std::accumulate(widths.begin(), widths.end(), int64_t{0});
    Copies copies;
    int64_t column = 0;
    for (const int64_t width : widths) {
        copies.push_back(simplifyCopy({0, column * rowCount, column, {{rowCount, width, rowLength}, {width, 1, 1}}}));
        column += width;
    }
    return copies;
}

TEST_CASE("unaligned copies that together write short rows share a columns launch") {
    const auto concatenate = [](int64_t rowCount, const Ints& widths, DataType dtype = DataType::Float32) {
        return listKernels(planAndVerify(makeConcatenation(rowCount, widths), dtype));
    };
    CHECK(concatenate(1024, {1, 32, 21}) == "copy_columns_b32");
    CHECK(concatenate(1023, {1, 32, 21}) == "copy_batch_b32");
    CHECK(concatenate(1024, {32, 32}) == "copy_batch_b128");
    CHECK(concatenate(1024, {64, 21}, DataType::Float16) == "copy_columns_b16");
    CHECK(concatenate(1024, {64, 2, 22}, DataType::Float16) == "copy_columns_b32");
    CHECK(concatenate(128, {385, 383}) == "copy_columns_b32");
    CHECK(concatenate(128, {385, 384}) == "copy_rows_b32");
    Ints widths(32, 1);
    widths[0] = 256;
    CHECK(concatenate(128, widths) == "copy_columns_b32");
    widths.push_back(1);
    CHECK(concatenate(128, widths) == "copy_batch_b32 copy_direct_b128");
}

TEST_CASE("the columns kernel interleaves and zero-fills, but neither transposes nor leaves gaps") {
    const auto planKernels = [](const Copies& copies) { return listKernels(planAndVerify(copies)); };
    const StridedCopy even = {0, 0, 0, {{600, 64, 120}, {58, 1, 2}}};
    const StridedCopy odd = {0, 58, 1, {{600, 120, 120}, {58, 1, 2}}};
    CHECK(planKernels({even, odd, makeZeroFill(116, 4, 600, 120)}) == "copy_columns_b32");
    CHECK(planKernels({even, odd}) == "copy_batch_b32");
    // The first copy has no axis of rows, since its source is dense.
    CHECK(planKernels({{0, 0, 0, {{600 * 58, 1, 2}}}, {0, 3, 1, {{600, 64, 116}, {58, 1, 2}}}}) == "copy_columns_b32");
    CHECK(planKernels({{0, 0, 0, {{600, 1, 116}, {58, 600, 2}}}, {0, 3, 1, {{600, 64, 116}, {58, 1, 2}}}}) ==
          "copy_batch_b32");
    // A broadcast row, and columns of two axes, which are read in source order.
    const Plan plan =
        planAndVerify({{0, 0, 0, {{600, 0, 61}, {3, 1, 1}}}, {0, 0, 3, {{600, 64, 61}, {29, 1, 2}, {2, 29, 1}}}});
    REQUIRE(listKernels(plan) == "copy_columns_b32");
    CHECK(getParams<ColumnCopyParams>(plan.launches()[0]).axes[1].sourceStride == 1);
}

TEST_CASE("a columns tile has 2 items per thread if that leaves 8 blocks per multiprocessor") {
    const auto getRowGroups = [](int64_t rowCount, const Ints& widths) {
        return getParams<ColumnCopyParams>(planAndVerify(makeConcatenation(rowCount, widths)).launches().at(0))
            .rowGroups;
    };
    CHECK(Ints{getRowGroups(2047, {63, 1}), getRowGroups(2048, {63, 1}), getRowGroups(64, {599, 1})} == Ints{4, 8, 1});
}

TEST_CASE("a batch ends at 32 copies, at 96 axes, or when most of its blocks would be idle") {
    const auto planRepeated = [](int count, const std::vector<StridedAxis>& axes, Copies copies = {}) {
        for (int i = 0; i < count; ++i) {
            copies.push_back({0, i, 100 * i, axes});
        }
        return listKernels(planAndVerify(copies));
    };
    CHECK(planRepeated(32, {{3, 1, 1}}) == "copy_batch_b32");
    CHECK(planRepeated(33, {{3, 1, 1}}) == "copy_batch_b32 copy_direct_b32");
    CHECK(planRepeated(24, {{2, 1, 27}, {2, 1, 9}, {2, 1, 3}, {2, 1, 1}}) == "copy_batch_b32");
    CHECK(planRepeated(25, {{2, 1, 27}, {2, 1, 9}, {2, 1, 3}, {2, 1, 1}}) == "copy_batch_b32 copy_direct_b32");
    // Five copies launch 5 * n items, and may launch 3 * (n + 8) plus one wave of 32768.
    CHECK(planRepeated(4, {{2, 1, 1}}, {{0, 1, 500, {{16396, 1, 1}}}}) == "copy_batch_b32");
    CHECK(planRepeated(4, {{2, 1, 1}}, {{0, 1, 500, {{16397, 1, 1}}}}) == "copy_batch_b32 copy_direct_b32");
}

TEST_CASE("a small copy gets two blocks per multiprocessor before a thread takes several words") {
    const auto countBlocks = [](int64_t size) {
        return planAndVerify({{0, 1, 0, {{size, 1, 1}}}}).launches()[0].blocks;
    };
    CHECK(Ints{countBlocks(256), countBlocks(257), countBlocks(8192), countBlocks(8193)} == Ints{1, 2, 8, 9});
}

TEST_CASE("a copy above kMaxRank is unrolled along its shortest axis that is not reduced") {
    std::vector<StridedAxis> axes = {{4, 1, 1}};
    while (axes.size() < kMaxRank) {
        axes.insert(axes.begin(), {3, 1, axes[0].size * axes[0].target});
    }
    CHECK(selectKernels(axes) == "copy_direct_b32");
    axes.push_back({2, 1, 0});
    CHECK(selectKernels(axes) == "copy_sums_f32 copy_sums_f32 copy_sums_f32");
}

TEST_CASE("threads cooperate on a sum that is long, and contiguous or one of few") {
    const auto countThreads = [](int64_t outputCount, int64_t reductionSize, int64_t stride) {
        const Plan plan = planAndVerify({{0, 0, 0, {{outputCount, 1, 1}, {reductionSize, stride, 0}}}});
        return getParams<SumParams>(plan.launches().at(0)).threadsPerOutput;
    };
    CHECK(Ints{countThreads(2, 31, 1), countThreads(2, 32, 1), countThreads(2, 1023, 1)} == Ints{1, 32, 32});
    CHECK(Ints{countThreads(127, 1024, 1), countThreads(128, 1024, 1)} == Ints{256, 32});
    CHECK(Ints{countThreads(511, 32, 2), countThreads(512, 32, 2), countThreads(512, 32, 1)} == Ints{32, 1, 32});
    CHECK(selectKernels({{2, 1, 0}}, DataType::Int8) == "copy_sums_b8");
}

TEST_CASE("planFullCopies zero-fills channel padding, in the same launch for a large tensor of up to 64 channels") {
    const auto packTensor = [](Ints shape) {
        const TensorType packed = makePacked(shape);
        const StridedCopy copy = makeTensorCopy(0, makeDense(shape), packed);
        Plan plan({{makeDense(shape)}, {packed}, {4}});
        planFullCopies(plan, {copy}, plan.output(), packed);
        Values expected(packed.storedCount());
        applyCopy(copy, expected);
        CHECK(CopySimulator::runPlan(plan) == expected);
        return listKernels(plan);
    };
    CHECK(packTensor({1, 1, 32768 / kChannelPack}) == "copy_tiles_b32");
    CHECK(packTensor({1, 63, 512}) == "copy_tiles_b32");
    CHECK(packTensor({1, 63, 511}) == "copy_batch_b32");
    CHECK(packTensor({1, 65, 512}) == "copy_direct_b32 copy_tiles_b32");
    CHECK(packTensor({1, 64, 512}) == "copy_squares_b32");
}

TEST_CASE("planPaddedCopy zero-fills in the same launch if the tensor is small or has long rows") {
    const auto padRows = [](int64_t rowCount, int64_t pitch, int64_t padding) {
        const StridedCopy copy = {0, 0, padding / 2, {{rowCount, pitch + 4, pitch}, {pitch - padding, 1, 1}}};
        const TensorType output = makeDense({rowCount, pitch});
        Plan plan({{makeDense({rowCount, pitch + 4})}, {output}, {4}});
        planPaddedCopy(plan, copy, plan.output(), output);
        Values expected(output.count());
        applyCopy(copy, expected);
        CHECK(CopySimulator::runPlan(plan) == expected);
        return listKernels(plan);
    };
    CHECK(padRows(4, 16, 0) == "copy_direct_b128");
    CHECK(padRows(2047, 16, 3) == "copy_rows_b32");
    CHECK(padRows(2048, 16, 3) == "copy_direct_b128 copy_direct_b32");
    CHECK(padRows(1024, 32, 3) == "copy_rows_b32");
}

TEST_CASE("planConversion launches the batched kernel for its two types") {
    Plan plan({{makeDense({5})}, {makeDense({5}, DataType::Float16)}, {4}});
    planConversion(plan, {{0, 0, 0, {{5, 1, 1}}}}, plan.output(), DataType::Float32, DataType::Float16);
    REQUIRE(listKernels(plan) == "convert_f32_f16");
    CHECK(getParams<BatchedCopyParams>(plan.launches()[0]).copies[0].itemCount == 5);
}
