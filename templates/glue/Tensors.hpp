// Reads MNN's tensors and their descriptors into the planners' types.
#pragma once

#include <MNN/Tensor.hpp>

#include "plan/Problem.hpp"

namespace MNN::CUDA::inline opgen {

// `precision` is a BackendConfig::PrecisionMode.
DataType getFloatType(int precision);
DataType getFloatType(const Tensor* tensor, int precision);

// A promoted tensor is stored in fp32 in every precision mode.
bool isPromoted(const Tensor* tensor);
void setPromoted(Tensor* tensor, bool promoted);

// Whether the application has given the tensor its own memory with setDevicePtr.
bool hasDevicePointer(const Tensor* tensor);

// Whether the tensor is a device constant whose host address holds its exact values. The core keeps small ones so.
bool hasHostMirror(const Tensor* tensor);
void setHostMirror(Tensor* tensor, uint8_t* values);  // null removes it

// Returns the value of a float constant with one element and a host mirror, and otherwise null.
const float* getHostScalar(const Tensor* tensor);

// How a tensor is stored under a backend's precision mode. Its own type says float32 in every mode.
Status getDataType(const Tensor* tensor, int precision, DataType& dtype);

Status getTensorType(const Tensor* tensor, int precision, TensorType& operand);

bool isPacked(const Tensor* tensor);

// Changes the format of a graph's output that no other op reads. MNN's Expression API still downloads it
// as NC4HW4, so it also gets a channel pack of 1, which tells the core to keep it dense.
void labelDenseIfResult(Tensor* tensor);

Ints getShape(const Tensor* tensor);

// Reads an int32 input that can never change. Only a Creator sees inputs in this state.
Status readConstant(const std::vector<Tensor*>& inputs, size_t index, Ints& values);
Status readConstant(const std::vector<Tensor*>& inputs, size_t index, int32_t& value);

// MNN's x86 kernels store quantised int8 values with an offset of 128. Ops that produce or consume such tensors must
// apply the same offset, since adjacent ops may run on the CPU.
#if (defined(__x86_64__) || defined(__i386__) || defined(_M_X64)) && !defined(OPGEN_WITHOUT_SSE)
constexpr int kCpuInt8Bias = 128;
#else
constexpr int kCpuInt8Bias = 0;
#endif

}  // namespace MNN::CUDA::inline opgen
