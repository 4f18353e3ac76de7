name: cuda
title: NVIDIA CUDA
namespace: CUDA
class_prefix: CUDA
forward: {enum: MNN_FORWARD_CUDA, value: 2}
headers: {runtime: cuda_runtime.h, half: cuda_fp16.h}
api: {prefix: cuda}
masked_shuffles: true
tensor_cores: true
library_products: true
graphs: true
