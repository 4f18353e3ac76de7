#include "glue/DebugOptions.hpp"

#include <MNN/MNNDefine.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "glue/Features.hpp"
#include "tables/Config.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

std::vector<std::string_view> readList(const char* variable) {
    std::vector<std::string_view> entries;
    const char* value = std::getenv(variable);
    for (std::string_view rest = value != nullptr ? value : ""; !rest.empty();) {
        std::string_view entry = rest.substr(0, rest.find(','));
        rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
        if (const size_t first = entry.find_first_not_of(' '); first != std::string_view::npos) {
            entries.push_back(entry.substr(first, entry.find_last_not_of(' ') + 1 - first));
        }
    }
    return entries;
}

}  // namespace

std::string getOpLabel(const Op* op) {
    const std::string type = EnumNameOpType(op->type());
    return op->name() == nullptr ? type : type + " \"" + op->name()->str() + "\"";
}

bool isFlagSet(const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr && *value != '\0' && std::string(value) != "0";
}

bool isFeatureEnabled(std::string_view feature) {
    const auto isListed = [&](const char* variable) {
        const std::vector<std::string_view> names = readList(variable);
        return std::any_of(names.begin(), names.end(),
                           [&](std::string_view name) { return name == feature || name == "all"; });
    };
    return isListed("MNN_OPGEN_ON") || ((kGraphsByDefault || feature != "graphs") && !isListed("MNN_OPGEN_OFF"));
}

void warnAboutUnknownFeatures() {
    static std::once_flag checked;
    std::call_once(checked, [] {
        for (const char* variable : {"MNN_OPGEN_ON", "MNN_OPGEN_OFF"}) {
            for (const std::string_view name : readList(variable)) {
                if (name != "all" && std::count(std::begin(kFeatures), std::end(kFeatures), name) == 0) {
                    MNN_ERROR("%s: there is no feature \"%s\"\n", variable, std::string(name).c_str());
                }
            }
        }
    });
}

bool isForcedToCpu(const Op* op) {
    for (const std::string_view entry : readList("MNN_OPGEN_CPU_OPS")) {
        if (entry == EnumNameOpType(op->type()) || (op->name() != nullptr && entry == op->name()->c_str())) {
            traceFallback(op, "MNN_OPGEN_CPU_OPS names it");
            return true;
        }
    }
    return false;
}

void traceFallback(const Op* op, const std::string& reason) {
    if (isTracing()) {
        MNN_PRINT("[opgen] cpu %s: %s\n", getOpLabel(op).c_str(), reason.c_str());
    }
}

}  // namespace MNN::CUDA::inline opgen
