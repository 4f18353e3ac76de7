// The optimisation passes, in the order in which they run. Each is defined in the file of its name.
#pragma once

#include "core/passes/Lower.hpp"

// PASS(function, the feature name that MNN_OPGEN_OFF takes)
// clang-format off
#define OPGEN_PASSES(PASS) \
    PASS(eliminateCopies, "copies") \
    PASS(eliminateScanSeeds, "copies") \
    PASS(rejoinGroups, "convolutions") \
    PASS(rejoinDepth, "convolutions") \
    PASS(fuseAttention, "attention") \
    PASS(propagateLayouts, "layouts") \
    PASS(eliminateCopies, "copies") \
    PASS(fuseElementwise, "elementwise") \
    PASS(rejoinPRelu, "elementwise") \
    PASS(fuseEpilogue, "epilogues") \
    PASS(fuseReductions, "reductions") \
    PASS(fusePrologue, "prologues") \
    PASS(fuseOutputCopies, "elementwise") \
    PASS(fuseHorizontal, "siblings") \
    PASS(aliasSlices, "slices")
// clang-format on

namespace MNN::CUDA::inline opgen {

struct Pass {
    const char* name;
    const char* feature;
    void (*run)(Graph& graph, const CostModel& costModel);
};

#define OPGEN_DECLARE_PASS(function, feature) void function(Graph& graph, const CostModel& costModel);
OPGEN_PASSES(OPGEN_DECLARE_PASS)

#define OPGEN_LIST_PASS(function, feature) {#function, feature, function},
inline constexpr Pass kPasses[] = {OPGEN_PASSES(OPGEN_LIST_PASS)};

}  // namespace MNN::CUDA::inline opgen
