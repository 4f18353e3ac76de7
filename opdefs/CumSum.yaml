name: CumSum
summary: Cumulative sum along an axis. MNN lowers it to a While, which calls this op's kernels.
family: scan
mnn: {op: CumSum, table: CumSum}
types: {T: [float, int32]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, input: 1, default: 0}
  exclusive: {type: exclusive, field: exclusive, default: false}
  reverse: {type: reverse, field: reverse, default: false}
start: 0
combine: wrap(a) + b
reference: |
  flipped = axis if reverse else ()
  return np.flip(np.flip(x, flipped).cumsum(axis), flipped) - (x if exclusive else 0)
peer: x.cumsum(axis, dtype=x.dtype)
samples: [0, 1, -2, 3]
