name: UnravelIndex
summary: Converts flat indices into coordinates in the shape dims, with one output row per axis.
family: custom
mnn: {op: UnravelIndex}
inputs: {indices: int32, dims: int32}
output: int32
shape: (dims.size, indices.size) if indices.ndim else (dims.size,)
coordinates: {axis: dims.count, item: indices.count}
compute: |
  int32_t rest = indices[item];
  for (int later = dims.count - 1; later > axis; --later) {
      rest = quotient(rest, dims[later]);
  }
  return axis == 0 ? rest : truncatedMod(rest, dims[axis]);
reference: np.reshape(np.unravel_index(indices, dims), outputShape)
examples:
  - {indices: {shape: [3, 1001], within: [0, 2310]}, dims: {values: [2, 3, 5, 7, 11]}}
  - {indices: {values: [2147395599, 0, 16777217]}, dims: {values: [46340, 46340]}}
  - {indices: 41, dims: {values: [7, 6]}}
benchmarks:
  images: {indices: {shape: [8388608], within: [0, 16777216]}, dims: {values: [64, 512, 512]}}
