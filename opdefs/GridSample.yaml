name: GridSample
summary: Samples an image or a volume at the coordinates in grid. A paddingMode of CUBE is treated as CLAMP.
family: resample
mnn: {op: GridSample, table: GridSample, format: NC4HW4}
types: {T: [float]}
inputs: {x: T, grid: T}
output: T
attributes:
  paddingMode: {type: enum, field: paddingMode, enum: BorderMode, values: [ZEROS, CLAMP, REFLECTION, CUBE]}
  alignCorners: {type: bool, field: alignCorners, default: false}
  backward: {type: bool, field: backward, default: false}
require:
  "!backward": the backward pass is not supported
settings:
  cornersAligned: alignCorners
  zeroOutside: paddingMode == ZEROS
  reflects: paddingMode == REFLECTION
select: {field: mode, enum: SampleMode, default: BILINEAR}
operations:
  BILINEAR: {taps: 2, first: floorf(t), weight: 1 - d}
  NEAREST: {taps: 1, first: rintf(t), weight: 1}
reference: |
  extents = np.array(x.shape[2:], np.float32)
  if paddingMode == "REFLECTION":
      grid = 1 - np.abs((grid.astype(np.float32) + 1).astype(float) % 4 - 2)
  t = grid[..., ::-1].astype(np.float32) * ((extents - alignCorners) / 2) + (extents - 1) / 2
  base = (np.rint(t) if mode == "NEAREST" else np.floor(t)).astype(int)
  batch = np.arange(len(x)).reshape(-1, *[1] * len(extents))
  total = 0
  for corner in np.ndindex((1 if mode == "NEAREST" else 2,) * len(extents)):
      place = (base + corner).clip(0, extents.astype(int) - 1)
      weight = 1 if mode == "NEAREST" else (1 - np.abs(base + corner - t)).prod(-1)
      weight = weight * ((place == base + corner).all(-1) | (paddingMode != "ZEROS"))
      total = total + np.moveaxis(x, 1, -1)[(batch, *np.moveaxis(place, -1, 0))] * weight[..., None]
  return np.moveaxis(total, -1, 1)
peer: torch.nn.functional.grid_sample(x, grid, mode.lower(), align_corners=alignCorners)
tolerance: 32
variations:
  zeros: {}
  aligned_zeros: {alignCorners: true}
  edges: {paddingMode: CLAMP}
  aligned_edges: {paddingMode: CLAMP, alignCorners: true}
  reflected: {paddingMode: REFLECTION}
  reflected_aligned: {paddingMode: REFLECTION, alignCorners: true}
