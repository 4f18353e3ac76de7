#include "core/adapter/LoweringFixes.hpp"

#include <mutex>

#include "shape/SizeComputer.hpp"

namespace MNN::CUDA::inline opgen {

#ifdef MNN_SKIPBUILD_GEOMETRY

void installDotProductShape() {}

#else

namespace {

class MatMulSizeComputer final : public SizeComputer {
public:
    explicit MatMulSizeComputer(const SizeComputer* original) : mOriginal(original) {}

    bool onComputeSize(const Op* op, const std::vector<Tensor*>& inputs,
                       const std::vector<Tensor*>& outputs) const override {
        if (inputs[0]->dimensions() != 1 || inputs[1]->dimensions() != 1) {
            return mOriginal->onComputeSize(op, inputs, outputs);
        }
        outputs[0]->buffer().dimensions = 0;
        outputs[0]->buffer().type = inputs[0]->getType();
        TensorUtils::getDescribe(outputs[0])->dimensionFormat = TensorUtils::getDescribe(inputs[0])->dimensionFormat;
        return inputs[0]->length(0) == inputs[1]->length(0);
    }

    float onComputeFlops(const Op* op, const std::vector<Tensor*>& inputs,
                         const std::vector<Tensor*>& outputs) const override {
        return mOriginal->onComputeFlops(op, inputs, outputs);
    }

private:
    std::unique_ptr<const SizeComputer> mOriginal;
};

}  // namespace

void installDotProductShape() {
    static std::once_flag installed;
    std::call_once(installed, [] {
        SizeComputerSuite* suite = SizeComputerSuite::get();
        for (const OpType type : {OpType_MatMul, OpType_BatchMatMul}) {
            if (const SizeComputer* original = suite->search(type)) {
                suite->insert(new MatMulSizeComputer(original), type);
            }
        }
    });
}

#endif

LoweringFixes::LoweringFixes(const std::vector<MNN::Schedule::OpCacheInfo>& ops) {
    for (const auto& info : ops) {
        const OpType type = info.op->type();
        if (type == OpType_Interp) {
            mInterpOps.push_back(&info);
        } else if (type == OpType_SpaceToDepth || type == OpType_DepthToSpace) {
            // Their regions have the axes height, width and channels, whatever the layout.
            mMergeBarriers.push_back({TensorUtils::getDescribeOrigin(info.outputs[0])->mContent});
        }
    }
}

// A Module marks its real outputs after the Pipeline is constructed, so the usage is read here and not earlier.
void LoweringFixes::setMergeBarriers(bool isEnabled) {
    for (MergeBarrier& barrier : mMergeBarriers) {
        const auto descriptor = barrier.descriptor.lock();
        if (descriptor != nullptr && (barrier.isMarked || descriptor->usage == Tensor::InsideDescribe::NORMAL)) {
            descriptor->usage = isEnabled ? Tensor::InsideDescribe::OUTPUT : Tensor::InsideDescribe::NORMAL;
            barrier.isMarked = isEnabled;
        }
    }
}

const Op* LoweringFixes::restoreAttributes(const Op* op, flatbuffers::FlatBufferBuilder& builder) const {
    const Interp* lowered = op->main_as_Interp();
    if (lowered == nullptr) {
        return op;
    }
    for (const auto* info : mInterpOps) {
        const Interp* original = info->op->main_as_Interp();
        for (const auto& command : info->executeBuffer.command) {
            if (command->op == op && original->cubicCoeffA() != lowered->cubicCoeffA()) {
                const std::unique_ptr<InterpT> table(lowered->UnPack());
                table->cubicCoeffA = original->cubicCoeffA();
                const auto parameters = Interp::Pack(builder, table.get()).Union();
                const auto name = builder.CreateString(op->name());
                builder.Finish(CreateOp(builder, 0, OpParameter_Interp, parameters, name, 0, op->type()));
                return flatbuffers::GetRoot<Op>(builder.GetBufferPointer());
            }
        }
    }
    return op;
}

}  // namespace MNN::CUDA::inline opgen
