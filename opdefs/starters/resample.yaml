name: Starter  # names the op, its files and its classes
summary: Upsamples an image by an integer factor, with linear interpolation.
family: resample  # interpolates an image at a constant step, or at the coordinates in a grid
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter, format: NC4HW4}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  factor: {type: int, default: 2}  # 'field: NAME' reads it from the table
require: {factor > 0: factor must be positive}  # otherwise the op is reported as unsupported, with this message
# The planner's settings, as C++ expressions over the attributes and the input's shape.
settings: {stepY: 1.0f / factor, stepX: 1.0f / factor}
taps: 2  # filter taps per axis
first: floorf(t)  # the first tap for the source coordinate t
weight: 1 - d  # the weight of a tap at distance d
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: |
  for axis in (2, 3):
      places = np.arange(x.shape[axis] * factor) / factor
      x = np.apply_along_axis(lambda line: np.interp(places, np.arange(line.size), line), axis, x)
  return x
tolerance: 32  # in float32 epsilons
# Attribute sets, each tested on all of the family's input shapes.
variations:
  doubled: {factor: 2}
  quadrupled: {factor: 4}
