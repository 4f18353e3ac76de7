// What a node of the graph computes. A kind refers to the node's buffers by position, and writes all of each output.
// A planner sets the kind of its plan if one describes it. Every other plan becomes an OpaqueNode.
#pragma once

#include <variant>

#include "plan/contraction/AttentionPlan.hpp"
#include "plan/contraction/ConvPlan.hpp"
#include "plan/contraction/MatrixPlan.hpp"
#include "plan/reduction/FusedReduction.hpp"
#include "plan/scan/ScanPlan.hpp"

namespace MNN::CUDA::inline opgen {

struct OpaqueNode {};

// Copies between stored offsets, with disjoint targets. Elements that none writes are zero.
struct CopyNode {
    std::vector<StridedCopy> copies;
};

// Its iteration space is its output.
struct ElementwiseNode {
    Expression expression;
};

// Over the middle axis of its stored input.
struct ReduceNode {
    KernelRequest kernel;
    Extents extents;
    int64_t validColumns;  // of extents.innerSize; the rest is padding
};

// Over the middle axis of its input, which has no padding.
struct NormaliseNode {
    KernelRequest kernel;
    Extents rows;
    bool isSoftmax = false;
    bool isCentred = true;
    float epsilon = 0;
    BufferId gain = kNoBuffer;  // fp32 constants, with one value for each element of a row
    BufferId bias = kNoBuffer;
};

// Over the middle axis of `input`. If the request is seeded, it also reads its output.
struct ScanNode {
    ScanRequest request;
    Extents extents;
    BufferId input = 0;
};

struct FusedReductionNode {
    FusedReduction reduction;
};

// clamp(input * scale + bias, low, high). Both coefficients are loads over the input's stored offsets.
struct Prologue {
    std::optional<Term> scale;
    std::optional<Term> bias;
    float low;
    float high;
};

// clamp(f(gemm(prologue(input))) + residual, low, high), where f is the activation or the epilogue. Horizontally fused
// convolutions have one output each, and their inputs are the image, then the weights and the bias of each.
struct GemmNode {
    std::variant<BatchedGemm, ConvRequest> problem;
    float low = -INFINITY;
    float high = INFINITY;
    int activation = 0;        // an index into kActivations
    bool hasResidual = false;  // which is the last input
    Expression epilogue = {};  // over the output's stored offsets
    std::optional<Prologue> prologue = {};
    size_t fusedInputCount = 0;  // the last inputs are those of the residual, the epilogue and the prologue

    // The clamp aside.
    bool hasFusedOps() const {
        return activation != 0 || hasResidual || !epilogue.terms.empty() || prologue;
    }

    bool clamps() const {
        return low != -INFINITY || high != INFINITY;
    }
};

struct AttentionNode {
    Attention attention;
};

struct NodeKind : std::variant<OpaqueNode, CopyNode, ElementwiseNode, ReduceNode, NormaliseNode, ScanNode,
                               FusedReductionNode, GemmNode, AttentionNode> {
    using variant::variant;
};

inline void setNodeKind(Plan& plan, NodeKind kind) {
    plan.nodeKind = std::make_shared<NodeKind>(std::move(kind));
}

}  // namespace MNN::CUDA::inline opgen
