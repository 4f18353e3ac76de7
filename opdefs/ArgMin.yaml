name: ArgMin
summary: Index of the first minimum along an axis. Dense tensors only.
family: reduce
mnn: {op: ArgMin, table: ArgMax}
types: {T: [float, int32]}
inputs: {x: T}
output: int32
attributes:
  axis: {type: axis, field: axis, default: 0}
start: {float: INFINITY, int: INT32_MAX}
prefer: {float: "!(a >= b) && b == b", int: a < b}
reference: np.argmin(x, axis)
peer: x.argmin(axis)
