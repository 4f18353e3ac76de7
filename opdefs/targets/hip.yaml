name: hip
title: AMD HIP
namespace: HIP
class_prefix: Hip
# MNN has no forward type for HIP, so this is the first one reserved for user backends.
forward: {enum: MNN_FORWARD_USER_0, value: 8}
headers: {runtime: hip/hip_runtime.h, half: hip/hip_fp16.h}
api:
  prefix: hip
  irregular: {DeviceProp: hipDeviceProp_t, MallocHost: hipHostMalloc}
# The _sync forms are missing before ROCm 6.2, and take a 64-bit mask after.
masked_shuffles: false
# HIP requires gridDim.x * blockDim.x to be less than 2^32, and a block has 256 threads.
max_blocks: 16777215
sdk:
  compiler: hipcc
  flags: [-x, hip]
  # Without this, hipcc delegates to nvcc if it finds one.
  environment: [HIP_PLATFORM=amd]
  architecture_flag: --offload-arch=
  # MI200, MI300, MI350, RX 6800 and 6900, RX 7000, RX 9000. Those that the compiler rejects are skipped.
  architectures: [gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1200, gfx1201]
  detector: rocm_agent_enumerator
  architectures_variable: CMAKE_HIP_ARCHITECTURES
  root_variables: [ROCM_PATH, HIP_PATH]
  roots: [/opt/rocm]
  library: amdhip64
  host_defines: [__HIP_PLATFORM_AMD__]
