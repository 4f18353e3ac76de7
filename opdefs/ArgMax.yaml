name: ArgMax
summary: Index of the first maximum along an axis. Dense tensors only.
family: reduce
mnn: {op: ArgMax, table: ArgMax}
types: {T: [float, int32]}
inputs: {x: T}
output: int32
attributes:
  axis: {type: axis, field: axis, default: 0}
start: {float: -INFINITY, int: INT32_MIN}
prefer: {float: "!(a <= b) && b == b", int: a > b}
reference: np.argmax(x, axis)
peer: x.argmax(axis)
