name: Where
summary: Coordinates of the positive elements, in row-major order. Any remaining output rows are zeros.
family: custom
mnn: {op: Where}
types: {T: [float, int32, uint8]}
inputs: {x: T}
output: int32
attributes:
  rows: {type: int, default: -1}  # for `run`; the default is the number of positive elements
require:
  output.rank == 2 && output.shape[1] == x.rank: the output must have one column per axis of x
shape: (np.count_nonzero(x > 0) if rows < 0 else rows, x.ndim)
let:
  # Each block processes one span of x. With at most 2048 spans, each block sums the preceding counts itself.
  span: std::max<int64_t>(roundUp(ceilDiv(x.count, 2048), 4 * kBlockSize), 4 * kBlockSize)
  spans: std::max<int64_t>(ceilDiv(x.count, span), 1)
scratch: {found: spans}
kernels:
  tally:
    blocks: spans
    body: |
      const uint32_t end = atMost((blockIdx.x + 1) * span, x.count);
      int32_t own = 0;
      #pragma unroll 4
      for (uint32_t at = blockIdx.x * span + threadIdx.x; at < end; at += kBlockSize) {
          own += x[at] > 0;
      }
      const int32_t total = sumAlongBlock(own).total;
      if (threadIdx.x == 0) {
          found[blockIdx.x] = total;
      }
  list:
    blocks: spans
    body: |
      int32_t earlier = 0;
      int32_t all = 0;
      for (uint32_t block = threadIdx.x; block < gridDim.x; block += kBlockSize) {
          earlier += block < blockIdx.x ? found[block] : 0;
          all += found[block];
      }
      int32_t done = sumAlongBlock(earlier).total;
      const uint32_t used = minimum(sumAlongBlock(all).total, output.shape[0]) * x.rank;
      const uint32_t thread = blockIdx.x * kBlockSize + threadIdx.x;
      for (uint32_t at = used + thread; at < wrap(output.count); at += gridDim.x * kBlockSize) {
          output.set(at, 0);
      }

      // A tile's indices are compacted in shared memory first, so that the stores are coalesced.
      __shared__ uint32_t indices[4 * kBlockSize];
      const uint32_t end = atMost((blockIdx.x + 1) * span, x.count);
      for (uint32_t tile = blockIdx.x * span; tile < end; tile += 4 * kBlockSize) {
          const uint32_t first = tile + 4 * threadIdx.x;
          bool above[4];
          for (int k = 0; k < 4; ++k) {
              above[k] = x[atMost(first + k, x.count - 1)] > 0 && first + k < wrap(x.count);
          }
          Prefix<int32_t> prefix = sumAlongBlock(above[0] + above[1] + above[2] + above[3]);
          for (int k = 0; k < 4; ++k) {
              if (above[k]) {
                  indices[prefix.before++] = first + k;
              }
          }
          __syncthreads();
          for (int row = threadIdx.x; row < minimum(prefix.total, output.shape[0] - done); row += kBlockSize) {
              uint32_t rest = indices[row];
              for (int axis = x.rank - 1; axis > 0; rest /= x.shape[axis--]) {
                  output.set((done + row) * x.rank + axis, rest % x.shape[axis]);
              }
              output.set((done + row) * x.rank, rest);
          }
          done += prefix.total;
      }
reference: np.concatenate([np.argwhere(x > 0), np.zeros(outputShape, int)])[:outputShape[0]]
peer: torch.nonzero_static(x > 0, size=outputShape[0])
samples: any
examples:
  - {x: [3, 37, 41]}
  - {x: [5, 7], rows: 35}
  - {x: [2003], rows: 9}
  - {x: [0, 3], rows: 2}
  - {x: {shape: [1025], values: [1]}}
  - {x: {shape: [3, 700001], values: [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]}}
benchmarks:
  half_odd: {x: [4099, 4093]}
