name: StridedSlice
summary: A slice with ends and steps, by NumPy's rules.
family: copy
mnn: {op: StridedSlice}
types: {T: [float, int32]}
inputs: {x: T}
output: T
attributes:
  starts: {type: starts}
  ends: {type: ends}
  steps: {type: steps}
  axes: {type: axes}
require: {"std::count(steps.begin(), steps.end(), 0) == 0": a step must not be zero}
compute:
  step: steps[k]
  start: std::clamp<int64_t>(starts[k] + (starts[k] < 0) * extent, -(step < 0), extent - (step < 0))
  size: >
    std::max<int64_t>(0, (std::clamp<int64_t>(ends[k] + (ends[k] < 0) * extent, -(step < 0), extent - (step < 0))
                          - start + step + (step < 0 ? 1 : -1)) / step)
reference: |
  index = [slice(None)] * x.ndim
  for axis, *bounds in zip(axes or range(x.ndim), starts, ends, steps):
      index[axis] = slice(*bounds)
  return x[tuple(index)]
