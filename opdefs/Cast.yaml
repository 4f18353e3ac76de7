name: Cast
summary: Type conversion. Floats are truncated and clamped to int32, and conversions to narrower integers wrap.
family: map
mnn: {op: Cast, table: CastParam}
types: {T: [float, int32, int8, uint8]}
inputs: {x: T}
compute: toInteger(x)
reference: np.clip(np.nan_to_num(np.trunc(x)), -(2**31), 2**31 - 1).astype(np.int64)
select: {field: dstT, enum: DataType}
operations:
  DT_INT32: {output: int32, peer: x.int(), role: conversion}
  DT_INT64: DT_INT32
  DT_INT8: {output: int8, peer: x.to(torch.int8)}
  DT_UINT8: {output: uint8}
  DT_BOOL: {output: bool, compute: x != 0, reference: x.astype(bool)}
  DT_FLOAT: {output: float, compute: static_cast<float>(x), reference: x, role: conversion}
  DT_DOUBLE: DT_FLOAT
