name: Starter  # names the op, its files and its classes
summary: A linear layer.
family: contraction  # a GEMM; with 'format: NC4HW4' under 'mnn', a convolution
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}
inputs: {x: T, weight: T, bias: "T?"}  # two operands and an optional bias
output: T
attributes:
  byRows: {type: bool, default: false}  # 'field: NAME' reads it from the table
# The planner's settings, as C++ expressions over the attributes.
settings: {transposeRight: byRows}
# The NumPy reference. An omitted optional input is None.
reference: x @ (weight.T if byRows else weight) + (0 if bias is None else bias)
# Test cases, with a shape for each input. Each runs with every tile configuration.
examples:
  - {x: [37, 600], weight: [19, 600], bias: [19], byRows: true}
  - {x: [5, 24], weight: [24, 40]}
