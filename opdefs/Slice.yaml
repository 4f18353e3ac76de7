name: Slice
summary: Slices the given axes by starts and sizes. A size of -1 extends to the end of the axis.
family: copy
mnn: {op: SliceTf}
types: {T: [float, int32, int16, uint16, int8, uint8]}
inputs: {x: T}
output: T
attributes:
  starts: {type: starts, input: 1}
  sizes: {type: sizes, input: 2}
  axes: {type: axes}
compute:
  start: "starts[k] < 0 ? std::max<int64_t>(starts[k] + extent, 0) : starts[k]"
  size: "sizes[k] == -1 ? extent - start : sizes[k]"
reference: |
  for axis, start, size in zip(axes or range(x.ndim), starts, sizes):
      x = np.moveaxis(np.moveaxis(x, axis, 0)[start:][: None if size == -1 else size], 0, axis)
  return x
peer: |
  for axis, start, size in zip(axes or range(x.ndim), starts, sizes):
      x = x.narrow(axis, start, size)
  return x.clone(memory_format=torch.contiguous_format)
