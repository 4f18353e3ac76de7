name: Raster
summary: Assembles a tensor from strided regions. MNN lowers slices, transposes, concats and pads to it.
family: copy
mnn: {op: Raster}
types: {T: [float, int32, int16, uint16, int8, uint8]}
inputs: {sources: T...}
output: T
attributes:
  regions: {type: regions}
  shape: {type: shape}
  overlap: {type: overlap}
reference: |
  out = np.zeros(math.prod(shape), sources[0].dtype)
  for region in regions:
      grid = np.indices(region.size, sparse=True)
      source = region.source_offset + sum(i * s for i, s in zip(grid, region.source_stride))
      target = region.target_offset + sum(i * s for i, s in zip(grid, region.target_stride))
      values = sources[region.input].reshape(-1)[source]
      summed = tuple(a for a in range(3) if region.target_stride[a] == 0 and region.size[a] > 1)
      if summed and values.size:
          values, target = values.sum(summed), target.max(summed)
      out[target] = values
  return out.reshape(shape)
