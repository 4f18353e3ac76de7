// Copies between host and device tensors, in any pair of formats and float storage types.
#include "core/CUDABackend.hpp"
#include "core/ConvertKernels.hpp"
#include "glue/PlannedOp.hpp"
#include "glue/Tensors.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA {
namespace {

// On the host, NC4HW4 is stored as [channels / 4, batch, area, 4].
constexpr int64_t kHostPack = 4;

enum class Format { ChannelsFirst, ChannelsLast, Packed, HostBlocked };

struct Extents {
    int64_t batch;
    int64_t channels;
    int64_t area;

    int64_t count() const {
        return batch * channels * area;
    }
};

// The source or the target of a copy.
struct Endpoint {
    void* address;
    CUDARuntime* device;  // null on the host
    DataType dtype;
    Format format;
    Extents extents;

    // Strides of batch, block of four channels, channel within the block, and area.
    Ints getStrides() const {
        const auto [batch, channels, area] = extents;
        const int64_t pitch = format == Format::Packed ? roundUp(channels, kChannelPack) : channels;
        switch (format) {
            case Format::ChannelsFirst:
                return {channels * area, kHostPack * area, area, 1};
            case Format::HostBlocked:
                return {area * kHostPack, batch * area * kHostPack, 1, kHostPack};
            default:
                return {area * pitch, kHostPack, 1, pitch};
        }
    }

    // The type for the planner, which supports Packed but treats every other format as dense.
    TensorType getType() const {
        const int64_t channels =
            format == Format::HostBlocked ? roundUp(extents.channels, kHostPack) : extents.channels;
        return {
            dtype, format == Format::Packed ? Layout::Packed : Layout::Dense, {extents.batch, channels, extents.area}};
    }
};

// A tensor that moved from the device to the CPU at a resize keeps a stale device address, and setDevicePtr may leave a
// stale host address. A host mirror has higher precision than the device copy.
bool isOnDevice(const Tensor* tensor, bool isOwnedByDevice) {
    return tensor->deviceId() > 1 && !hasHostMirror(tensor) &&
           (isOwnedByDevice || tensor->host<void>() == nullptr || hasDevicePointer(tensor));
}

Status makeEndpoint(const Tensor* tensor, const CUDABackend& backend, Endpoint& endpoint) {
    // A tensor that another backend owns is on that backend's device, in the storage type of its precision mode.
    const Backend* owner = TensorUtils::getDescribeOrigin(tensor)->getBackend();
    const bool isOwnedByDevice = owner != nullptr && owner->type() == kForwardType;
    int precision = BackendConfig::Precision_High;
    endpoint.address = tensor->host<void>();
    if (isOnDevice(tensor, isOwnedByDevice)) {
        const auto& deviceBackend = isOwnedByDevice ? *static_cast<const CUDABackend*>(owner) : backend;
        endpoint.address = reinterpret_cast<void*>(tensor->deviceId());
        endpoint.device = deviceBackend.getCUDARuntime();
        precision = deviceBackend.getPrecision();
    }
    OPGEN_TRY(getDataType(tensor, precision, endpoint.dtype));

    const TensorType dense = {endpoint.dtype, Layout::Dense, getShape(tensor)};
    OPGEN_TRY(requireIndexable(dense));
    const MNN_DATA_FORMAT mnnFormat = TensorUtils::getDescribe(tensor)->dimensionFormat;
    if (dense.rank() < 2 || dense.count() == 0) {
        endpoint.format = Format::ChannelsFirst;
        endpoint.extents = {1, 1, dense.count()};
        return {};
    }
    endpoint.format = mnnFormat == MNN_DATA_FORMAT_NC4HW4
                          ? (endpoint.device != nullptr ? Format::Packed : Format::HostBlocked)
                      : mnnFormat == MNN_DATA_FORMAT_NHWC ? Format::ChannelsLast
                                                          : Format::ChannelsFirst;
    const int64_t channels = endpoint.format == Format::ChannelsLast ? dense.shape.back() : dense.shape[1];
    endpoint.extents = {dense.shape[0], channels, dense.count() / dense.shape[0] / channels};
    return {};
}

// Gives `source` and `target` the same extents. Unpadded tensors may differ in shape if their element counts match.
Status unifyExtents(Endpoint& source, Endpoint& target, bool isFlat) {
    const auto isPadded = [](const Endpoint& endpoint) {
        return endpoint.format == Format::Packed || endpoint.format == Format::HostBlocked;
    };
    OPGEN_TRY(require(source.extents.count() == target.extents.count(), "source and target differ in element count"));
    if (isPadded(source) && isPadded(target)) {
        return require(source.extents.batch == target.extents.batch && source.extents.area == target.extents.area,
                       "source and target differ in shape");
    }
    if (isFlat && !isPadded(source) && !isPadded(target)) {
        target.format = source.format;
    }
    (isPadded(target) ? source : target).extents = (isPadded(target) ? target : source).extents;
    return {};
}

std::vector<StridedCopy> makeStridedCopies(const Endpoint& source, const Endpoint& target) {
    const auto [batch, channels, area] = source.extents;
    const Ints sourceStrides = source.getStrides();
    const Ints targetStrides = target.getStrides();
    const auto makeCopy = [&](int64_t firstBlock, const Ints& sizes) {
        StridedCopy copy = makeStridedCopy(0, sizes, sourceStrides, targetStrides);
        copy.sourceOffset = firstBlock * sourceStrides[1];
        copy.targetOffset = firstBlock * targetStrides[1];
        return copy;
    };
    if (source.format != Format::HostBlocked && target.format != Format::HostBlocked) {
        return {makeCopy(0, {batch, 1, channels, area})};
    }
    std::vector<StridedCopy> copies;
    if (channels >= kHostPack) {
        copies.push_back(makeCopy(0, {batch, channels / kHostPack, kHostPack, area}));
    }
    if (channels % kHostPack != 0) {
        copies.push_back(makeCopy(channels / kHostPack, {batch, 1, channels % kHostPack, area}));
    }
    return copies;
}

void planTensorCopy(Plan& plan, const Endpoint& source, const Endpoint& target, std::vector<StridedCopy> copies) {
    const auto [batch, channels, area] = target.extents;
    if (target.format == Format::HostBlocked && channels % kHostPack != 0) {
        const int64_t tail = channels % kHostPack;
        copies.push_back(makeZeroFill(channels / kHostPack * target.getStrides()[1] + tail, kHostPack - tail,
                                      batch * area, kHostPack));
    }
    if (source.dtype == target.dtype) {
        planFullCopies(plan, std::move(copies), plan.output(), target.getType());
        return;
    }
    if (const int64_t padding = target.getType().padding(); padding > 0) {
        copies.push_back(makeZeroFill(channels, padding, batch * area, channels + padding));
    }
    planConversion(plan, copies, plan.output(), source.dtype, target.dtype);
}

// The memory through which kernels access an endpoint: its own, or a staging buffer if it is on the host or misaligned.
// Stream ordering makes it safe to free the buffer while the copy is still enqueued.
class DeviceBuffer {
public:
    DeviceBuffer(BufferAllocator* pool, const Endpoint& endpoint) : mPool(pool), mAddress(endpoint.address) {
        if (endpoint.device == nullptr || reinterpret_cast<uintptr_t>(endpoint.address) % kVectorBytes != 0) {
            mStaging = pool->alloc(roundUp(endpoint.getType().storedBytes(), MNN_MEMORY_ALIGN_DEFAULT));
            mAddress = mStaging.ptr();
        }
    }

    ~DeviceBuffer() {
        if (mStaging.first != nullptr) {
            mPool->free(mStaging);
        }
    }

    // Null if the staging buffer could not be allocated.
    void* address() const {
        return mAddress;
    }

private:
    BufferAllocator* mPool;
    void* mAddress;
    MemChunk mStaging;
};

Status copyBytes(const Endpoint& source, const Endpoint& target) {
    const size_t bytes = target.getType().storedBytes();
    if (source.device == nullptr && target.device == nullptr) {
        std::memcpy(target.address, source.address, bytes);
        return {};
    }
    const MNNMemcpyKind_t kind = source.device == nullptr   ? MNNMemcpyHostToDevice
                                 : target.device == nullptr ? MNNMemcpyDeviceToHost
                                                            : MNNMemcpyDeviceToDevice;
    CUDARuntime& runtime = source.device != nullptr ? *source.device : *target.device;
    return require(runtime.memcpy(target.address, source.address, bytes, kind), "the transfer failed");
}

Endpoint rebindEndpoint(const Endpoint& endpoint, void* address, CUDARuntime* device) {
    return {address, device, endpoint.dtype, endpoint.format, endpoint.extents};
}

Status copyWithConversion(const CUDABackend& backend, const Endpoint& source, const Endpoint& target) {
    const std::vector<StridedCopy> copies = makeStridedCopies(source, target);
    if (source.dtype == target.dtype && copies.size() == 1 &&
        copies[0].axes == std::vector<StridedAxis>{StridedAxis{target.getType().storedCount(), 1, 1}}) {
        return copyBytes(source, target);
    }

    CUDARuntime& runtime = *backend.getCUDARuntime();
    const Problem problem = {{source.getType()}, {target.getType()}, {runtime.prop().multiProcessorCount}};
    OPGEN_TRY(requireIndexable(problem));
    Plan plan(problem);
    planTensorCopy(plan, source, target, copies);

    const DeviceBuffer input(backend.getStaticBufferPool(), source);
    const DeviceBuffer output(backend.getStaticBufferPool(), target);
    OPGEN_TRY(require(input.address() != nullptr && output.address() != nullptr, "cannot allocate a staging buffer"));
    const CUDARuntime::DeviceGuard guard(runtime);
    OPGEN_TRY(require(guard.ok(), "cannot select the device"));
    if (input.address() != source.address) {
        OPGEN_TRY(copyBytes(source, rebindEndpoint(source, input.address(), &runtime)));
    }
    OPGEN_TRY(resolveKernels(plan.launches(), {getCopyKernels(), getConvertKernels()}));
    OPGEN_TRY(bindAndLaunch(plan.launches(), {input.address(), output.address()}, runtime.stream()));
    const Endpoint result = rebindEndpoint(target, output.address(), &runtime);
    return result.address != target.address ? copyBytes(result, target) : Status{};
}

// An endpoint on another device is staged through the host, which needs no peer access and orders the two streams.
Status copyAcrossDevices(const CUDABackend& backend, const Endpoint& source, const Endpoint& target) {
    const auto isRemote = [&](const Endpoint& endpoint) {
        return endpoint.device != nullptr && endpoint.device->device_id() != backend.getCUDARuntime()->device_id();
    };
    if (isRemote(source)) {
        std::vector<char> bytes(source.getType().storedBytes());
        const Endpoint downloaded = rebindEndpoint(source, bytes.data(), nullptr);
        OPGEN_TRY(copyBytes(source, downloaded));
        return copyAcrossDevices(backend, downloaded, target);
    }
    if (isRemote(target)) {
        std::vector<char> bytes(target.getType().storedBytes());
        const Endpoint converted = rebindEndpoint(target, bytes.data(), nullptr);
        OPGEN_TRY(copyWithConversion(backend, source, converted));
        return copyBytes(converted, target);
    }
    return copyWithConversion(backend, source, target);
}

// Variable::copyToDevicePtr passes a float tensor that has a rank and an address, but no extents and no backend.
bool isBareDevicePointer(const Tensor* tensor) {
    return TensorUtils::getDescribeOrigin(tensor)->getBackend() == nullptr && hasDevicePointer(tensor) &&
           tensor->deviceId() != 0 && getShape(tensor) == Ints(tensor->dimensions(), 0);
}

}  // namespace

Status CUDABackend::copyTensor(const Tensor* sourceTensor, const Tensor* targetTensor) const {
    Endpoint source{};
    Endpoint target{};
    OPGEN_TRY(makeEndpoint(sourceTensor, *this, source));
    if (source.extents.count() == 0) {
        return {};
    }
    if (isBareDevicePointer(targetTensor)) {
        target = rebindEndpoint(source, reinterpret_cast<void*>(targetTensor->deviceId()), getCUDARuntime());
        target.format = source.format == Format::Packed ? Format::ChannelsFirst : source.format;
        target.dtype = isFloat(source.dtype) ? getFloatType(getPrecision()) : source.dtype;
        // MNN cannot wait for a tensor with no backend, and the caller may read it on any stream.
        OPGEN_TRY(copyWithConversion(*this, source, target));
        return require(target.device->device_sync(), "the transfer failed");
    }
    OPGEN_TRY(makeEndpoint(targetTensor, *this, target));
    if (source.address == target.address) {
        return {};
    }
    OPGEN_TRY(require(source.address != nullptr && target.address != nullptr, "source or target has a null address"));
    if (target.format == Format::HostBlocked && TensorUtils::getDescribe(sourceTensor)->channel_pack_num == 1) {
        target.format = Format::ChannelsFirst;  // see labelDenseIfResult
    }
    OPGEN_TRY(unifyExtents(source, target, sourceTensor->dimensions() < 2 || targetTensor->dimensions() < 2));
    if (source.device == nullptr && target.device == nullptr) {
        return require(MNNCPUCopyBuffer(sourceTensor, targetTensor), "the host copy failed");
    }
    // Only floats are converted. Integers are copied bitwise into a target of any type that is at least as wide,
    // because a Module's device copy of an input keeps its type until the next resize.
    if (!isFloat(source.dtype)) {
        OPGEN_TRY(require(getElementSize(source.dtype) <= getElementSize(target.dtype), "incompatible data types"));
        target.dtype = source.dtype;
    }
    OPGEN_TRY(require(isFloat(source.dtype) == isFloat(target.dtype), "incompatible data types"));
    return copyAcrossDevices(*this, source, target);
}

}  // namespace MNN::CUDA
