name: CaffeArgMax
summary: ArgMax of an NC4HW4 tensor. Returns the indices of the topK largest values as floats, followed by the values if outMaxVal is set.
family: topk
mnn: {op: ArgMax, table: ArgMax, format: NC4HW4, dense_result: axis}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, field: axis, default: 0}
  topK: {type: k, field: topK, default: 1}
  outMaxVal: {type: listsValues, field: outMaxVal, default: false}
  softmaxThreshold: {type: aboveChance, field: softmaxThreshold, default: false}
require:
  "axis != 0 || shape.size() == 4": axis 0 requires an input of rank 4
settings:
  axis: "axis != 0 ? axis : shape[3] > 1 ? 3 : shape[2] > 1 ? 2 : 1"
reference: |
  axis = axis or next((each for each in (3, 2) if x.shape[each] > 1), 1)
  ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
  indices = np.argsort(-ranks, axis, kind="stable").take(range(topK), axis)
  values = np.take_along_axis(x, indices, axis)
  dropped = softmaxThreshold & (values < np.float32(1 / x.shape[axis]))
  return np.concatenate([np.where(dropped, 0, each) for each in (indices, values)[: 1 + outMaxVal]], axis)
peer: x.topk(topK, axis)
tolerance: 0
