name: Histogram
summary: Counts the values in [low, high] in equal-width bins. A non-negative channel selects one index of the last axis.
family: custom
mnn: {op: Histogram, table: ArgMax}
types: {T: [float, int32, uint8]}
inputs: {x: T}
output: float
attributes:
  bins: {type: int, field: outMaxVal, default: 256}
  low: {type: int, field: softmaxThreshold, default: 0}
  high: {type: int, field: topK, default: 255}
  channel: {type: int, field: axis, default: -1}
require:
  low < high && bins == output.count: low must be less than high
  channel < 0 || (x.rank > 0 && channel < x.shape[x.rank - 1]): channel must be less than the extent of the last axis
shape: (bins,)
let:
  stride: "channel < 0 ? 1 : x.shape[x.rank - 1]"
  # Each block counts in shared memory if the bins fit. Small histograms are replicated to reduce atomic contention.
  copies: std::min(4096 / std::max(bins, 1), 32)
scratch: {totals: bins}
kernels:
  clear:
    blocks: ceilDiv(bins, kBlockSize)
    body: |
      if (const int bin = blockIdx.x * kBlockSize + threadIdx.x; bin < bins) {
          totals[bin] = 0;
      }
  tally:
    blocks: std::min<int64_t>(ceilDiv(x.count / stride, 16 * kBlockSize), 1024)
    body: |
      __shared__ int32_t own[4096];
      for (int slot = threadIdx.x; slot < bins * copies; slot += kBlockSize) {
          own[slot] = 0;
      }
      __syncthreads();
      const float scale = static_cast<float>(bins) / (static_cast<float>(high) - static_cast<float>(low));
      const uint32_t copy = copies > 0 ? threadIdx.x % copies : 0;
      const uint32_t items = x.count / stride;
      constexpr uint32_t kTile = 8 * kBlockSize;
      for (uint32_t first = blockIdx.x * kTile + threadIdx.x; first < items; first += gridDim.x * kTile) {
          Wide<T> values[8];
      #pragma unroll
          for (int k = 0; k < 8; ++k) {
              values[k] = x[atMost(first + k * kBlockSize, items - 1) * stride + maximum(channel, 0)];
          }
      #pragma unroll
          for (int k = 0; k < 8; ++k) {
              if (first + k * kBlockSize < items && values[k] >= low && values[k] <= high) {
                  const float position = times(values[k], scale) - times(low, scale);
                  const uint32_t bin = atMost(static_cast<uint32_t>(position), bins - 1);
                  copies > 0 ? atomicAdd(&own[bin * copies + copy], 1) : atomicAdd(&totals[bin], 1);
              }
          }
      }
      __syncthreads();
      for (int bin = threadIdx.x; copies > 0 && bin < bins; bin += kBlockSize) {
          int32_t sum = 0;
          for (int each = 0; each < copies; ++each) {
              sum += own[bin * copies + each];
          }
          atomicAdd(&totals[bin], sum);
      }
compute: totals[i]
reference: |
  x = (x[..., channel] if channel >= 0 else x).ravel()
  scale = np.float32(bins) / np.float32(high - low)
  places = x[(x >= low) & (x <= high)].astype(np.float32) * scale - np.float32(low) * scale
  return np.bincount(places.astype(int).clip(0, bins - 1), minlength=bins)
peer: torch.histc(x.float(), bins, low, high)
tolerance: 0
examples:
  - {x: {shape: [9, 2003], within: [0, 120]}, bins: 37, low: 3, high: 100}
  - {x: {shape: [31, 33, 3], within: [0, 256]}, channel: 2}
  - {x: {shape: [7001], within: [0, 256]}, bins: 5000}
  - {x: [1000], bins: 7, low: -4, high: 3}
  - {x: {shape: [2049], within: [0, 256]}}
  - {x: [0, 3], bins: 4}
  - {x: {shape: [140001], within: [0, 256]}, bins: 1000}
benchmarks:
  pixels: {x: {shape: [33554432], within: [0, 256]}}
  few_bins_odd: {x: {shape: [33554393], within: [0, 256]}, bins: 10}
