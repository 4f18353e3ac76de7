name: TopKV2
summary: The k largest or smallest values of each row, sorted, and their indices. Ties go to the lower index.
family: topk
mnn: {op: TopKV2, table: TopKV2}
types: {T: [float, int32]}
inputs: {x: T}
output: {values: T, indices: int32}
attributes:
  k: {type: k, default: 0}
  largest: {type: largest, field: largest, default: true}
reference: |
  ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
  indices = np.argsort(-ranks if largest else ranks, -1, kind="stable")[..., :k]
  return np.take_along_axis(x, indices, -1), indices
peer: x.topk(k, largest=largest)
tolerance: 0
