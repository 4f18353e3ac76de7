#include "plan/contraction/AttentionPlan.hpp"

#include "kernel/contraction/AttentionParams.hpp"

namespace MNN::CUDA::inline opgen {

Status planAttention(const Attention& attention, Plan& plan) {
    const int64_t headDim = std::max(attention.headDim, attention.valueHeadDim);
    OPGEN_TRY(require(getElementSize(attention.dtype) == 2 && headDim <= 128,
                      "attention needs 16-bit floats, and a head dimension of at most 128"));
    const bool isSmallHead = headDim <= 64;
    const int64_t stages = std::min<int64_t>(isSmallHead ? kAttentionStages<64> : kAttentionStages<128>,
                                             ceilDiv(attention.keyCount, kAttentionKeys));
    // With half the queries in a block, each warp has a scheduler to itself. That needs idle multiprocessors.
    const int64_t halfBlockCount = ceilDiv(attention.queryCount, kAttentionQueries / 2) * attention.batchCount;
    const int64_t queriesPerBlock = kAttentionQueries / (halfBlockCount <= plan.device().multiprocessorCount ? 2 : 1);
    const int64_t sharedBytes =
        (queriesPerBlock + stages * 2 * kAttentionKeys) * (isSmallHead ? kAttentionPitch<64> : kAttentionPitch<128>);
    OPGEN_TRY(require(sharedBytes <= plan.device().tensorCoreSharedBytes,
                      "attention needs tensor cores, and more shared memory"));

    AttentionParams params{};
    std::vector<Pointer> pointers;
    const auto bindView = [&](MatrixView& target, const AttentionView& view, BufferId buffer) {
        std::vector<AttentionView::Axis> axes = view.batchAxes;
        axes.resize(kAttentionBatchAxes, {1, 0});
        std::transform(axes.begin(), axes.end() - 1, target.batchSizes,
                       [](auto axis) { return makeFastDivmod(axis.size); });
        std::transform(axes.begin(), axes.end(), target.batchPitches,
                       [](auto axis) { return static_cast<uint32_t>(axis.stride); });
        target.offset = static_cast<uint32_t>(view.offset);
        target.rowPitch = static_cast<uint32_t>(view.rowStride);
        target.columnPitch = static_cast<uint32_t>(view.columnStride);
        pointers.push_back({&target.data, buffer});
    };
    bindView(params.queries, attention.queries, attention.queries.buffer);
    bindView(params.keys, attention.keys, attention.keys.buffer);
    bindView(params.values, attention.values, attention.values.buffer);
    for (size_t index = 0; index < attention.masks.size(); ++index) {
        bindView(params.masks[index], attention.masks[index], attention.masks[index].buffer);
    }
    bindView(params.output, attention.output, plan.output());
    for (size_t index = 0; index < attention.scales.size(); ++index) {
        pointers.push_back({&params.scales[index], attention.scales[index].buffer});
        params.divisorMask |= attention.scales[index].isDivisor << index;
    }
    params.queryCount = static_cast<uint32_t>(attention.queryCount);
    params.keyCount = static_cast<uint32_t>(attention.keyCount);
    params.headDim = static_cast<uint32_t>(attention.headDim);
    params.valueHeadDim = static_cast<uint32_t>(attention.valueHeadDim);
    params.queriesPerBlock = static_cast<uint32_t>(queriesPerBlock);
    params.queryTiles = makeFastDivmod(ceilDiv(attention.queryCount, queriesPerBlock));
    const KernelVariant variant = isSmallHead ? KernelVariant::Head64 : KernelVariant::Head128;
    plan.addLaunch(formatKernelName("attention", variant, getDataTypeSuffix(attention.dtype)),
                   params.queryTiles.value * attention.batchCount, params, pointers, sharedBytes);
    return {};
}

}  // namespace MNN::CUDA::inline opgen
