name: BinaryOp
summary: Elementwise binary function with broadcasting. An activationType of 1 applies a ReLU to the result.
family: map
mnn: {op: BinaryOp, table: BinaryOp}
types: {T: [float, int32]}
inputs: {a: T, b: T}
output: T
attributes:
  activationType: {type: int, field: activationType, default: 0}
then:
  compute: "activationType == 1 && y < 0 ? 0 : y"
  reference: np.maximum(y, 0) if activationType == 1 else y
examples: [{a: [999], b: [999], activationType: 1}]
select: {field: opType, enum: BinaryOpOperation}
operations:
  ADD:
    compute: wrap(a) + b
    reference: a + b
    peer: a + b
    role: {is: sum, low: "activationType == 1 ? 0 : -INFINITY"}
  SUB: {compute: wrap(a) - b, reference: a - b, peer: a - b}
  MUL:
    compute: wrap(a) * b
    reference: a * b
    peer: a * b
    role: {is: product, low: "activationType == 1 ? 0 : -INFINITY"}
  REALDIV:
    compute: {float: a / b, int: "quotient(a, b)"}
    reference: {float: a / b, int: np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b))}
    peer: a / b
    role: {is: quotient, when: activationType != 1}
  DIV: REALDIV
  FLOORDIV: {compute: "flooredQuotient(a, b)", reference: {float: np.floor(a / b), int: a // b}, peer: a // b}
  # On integers, MNN's FLOORMOD is the truncated remainder and its MOD the floored one.
  FLOORMOD:
    compute: {float: "flooredMod(a, b)", int: "truncatedMod(a, b)"}
    reference: {float: "np.mod(a, b)", int: "np.fmod(a, b)"}
    peer: a % b
  MOD:
    compute: {float: "truncatedMod(a, b)", int: "flooredMod(a, b)"}
    reference: {float: "np.fmod(a, b)", int: "np.mod(a, b)"}
    peer: a.fmod(b)
  POW:
    compute: {float: "realPower<T>(a, b)", int: "power(a, b)"}
    reference: {float: a**b, int: "np.where(b >= 0, a ** np.abs(b), (np.abs(a) == 1) * a ** (b % 2))"}
    peer: a**b
  MINIMUM: {compute: "minimum(a, b)", reference: "np.minimum(a, b)", peer: a.minimum(b)}
  MAXIMUM: {compute: "maximum(a, b)", reference: "np.maximum(a, b)", peer: a.maximum(b)}
  MIN_TEMP: MINIMUM
  MAX_TEMP: MAXIMUM
  SquaredDifference: {compute: (wrap(a) - b) * (wrap(a) - b), reference: np.square(a - b)}
  ATAN2: {types: {T: [float]}, compute: "atan2f(a, b)", reference: "np.arctan2(a, b)", peer: a.atan2(b)}
  MUL_SILU: {types: {T: [float]}, compute: a * (b * sigmoid(b)), reference: a * (b / (1 + np.exp(-b))), tolerance: 8}
  GREATER: {output: bool, compute: a > b, reference: "np.greater(a, b)"}
  GREATER_EQUAL: {output: bool, compute: a >= b, reference: "np.greater_equal(a, b)"}
  LESS: {output: bool, compute: a < b, reference: "np.less(a, b)"}
  LESS_EQUAL: {output: bool, compute: a <= b, reference: "np.less_equal(a, b)"}
  EQUAL: {output: bool, compute: a == b, reference: "np.equal(a, b)"}
  NOTEQUAL: {output: bool, compute: a != b, reference: "np.not_equal(a, b)"}
  LOGICALOR: {types: {T: [int32]}, compute: a || b, reference: "np.logical_or(a, b)"}
  LOGICALXOR: {types: {T: [int32]}, compute: a != b, reference: (a ^ b) != 0}
  BITWISE_AND: {types: {T: [int32]}, compute: a & b, reference: "np.bitwise_and(a, b)"}
  BITWISE_OR: {types: {T: [int32]}, compute: a | b, reference: "np.bitwise_or(a, b)"}
  BITWISE_XOR: {types: {T: [int32]}, compute: a ^ b, reference: "np.bitwise_xor(a, b)"}
  LEFTSHIFT: {types: {T: [int32]}, compute: "wrap(b) < 32 ? wrap(a) << b : 0", reference: "np.left_shift(a, b)"}
  RIGHTSHIFT: {types: {T: [int32]}, compute: "a >> minimum(wrap(b), 31u)", reference: "np.right_shift(a, b)"}
