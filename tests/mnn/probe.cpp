// Drives a registered backend through MNN's C++ interfaces, for what MNN's Python API cannot reach.
#define MNN_USER_SET_DEVICE
#include <MNN/MNNSharedContext.h>

#include <MNN/expr/ExecutorScope.hpp>
#include <MNN/expr/ExprCreator.hpp>
#include <MNN/expr/Module.hpp>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>

#include "MNN_generated.h"
#include "core/Backend.hpp"
#include "core/Execution.hpp"
#include "core/TensorUtils.hpp"

#define EXPORT extern "C" __attribute__((visibility("default")))

using namespace MNN;

namespace {

struct Device {
    std::unique_ptr<Runtime> runtime;
    std::unique_ptr<Backend> backend;

    Device(int forwardType, int precision, uint32_t id = 0) {
        MNNDeviceContext context;
        context.deviceId = id;
        BackendConfig config;
        config.precision = static_cast<BackendConfig::PrecisionMode>(precision);
        config.sharedContext = &context;
        Backend::Info info;
        info.user = &config;
        runtime.reset(MNNGetExtraRuntimeCreator(static_cast<MNNForwardType>(forwardType))->onCreate(info));
        backend.reset(runtime ? runtime->onCreate(&config) : nullptr);
    }

    std::unique_ptr<Tensor> allocateTensor(const std::vector<int>& shape, halide_type_t type, int format) {
        std::unique_ptr<Tensor> result(Tensor::createDevice(shape, type, static_cast<Tensor::DimensionType>(format)));
        backend->onAcquireBuffer(result.get(), Backend::STATIC);
        TensorUtils::getDescribeOrigin(result.get())->setBackend(backend.get());
        return result;
    }
};

std::unique_ptr<Tensor> wrapHostData(const std::vector<int>& shape, halide_type_t type, int format, void* data) {
    return std::unique_ptr<Tensor>(Tensor::create(shape, type, data, static_cast<Tensor::DimensionType>(format)));
}

using RuntimeManager = Express::Executor::RuntimeManager;

// A Precision_High configuration for one device.
struct DeviceConfig {
    MNNDeviceContext context;
    BackendConfig backend;
    ScheduleConfig schedule;

    DeviceConfig(int forwardType, int deviceId) {
        context.deviceId = deviceId;
        backend.precision = BackendConfig::Precision_High;
        backend.sharedContext = &context;
        schedule.type = static_cast<MNNForwardType>(forwardType);
        schedule.backendConfig = &backend;
    }
};

// The model maps x to y. Rearranging strips the weights from it, so that a clone depends on those of the original.
std::unique_ptr<Express::Module> loadModule(const char* path, const DeviceConfig& config) {
    const std::shared_ptr<RuntimeManager> manager(RuntimeManager::createRuntimeManager(config.schedule));
    Express::Module::Config options;
    options.rearrange = true;
    return std::unique_ptr<Express::Module>(Express::Module::load({"x"}, {"y"}, path, manager, &options));
}

const std::vector<int> kModuleShape = {1, 8, 3, 3};

}  // namespace

// Feeds the output of a Module on one device to a Module on another: a second one, or a clone under an Executor for
// that device. `usedIds` receives the device of each output, or -1 for the CPU.
EXPORT int chain_on_devices(int forwardType, const char* path, int firstId, int secondId, int usesClone, float* input,
                            float* output, int (*getAllocatingDevice)(uint64_t), int* usedIds) {
    const DeviceConfig configs[] = {{forwardType, firstId}, {forwardType, secondId}};
    const Express::ExecutorScope scope(Express::Executor::newExecutor(MNN_FORWARD_CPU, {}, 1));
    const auto first = loadModule(path, configs[0]);
    std::unique_ptr<Express::Module> second;
    if (usesClone) {
        const Express::ExecutorScope other(
            Express::Executor::newExecutor(configs[1].schedule.type, configs[1].backend, 1));
        second.reset(Express::Module::clone(first.get()));
    } else {
        second = loadModule(path, configs[1]);
    }
    const auto intermediates = first->onForward({Express::_Const(input, kModuleShape, Express::NCHW)});
    const auto results = intermediates.empty() ? intermediates : second->onForward(intermediates);
    if (results.empty()) {
        return false;
    }
    for (const Express::VARP& variable : {intermediates[0], results[0]}) {
        const uint64_t address = variable->getTensor()->deviceId();
        *usedIds++ = address != 0 ? getAllocatingDevice(address) : -1;
    }
    const Express::VARP dense = Express::_Convert(results[0], Express::NCHW);
    std::memcpy(output, dense->readMap<float>(), dense->getInfo()->size * sizeof(float));
    return true;
}

// Runs a Module whose RuntimeManager has no BackendConfig, after one in Precision_Low has created the Runtime.
EXPORT void run_without_config(int forwardType, const char* path, float* input, float* output) {
    DeviceConfig config(forwardType, 0);
    config.backend.precision = BackendConfig::Precision_Low;
    const auto first = loadModule(path, config);
    config.schedule.backendConfig = nullptr;
    const auto results = loadModule(path, config)->onForward({Express::_Const(input, kModuleShape, Express::NCHW)});
    std::memcpy(output, results.at(0)->readMap<float>(), results[0]->getInfo()->size * sizeof(float));
}

// Calls `run` while another thread synchronises a context, and returns how often that failed. A Python thread could
// not, since Module.forward holds the GIL.
EXPORT int count_failed_synchronizations(void* context, int (*setContext)(void*), int (*synchronize)(), void (*run)()) {
    std::atomic<bool> isFinished{false};
    int failureCount = 0;
    std::thread thread([&] {
        setContext(context);
        while (!isFinished) {
            failureCount += synchronize() != 0;
        }
    });
    run();
    isFinished = true;
    thread.join();
    return failureCount;
}

// Host plug-in only.
EXPORT int fails_synchronously_after_resize_fix(int forwardType, const char* path) {
    const DeviceConfig config(forwardType, 0);
    const auto module = loadModule(path, config);
    const Express::VARP input = Express::_Const(1.0f, kModuleShape, Express::NCHW);
    module->traceOrOptimize(Interpreter::Session_Resize_Check);
    const bool ranBefore = !module->onForward({input}).empty();
    module->traceOrOptimize(Interpreter::Session_Resize_Fix);
    setenv("MNN_OPGEN_HOST_BROKEN", "1", 1);
    return ranBefore && module->onForward({input}).empty();
}

EXPORT bool has_device(int forwardType, int id) {
    return Device(forwardType, 0, id).runtime != nullptr;
}

// Host to device to another backend's device tensor to host. `nchw` has four extents.
EXPORT void round_trip(int forwardType, const int* precisions, const int* formats, const int* nchw, int code, int bits,
                       void* input, void* output) {
    const halide_type_t type(static_cast<halide_type_code_t>(code), bits);
    const auto getShape = [&](int stage) {
        return formats[stage] == Tensor::TENSORFLOW ? std::vector<int>{nchw[0], nchw[2], nchw[3], nchw[1]}
                                                    : std::vector<int>(nchw, nchw + 4);
    };
    Device first(forwardType, precisions[0]);
    Device second(forwardType, precisions[1]);
    const auto uploaded = first.allocateTensor(getShape(1), type, formats[1]);
    const auto moved = second.allocateTensor(getShape(2), type, formats[2]);
    uploaded->copyFromHostTensor(wrapHostData(getShape(0), type, formats[0], input).get());
    second.backend->onCopyBuffer(uploaded.get(), moved.get());
    moved->copyToHostTensor(wrapHostData(getShape(3), type, formats[3], output).get());
}

// Creates an op that MNN's lowering never leaves to a backend, and runs it on a float tensor of rank 4.
// `operands` holds its further inputs, four values each. Returns false if the Creator reports it as unsupported.
EXPORT bool run_unlowered(int forwardType, const char* typeName, int format, const int* shape, int* operands,
                          int operandCount, bool isConstant, const int* outputShape, float* input, float* output) {
    OpT description;
    description.type = std::strcmp(typeName, "SliceTf") == 0 ? OpType_SliceTf : OpType_Transpose;
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(Op::Pack(builder, &description));

    Device device(forwardType, BackendConfig::Precision_High);
    const halide_type_t type = halide_type_of<float>();
    const auto x = device.allocateTensor({shape, shape + 4}, type, format);
    const auto y = device.allocateTensor({outputShape, outputShape + 4}, type, format);
    std::vector<std::unique_ptr<Tensor>> owners;
    std::vector<Tensor*> inputs = {x.get()};
    for (int i = 0; i < operandCount; ++i) {
        owners.push_back(wrapHostData({4}, halide_type_of<int>(), Tensor::CAFFE, operands + 4 * i));
        inputs.push_back(owners.back().get());
        TensorUtils::getDescribe(inputs.back())->usage = Tensor::InsideDescribe::CONSTANT;
        TensorUtils::getDescribe(inputs.back())->isMutable = !isConstant;
    }
    const Op* op = flatbuffers::GetRoot<Op>(builder.GetBufferPointer());
    const std::unique_ptr<Execution> execution(device.backend->onCreate(inputs, {y.get()}, op));
    if (execution == nullptr || execution->onResize(inputs, {y.get()}) != NO_ERROR) {
        return false;
    }
    x->copyFromHostTensor(wrapHostData(x->shape(), type, Tensor::CAFFE, input).get());
    return execution->onExecute(inputs, {y.get()}) == NO_ERROR &&
           y->copyToHostTensor(wrapHostData(y->shape(), type, Tensor::CAFFE, output).get());
}
