#include "plan/topk/TopkPlan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace MNN::CUDA::inline opgen {
namespace {

constexpr int64_t kSubgroupTile = 32 * kFilterKeys;
constexpr int64_t kBlockTile = kBlockSize * kFilterKeys;

// Rows up to this length would leave most threads of a filter group idle.
constexpr int64_t kMaxUnfilteredLength = kSubgroupTile / 4;

// The caller sets the members of `params` that describe the input and the results.
void addSelectionLaunches(TopkParams params, const TopkRequest& request, BufferId input, BufferId values,
                          BufferId indices, Plan& plan) {
    const int64_t rowCount = params.rowCount;
    BufferId keys = kNoBuffer;
    const auto addLaunch = [&](KernelVariant variant, int64_t blocks, BufferId nextKeys) {
        plan.addLaunch(request.getKernelName(variant), blocks, params,
                       {Pointer{&params.input, input}, Pointer{&params.keys, keys}, Pointer{&params.nextKeys, nextKeys},
                        Pointer{&params.values, values}, Pointer{&params.indices, indices}});
        keys = nextKeys;
    };
    const auto addKeyBuffer = [&](int64_t count) { return plan.addScratch(rowCount * count * sizeof(RankKey)); };

    params.keyCount = params.length;
    // A larger quota shortens the threshold search, but leaves more keys. On an H100, for k = 50 of 151936, 128 was 32%
    // faster than 64. For k = 1000 of 100003, 1256 was 30% faster than 2048.
    const int64_t k = params.k;
    const int64_t tileQuota = roundUp(k + std::max(k / 4, std::min<int64_t>(k * 3 / 2, 128)), kSortKeys);
    // Rows that fit one tile, and are too few to fill the device, are sorted faster without a filter launch.
    while (params.keyCount > kSortTile ||
           rowCount * params.keyCount > int64_t{kSortTile} * plan.device().multiprocessorCount) {
        const int64_t tile =
            tileQuota * 16 <= kSubgroupTile || params.keyCount <= kSubgroupTile ? kSubgroupTile : kBlockTile;
        const int64_t tiles = ceilDiv(params.keyCount, tile);
        if (params.keyCount <= kMaxUnfilteredLength || tiles * tileQuota * 3 > int64_t{params.keyCount} * 2) {
            break;
        }
        params.tiles = makeFastDivmod(tiles);
        params.tileBits = ceilLog2(tile / kFilterKeys);
        params.tileQuota = static_cast<uint32_t>(tileQuota);
        addLaunch(KernelVariant::Filter, ceilDiv(rowCount * tiles, kBlockTile / tile), addKeyBuffer(tiles * tileQuota));
        params.keyCount = static_cast<uint32_t>(tiles * tileQuota);
    }

    const int64_t tiles = ceilDiv(params.keyCount, kSortTile);
    params.tiles = makeFastDivmod(tiles);
    params.tileBits = ceilLog2(std::clamp<int64_t>(params.keyCount, kSortKeys, kSortTile));
    addLaunch(KernelVariant::Sort, ceilDiv(rowCount * tiles, kSortTile >> params.tileBits),
              tiles > 1 ? addKeyBuffer(params.keyCount) : kNoBuffer);
    BufferId spare = tiles > 2 ? addKeyBuffer(params.keyCount) : kNoBuffer;
    for (int64_t runs = tiles; runs > 1; runs = ceilDiv(runs, 2), ++params.tileBits) {
        addLaunch(KernelVariant::Merge, rowCount * tiles, runs > 2 ? std::exchange(spare, keys) : kNoBuffer);
    }
}

// Returns the dense type of `operand` with `axis` moved to the end.
TensorType getRowsType(const TensorType& operand, int64_t axis) {
    TensorType type = operand.toDense();
    std::rotate(type.shape.begin() + axis, type.shape.begin() + axis + 1, type.shape.end());
    return type;
}

// Returns the copy between `operand` and its getRowsType form, which is on `rowsSide`.
StridedCopy makeRowsCopy(BufferId source, const TensorType& operand, int64_t axis, Side rowsSide) {
    Ints rowsStrides = getRowsType(operand, axis).strides();
    std::rotate(rowsStrides.begin() + axis, rowsStrides.end() - 1, rowsStrides.end());
    const Ints strides = operand.strides();
    return rowsSide == Side::Source ? makeStridedCopy(source, operand.shape, rowsStrides, strides)
                                    : makeStridedCopy(source, operand.shape, strides, rowsStrides);
}

bool isStoredAsRows(const TensorType& operand, int64_t axis) {
    return !operand.isPacked() && getExtentsAround(operand.shape, axis).innerSize == 1;
}

// Returns the limit up to which the float type `dtype` represents every integer exactly.
int64_t getMaxExactInteger(DataType dtype) {
    return dtype == DataType::Float16 ? 1 << 11 : dtype == DataType::BFloat16 ? 1 << 8 : 1 << 24;
}

}  // namespace

Status getTopkShape(const Problem& problem, const TopkRequest& request, Ints& shape) {
    int64_t axis = request.axis;
    OPGEN_TRY(resolveAxis(problem.inputs[0].rank(), axis));
    shape = problem.inputs[0].shape;
    if (request.k < 1 || request.k > shape[axis]) {
        return {"k is " + std::to_string(request.k) + ", but must be from 1 to " + std::to_string(shape[axis])};
    }
    shape[axis] = request.k * (request.listsValues ? 2 : 1);
    return {};
}

Status planTopk(const Problem& problem, TopkRequest request, Plan& plan) {
    const TensorType& input = problem.inputs[0];
    const TensorType& output = problem.outputs[0];
    OPGEN_TRY(resolveAxis(input.rank(), request.axis));
    OPGEN_TRY(require(output.rank() == input.rank(), "the output must have the input's rank"));
    const int64_t axis = request.axis;
    const int64_t length = input.shape[axis];
    request.k = request.k != 0 ? request.k : output.shape[axis];
    Ints shape;
    OPGEN_TRY(getTopkShape(problem, request, shape));
    OPGEN_TRY(requireOutputs(problem, shape, output.isPacked()));
    const bool isSingleOutput = problem.outputs.size() == 1;
    OPGEN_TRY(require(!isSingleOutput || length - 1 <= getMaxExactInteger(output.dtype),
                      "the output's type cannot represent every index"));
    if (output.count() == 0) {
        return {};
    }

    const auto getRowsBuffer = [&](const TensorType& operand, BufferId buffer) {
        return isStoredAsRows(operand, axis) ? buffer : plan.addScratch(getRowsType(operand, axis).storedBytes());
    };
    const BufferId source = getRowsBuffer(input, 0);
    if (source != 0) {
        planCopies(plan, {makeRowsCopy(0, input, axis, Side::Target)}, source, input.dtype);
    }
    std::vector<BufferId> results;
    for (const TensorType& result : problem.outputs) {
        results.push_back(getRowsBuffer(result, plan.output(static_cast<int>(results.size()))));
    }

    TopkParams params{};
    params.rowCount = static_cast<uint32_t>(input.count() / length);
    params.length = static_cast<uint32_t>(length);
    params.k = static_cast<uint32_t>(request.k);
    params.largest = request.largest;
    params.pitch = static_cast<uint32_t>(shape[axis]);
    params.valueOffset = request.listsValues ? params.k : 0;
    params.minValue = request.aboveChance ? 1.0f / static_cast<float>(length) : -INFINITY;
    const BufferId values = isSingleOutput && !request.listsValues ? kNoBuffer : results.front();
    addSelectionLaunches(params, request, source, values, results.back(), plan);

    for (int i = 0; i < static_cast<int>(results.size()); ++i) {
        if (results[i] != plan.output(i)) {
            planFullCopies(plan, {makeRowsCopy(results[i], problem.outputs[i], axis, Side::Source)}, plan.output(i),
                           problem.outputs[i]);
        }
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
