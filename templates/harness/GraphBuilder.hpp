// Builds graphs without MNN, for unit tests and for the fusion cases of `verify`.
#pragma once

#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {

// Each method appends a node and returns its output. Elementwise and softmax nodes have no plan, so they can be lowered
// only as part of a fused node.
class GraphBuilder {
public:
    ValueId addInput(const TensorType& type) {
        return mGraph.addValue({type, false, true});
    }

    ValueId addConstant(const TensorType& type) {
        return mGraph.addValue({type, false, true, Value::kNoSlot, true});
    }

    ValueId addNode(NodeKind kind, const std::vector<ValueId>& inputs, const TensorType& outputType) {
        Node node = {std::move(kind), {}, {{mGraph.addValue({outputType, true, false}), outputType}}};
        for (const ValueId input : inputs) {
            node.inputs.push_back({input, getType(input)});
        }
        return mGraph.appendNode(std::move(node)).outputs[0].value;
    }

    ValueId addTranspose(ValueId input, const Ints& permutation) {
        const TensorType source = getType(input);
        TensorType target = {source.dtype, Layout::Dense, {}};
        Ints strides;
        for (const int64_t axis : permutation) {
            target.shape.push_back(source.shape[axis]);
            strides.push_back(source.strides()[axis]);
        }
        return addNode(CopyNode{{makeStridedCopy(0, target.shape, strides, target.strides())}}, {input}, target);
    }

    ValueId addSlice(ValueId input, int axis, int64_t start, int64_t size) {
        const TensorType source = getType(input);
        TensorType target = source;
        target.shape[axis] = size;
        StridedCopy copy = makeStridedCopy(0, target.shape, source.strides(), target.strides());
        copy.sourceOffset = start * source.strides()[axis];
        return addNode(CopyNode{{copy}}, {input}, target);
    }

    ValueId addConcat(const std::vector<ValueId>& inputs, int axis) {
        TensorType target = getType(inputs[0]);
        target.shape[axis] = 0;
        for (const ValueId input : inputs) {
            target.shape[axis] += getType(input).shape[axis];
        }
        CopyNode node;
        int64_t start = 0;
        for (const ValueId input : inputs) {
            node.copies.push_back(makeTensorCopy(static_cast<BufferId>(node.copies.size()), getType(input), target));
            node.copies.back().targetOffset = start * target.strides()[axis];
            start += getType(input).shape[axis];
        }
        return addNode(node, inputs, target);
    }

    // The output has the type of the first input, and the others broadcast to it.
    ValueId addElementwise(const std::string& operation, const std::vector<ValueId>& inputs,
                           const FusionRole& role = {}, const std::vector<uint32_t>& attributes = {}) {
        const TensorType output = getType(inputs[0]);
        Expression expression;
        Term term = {Term::Kind::Operation, getComputeType(output.dtype), {}, operation, {}, attributes, role};
        for (const ValueId input : inputs) {
            const auto buffer = static_cast<BufferId>(term.arguments.size());
            term.arguments.push_back(
                expression.addLoad(makeBroadcastView(buffer, getType(input), output), getType(input).dtype));
        }
        expression.addTerm(term);
        return addNode(ElementwiseNode{expression}, inputs, output);
    }

    // For an op that only its role describes.
    ValueId addElementwise(const FusionRole& role, const std::vector<ValueId>& inputs) {
        return addElementwise("op", inputs, role);
    }

    // Keeps `axis`, with an extent of 1.
    ValueId addReduce(const std::string& rule, ValueId input, int axis) {
        TensorType type = getType(input);
        const Extents extents = getExtentsAround(type.shape, axis);
        type.shape[axis] = 1;
        return addNode(ReduceNode{{rule, ""}, extents, extents.innerSize}, {input}, type);
    }

    // Over each `length` consecutive elements. The inputs after the first are the gain and the bias.
    ValueId addLayerNorm(const std::vector<ValueId>& inputs, int64_t length, bool isCentred = true) {
        const TensorType type = getType(inputs[0]);
        const bool isAffine = inputs.size() > 1;
        return addNode(NormaliseNode{{"layer_norm", ""},
                                     {type.count() / length, length, 1},
                                     false,
                                     isCentred,
                                     1e-5f,
                                     isAffine ? 1 : kNoBuffer,
                                     isAffine ? 2 : kNoBuffer},
                       inputs, type);
    }

    ValueId addLayoutConversion(ValueId input, Layout layout) {
        const TensorType source = getType(input);
        const TensorType target = {source.dtype, layout, source.shape};
        return addNode(CopyNode{{makeTensorCopy(0, source, target)}}, {input}, target);
    }

    ValueId addSoftmax(ValueId input) {
        const TensorType type = getType(input);
        return addNode(NormaliseNode{{"softmax", ""}, getExtentsAround(type.shape, type.rank() - 1), true}, {input},
                       type);
    }

    ValueId addMatrixProduct(const std::vector<ValueId>& inputs, const MatrixRequest& request = {}) {
        return addPlanned(inputs, Layout::Dense, request, getMatrixShape, planMatrix);
    }

    ValueId addConv(const std::vector<ValueId>& inputs, const ConvRequest& request = {}) {
        return addPlanned(inputs, Layout::Packed, request, getConvShape, planConv);
    }

    Graph build(const std::vector<ValueId>& outputs) {
        for (const ValueId output : outputs) {
            mGraph.values[output].isIntermediate = false;
        }
        return std::move(mGraph);
    }

    TensorType getType(ValueId value) const {
        return mGraph.values[value].type;
    }

private:
    // If the planner declines, the node is opaque and has no plan, which verifyGraph reports.
    template <typename Request, typename GetShape, typename Planner>
    ValueId addPlanned(const std::vector<ValueId>& inputs, Layout layout, const Request& request, GetShape getShape,
                       Planner planner) {
        Problem problem = {{}, {{getType(inputs[0]).dtype, layout, {}}}, {1}};
        for (const ValueId input : inputs) {
            problem.inputs.push_back(getType(input));
        }
        const bool hasShape = getShape(problem, request, problem.outputs[0].shape).ok();
        Plan plan(problem);
        const bool hasKind = hasShape && planner(problem, request, plan).ok() && plan.nodeKind != nullptr;
        return addNode(hasKind ? *plan.nodeKind : NodeKind{}, inputs, problem.outputs[0]);
    }

    Graph mGraph;
};

}  // namespace MNN::CUDA::inline opgen
