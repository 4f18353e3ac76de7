// What the passes that rewrite convolutions share. They run before any epilogue is fused.
#pragma once

#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {

// Copies whose `source` is a ValueId.
using Views = std::vector<StridedCopy>;

// Returns the request of a movable convolution with resident weights and a bias. Otherwise null.
const ConvRequest* getResidentConv(const Graph& graph, const Node* node);

// Whether two such convolutions differ only in the contents of their operands.
bool haveSameShape(const Graph& graph, const Node& first, const Node& second);

// Convolutions of one shape, and the nodes that add up their results.
struct ConvSum {
    std::vector<Node*> convs;
    std::vector<Node*> additions;  // the first has the result
};

// Returns what `node` sums, if it and the nodes before it do nothing else. A convolution is a sum of itself.
std::optional<ConvSum> findConvSum(const Graph& graph, Node& node);

// Replaces all of `sum` by `conv`, which gets the sum of the biases and writes the result.
void replaceConvSum(Graph& graph, const ConvSum& sum, Node conv);

// How parts are arranged along the axis that joins them.
enum class PartOrder { Consecutive, Interleaved };

// Returns the type of `count` tensors of type `part`, joined along `axis`.
TensorType getJoinedType(TensorType part, int axis, size_t count);

// Copies part `index` into `joined`.
StridedCopy makePartView(const Operand& part, const TensorType& joined, int axis, size_t index, PartOrder order);

// If a movable copy of `dtype` elements produces the source of `view`, appends the equivalent views of that copy's
// inputs. Otherwise returns false.
bool traceView(const Graph& graph, const StridedCopy& view, DataType dtype, Views& views);

Node makeCopyNode(const Graph& graph, Views views, const Operand& output);

// Returns an operand of `type` that holds `views`. Inserts a copy before `next`, unless a value has that layout.
Operand gatherViews(Graph& graph, Node& next, Views views, const TensorType& type);

// gatherViews for views of constants.
Operand gatherConstants(Graph& graph, Views views, const TensorType& type);

// Returns a constant that joins input `input` of `nodes` along `axis`.
Operand joinConstants(Graph& graph, const std::vector<Node*>& nodes, size_t input, int axis, PartOrder order);

// Erases `node`, and the copies before it that have no consumers left.
void eraseWithCopies(Graph& graph, Node& node);

}  // namespace MNN::CUDA::inline opgen
