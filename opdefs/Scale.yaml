name: Scale
summary: Applies a per-channel scale and bias.
family: map
mnn: {op: Scale, table: Scale}
inputs: {x: float}
output: float
attributes:
  scaleData: {type: channels, field: scaleData, default: 1}
  biasData: {type: channels, field: biasData, default: 0}
compute: fmaf(x, scaleData, biasData)
reference: x * scaleData + biasData
role: affine
examples: [{x: [2, 3, 35], scaleData: [2, -1, 0.5], biasData: [0.25, 7, -3]}]
