// A group of nodes that each compute a row of their result from the same row of the others' results.
#pragma once

#include "core/passes/FuseReductions.hpp"

namespace MNN::CUDA::inline opgen {

// All views are from the group's iteration space, which is dense [rowCount, length]. Their sources are ValueIds.
struct RowGroup {
    struct Member {
        Node* node;
        Expression expression;  // of its result, or of its input if it reduces or normalises
        Term result;            // the load through which the other members must read its result
    };

    int64_t rowCount;
    int64_t length;
    std::vector<Member> members = {};  // in execution order

    const Member* findMember(const Node* node) const {
        const auto found =
            std::find_if(members.begin(), members.end(), [&](const Member& each) { return each.node == node; });
        return found != members.end() ? &*found : nullptr;
    }

    const Member* findProducer(ValueId value) const {
        const auto found = std::find_if(members.begin(), members.end(),
                                        [&](const Member& each) { return each.result.view.source == value; });
        return found != members.end() ? &*found : nullptr;
    }
};

// Returns a node that computes the group at the position of its last member, if there is one.
std::optional<Node> scheduleRows(const Graph& graph, const RowGroup& group);

}  // namespace MNN::CUDA::inline opgen
