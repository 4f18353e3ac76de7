name: PReLU
summary: Multiplies negative values by a per-channel or per-tensor slope.
family: map
mnn: {op: PReLU, table: PRelu}
inputs: {x: float}
output: float
attributes:
  slope: {type: channels, field: slope, default: 0}
compute: "x < 0 ? x * slope : x"
reference: np.where(x < 0, x * slope, x)
