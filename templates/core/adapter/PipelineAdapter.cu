#include "core/adapter/PipelineAdapter.hpp"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "MNN_generated.h"
#include "core/Execution.hpp"
#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

using Usage = Tensor::InsideDescribe::Usage;

// The copy, its owner, whether it needs memory, and whether it is stale. MNN skips an entry with no copy.
const MNN::Schedule::TENSORCACHE kNoCopy = {nullptr, nullptr, true, true};

// Whether a Module's input refers to the caller's memory. Without shapeMutable, the Module has a buffer of its own.
bool isBorrowed(const Tensor::InsideDescribe::NativeInsideDescribe& input) {
    return input.group < 0;
}

// Whether the tensor is on a device, or in the wider layout of MNN's AVX and fp16 kernels.
bool needsCopyForCpu(const Tensor* tensor) {
    const Backend* owner = TensorUtils::getDescribeOrigin(tensor)->getBackend();
    if (owner != nullptr && owner->type() == MNN_FORWARD_CPU_EXTENSION) {
        return TensorUtils::getDescribe(tensor)->dimensionFormat == MNN_DATA_FORMAT_NC4HW4;
    }
    return owner != nullptr && owner->type() != MNN_FORWARD_CPU;
}

bool isIndexVector(const Tensor* tensor) {
    return tensor->getType() == halide_type_of<int32_t>() && tensor->dimensions() <= 1 &&
           tensor->elementSize() <= kMaxRank;
}

// The CPU backend gives the same integers for these commands.
bool isIndexCommand(const std::shared_ptr<MNN::Command>& command) {
    const BinaryOp* binary = command->op->main_as_BinaryOp();
    const bool isArithmetic = binary != nullptr && binary->activationType() == 0 &&
                              (binary->opType() == BinaryOpOperation_ADD || binary->opType() == BinaryOpOperation_SUB ||
                               binary->opType() == BinaryOpOperation_MUL);
    return (isArithmetic || command->op->type() == OpType_Raster) &&
           std::all_of(command->inputs.begin(), command->inputs.end(), isIndexVector) &&
           std::all_of(command->outputs.begin(), command->outputs.end(), isIndexVector);
}

}  // namespace

PipelineAdapter::PipelineAdapter(MNN::Schedule::PipelineInfo& pipeline, const Backend* backend)
    : mBackend(backend),
      mCpuBackend(pipeline.first.cache.second.get()),
      mOps{pipeline.second.data(), pipeline.second.data() + pipeline.second.size()} {
    InputCopies& copies = pipeline.first.inputTensorCopyCache;
    mSentinels = {copies.emplace(nullptr, kNoCopy).first,
                  copies.emplace(reinterpret_cast<Tensor*>(UINTPTR_MAX), kNoCopy).first};
    for (const auto& op : mOps) {
        for (const Tensor* input : op.inputs) {
            mDescriptors[input] = TensorUtils::getDescribeOrigin(input)->mContent;
        }
    }
}

std::vector<const MNN::Command*> PipelineAdapter::getCommands() const {
    std::vector<const MNN::Command*> commands;
    for (const auto& op : mOps) {
        for (const auto& command : op.executeBuffer.command) {
            if (op.type != MNN::Schedule::CONSTANT && command->execution != nullptr) {
                commands.push_back(command.get());
            }
        }
    }
    return commands;
}

bool PipelineAdapter::computesOnlyIndices() const {
    bool hasScalarInput = false;
    for (const auto& [input, copy] : getInputCopies()) {
        if (!isBorrowed(*TensorUtils::getDescribe(input)) || needsCopyForCpu(input)) {
            return false;
        }
        hasScalarInput = hasScalarInput || input->dimensions() == 0;
    }
    return hasScalarInput && std::all_of(mOps.begin(), mOps.end(), [](const auto& op) {
               const auto& commands = op.executeBuffer.command;
               return op.type == MNN::Schedule::CONSTANT ||
                      std::all_of(commands.begin(), commands.end(), isIndexCommand);
           });
}

void PipelineAdapter::resetInputCopies() {
    mOutputs.clear();
    mCpuInputs.clear();
    std::set<const Tensor*> readOnCpu;
    for (const MNN::Command* command : getCommands()) {
        if (command->execution->backend() != mBackend) {
            readOnCpu.insert(command->inputs.begin(), command->inputs.end());
        }
    }
    for (auto& [input, copy] : getInputCopies()) {
        // MNN keeps the type of an old copy, and its size too if no op reads it any more, yet still fills it.
        copy = kNoCopy;

        // MNN caches one copy of an input, and frees it while it is in use if a second backend needs another. An
        // input with any other usage gets a Copy command for each backend. TRAINABLE has no further effect.
        const std::shared_ptr<Descriptor> descriptor = mDescriptors[input].lock();
        if (descriptor != nullptr && isBorrowed(*descriptor) &&
            (descriptor->usage == Usage::TRAINABLE ||
             (descriptor->usage == Usage::INPUT && readOnCpu.count(input) > 0))) {
            descriptor->usage = Usage::TRAINABLE;
            mCpuInputs[input] = std::nullopt;
        }
    }
}

void PipelineAdapter::collectTensors() {
    for (auto& [input, isReadDirectly] : mCpuInputs) {
        isReadDirectly = isReadDirectly.value_or(!needsCopyForCpu(input));  // an empty resize changes nothing
    }
    mOutputs.clear();
    for (const auto& op : mOps) {
        std::copy_if(op.outputs.begin(), op.outputs.end(), std::back_inserter(mOutputs),
                     [](const Tensor* output) { return TensorUtils::getDescribe(output)->usage == Usage::OUTPUT; });
    }
}

// MNN misses that a subgraph's input has moved to another backend if the new Tensor has the address of the last one.
// It then keeps the Copy commands of the last resize, which need an owner, or their absence.
void PipelineAdapter::keepReadableOnCpu(Tensor* input, bool isReadDirectly) {
    Tensor::InsideDescribe& origin = *TensorUtils::getDescribeOrigin(input);
    if (isReadDirectly && needsCopyForCpu(input)) {
        const auto& copy = mHostCopies.emplace_back(Tensor::createHostTensorFromDevice(input));
        input->buffer().host = copy->buffer().host;
        input->buffer().device = 0;
        origin.setBackend(mCpuBackend);
    } else if (origin.getBackend() == nullptr) {
        origin.setBackend(mCpuBackend);
    }
}

// If an earlier result is held, a Module with shapeMutable gives its output new memory, and one without does not.
// Both keep the descriptor, by which later pipelines identify tensors, so those would make one copy for all results.
bool PipelineAdapter::beginRun() {
    mHostCopies.clear();
    for (const auto& [input, isReadDirectly] : mCpuInputs) {
        keepReadableOnCpu(input, isReadDirectly.value_or(false));
    }
    const bool ownsInputs = isModule() && !isBorrowed(*TensorUtils::getDescribe(getInputCopies().first->first));
    for (Tensor* output : mOutputs) {
        Tensor::InsideDescribe& origin = *TensorUtils::getDescribeOrigin(output);
        if (ownsInputs && origin.mem.get() != nullptr && origin.mem->count() > 1) {
            const auto heldMemory = std::exchange(origin.mem, nullptr);
            if (!origin.getBackend()->onAcquireBuffer(output, Backend::STATIC)) {
                origin.mem = heldMemory;
                return false;
            }
        }
        if (origin.mContent.use_count() > 1 && origin.mem.get() != nullptr && origin.mem->count() == 1) {
            auto descriptor = std::make_shared<Descriptor>(*origin.mContent);
            descriptor->regions.swap(origin.mContent->regions);  // a CPU Execution may point into this vector
            output->buffer().dim = descriptor->dims;
            origin.mContent = std::move(descriptor);
        }
    }
    return true;
}

// Between the iterations of a subgraph, MNN copies an input again only if the address of its Tensor has changed.
// That misses the loop counter, which is updated in place, and a new Tensor at the address of a freed one.
void PipelineAdapter::endRun() {
    for (auto& entry : getInputCopies()) {
        auto& [copy, owner, needsMemory, isStale] = entry.second;
        copy = owner.get();  // without an owner, it is the caller's tensor, which may not outlive this run
        isStale = true;
    }
}

}  // namespace MNN::CUDA::inline opgen
