name: Int8ToFloat
summary: Dequantises with a per-channel or per-tensor scale and zero point.
family: map
# The stock backend's int8 ops use a different storage layout for these tensors.
mnn: {op: Int8ToFloat, table: QuantizedFloatParam, drop_in: false}
inputs: {x: int8}
output: float
attributes:
  tensorScale: {type: channels, field: tensorScale, default: 1}
  floatzeros: {type: channels, field: floatzeros, default: 0}
  zeroPoint: {type: int, field: zeroPoint, default: 0}
  bias: {type: int8_bias}
require: {floatzeros.empty() || zeroPoint == 0: floatzeros and zeroPoint must not both be set}
compute: (static_cast<int8_t>(x - bias) - (floatzeros + zeroPoint)) * tensorScale
reference: ((x - bias + 128) % 256 - 128 - floatzeros - zeroPoint) * tensorScale
examples: [{x: [2, 3, 35], tensorScale: [2, -1, 0.5], zeroPoint: -7, bias: 128}]
