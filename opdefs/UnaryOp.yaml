name: UnaryOp
summary: Elementwise unary function.
family: map
mnn: {op: UnaryOp, table: UnaryOp}
types: {T: [float]}
inputs: {x: T}
output: T
select: {field: opType, enum: UnaryOpOperation}
operations:
  ABS:
    types: {T: [float, int32]}
    compute: {float: fabsf(x), int: "x < 0 ? 0 - wrap(x) : wrap(x)"}
    reference: np.abs(x)
    peer: x.abs()
  NEG: {types: {T: [float, int32]}, compute: -wrap(x), reference: np.negative(x), peer: -x}
  SQUARE: {types: {T: [float, int32]}, compute: wrap(x) * x, reference: np.square(x), peer: x.square()}
  SIGN: {types: {T: [float, int32]}, compute: (x > 0) - (x < 0), reference: np.sign(np.nan_to_num(x)), peer: x.sign()}
  FLOOR: {compute: floorf(x), reference: np.floor(x), peer: x.floor()}
  CEIL: {compute: ceilf(x), reference: np.ceil(x), peer: x.ceil()}
  ROUND: {compute: roundf(x), reference: "np.copysign(np.floor(np.abs(x) + 0.5), x)", peer: x.round()}
  SQRT: {compute: sqrtf(x), reference: np.sqrt(x), peer: x.sqrt()}
  RSQRT: {compute: rsqrtf(x), reference: 1 / np.sqrt(x), peer: x.rsqrt()}
  RECIPROCAL: {compute: 1.0f / x, reference: np.reciprocal(x), peer: x.reciprocal()}
  EXP: {compute: expf(x), reference: np.exp(x), peer: x.exp()}
  EXPM1: {compute: expm1f(x), reference: np.expm1(x), peer: x.expm1()}
  LOG: {compute: logf(x), reference: np.log(x), peer: x.log()}
  LOG1P: {compute: log1pf(x), reference: np.log1p(x), peer: x.log1p()}
  SIN: {compute: sinf(x), reference: np.sin(x), peer: x.sin()}
  COS: {compute: cosf(x), reference: np.cos(x), peer: x.cos()}
  TAN: {compute: tanf(x), reference: np.tan(x), peer: x.tan()}
  ASIN: {compute: asinf(x), reference: np.arcsin(x), peer: x.asin()}
  ACOS: {compute: acosf(x), reference: np.arccos(x), peer: x.acos()}
  ATAN: {compute: atanf(x), reference: np.arctan(x), peer: x.atan()}
  SINH: {compute: sinhf(x), reference: np.sinh(x), peer: x.sinh()}
  COSH: {compute: coshf(x), reference: np.cosh(x), peer: x.cosh()}
  TANH: {compute: tanhf(x), reference: np.tanh(x), peer: x.tanh(), role: activation}
  ASINH: {compute: asinhf(x), reference: np.arcsinh(x), peer: x.asinh()}
  ACOSH: {compute: acoshf(x), reference: np.arccosh(x), peer: x.acosh()}
  ATANH: {compute: atanhf(x), reference: np.arctanh(x), peer: x.atanh()}
  ERF: {compute: erff(x), reference: "np.vectorize(math.erf, 'd')(x)", peer: x.erf()}
  ERFC: {compute: erfcf(x), reference: "np.vectorize(math.erfc, 'd')(x)", peer: x.erfc()}
  ERFINV:
    compute: erfinvf(x)
    reference: |
      from statistics import NormalDist
      inside = np.vectorize(NormalDist().inv_cdf, "d")(np.where(np.abs(x) < 1, (x + 1) / 2, 0.5)) / math.sqrt(2)
      return np.where(np.abs(x) < 1, inside, np.arctanh(x))
    peer: x.erfinv()
  SIGMOID: {compute: sigmoid(x), reference: "np.exp(-np.logaddexp(0, -x))", peer: x.sigmoid(), role: activation}
  SILU: {compute: x * sigmoid(x), reference: x / (1 + np.exp(-x)), peer: torch.nn.functional.silu(x), role: activation}
  BNLL:
    compute: maximum(x, 0.0f) + log1pf(expf(-fabsf(x)))
    reference: np.logaddexp(0, x)
    peer: torch.nn.functional.softplus(x)
  HARDSWISH:
    compute: x * fminf(fmaxf(fmaf(x, 1.0f / 6, 0.5f), 0.0f), 1.0f)
    reference: x * np.clip(x + 3, 0, 6) / 6
    peer: torch.nn.functional.hardswish(x)
    role: activation
  GELU:
    compute: x * sigmoid(x * fmaf(x * x, 0.07135482f, 1.5957691f))
    reference: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    peer: torch.nn.functional.gelu(x, approximate="tanh")
    role: activation
  GELU_STANDARD:
    compute: 0.5f * x * (1.0f + erff(x * 0.70710678f))
    reference: x / 2 * np.vectorize(math.erfc, "d")(-x / math.sqrt(2))
    peer: torch.nn.functional.gelu(x)
    role: activation
