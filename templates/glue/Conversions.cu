// Lets a plan run on operands that are stored in another float type than the one that it was made for.
#include <algorithm>
#include <numeric>

#include "glue/PlannedExecution.hpp"
#include "glue/Tensors.hpp"
#include "plan/NodeKind.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

bool isBound(const Plan& plan, BufferId buffer) {
    return std::any_of(plan.launches().begin(), plan.launches().end(), [&](const Launch& launch) {
        return std::any_of(launch.bindings.begin(), launch.bindings.end(),
                           [&](const Launch::Binding& binding) { return binding.buffer == buffer; });
    });
}

void convertBuffer(Plan& plan, BufferId source, const TensorType& from, BufferId target, const TensorType& to) {
    if (from.storedCount() > 0) {
        const StridedCopy copy = {source, 0, 0, {StridedAxis{from.storedCount(), 1, 1}}};
        planConversion(plan, {copy}, target, from.dtype, to.dtype);
    }
}

// Returns the kind of the plan with conversions. `buffers` maps the buffers of the original plan to those of `plan`.
NodeKind convertNodeKind(NodeKind kind, const std::vector<BufferId>& buffers, const Problem& computed,
                         const Problem& stored, const Plan& plan) {
    const auto mapConstant = [&](BufferId& buffer) { buffer = buffer != kNoBuffer ? buffers[buffer] : buffer; };
    const TensorType& output = stored.outputs[0];
    if (auto* normalise = std::get_if<NormaliseNode>(&kind)) {
        mapConstant(normalise->gain);
        mapConstant(normalise->bias);
        return kind;
    }
    if (const auto* copyNode = std::get_if<CopyNode>(&kind);
        copyNode != nullptr && copyNode->copies.size() == 1 && copyNode->copies[0].writes() == output.count()) {
        kind = ElementwiseNode{{{{Term::Kind::Load, computed.outputs[0].dtype, copyNode->copies[0]}}}};
    }
    auto* elementwise = std::get_if<ElementwiseNode>(&kind);
    if (elementwise == nullptr) {
        return std::holds_alternative<ReduceNode>(kind) ? kind : NodeKind{};
    }
    Expression converted;
    const int root = converted.append(elementwise->expression, elementwise->expression.root(), [&](Term load) {
        const DataType computedType = load.dtype;
        if (plan.constants().count(buffers[load.view.source]) > 0) {
            mapConstant(load.view.source);
        } else {
            load.dtype = stored.inputs[load.view.source].dtype;
        }
        return converted.addConversion(converted.addTerm(load), load.dtype, computedType);
    });
    converted.addConversion(root, computed.outputs[0].dtype, output.dtype);
    elementwise->expression = std::move(converted);
    return kind;
}

}  // namespace

Problem replaceFloatType(Problem problem, DataType dtype) {
    for (auto* types : {&problem.inputs, &problem.outputs}) {
        for (TensorType& type : *types) {
            type.dtype = isFloat(type.dtype) ? dtype : type.dtype;
        }
    }
    return problem;
}

Plan addConversions(Plan plan, const Problem& computed, const Problem& stored, const Tensors& inputs) {
    Plan result(stored);
    std::vector<BufferId> buffers(result.firstScratch());
    std::iota(buffers.begin(), buffers.end(), 0);
    for (BufferId input = 0; input < result.output(); ++input) {
        const TensorType& type = computed.inputs[input];
        if (type.dtype == stored.inputs[input].dtype || !isBound(plan, input)) {
            continue;
        }
        const auto earlier =
            static_cast<BufferId>(std::find(inputs.begin(), inputs.end(), inputs[input]) - inputs.begin());
        // The stored value of a constant, such as an epsilon, has been rounded already.
        const float* scalar = type.dtype == DataType::Float32 ? getHostScalar(inputs[input]) : nullptr;
        if (buffers[earlier] != earlier) {
            buffers[input] = buffers[earlier];
        } else if (scalar != nullptr) {
            buffers[input] = result.addConstant(std::vector<float>{*scalar});
        } else {
            buffers[input] = result.addScratch(type.storedBytes());
            convertBuffer(result, input, stored.inputs[input], buffers[input], type);
        }
    }
    for (int index = 0; index < static_cast<int>(stored.outputs.size()); ++index) {
        if (computed.outputs[index].dtype != stored.outputs[index].dtype) {
            buffers[result.output(index)] = result.addScratch(computed.outputs[index].storedBytes());
        }
    }
    if (result.bufferCount() == result.firstScratch()) {
        return plan;
    }
    result.isInPlace = plan.isInPlace;
    const auto kind = plan.nodeKind;
    buffers = result.append(std::move(plan), buffers);
    for (int index = 0; index < static_cast<int>(stored.outputs.size()); ++index) {
        if (const BufferId output = result.output(index); buffers[output] != output) {
            convertBuffer(result, buffers[output], computed.outputs[index], output, stored.outputs[index]);
        }
    }
    if (kind != nullptr) {
        setNodeKind(result, convertNodeKind(*kind, buffers, computed, stored, result));
    }
    return result;
}

}  // namespace MNN::CUDA::inline opgen
