name: LeakyRelu
summary: Scales the negative values.
replaces: ReLU
family: map
mnn: {op: ReLU, table: Relu}
inputs: {x: float}
output: float
attributes:
  slope: {type: float, field: slope, default: 0}
compute: "x < 0 ? x * slope : x"
reference: np.where(x < 0, x * slope, x)
examples:
  - {x: [3, 1001], slope: 0.25}
