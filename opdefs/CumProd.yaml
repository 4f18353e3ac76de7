name: CumProd
summary: Cumulative product along an axis. MNN lowers it to a While, which calls this op's kernels.
family: scan
mnn: {op: CumProd, table: Axis}
types: {T: [float, int32]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, field: axis, default: 0}
start: 1
combine: wrap(a) * b
reference: x.cumprod(axis)
peer: x.cumprod(axis, dtype=x.dtype)
samples: [1, -1]
