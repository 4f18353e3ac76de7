name: Starter  # names the op, its files and its classes
summary: Min pooling over square windows, or over the whole image.
family: window  # a sliding-window reduction over each channel
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter, format: NC4HW4}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  radius: {type: int, default: 1}  # 'field: NAME' reads it from the table
  whole: {type: bool, default: false}
# The planner's settings, as C++ expressions over the attributes and the input's shape.
settings:
  global: whole
  kernelY: 2 * radius + 1
  kernelX: 2 * radius + 1
  top: radius
  left: radius
  bottom: radius
  right: radius
start: INFINITY  # the identity of 'combine'
combine: minimum(a, b)
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: |
  if whole:
      return x.min((2, 3), keepdims=True)
  padded = np.pad(x, [(0, 0), (0, 0), (radius, radius), (radius, radius)], constant_values=np.inf)
  return np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2, (2, 3)).min((4, 5))
# Attribute sets, each tested on all of the family's input shapes. Together they must launch every kernel.
variations:
  small: {radius: 1}
  wide: {radius: 2}
  whole: {whole: true}
