name: ReLU
summary: Multiplies negative values by slope.
family: map
mnn: {op: ReLU, table: Relu}
inputs: {x: float}
output: float
attributes:
  slope: {type: float, field: slope, default: 0}
compute: "x < 0 ? (slope == 0 ? 0 : x * slope) : x"
reference: np.where(x < 0, x * slope, x) if slope else np.maximum(x, 0)
peer: x.relu()
role: {is: clamp, low: 0, when: slope == 0}
examples: [{x: [3, 1001], slope: 0.25}]
