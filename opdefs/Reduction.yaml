name: Reduction
summary: Reduces the axes in dim, or all axes if dim is empty. Dense tensors only.
family: reduce
mnn: {op: Reduction, table: ReductionParam}
types: {T: [float, int32]}
inputs: {x: T}
output: T
attributes:
  dim: {type: axes, field: dim}
  keepDims: {type: keep, field: keepDims, default: false}
start: 0
combine: wrap(a) + b
samples: whole
select: {field: operation, enum: ReductionType}
operations:
  SUM:
    reference: x.sum(tuple(dim) or None, keepdims=keepDims)
    peer: x.sum(dim)
  ASUM:
    element: {float: fabsf(x), int: "x < 0 ? 0 - wrap(x) : wrap(x)"}
    reference: np.abs(x).sum(tuple(dim) or None, keepdims=keepDims)
  SUMSQ:
    element: wrap(x) * x
    reference: np.square(x).sum(tuple(dim) or None, keepdims=keepDims)
  MEAN:
    finish: {float: a / n, int: "quotient(a, n)"}
    reference: |
      total = x.sum(tuple(dim) or None, keepdims=keepDims)
      mean = total / (x.size // max(total.size, 1))
      return mean if x.dtype.kind == "f" else np.nan_to_num(np.trunc(mean))
    peer: x.mean(dim)
  MAXIMUM:
    start: {float: -INFINITY, int: INT32_MIN}
    combine: maximum(a, b)
    reference: x.max(tuple(dim) or None, keepdims=keepDims, initial=-np.inf if x.dtype.kind == "f" else -(2**31))
    peer: x.amax(dim)
    samples: finite
  MINIMUM:
    start: {float: INFINITY, int: INT32_MAX}
    combine: minimum(a, b)
    reference: x.min(tuple(dim) or None, keepdims=keepDims, initial=np.inf if x.dtype.kind == "f" else 2**31 - 1)
    samples: finite
  PROD:
    start: 1
    combine: wrap(a) * b
    reference: x.prod(tuple(dim) or None, keepdims=keepDims)
    samples: [1, -1, 3, 5]
  ANY:
    types: {T: [int32]}
    element: x > 0
    combine: a | b
    reference: (x > 0).any(tuple(dim) or None, keepdims=keepDims)
    samples: [0, 5, -3]
  ALL:
    types: {T: [int32]}
    start: 1
    element: x != 0
    combine: a & b
    reference: x.all(tuple(dim) or None, keepdims=keepDims)
    samples: [6, 0, -3]
