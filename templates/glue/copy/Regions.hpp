// Reads the regions that MNN's lowering stores in an output's descriptor, one per input.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "core/OpCommonUtils.hpp"
#include "core/TensorUtils.hpp"
#include "plan/copy/RegionPlan.hpp"

namespace MNN::CUDA::inline opgen {

// MNN's lowering of 3-D pooling writes one region for each batch element, but leaves all their offsets at 0.
// No other op repeats one region whose copies together have exactly the size of both the input and the output.
inline void restoreBatchOffsets(std::vector<CopyRegion>& regions, const Tensor* input, const Tensor* output) {
    const CopyRegion first = regions[0];
    const auto equalsFirst = [&](const CopyRegion& region) {
        const auto matches = [](const CopyRegion::Side& side, const CopyRegion::Side& other) {
            return side.offset == 0 && std::equal(side.stride, side.stride + 3, other.stride);
        };
        return region.input == first.input && std::equal(region.size, region.size + 3, first.size) &&
               matches(region.source, first.source) && matches(region.target, first.target);
    };
    const int64_t regionElements = int64_t{first.size[0]} * first.size[1] * first.size[2];
    const size_t elements = regionElements * regions.size();
    if (elements == TensorUtils::getRawSize(input) && elements == TensorUtils::getRawSize(output) &&
        std::all_of(regions.begin(), regions.end(), equalsFirst)) {
        for (size_t index = 0; index < regions.size(); ++index) {
            regions[index].source.offset = regions[index].target.offset = index * regionElements;
        }
    }
}

inline std::vector<CopyRegion> readRegions(const std::vector<Tensor*>& inputs, Tensor* output) {
    OpCommonUtils::rasterInputReset(inputs, output);
    const auto toSide = [](const Tensor::InsideDescribe::View& view) {
        return CopyRegion::Side{view.offset, {view.stride[0], view.stride[1], view.stride[2]}};
    };
    // A tensor may occur as several inputs. Using its first index lets the planner coalesce its regions.
    std::unordered_map<const Tensor*, BufferId> firstIndex;
    std::vector<CopyRegion> regions;
    for (const auto& region : TensorUtils::getDescribe(output)->regions) {
        const BufferId input = firstIndex.emplace(region.origin, static_cast<BufferId>(regions.size())).first->second;
        regions.push_back(
            {input, toSide(region.src), toSide(region.dst), {region.size[0], region.size[1], region.size[2]}});
    }
    if (regions.size() > 1) {
        restoreBatchOffsets(regions, inputs[0], output);
    }
    return regions;
}

}  // namespace MNN::CUDA::inline opgen
