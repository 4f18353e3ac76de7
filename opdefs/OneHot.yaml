name: OneHot
summary: One-hot encoding. Inserts an axis of length depth, with `on` at each index and `off` elsewhere.
family: custom
mnn: {op: OneHot, table: OneHotParam}
types: {T: [float, int32]}
inputs: {indices: int32, depth: int32, on: T, off: T}
output: T
attributes:
  axis: {type: int, field: axis, default: -1}
require:
  axis >= -output.rank && axis < output.rank: axis must be within the output's rank
  on.count > 0 && off.count > 0: on and off must not be empty
shape: np.insert(np.array(indices.shape, int), axis % (indices.ndim + 1), depth.item())
let:
  split: (axis + output.rank) % output.rank
  inside: extentsOf(indices, split)
coordinates: {outer: "extentsOf(indices, 0, split)", hot: "output.shape[split]", inner: inside}
compute: "indices[outer * inside + inner] == hot ? on[0] : off[0]"
reference: np.moveaxis(np.where(indices[..., None] == np.arange(depth), on, off), -1, axis)
tolerance: 0
examples:
  - {indices: {shape: [7, 9], within: [-2, 39]}, depth: 37, on: 5, off: -1}
  - {indices: {shape: [3, 11, 13], within: [-1, 6]}, depth: 5, on: 1, off: 0, axis: 1}
  - {indices: {shape: [180001], within: [0, 3]}, depth: 3, on: 0.25, off: 0.5, axis: 0}
  - {indices: 2, depth: 4, on: 1, off: 0}
benchmarks:
  classes: {indices: {shape: [32768], within: [0, 1000]}, depth: 1000, on: 1, off: 0}
  channels_odd: {indices: {shape: [7, 513, 513], within: [0, 21]}, depth: 21, on: 1, off: 0, axis: 1}
