name: LayerNorm
summary: Layer, group or RMS normalisation. With a residual, it returns x + residual and its normalisation.
family: normalise
mnn: {op: LayerNorm, table: LayerNorm}
types: {T: [float]}
inputs: {x: T, residual: "T?"}
output: {result: T, norm: "T?"}
attributes:
  axis: {type: trailing, field: axis}
  group: {type: groups, field: group, default: 1}
  epsilon: {type: epsilon, field: epsilon, default: 1e-5}
  useRMSNorm: {type: uncentred, field: useRMSNorm, default: false}
  gamma: {type: gain, field: gamma}
  beta: {type: bias, field: beta}
  external: {type: ints, field: external}
require:
  "external.empty() || !gamma.empty()": gamma and beta in an external file are not supported
start: 0
combine: a + b
centre: a / n
deviation: x - centre
measure: d * d
recentre: total + n * shift * shift
scale: rsqrtf(total / n + epsilon)
reference: |
  total = x if residual is None else x + residual
  rows = total.reshape(-1, math.prod(x.shape[1:]) // group if group > 1 else math.prod(x.shape[x.ndim - len(axis) :]))
  rows = rows - (0 if useRMSNorm else rows.mean(1, keepdims=True))
  rows = rows / np.sqrt(np.square(rows).mean(1, keepdims=True) + epsilon)
  norm = (rows * gamma + beta if gamma else rows).reshape(x.shape)
  return norm if residual is None else (total, norm)
peer: |
  total = x if residual is None else x + residual
  functional = torch.nn.functional
  return functional.rms_norm(total, gamma.shape, gamma) if useRMSNorm else functional.layer_norm(total, gamma.shape, gamma, beta)
tolerance: 32
