name: RandomUniform
summary: Uniform random values in [low, high) with the shape dims, identical on every run. Integer outputs are truncated.
family: custom
mnn: {op: RandomUniform, table: RandomUniform}
inputs: {dims: int32}
attributes:
  low: {type: float, field: low, default: 0}
  high: {type: float, field: high, default: 1}
  seed: {type: int, field: seed, default: 0}
  seed2: {type: int, field: seed2, default: 0}
require: {low < high: low must be less than high}
select: {field: type, enum: DataType, default: DT_FLOAT}
operations:
  DT_FLOAT: {output: float}
  DT_INT32: {output: int32}
  DT_UINT8: {output: uint8}
shape: dims.ravel()
functions: |
  // State n of the MINSTD generator is 16807^n modulo 2^31 - 1, so each thread can skip ahead.
  OPGEN_DEVICE uint32_t timesModulo(uint32_t a, uint32_t b) {
      const uint64_t product = static_cast<uint64_t>(a) * b;
      const uint32_t folded = static_cast<uint32_t>(product & 0x7fffffff) + static_cast<uint32_t>(product >> 31);
      return atMost(folded, folded - 0x7fffffff);
  }

  OPGEN_DEVICE uint32_t stateAt(uint32_t n) {
      uint32_t state = 1;
      for (uint32_t factor = 16807; n != 0; n >>= 1, factor = timesModulo(factor, factor)) {
          state = n & 1 ? timesModulo(state, factor) : state;
      }
      return state;
  }
kernels:
  draw:
    blocks: ceilDiv(output.count, 64 * kBlockSize)
    body: |
      const uint32_t first = blockIdx.x * 64 * kBlockSize + threadIdx.x;
      const uint32_t start = (wrap(seed) * 2654435761u + wrap(seed2) * 2246822519u) >> 1;
      const uint32_t leap = stateAt(kBlockSize);
      uint32_t state = stateAt(start + first + 1);
      for (uint32_t at = first; at < atMost(first + 64 * kBlockSize, output.count); at += kBlockSize) {
          const float share = fminf(static_cast<float>(state - 1) * 0x1p-31f, 0x1.fffffep-1f);
          output.set(at, times(share, high - low) + low);
          state = timesModulo(state, leap);
      }
reference: |
  states = np.array([pow(16807, (seed * 2654435761 + seed2 * 2246822519) % 2**32 // 2 + 1, 2**31 - 1)])
  while states.size < dims.prod():
      states = np.append(states, states * pow(16807, states.size, 2**31 - 1) % (2**31 - 1))
  shares = np.minimum((states[: dims.prod()] - 1).astype(np.float32) / 2**31, np.nextafter(np.float32(1), 0))
  return (shares * np.float32(np.float32(high) - low) + np.float32(low)).reshape(outputShape)
tolerance: 0
examples:
  - {dims: {values: [3, 27001]}, low: 3, high: 200}
  - {dims: {values: [2, 3, 5]}, high: 99, seed: 7, seed2: -1}
benchmarks:
  noise: {dims: {values: [32771, 1021]}}
