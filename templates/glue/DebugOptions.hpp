// Environment variables for debugging without a rebuild:
//   MNN_OPGEN_CPU_OPS=Type,name      runs ops on the CPU, by type or by name
//   MNN_OPGEN_TRACE=1                prints what runs where
//   MNN_OPGEN_PRINT_GRAPH=1          prints the graph after each pass
//   MNN_OPGEN_OFF=graphs,copies      disables features, or with "all" every one
//   MNN_OPGEN_ON=graphs              enables them, and takes precedence
#pragma once

#include <string>
#include <string_view>

#include "MNN_generated.h"

namespace MNN::CUDA::inline opgen {

// The op's type, and its name if it has one.
std::string getOpLabel(const Op* op);

bool isFlagSet(const char* variable);

inline bool isTracing() {
    return isFlagSet("MNN_OPGEN_TRACE");
}

bool isFeatureEnabled(std::string_view feature);

// Checks the variables once in a process.
void warnAboutUnknownFeatures();

// Whether MNN_OPGEN_CPU_OPS names the op.
bool isForcedToCpu(const Op* op);

void traceFallback(const Op* op, const std::string& reason);

}  // namespace MNN::CUDA::inline opgen
