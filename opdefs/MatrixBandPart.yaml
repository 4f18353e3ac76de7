name: MatrixBandPart
summary: Keeps `lower` subdiagonals and `upper` superdiagonals, or all if negative, and zeroes the rest.
family: custom
mnn: {op: MatrixBandPart}
types: {T: [float, int32]}
inputs: {x: T, lower: int32, upper: int32}
output: T
require:
  x.rank >= 2 && x.count == output.count: x must have a rank of at least 2
  lower.count > 0 && upper.count > 0: lower and upper must not be empty
shape: x.shape
coordinates: {matrix: "extentsOf(x, 0, x.rank - 2)", row: "x.shape[x.rank - 2]", column: "x.shape[x.rank - 1]"}
compute: "wrap(maximum(row - column, 0)) <= wrap(lower[0]) && wrap(maximum(column - row, 0)) <= wrap(upper[0]) ? x[i] : 0"
reference: |
  x = np.triu(x, -lower) if lower >= 0 else x
  return np.tril(x, upper) if upper >= 0 else x
tolerance: 0
samples: any
examples:
  - {x: [3, 5, 37, 41], lower: 2, upper: 7}
  - {x: [64, 64], lower: -1, upper: 0}
  - {x: [2, 101, 1], lower: 3, upper: -1}
  - {x: [9, 3], lower: 0, upper: 0}
benchmarks:
  causal: {x: [32, 1024, 1024], lower: -1, upper: 0}
  whole_odd: {x: [33, 1021, 1021], lower: -1, upper: -1}
