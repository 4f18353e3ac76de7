name: FloatToInt8
summary: Quantises with a per-channel or per-tensor scale and zero point. Ties round away from zero.
family: map
# The stock backend's int8 ops use a different storage layout for these tensors.
mnn: {op: FloatToInt8, table: QuantizedFloatParam, drop_in: false}
inputs: {x: float}
output: int8
attributes:
  tensorScale: {type: channels, field: tensorScale, default: 1}
  floatzeros: {type: channels, field: floatzeros, default: 0}
  zeroPoint: {type: int, field: zeroPoint, default: 0}
  clampMin: {type: int, field: clampMin, default: -128}
  clampMax: {type: int, field: clampMax, default: 127}
  bias: {type: int8_bias}
require: {floatzeros.empty() || zeroPoint == 0: floatzeros and zeroPoint must not both be set}
compute: static_cast<int>(roundf(fminf(fmaxf(fmaf(x, tensorScale, floatzeros + zeroPoint), clampMin), clampMax))) + bias
reference: |
  y = np.nan_to_num(np.float32(x * tensorScale + (floatzeros + zeroPoint)).astype(float), nan=clampMin)
  return np.trunc(y + np.copysign(0.5, y)).clip(clampMin, clampMax).astype(int) + bias
examples: [{x: [2, 3, 35], tensorScale: [20, -1, 0.5], zeroPoint: -7, clampMin: -30, clampMax: 41, bias: 128}]
