name: ReLU6
summary: Clamps to [minValue, maxValue].
family: map
mnn: {op: ReLU6, table: Relu6}
inputs: {x: float}
output: float
attributes:
  minValue: {type: float, field: minValue, default: 0}
  maxValue: {type: float, field: maxValue, default: 6}
compute: minimum(maximum(x, minValue), maxValue)
reference: np.clip(x, minValue, maxValue)
peer: x.clamp(minValue, maxValue)
role: {is: clamp, low: minValue, high: maxValue}
examples: [{x: [3, 1001], minValue: -1.5, maxValue: 0.25}]
