name: Softmax
summary: Softmax along any axis.
family: normalise
mnn: {op: Softmax, table: Axis}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, field: axis, default: -1}
settings: {softmax: true}
start: -FLT_MAX
combine: fmaxf(a, b)
deviation: __expf(x - centre)
recentre: total * __expf(shift)
# A row of -inf gives zeros. Masked rows can overflow to -inf in fp16, and NaN would propagate to other tokens.
scale: "total == 0 ? 0.0f : 1.0f / total"
reference: |
  e = np.exp(x - x.max(axis, keepdims=True, initial=np.finfo(np.float32).min))
  total = e.sum(axis, keepdims=True)
  return np.where(total == 0, 0, e / total)
peer: x.softmax(axis)
tolerance: {relative: 64}
