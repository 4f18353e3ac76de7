name: musa
title: Moore Threads MUSA
namespace: MUSA
class_prefix: Musa
forward: {enum: MNN_FORWARD_MUSA, value: 15}
headers: {runtime: musa_runtime.h, half: musa_fp16.h}
api: {prefix: musa}
masked_shuffles: true
sdk:
  compiler: mcc
  # Without both flags mcc may compile a .cu file as CUDA.
  flags: [-x, musa, -mtgpu]
  architecture_flag: --offload-arch=
  architectures: [mp_21, mp_22, mp_31]
  architectures_variable: MUSA_ARCHITECTURES
  root_variables: [MUSA_HOME, MUSA_PATH]
  roots: [/usr/local/musa, /opt/musa]
  library: musart
